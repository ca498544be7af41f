package capacity

import (
	"cmp"
	"maps"
	"slices"

	"github.com/usherq/usher/internal/admit/quota"
	"github.com/usherq/usher/internal/wire"
)

// Holders says who has the tenants' room on the nodes that take work. The model must be settled.
// It counts only after a change, so the answer is shared and must be left as it is.
func (m *Model) Holders() wire.Holders {
	if m.holdersVersion != m.Version {
		m.holders, m.holdersVersion = m.countHolders(), m.Version
	}
	return m.holders
}

func (o *Occupancy) countHolders() wire.Holders {
	takesWork := make([]bool, len(o.Room.Nodes))
	for _, i := range o.Room.Matcher.Match(AnyNode).Nodes {
		takesWork[i] = true
	}
	owners, teams, pools := holders{}, holders{}, holders{}
	for _, t := range o.Tenants {
		held := wire.Holder{Environments: 1}
		for _, part := range t.Portions {
			if takesWork[part.Node] {
				held.CPU, held.MemoryMB = held.CPU+part.Amounts[CPU], held.MemoryMB+part.Amounts[Memory]
			}
		}
		switch {
		case held.Resources == wire.Resources{}:
		case t.Request == "":
			pools.add(t.Template, held)
		default:
			if owners.add(t.Owner, held); t.Line != "" {
				teams.add(quota.TeamOf(t.Line), held)
			}
		}
	}
	return wire.Holders{Owners: owners.largest(), Teams: teams.largest(), Pools: pools.largest()}
}

type holders map[string]wire.Holder

func (h holders) add(name string, more wire.Holder) {
	sum := h[name]
	sum.Name, sum.Environments = name, sum.Environments+more.Environments
	sum.CPU, sum.MemoryMB = sum.CPU+more.CPU, sum.MemoryMB+more.MemoryMB
	h[name] = sum
}

// largest ranks by the greater of a holder's two shares, of all their CPU and of all their
// memory. Those beyond wire.MostHolders become one with no name.
func (h holders) largest() []wire.Holder {
	var all wire.Resources
	for _, each := range h {
		all.CPU, all.MemoryMB = all.CPU+each.CPU, all.MemoryMB+each.MemoryMB
	}
	share := func(of wire.Holder) float64 {
		return max(float64(of.CPU)/float64(max(all.CPU, 1)), float64(of.MemoryMB)/float64(max(all.MemoryMB, 1)))
	}
	ranked := slices.SortedFunc(maps.Values(h), func(a, b wire.Holder) int {
		return cmp.Or(cmp.Compare(share(b), share(a)), cmp.Compare(a.Name, b.Name))
	})
	if len(ranked) <= wire.MostHolders {
		return ranked
	}
	rest := holders{}
	for _, each := range ranked[wire.MostHolders:] {
		rest.add("", each)
	}
	return append(ranked[:wire.MostHolders:wire.MostHolders], rest[""])
}
