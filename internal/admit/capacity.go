package admit

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/internal/feasible"
	"github.com/usherq/usher/jobs"
	"github.com/usherq/usher/queue"
	"github.com/usherq/usher/templates"
)

// MostCounted is where counting how many of a template fit stops.
const MostCounted = 10_000

// ErrUnavailable says that Nomad or a module did not answer.
var ErrUnavailable = errors.New("unavailable")

// Resources is an amount of CPU and memory.
type Resources struct {
	CPU      int `json:"cpu" doc:"MHz"`
	MemoryMB int `json:"memory_mb"`
}

func (r *Resources) add(a amounts, sign int) {
	r.CPU += sign * a[cpu]
	r.MemoryMB += sign * a[memory]
}

// Capacity is the room on the nodes that take work.
type Capacity struct {
	Nodes int       `json:"nodes"`
	Total Resources `json:"total"`
	// Used includes the stages that admitted requests have yet to start.
	Used Resources `json:"used"`
	// Other is the part of Used that this installation did not start.
	Other Resources `json:"other"`
}

// Fit says how many environments of a template the cluster has room for.
type Fit struct {
	// Now counts the room of warm pools as free, unless a window holds it.
	Now int `json:"now"`
	// Empty is how many would fit if nothing else ran.
	Empty int `json:"empty"`
	// Reason says why Now is 0.
	Reason string `json:"reason,omitempty"`
}

// survey is the room as a cycle would see it now.
func (a *Admitter) survey(ctx context.Context) (*room, []*tenant, error) {
	counted, err := a.takeCensus(ctx)
	if err != nil {
		return nil, nil, err
	}
	cluster, err := a.cluster.Cluster()
	if err != nil {
		return nil, nil, fmt.Errorf("Nomad's capacity is %w: %w", ErrUnavailable, err)
	}
	r, tenants := occupy((*matcher)(nil).forNodes(cluster.Nodes), cluster.Holdings, a.environmentsOf(ctx, counted, time.Now()))
	return r, tenants, a.markSpares(ctx, tenants)
}

// Capacity reports how full the cluster is.
func (a *Admitter) Capacity(ctx context.Context) (Capacity, error) {
	r, tenants, err := a.survey(ctx)
	if err != nil {
		return Capacity{}, err
	}
	open := func(n *node) bool {
		return feasible.Mismatch(jobs.Demand{NodePool: api.NodePoolAll}, n.Node) == ""
	}
	var c Capacity
	for _, n := range r.nodes {
		if open(n) {
			c.Nodes++
			c.Total.add(n.total, 1)
			c.Used.add(n.used, 1)
		}
	}
	c.Other = c.Used
	for _, t := range tenants {
		for _, claim := range t.claims {
			if open(r.nodes[claim.node]) {
				c.Other.add(claim.amounts, -1)
			}
		}
	}
	return c, nil
}

// Fit counts how many environments of a template fit, given bound inputs. If
// the template cannot be planned, the error is a *failure.Failure.
func (a *Admitter) Fit(ctx context.Context, template *templates.Template, inputs []byte) (Fit, error) {
	size := a.measure(ctx, queue.Request{Spec: specOf(template, inputs)})
	switch {
	case size.outage != "":
		return Fit{}, fmt.Errorf("the size of %s is %w: %s", template.Name, ErrUnavailable, size.outage)
	case size.failure != nil:
		return Fit{}, size.failure
	}
	r, tenants, err := a.survey(ctx)
	if err != nil {
		return Fit{}, err
	}
	for _, t := range tenants {
		if t.spare {
			r.give(t.claims...)
		}
	}
	var fit Fit
	var lacks, never *misfit
	fit.Now, lacks = r.fill(size.needs)
	fit.Empty, never = emptyRoom(r.matcher).fill(size.needs)
	if fit.Empty == 0 {
		fit.Reason = new(hopeless(never, r.matcher)).Error()
	} else if fit.Now == 0 {
		fit.Reason = shortage(lacks)
	}
	return fit, nil
}

// fill takes room for as many environments as fit, and says what the next lacks.
func (r *room) fill(needs footprint) (int, *misfit) {
	for n := range MostCounted {
		claims, lacks := r.place(building{needs: needs})
		if lacks != nil {
			return n, lacks
		}
		r.take(claims...)
	}
	return MostCounted, nil
}

// Fits says why an environment cannot have the given needs in place of its
// present ones now, or returns "" if it can.
func (a *Admitter) Fits(ctx context.Context, environment string, needs map[string][]jobs.Demand) (string, error) {
	r, tenants, err := a.survey(ctx)
	if err != nil {
		return "", err
	}
	b := building{needs: footprintOf(nil, needs)}
	for _, t := range tenants {
		if t.id == environment {
			b.held = t.held
			r.give(t.claims[len(t.held):]...)
			graph, _ := a.graphOf(ctx, t.pins) // without it, no stage inherits room
			b.needs = footprintOf(graph, needs)
		} else if t.spare {
			r.give(t.claims...)
		}
	}
	if _, lacks := r.place(b); lacks == nil {
		return "", nil
	}
	// Groups that the change removes or replaces make room too.
	for _, h := range b.held {
		r.give(h.claim)
	}
	b.held = nil
	_, lacks := r.place(b)
	if lacks == nil {
		return "", nil
	}
	if _, never := emptyRoom(r.matcher).place(b); never != nil {
		return new(hopeless(never, r.matcher)).Error(), nil
	}
	return shortage(lacks), nil
}

func specOf(template *templates.Template, inputs []byte) queue.Spec {
	return queue.Spec{
		Template: template.Name, Revision: template.Revision, Pins: template.Pins,
		Inputs: string(inputs), Shape: template.Shape(inputs, ""),
	}
}
