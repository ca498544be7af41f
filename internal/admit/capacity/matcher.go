package capacity

import (
	"fmt"
	"maps"

	"github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/internal/admit/feasible"
	"github.com/usherq/usher/jobs"
)

// These bound the matcher's memory; past one, it starts afresh.
const mostDemands, mostTerms = 100_000, 1000

// AnyNode matches the nodes that take work.
var AnyNode = &jobs.Demand{NodePool: api.NodePoolAll}

// matcher remembers which nodes each demand may run on. When a node changes, a new one is made.
type matcher struct {
	// nodes has nil for one that is gone, and count counts the others.
	nodes []*api.Node
	count int

	matches map[*jobs.Demand]*Match
	// byTerms shares one match among demands that differ only in amounts.
	byTerms map[string]*Match
}

// Match is the verdict of all nodes on one demand.
type Match struct {
	Nodes []int
	// refusals counts the other nodes by their reason.
	refusals map[string]int
}

func (m *matcher) Match(d *jobs.Demand) *Match {
	if found := m.matches[d]; found != nil {
		return found
	}
	if m.matches == nil || len(m.matches) >= mostDemands || len(m.byTerms) >= mostTerms {
		m.matches, m.byTerms = map[*jobs.Demand]*Match{}, map[string]*Match{}
	}
	terms := fmt.Sprintf("%q %q %q %q %v %v", d.Datacenters, d.NodePool, d.Drivers, d.Constraints, d.HostVolumes, d.Devices)
	found := m.byTerms[terms]
	if found == nil {
		found = &Match{refusals: map[string]int{}}
		for i, n := range m.nodes {
			if n == nil {
				continue
			}
			if why := feasible.Mismatch(*d, n); why != "" {
				found.refusals[why]++
			} else {
				found.Nodes = append(found.Nodes, i)
			}
		}
	}
	m.matches[d], m.byTerms[terms] = found, found
	return found
}

// clone gives another goroutine a matcher of its own. A match never changes, so they are shared.
func (m *matcher) clone() *matcher {
	twin := &matcher{nodes: m.nodes, count: m.count, matches: map[*jobs.Demand]*Match{}, byTerms: map[string]*Match{}}
	maps.Copy(twin.byTerms, m.byTerms)
	return twin
}
