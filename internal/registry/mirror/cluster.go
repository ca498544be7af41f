package mirror

import (
	"maps"
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/internal/registry"
	"github.com/usherq/usher/jobs"
)

// cluster is as much of Nomad's as the registry tells of, and what of that has changed.
type cluster struct {
	sorted []*api.Node
	nodes  map[string]*api.Node
	held   map[string]share // by allocation
	used   map[string]share // by node
	// placed counts each environment's allocations by node.
	placed map[string]map[string]int

	touchedNodes, touchedEnvironments map[string]bool
}

type share struct {
	node, environment string
	cpu, memoryMB     int
}

func newCluster() *cluster {
	return &cluster{
		held: map[string]share{}, used: map[string]share{}, placed: map[string]map[string]int{},
		touchedNodes: map[string]bool{}, touchedEnvironments: map[string]bool{},
	}
}

func (c *cluster) apply(update clusterUpdate) {
	if !slices.Equal(c.sorted, update.Nodes) {
		c.setNodes(update.Nodes)
	}
	if update.Whole {
		update.Ended = slices.Collect(maps.Keys(c.held))
	}
	for _, id := range update.Ended {
		c.drop(id)
	}
	for _, h := range update.Holdings {
		c.drop(h.AllocID)
		s := share{node: h.NodeID, cpu: h.CPU, memoryMB: h.MemoryMB}
		if environment, ours := jobs.EnvironmentOf(h.JobID); ours {
			s.environment = environment
		}
		c.held[h.AllocID] = s
		c.count(s, 1)
	}
}

func (c *cluster) setNodes(sorted []*api.Node) {
	before := c.nodes
	c.sorted, c.nodes = sorted, make(map[string]*api.Node, len(sorted))
	for _, node := range sorted {
		if c.nodes[node.ID] = node; before[node.ID] != node {
			c.touchedNodes[node.ID] = true
		}
	}
	for id := range before {
		if c.nodes[id] == nil {
			c.touchedNodes[id] = true
		}
	}
}

func (c *cluster) drop(allocation string) {
	if s, held := c.held[allocation]; held {
		delete(c.held, allocation)
		c.count(s, -1)
	}
}

func (c *cluster) count(s share, sign int) {
	used := c.used[s.node]
	used.cpu, used.memoryMB = used.cpu+sign*s.cpu, used.memoryMB+sign*s.memoryMB
	if c.used[s.node], c.touchedNodes[s.node] = used, true; used == (share{}) {
		delete(c.used, s.node)
	}
	if s.environment == "" {
		return
	}
	c.touchedEnvironments[s.environment] = true
	nodes := c.placed[s.environment]
	if nodes == nil {
		nodes = map[string]int{}
		c.placed[s.environment] = nodes
	}
	if nodes[s.node] += sign; nodes[s.node] == 0 {
		delete(nodes, s.node)
	}
	if len(nodes) == 0 {
		delete(c.placed, s.environment)
	}
}

// touchAll marks every node that exists, or that the registry has.
func (c *cluster) touchAll(written map[registry.Subject]facts) {
	for subject := range written {
		c.touchedNodes[subject.Key] = true
	}
	for id := range c.nodes {
		c.touchedNodes[id] = true
	}
}

// takeNodeFacts returns those of the nodes that have changed, with none for one that is gone.
func (c *cluster) takeNodeFacts() map[registry.Subject]facts {
	changed := make(map[registry.Subject]facts, len(c.touchedNodes))
	for id := range c.touchedNodes {
		changed[registry.Subject{Key: id}] = nodeFacts(c.nodes[id], c.used[id])
	}
	c.touchedNodes = map[string]bool{}
	return changed
}

// takeEnvironments returns those whose allocations have changed.
func (c *cluster) takeEnvironments() []string {
	changed := slices.Collect(maps.Keys(c.touchedEnvironments))
	c.touchedEnvironments = map[string]bool{}
	return changed
}
