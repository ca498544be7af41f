package capacity

import (
	"cmp"
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/internal/admit/quota"
)

// Charge is the most that the stages which have not finished can hold at one time.
func (f Footprint) Charge(finished []string) quota.Charge {
	peak := quota.Charge{}
	for i, stage := range f.Stages {
		if i > 0 && len(stage.After) == 0 && !stage.batch() {
			continue // Whatever runs beside it also runs beside some other.
		}
		beside := quota.Charge{}
		for _, other := range f.Stages {
			if !slices.Contains(finished, other.Name) && !slices.Contains(stage.After, other.Name) && !slices.Contains(other.After, stage.Name) {
				other.addTo(beside)
			}
		}
		for key, n := range beside {
			peak[key] = max(peak[key], n)
		}
	}
	return peak
}

func (s StageNeeds) addTo(charge quota.Charge) {
	for i := range s.Groups {
		d := &s.Groups[i]
		add := func(resource quota.Resource, each int) {
			if each*d.Count > 0 {
				charge[quota.Key{Pool: cmp.Or(d.NodePool, api.NodePoolDefault), Resource: resource}] += each * d.Count
			}
		}
		add(quota.CPU, d.CPU)
		add(quota.Cores, d.Cores)
		add(quota.Memory, d.MemoryMB)
		for name, count := range d.Devices {
			add(quota.Device(name), count)
		}
	}
}

// CountCharge counts an environment in for its line, or with a sign of -1 out.
func (o *Occupancy) CountCharge(e *Environment, sign int) {
	if e.Line == "" || len(e.Charge) == 0 {
		return
	}
	h, known := o.Lines[e.Line]
	if !known {
		h = quota.Holding{All: quota.Charge{}, Firm: quota.Charge{}}
		o.Lines[e.Line] = h
	}
	if h.All.Add(e.Charge, sign); !e.Preemptible {
		h.Firm.Add(e.Charge, sign)
	}
	if len(h.All) == 0 {
		delete(o.Lines, e.Line)
	}
}

// Shared is what the nodes that take work have for Usher.
func (o *Occupancy) Shared() quota.Cluster {
	shared := quota.Cluster{Room: quota.Charge{}, CoreMHz: o.CoreMHz()}
	var pool string
	var cpu, memory int
	flush := func() { // Most nodes are in the pool of the one before, and a map is slow.
		shared.Room.Add(quota.Charge{{Pool: pool, Resource: quota.CPU}: cpu, {Pool: pool, Resource: quota.Memory}: memory}, 1)
		cpu, memory = 0, 0
	}
	for _, i := range o.Room.Matcher.Match(AnyNode).Nodes {
		n := &o.Foreign.Nodes[i]
		if own := cmp.Or(n.NodePool, api.NodePoolDefault); own != pool {
			flush()
			pool = own
		}
		cpu, memory = cpu+max(n.Free(CPU), 0), memory+max(n.Free(Memory), 0)
		for _, name := range n.devices {
			shared.Room[quota.Key{Pool: pool, Resource: quota.Device(name)}] += max(n.Free(device(name)), 0)
		}
	}
	flush()
	return shared
}

// CoreMHz is the most that a reserved core takes on any node.
func (o *Occupancy) CoreMHz() (most int) {
	for i := range o.Empty.Nodes {
		most = max(most, o.Empty.Nodes[i].coreMHz)
	}
	return most
}

// Stand returns how the teams stand, with the members that windows hold. It needs those marked,
// and makes spares of any that their team may not have.
func (o *Occupancy) Stand(teams *quota.Tree, history quota.History, weightOf func(owner string) int) *quota.Standing {
	if teams == nil {
		return nil
	}
	s := teams.Stand(o.Shared(), o.Lines, history, weightOf)
	for _, t := range o.Tenants {
		if t.HeldFor == "" {
			continue
		}
		if need := s.Weigh(t.Charge); s.Explain(t.HeldFor, need, true) == "" {
			s.Add(t.HeldFor, need, true, 1)
		} else {
			t.HeldFor, t.Spare = "", true
		}
	}
	return s
}
