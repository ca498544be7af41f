package capacity

import (
	"maps"
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/internal/wire"
)

// Tally is an amount of each resource, with the basic ones apart.
type Tally struct {
	basics Basics
	rest   amounts
}

func (t *Tally) Of(r resource) int {
	if i := r.basicIndex(); i >= 0 {
		return int(t.basics[i])
	}
	return t.rest[r]
}

func (t *Tally) add(r resource, n int) {
	if i := r.basicIndex(); i >= 0 {
		t.basics[i] += int32(n)
		return
	}
	if t.rest == nil {
		t.rest = amounts{}
	}
	t.rest.add(r, n)
}

// usage is what is used of something, and what is kept of it for requests that
// still wait. Part of what is kept may still be in use.
type usage struct{ Used, kept Tally }

func (u usage) clone() usage {
	u.Used.rest, u.kept.rest = maps.Clone(u.Used.rest), maps.Clone(u.kept.rest)
	return u
}

// Portion is an amount taken on one node, which is given by its index.
type Portion struct {
	Node    int
	Amounts amounts
}

// Room is the cluster's nodes, on which placements are tried out.
type Room struct {
	Nodes []node
	// everywhere counts the CSI volumes, which belong to no one node.
	everywhere *usage
	Matcher    *matcher
	// kept is all that Keep has been given.
	kept []Portion
}

func (r *Room) Clone() *Room {
	twin := &Room{Nodes: slices.Clone(r.Nodes), everywhere: new(r.everywhere.clone()), Matcher: r.Matcher.clone(), kept: slices.Clone(r.kept)}
	for i := range twin.Nodes {
		n := &twin.Nodes[i]
		n.usage, n.everywhere = n.usage.clone(), twin.everywhere
	}
	return twin
}

func (r *Room) Take(portions ...Portion)     { r.addUsed(portions, 1) }
func (r *Room) GiveBack(portions ...Portion) { r.addUsed(portions, -1) }

func (r *Room) addUsed(portions []Portion, sign int) {
	for _, part := range portions {
		for name, amount := range part.Amounts {
			r.usageOf(part.Node, name).Used.add(name, sign*amount)
		}
	}
}

func (r *Room) usageOf(node int, name resource) *usage {
	if name.isCSIVolume() {
		return r.everywhere
	}
	return &r.Nodes[node].usage
}

// IsOverdrawn reports whether more is taken than there is of something in the portion.
func (r *Room) IsOverdrawn(part Portion) bool {
	for name := range part.Amounts {
		if r.Nodes[part.Node].Free(name) < 0 {
			return true
		}
	}
	return false
}

// Keep sets room aside for a waiting request, until KeepNothing.
func (r *Room) Keep(portions []Portion) {
	r.kept = append(r.kept, portions...)
	for _, part := range portions {
		for name, amount := range part.Amounts {
			r.usageOf(part.Node, name).kept.add(name, amount)
		}
	}
}

// Unkeep undoes a Keep.
func (r *Room) Unkeep(portions []Portion) {
	kept := r.KeepNothing()
	for _, part := range portions {
		if at := slices.IndexFunc(kept, func(other Portion) bool { return other.Node == part.Node && maps.Equal(other.Amounts, part.Amounts) }); at >= 0 {
			kept = slices.Delete(kept, at, at+1)
		}
	}
	r.Keep(kept)
}

// Name gives portions in the form in which they are stored. It never returns nil.
func (r *Room) Name(portions []Portion) []KeptPortion {
	named := []KeptPortion{}
	for _, part := range portions {
		named = append(named, KeptPortion{Node: r.Nodes[part.Node].ID, Amounts: part.Amounts})
	}
	return named
}

// Locate undoes Name, and leaves out the portions of nodes that are gone.
func (r *Room) Locate(named []KeptPortion) (portions []Portion) {
	for _, part := range named {
		if at := slices.IndexFunc(r.Matcher.nodes, func(n *api.Node) bool { return n != nil && n.ID == part.Node }); at >= 0 {
			portions = append(portions, Portion{at, part.Amounts})
		}
	}
	return portions
}

// Suitable says of each node whether some part of the needs could run on it.
func (r *Room) Suitable(needs Footprint) []bool {
	suitable := make([]bool, len(r.Nodes))
	for _, stage := range needs.Stages {
		for i := range stage.Groups {
			for _, node := range r.Matcher.Match(&stage.Groups[i]).Nodes {
				suitable[node] = true
			}
		}
	}
	return suitable
}

// KeepNothing returns what was kept.
func (r *Room) KeepNothing() []Portion {
	kept := r.kept
	for _, part := range kept {
		r.Nodes[part.Node].kept = Tally{}
	}
	r.kept, r.everywhere.kept = nil, Tally{}
	return kept
}

// LacksAnyway takes a misfit, and returns what b would lack even if nothing were kept.
func (r *Room) LacksAnyway(b Candidate, lacks *Misfit) *Misfit {
	if len(r.kept) > 0 {
		defer r.Keep(r.KeepNothing())
		b.SkipDetails = false
		_, lacks = r.Place(b)
	}
	return lacks
}

// KeptNodes returns the IDs of the nodes on which room is kept, for a job to
// avoid. If that is all of them, there is no avoiding them.
func (r *Room) KeptNodes() []string {
	var ids []string
	for _, part := range r.kept {
		if n := &r.Nodes[part.Node]; n.kept.basics != (Basics{}) || len(n.kept.rest) > 0 {
			ids = append(ids, n.ID)
		}
	}
	slices.Sort(ids)
	if ids = slices.Compact(ids); len(ids) == r.Matcher.count {
		return nil
	}
	return ids
}

// mostSlots bounds the list that LargestSlots makes.
const mostSlots = 32

// LargestSlots returns a few amounts, one of which covers what is free on each of the nodes.
func (r *Room) LargestSlots(nodes []int) []Basics {
	var slots []Basics
	for _, i := range nodes {
		free := r.Nodes[i].freeBasics()
		if slices.ContainsFunc(slots, func(slot Basics) bool { return slot.Covers(&free) }) {
			continue
		}
		slots = slices.DeleteFunc(slots, func(slot Basics) bool { return free.Covers(&slot) })
		if len(slots) < mostSlots {
			slots = append(slots, free)
			continue
		}
		for k, amount := range free {
			slots[0][k] = max(slots[0][k], amount)
		}
	}
	return slots
}

// Fill takes room for as many environments as fit, and says what the next lacks.
func (r *Room) Fill(needs Footprint) (int, *Misfit) {
	for n := range wire.MostCounted {
		portions, lacks := r.Place(Candidate{Needs: needs})
		if lacks != nil {
			return n, lacks
		}
		r.Take(portions...)
	}
	return wire.MostCounted, nil
}
