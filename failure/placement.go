package failure

import (
	"maps"
	"slices"
	"strings"
)

// Placement is the scheduler's account of a group that it could not place.
type Placement struct {
	Group       string
	Datacenters []string
	// Filtered counts the nodes that each constraint ruled out.
	Filtered map[string]int
	// Exhausted counts the matching nodes that ran out of each resource.
	Exhausted map[string]int
	// Quotas names the limits of the namespace's quota that were reached.
	Quotas []string
}

// noHostVolume is how Nomad rules out a node that lacks a group's host volume.
const noHostVolume = "missing compatible host volumes"

// OfPlacement tells a full cluster from one in which no node matches.
func OfPlacement(p Placement) *Failure {
	switch {
	case len(p.Quotas) > 0:
		return New(NoRoom, "no room for group %q: its quota is spent (%s)", p.Group, strings.Join(p.Quotas, ", "))
	case len(p.Exhausted) > 0:
		return New(NoRoom, "no room for group %q: exhausted on every matching node: %s", p.Group, keys(p.Exhausted))
	case p.Filtered[noHostVolume] > 0:
		return New(NoMatchingNode, "no node matches group %q: ruled out by %s; if the node of its volume is away, "+
			"an operator can bring that back, or see usher volume list", p.Group, keys(p.Filtered))
	case len(p.Filtered) > 0:
		return New(NoMatchingNode, "no node matches group %q: ruled out by %s", p.Group, keys(p.Filtered))
	case len(p.Datacenters) > 0 && !slices.Contains(p.Datacenters, "*"):
		return New(NoMatchingNode, "no node matches group %q: none is ready in datacenter %s", p.Group, strings.Join(p.Datacenters, " or "))
	default:
		return New(NoMatchingNode, "no node matches group %q: none is ready in its node pool", p.Group)
	}
}

func keys(counts map[string]int) string {
	return strings.Join(slices.Sorted(maps.Keys(counts)), ", ")
}
