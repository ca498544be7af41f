package admit

import (
	"fmt"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/jobs"
)

var epoch = time.UnixMilli(1_800_000_000_000)

func testNode(id string, memoryMB int) *api.Node {
	return &api.Node{ID: id, Status: api.NodeStatusReady, NodeResources: &api.NodeResources{
		Cpu:    api.NodeCpuResources{CpuShares: 8000, TotalCpuCores: 4, ReservableCpuCores: []uint16{0, 1, 2, 3}},
		Memory: api.NodeMemoryResources{MemoryMB: int64(memoryMB)},
	}}
}

// testNodes makes nodes n1, n2, … of the given sizes.
func testNodes(memoryMB ...int) []*api.Node {
	var nodes []*api.Node
	for i, size := range memoryMB {
		nodes = append(nodes, testNode(fmt.Sprintf("n%d", i+1), size))
	}
	return nodes
}

// staged makes needs with stages s1, s2, …, each one allocation of a group of the same name.
func staged(memoryMB ...int) footprint {
	var needs footprint
	for i, size := range memoryMB {
		name := fmt.Sprintf("s%d", i+1)
		needs.stages = append(needs.stages, stageNeeds{name: name, groups: []jobs.Demand{{Group: name, Count: 1, MemoryMB: size}}})
	}
	return needs
}

func jobOf(environment string) string { return jobs.ID(environment, 1) }

// scene builds a snapshot.
type scene struct{ snapshot }

func newScene(memoryMB ...int) *scene {
	return &scene{snapshot{
		clock: epoch, policy: policy{passFor: time.Minute, giveUpAfter: 10 * time.Minute},
		cluster: jobs.Cluster{Nodes: testNodes(memoryMB...)}, poolsKnown: true,
	}}
}

func (s *scene) foreign(node string, memoryMB int) {
	s.cluster.Holdings = append(s.cluster.Holdings, jobs.Holding{JobID: "other", NodeID: node, MemoryMB: memoryMB})
}

// building adds an environment whose first stages are placed on the given nodes.
// The result is valid until the next one is added.
func (s *scene) building(id string, needs footprint, nodes ...string) *environment {
	for i, node := range nodes {
		d := needs.stages[i].groups[0]
		s.cluster.Holdings = append(s.cluster.Holdings, jobs.Holding{JobID: jobOf(id), Group: d.Group, NodeID: node, MemoryMB: d.MemoryMB})
	}
	s.environments = append(s.environments, environment{id: id, request: id, needs: needs, building: true, pendingSince: s.clock})
	return &s.environments[len(s.environments)-1]
}

func (s *scene) claimed(name, node string, memoryMB int) *environment {
	e := s.building(name, staged(memoryMB), node)
	e.building, e.claimed = false, true
	return e
}

func (s *scene) member(name, pool, node string, memoryMB int) *environment {
	e := s.claimed(name, node, memoryMB)
	e.request, e.claimed, e.pool, e.warm = "", false, pool, true
	return e
}

// waiting adds a shape of one request, behind the others. The result is valid
// until the next one is added.
func (s *scene) waiting(name string, needs footprint) *shape {
	s.shapes = append(s.shapes, shape{
		key: name, id: name, size: size{known: true, needs: needs},
		heads: []head{{id: name, order: int64(len(s.shapes)), since: s.clock}},
	})
	return &s.shapes[len(s.shapes)-1]
}

// decide runs a cycle and stores its notes.
func (s *scene) decide() decision {
	d := decide(&s.snapshot, (*matcher)(nil).forNodes(s.cluster.Nodes))
	for i, sh := range s.shapes {
		if n, changed := d.notes[sh.key]; changed {
			s.shapes[i].note = n
		}
	}
	return d
}

func (d decision) admitted() string {
	if d.admit == nil {
		return ""
	}
	return d.admit.request
}

func (d decision) evicted() []string {
	var ids []string
	for _, e := range d.giveWay {
		ids = append(ids, e.environment)
	}
	return ids
}
