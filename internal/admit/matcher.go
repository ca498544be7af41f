package admit

import (
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/internal/feasible"
	"github.com/usherq/usher/jobs"
)

// mostMatches bounds the matcher's memory; past it, the matcher starts afresh.
const mostMatches = 4096

// matcher remembers which nodes each demand may run on, for as long as the
// nodes stay the same. It is not safe for concurrent use.
type matcher struct {
	source []*api.Node
	// nodes are sorted by ID and have nothing taken of them.
	nodes   []*node
	index   map[string]int
	matches map[*jobs.Demand]match
	// byTerms shares one match among demands that differ only in amounts.
	byTerms map[string]match
}

// match is the verdict of all nodes on one demand.
type match struct {
	nodes []int
	// refusals counts the other nodes by their reason.
	refusals map[string]int
}

// forNodes returns m if it was made for these very nodes, or else a new matcher.
func (m *matcher) forNodes(source []*api.Node) *matcher {
	sorted := slices.SortedFunc(slices.Values(source), func(a, b *api.Node) int { return strings.Compare(a.ID, b.ID) })
	if m != nil && len(m.matches) < mostMatches && slices.Equal(m.source, sorted) {
		return m
	}
	m = &matcher{source: sorted, index: map[string]int{}, matches: map[*jobs.Demand]match{}, byTerms: map[string]match{}}
	for i, n := range sorted {
		m.nodes = append(m.nodes, newNode(n))
		m.index[n.ID] = i
	}
	return m
}

func (m *matcher) match(d *jobs.Demand) match {
	found, ok := m.matches[d]
	if ok {
		return found
	}
	terms := fmt.Sprintf("%q %q %q %q %v %v", d.Datacenters, d.NodePool, d.Drivers, d.Constraints, d.HostVolumes, d.Devices)
	if found, ok = m.byTerms[terms]; !ok {
		found.refusals = map[string]int{}
		for i, n := range m.source {
			if why := feasible.Mismatch(*d, n); why != "" {
				found.refusals[why]++
			} else {
				found.nodes = append(found.nodes, i)
			}
		}
	}
	m.matches[d], m.byTerms[terms] = found, found
	return found
}
