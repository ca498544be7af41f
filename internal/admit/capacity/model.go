package capacity

import (
	"cmp"
	"maps"
	"reflect"
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/internal/admit/quota"
	"github.com/usherq/usher/internal/base/backstage"
	"github.com/usherq/usher/internal/wire"
	"github.com/usherq/usher/jobs"
)

// ClusterUpdate is what has happened in Nomad since the last one.
type ClusterUpdate = backstage.ClusterUpdate[*api.Node, jobs.Holding]

// Occupancy is who has what of the cluster. Whoever tries something out on it puts it back as it was.
type Occupancy struct {
	// Room has everything that is held or promised, Foreign only the allocations
	// that belong to no tenant, and Empty nothing.
	Room, Foreign, Empty *Room
	// Tenants are sorted oldest first.
	Tenants []*Tenant
	// Owners and Templates count the tenants that have a request.
	Owners, Templates map[string]int
	// Lines has what those tenants are charged, while there are teams.
	Lines map[string]quota.Holding
}

// Clone returns a copy that another goroutine may change.
func (o *Occupancy) Clone() *Occupancy {
	twin := &Occupancy{
		Room: o.Room.Clone(), Foreign: o.Foreign.Clone(), Empty: o.Empty.Clone(),
		Owners: maps.Clone(o.Owners), Templates: maps.Clone(o.Templates), Lines: map[string]quota.Holding{},
	}
	for line, h := range o.Lines {
		twin.Lines[line] = quota.Holding{All: maps.Clone(h.All), Firm: maps.Clone(h.Firm)}
	}
	for _, t := range o.Tenants {
		twin.Tenants = append(twin.Tenants, new(*t))
	}
	return twin
}

// CountLive counts an environment in against the limits, or with a sign of -1 out.
func (o *Occupancy) CountLive(e *Environment, sign int) {
	if e.Request == "" {
		return
	}
	if o.Owners[e.Owner] += sign; o.Owners[e.Owner] == 0 {
		delete(o.Owners, e.Owner)
	}
	o.Templates[e.Template] += sign
	o.CountCharge(e, sign)
}

// Model owns the cluster's occupancy. It is told what has changed in Nomad and in the
// queue, at a cost that follows the change, and then Settle brings the promises up to date.
type Model struct {
	Occupancy
	byID map[string]*Tenant

	// sources are the nodes as Nomad last gave them. A node keeps its index in the rooms,
	// and one that is gone leaves a gap.
	sources []*api.Node
	Index   map[string]int

	// allocations are by ID. The other two maps list their IDs by node and by environment.
	allocations   map[string]*allocation
	onNode, owned map[string][]string

	// unsettled are the tenants that are owed a new promise. With reshuffle, all are.
	unsettled map[*Tenant]bool
	reshuffle bool
	// someLack is set while a promise cannot be made, which any change may mend.
	someLack bool
	// Version rises with every change.
	Version, settled int
	// holders is the last answer of Holders, which holds for one version.
	holders        wire.Holders
	holdersVersion int
}

type allocation struct {
	jobs.Holding
	environment string
	mounts      []Mount
	mountsKnown bool
}

func NewModel() *Model {
	m := &Model{
		Occupancy:   Occupancy{Owners: map[string]int{}, Templates: map[string]int{}, Lines: map[string]quota.Holding{}},
		byID:        map[string]*Tenant{},
		allocations: map[string]*allocation{}, onNode: map[string][]string{}, owned: map[string][]string{},
		unsettled: map[*Tenant]bool{},
	}
	m.forgetNodes()
	return m
}

// UpdateCluster takes in what has happened in Nomad.
func (m *Model) UpdateCluster(update ClusterUpdate) {
	if !slices.Equal(m.sources, update.Nodes) {
		m.setNodes(update.Nodes)
	}
	if update.Whole {
		ended := maps.Clone(m.allocations)
		for i := range update.Holdings {
			delete(ended, update.Holdings[i].AllocID)
		}
		update.Ended = slices.Sorted(maps.Keys(ended))
	}
	for _, id := range update.Ended {
		m.dropAllocation(id)
	}
	for _, h := range update.Holdings {
		a := &allocation{Holding: h}
		if before := m.allocations[h.AllocID]; before != nil && reflect.DeepEqual(before.Holding, h) {
			continue
		} else if before != nil {
			a.mounts, a.mountsKnown = before.mounts, before.mountsKnown
		}
		m.putAllocation(a)
	}
}

func (m *Model) putAllocation(a *allocation) {
	m.dropAllocation(a.AllocID)
	m.allocations[a.AllocID], m.onNode[a.NodeID] = a, append(m.onNode[a.NodeID], a.AllocID)
	if environment, ours := jobs.EnvironmentOf(a.JobID); ours {
		a.environment, m.owned[environment] = environment, append(m.owned[environment], a.AllocID)
	}
	m.count(a, 1)
}

func (m *Model) dropAllocation(id string) {
	a := m.allocations[id]
	if a == nil {
		return
	}
	m.count(a, -1)
	delete(m.allocations, id)
	removeFrom(m.onNode, a.NodeID, id)
	removeFrom(m.owned, a.environment, id)
}

