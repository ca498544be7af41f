package jobs

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"
)

// Allocation is an allocation as Nomad last reported it. It is shared between
// callers, who must not change it.
type Allocation struct {
	api.AllocationListStub
	// AllocatedResources replaces the stub's, which drops the lifecycles.
	AllocatedResources *Allocated
	// RunningSince is when this client learnt that the tasks' present run had
	// begun, by its own clock.
	RunningSince time.Time `json:"-"`
}

// Allocated is what an allocation's tasks were given, and when each runs.
type Allocated struct {
	api.AllocatedResources
	TaskLifecycles map[string]*api.TaskLifecycle
}

// Exited reports whether none of the allocation's tasks runs or will run.
func (a *Allocation) Exited() bool {
	return a.ClientStatus == api.AllocClientStatusComplete ||
		a.ClientStatus == api.AllocClientStatusFailed ||
		a.ClientStatus == api.AllocClientStatusLost
}

// Wanted reports whether Nomad still means the allocation to run.
func (a *Allocation) Wanted() bool { return a.DesiredStatus == api.AllocDesiredStatusRun }

// Restarts counts the restarts of all its tasks.
func (a *Allocation) Restarts() int {
	var n uint64
	for _, task := range a.TaskStates {
		n += task.Restarts
	}
	return int(n)
}

// Ports returns the ports that the allocation holds, in its group or its tasks.
func (a *Allocation) Ports() []api.PortMapping {
	resources := deref(a.AllocatedResources)
	ports := slices.Clone(resources.Shared.Ports)
	networks := slices.Clone(resources.Shared.Networks)
	for _, task := range resources.Tasks {
		networks = append(networks, task.Networks...)
	}
	for _, network := range networks {
		for _, port := range slices.Concat(network.ReservedPorts, network.DynamicPorts) {
			known := func(p api.PortMapping) bool { return p.Label == port.Label && p.Value == port.Value }
			if !slices.ContainsFunc(ports, known) {
				ports = append(ports, api.PortMapping{Label: port.Label, Value: port.Value, To: port.To, HostIP: network.IP})
			}
		}
	}
	return ports
}

func oldestFirst(a, b *Allocation) int {
	return cmp.Or(cmp.Compare(a.CreateIndex, b.CreateIndex), cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID))
}

// Allocations asks Nomad for all of a job's allocations, oldest first. They
// come without their resources.
func (c *Client) Allocations(ctx context.Context, namespace, id string) ([]*Allocation, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	stubs, _, err := c.nomad.Jobs().Allocations(id, true, c.query(ctx, namespace))
	if err != nil {
		return nil, fmt.Errorf("list the allocations of job %s: %w", id, err)
	}
	allocs := make([]*Allocation, len(stubs))
	for i, stub := range stubs {
		allocs[i] = &Allocation{AllocationListStub: *stub}
	}
	slices.SortFunc(allocs, oldestFirst)
	return allocs, nil
}

// origin is the index of the job that an allocation ran at one of its own indexes.
type origin struct{ allocIndex, jobIndex uint64 }

// RunsSince reports whether an allocation runs its job as it was registered at
// the given index or later. Events do not say, so Nomad may have to be asked.
func (c *Client) RunsSince(ctx context.Context, alloc *Allocation, index uint64) (bool, error) {
	if alloc.ModifyIndex < index {
		return false, nil
	}
	if known, ok := c.origins.Get(alloc.ID); ok && (known.jobIndex >= index || known.allocIndex >= alloc.ModifyIndex) {
		return known.jobIndex >= index, nil
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	full, _, err := c.nomad.Allocations().Info(alloc.ID, c.query(ctx, alloc.Namespace))
	if notFound(err) {
		return false, nil
	}
	if err != nil {
		return false, fmt.Errorf("read allocation %s: %w", alloc.ID, err)
	}
	known := origin{allocIndex: full.ModifyIndex, jobIndex: deref(deref(full.Job).JobModifyIndex)}
	c.origins.Add(alloc.ID, known)
	return known.jobIndex >= index, nil
}
