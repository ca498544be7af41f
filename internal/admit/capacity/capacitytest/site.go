// Package capacitytest builds clusters and environments for tests.
package capacitytest

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/internal/admit/capacity"
	"github.com/usherq/usher/jobs"
)

var Epoch = time.UnixMilli(1_800_000_000_000)

func TestNode(id string, memoryMB int) *api.Node {
	return &api.Node{ID: id, Status: api.NodeStatusReady, NodeResources: &api.NodeResources{
		Cpu:    api.NodeCpuResources{CpuShares: 8000, TotalCpuCores: 4, ReservableCpuCores: []uint16{0, 1, 2, 3}},
		Memory: api.NodeMemoryResources{MemoryMB: int64(memoryMB)},
	}}
}

// TestNodes makes nodes n1, n2, … of the given sizes.
func TestNodes(memoryMB ...int) []*api.Node {
	var nodes []*api.Node
	for i, size := range memoryMB {
		nodes = append(nodes, TestNode(fmt.Sprintf("n%d", i+1), size))
	}
	return nodes
}

// Staged makes needs with stages s1, s2, …, each one allocation of a group of the same name.
func Staged(memoryMB ...int) capacity.Footprint {
	var needs capacity.Footprint
	for i, size := range memoryMB {
		name := fmt.Sprintf("s%d", i+1)
		needs.Stages = append(needs.Stages, capacity.StageNeeds{Name: name, Groups: []jobs.Demand{{Group: name, Count: 1, MemoryMB: size}}})
	}
	return needs
}

func JobOf(environment string) string { return jobs.ID(environment, 1) }

// Site is a cluster with environments on it.
type Site struct {
	Cluster      jobs.Cluster
	Mounted      capacity.MountsByAllocation
	Environments []capacity.Environment
}

// FixedLimits has the same for every owner and template.
type FixedLimits map[string]int

func (l FixedLimits) Int(name, _ string) int { return l[name] }
func (l FixedLimits) On(name, _ string) bool { return l[name] == 1 }

// Model counts the site from nothing, with its environments aged in their order.
func (s *Site) Model() *capacity.Model {
	m, holdings := capacity.NewModel(), slices.Clone(s.Cluster.Holdings)
	for i := range holdings {
		holdings[i].AllocID = cmp.Or(holdings[i].AllocID, fmt.Sprint(i))
	}
	m.UpdateCluster(capacity.ClusterUpdate{Nodes: s.Cluster.Nodes, Holdings: holdings, Whole: true})
	m.LearnMounts(s.Mounted)
	for i, e := range s.Environments {
		e.Admitted = Epoch.Add(time.Duration(i))
		m.PutEnvironment(e)
	}
	m.Settle()
	return m
}

func (s *Site) Foreign(node string, memoryMB int) {
	s.Cluster.Holdings = append(s.Cluster.Holdings, jobs.Holding{JobID: "other", NodeID: node, MemoryMB: memoryMB})
}

// Building adds an environment whose first stages are placed on the given nodes.
// The result is valid until the next one is added.
func (s *Site) Building(id string, needs capacity.Footprint, nodes ...string) *capacity.Environment {
	for i, node := range nodes {
		d := needs.Stages[i].Groups[0]
		s.Cluster.Holdings = append(s.Cluster.Holdings, jobs.Holding{JobID: JobOf(id), Group: d.Group, NodeID: node, MemoryMB: d.MemoryMB})
	}
	s.Environments = append(s.Environments, capacity.Environment{ID: id, Request: id, Needs: needs, Building: true, PendingSince: Epoch})
	return &s.Environments[len(s.Environments)-1]
}

func (s *Site) Claimed(name, node string, memoryMB int) *capacity.Environment {
	e := s.Building(name, Staged(memoryMB), node)
	e.Building, e.Claimed = false, true
	return e
}

func (s *Site) Member(name, pool, node string, memoryMB int) *capacity.Environment {
	e := s.Claimed(name, node, memoryMB)
	e.Request, e.Claimed, e.Pool, e.Warm = "", false, pool, true
	return e
}

func Pick[T any](random *rand.Rand, from ...T) T { return from[random.IntN(len(from))] }
