package console

import (
	"fmt"

	"github.com/usherq/usher/internal/wire"
)

// capacity is the cluster's room as the front page draws it. Amounts stay in the units of job
// files and of the waiting list's reasons, since a larger one would round a small holder away.
type capacity struct{ wire.Capacity }

// gauge is a bar for one resource.
type gauge struct {
	Name, Unit  string
	Used, Total int
	Parts       []gaugePart
}

// gaugePart is what one kind of holder has. Start and Length are lengths in SVG.
type gaugePart struct {
	Kind, Start, Length string
}

func (c *capacity) Gauges() []gauge {
	return []gauge{
		c.gauge("CPU", "MHz", func(r wire.Resources) int { return r.CPU }),
		c.gauge("Memory", "MB", func(r wire.Resources) int { return r.MemoryMB }),
	}
}

func (c *capacity) gauge(name, unit string, of func(wire.Resources) int) gauge {
	g := gauge{Name: name, Unit: unit, Used: of(c.Used), Total: of(c.Total)}
	percent := func(n int) string { return fmt.Sprintf("%.2f%%", 100*float64(n)/float64(max(g.Total, g.Used, 1))) }
	start := 0
	add := func(kind string, holders ...wire.Holder) {
		amount := 0
		for _, holder := range holders {
			amount += of(holder.Resources)
		}
		g.Parts, start = append(g.Parts, gaugePart{kind, percent(start), percent(amount)}), start+amount
	}
	add("requests", c.Holders.Owners...)
	add("pools", c.Holders.Pools...)
	add("other", wire.Holder{Resources: c.Other})
	return g
}
