package workload

import (
	"maps"
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/health"
)

// Served is what is remembered of an allocation from when it was last healthy.
type Served struct {
	Name  string `json:"name"`
	Node  string `json:"node"`
	Index uint64 `json:"index"` // at which it was created
	// Restarts counts those of its lasting tasks, and LastEvent is the time of the
	// latest event of any, on its node's clock.
	Restarts  int   `json:"restarts,omitempty"`
	LastEvent int64 `json:"last_event,omitempty"`
	// Addresses is keyed by port label.
	Addresses map[string]health.Address `json:"addresses,omitempty"`
	// Lost says that its node was lost, and with it whatever could have been migrated.
	Lost bool `json:"lost,omitempty"`
}

// Move is the replacement of an allocation that had been healthy.
type Move struct {
	Group, From, To string
}

// proven reports whether the allocation has been healthy since its tasks last began.
func (in *instance) proven(spec *api.TaskGroup) bool {
	return in.served != nil && in.served.Restarts == in.lastingRestarts(spec)
}

func (in *instance) lastingRestarts(spec *api.TaskGroup) (n int) {
	for name, state := range in.TaskStates {
		if lasts(taskNamed(spec, name)) {
			n += int(state.Restarts)
		}
	}
	return n
}

// memory is keyed by allocation.
type memory map[string]*Served

// Remember keeps what later observations of a stage need to know of this one.
func (l *Ledger) Remember(stage string, seen Observation) {
	if entry := l.Stages[stage]; entry != nil && seen.memory != nil {
		entry.Served = seen.memory
	}
}

func (m memory) clone() memory {
	clone := memory{}
	for id, served := range m {
		clone[id] = new(*served)
	}
	return clone
}

// update takes in how the groups stand, and returns the moves that have cost an
// allocation its local data.
func (m memory) update(groups []group) (dataLost []Move) {
	live := map[string]bool{}
	for _, g := range groups {
		for _, in := range slices.Concat(g.live(), g.instances) {
			live[in.ID] = true
		}
	}
	for _, g := range groups {
		for _, in := range g.instances {
			dataLost = append(dataLost, m.noteReplacement(g, in, live)...)
		}
		for _, in := range g.live() {
			m.noteHealth(g.spec, in)
		}
		for _, id := range g.lost {
			if served := m[id]; served != nil {
				served.Lost = true
			}
		}
	}
	// What remains of a group that is whole was scaled away, and will not be replaced.
	if !slices.ContainsFunc(groups, group.short) {
		maps.DeleteFunc(m, func(id string, _ *Served) bool { return !live[id] })
	}
	return dataLost
}

// noteReplacement forgets the allocations whose place an instance has taken.
func (m memory) noteReplacement(g group, in *instance, live map[string]bool) (dataLost []Move) {
	for _, id := range slices.Sorted(maps.Keys(m)) {
		old := m[id]
		if live[id] || old.Name != in.Name || old.Index >= in.CreateIndex {
			continue
		}
		delete(m, id)
		disk, lost := deref(g.spec.EphemeralDisk), old.Lost || slices.Contains(g.lost, id)
		stayed := old.Node == in.node() && (deref(disk.Sticky) || deref(disk.Migrate))
		if !stayed && (lost || !deref(disk.Migrate)) {
			dataLost = append(dataLost, Move{Group: in.TaskGroup, From: old.Node, To: in.node()})
		}
	}
	return dataLost
}

func (m memory) noteHealth(spec *api.TaskGroup, in *instance) {
	if in.condition == Starting && m[in.ID] != nil {
		m[in.ID].Restarts = -1 // It has to prove itself again.
	}
	if in.condition != Healthy {
		return
	}
	served := &Served{Name: in.Name, Node: in.node(), Index: in.CreateIndex, Restarts: in.lastingRestarts(spec), Addresses: map[string]health.Address{}}
	for _, label := range labelsOf(spec, in) {
		address := in.address(label)
		served.Addresses[label] = health.Address{Name: address.Name, Host: address.Host, Port: address.Port}
	}
	for _, state := range in.TaskStates {
		served.LastEvent = max(served.LastEvent, lastEvent(*state).Time)
	}
	m[in.ID] = served
}