func removeFrom(lists map[string][]string, key, id string) {
	if lists[key] = slices.DeleteFunc(lists[key], func(other string) bool { return other == id }); len(lists[key]) == 0 {
		delete(lists, key)
	}
}

// holdingOf reports false for an allocation on a node that is not known.
func (m *Model) holdingOf(a *allocation) (holding, bool) {
	at, known := m.Index[a.NodeID]
	if !known {
		return holding{}, false
	}
	return holding{Portion{at, heldBy(&a.Holding, a.mounts, &m.Empty.Nodes[at])}, a.Group, a.mountsKnown}, true
}

// count adds an allocation to the rooms, or with a sign of -1 takes it out.
func (m *Model) count(a *allocation, sign int) {
	m.Version++
	h, counts := m.holdingOf(a)
	if !counts {
		return
	}
	if t := m.byID[a.environment]; t != nil {
		m.unsettle(t)
	} else {
		m.Foreign.addUsed([]Portion{h.Portion}, sign)
	}
	m.Room.addUsed([]Portion{h.Portion}, sign)
	// Nomad may have put it into room that was promised to another.
	m.reshuffle = m.reshuffle || sign > 0 && m.Room.IsOverdrawn(h.Portion)
}

// LearnMounts takes in which volumes allocations hold.
func (m *Model) LearnMounts(mounted MountsByAllocation) {
	for _, id := range slices.Sorted(maps.Keys(mounted)) {
		if a := m.allocations[id]; a != nil && !a.mountsKnown {
			m.count(a, -1)
			a.mounts, a.mountsKnown = mounted[id], true
			m.count(a, 1)
		}
	}
}

// WithVolumes is the part of the cluster in which volumes can be mounted.
func (m *Model) WithVolumes() (cluster jobs.Cluster) {
	for _, n := range m.sources {
		if len(n.CSINodePlugins)+len(n.HostVolumes) > 0 {
			cluster.Nodes = append(cluster.Nodes, n)
			for _, id := range m.onNode[n.ID] {
				cluster.Holdings = append(cluster.Holdings, m.allocations[id].Holding)
			}
		}
	}
	return cluster
}

func olderFirst(a, b *Tenant) int {
	return cmp.Or(a.Admitted.Compare(b.Admitted), cmp.Compare(a.ID, b.ID))
}

// PutEnvironment adds a tenant, or changes one.
func (m *Model) PutEnvironment(e Environment) {
	m.Version++
	t := m.byID[e.ID]
	if t != nil && !t.Admitted.Equal(e.Admitted) { // It has slept and woken between two readings, and is now among the youngest.
		m.DropEnvironment(e.ID)
		t = nil
	}
	if t == nil {
		t = &Tenant{Environment: e}
		at, _ := slices.BinarySearchFunc(m.Tenants, t, olderFirst)
		m.Tenants, m.byID[e.ID] = slices.Insert(m.Tenants, at, t), t
		m.gather(t)
		m.Foreign.GiveBack(t.Portions...)
	} else {
		m.CountLive(&t.Environment, -1)
		t.Environment = e
	}
	m.CountLive(&e, 1)
	m.unsettle(t)
}

func (m *Model) DropEnvironment(id string) {
	t := m.byID[id]
	if t == nil {
		return
	}
	m.Version++
	m.unsettle(t)
	m.gather(t)
	m.Foreign.Take(t.Portions...)
	m.CountLive(&t.Environment, -1)
	at, _ := slices.BinarySearchFunc(m.Tenants, t, olderFirst)
	m.Tenants = slices.Delete(m.Tenants, at, at+1)
	delete(m.byID, id)
	delete(m.unsettled, t)
}

// unsettle takes back what a tenant was promised.
func (m *Model) unsettle(t *Tenant) {
	m.Room.GiveBack(t.Promised()...)
	t.Portions, t.Lacks, m.unsettled[t] = slices.Clip(t.Portions[:len(t.Held)]), nil, true
}

// gather gives a tenant that has no promise the allocations that it holds.
func (m *Model) gather(t *Tenant) {
	t.Held, t.Portions = nil, nil
	for _, id := range m.owned[t.ID] {
		if h, counts := m.holdingOf(m.allocations[id]); counts {
			t.Held, t.Portions = append(t.Held, h), append(t.Portions, h.Portion)
		}
	}
}

// Settle promises the tenants what they still need. A promise stands for as long as there is room
// for all of them. Once there may not be, all are made again, so that the oldest tenants come first.
func (m *Model) Settle() {
	if m.settled == m.Version {
		return
	}
	for t := range m.unsettled {
		m.gather(t)
	}
	if m.reshuffle || m.someLack || !m.promiseUnsettled() {
		for _, t := range m.Tenants {
			if t.Building {
				m.unsettle(t)
			}
		}
		m.someLack = !m.promiseUnsettled()
	}
	m.settled, m.reshuffle = m.Version, false
}

// promiseUnsettled reports whether there was room for all of them.
func (m *Model) promiseUnsettled() bool {
	all := true
	for _, t := range slices.SortedFunc(maps.Keys(m.unsettled), olderFirst) {
		m.Room.promise(t)
		all = all && t.Lacks == nil
	}
	m.unsettled = map[*Tenant]bool{}
	return all
}

// TenantOf returns nil if there is no such environment.
func (m *Model) TenantOf(environment string) *Tenant { return m.byID[environment] }
