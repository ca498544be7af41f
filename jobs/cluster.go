package jobs

import (
	"cmp"
	"maps"
	"slices"

	"github.com/hashicorp/nomad/api"
)

// Cluster is the cluster's capacity and who holds it. Its parts are shared
// between callers, who must not change them.
type Cluster struct {
	Nodes    []*api.Node
	Holdings []Holding
}

// Holding is the room taken by one allocation, whoever's it is. Nomad's
// scheduler counts it until its tasks have exited.
type Holding struct {
	AllocID, JobID, Group, NodeID string
	CPU, Cores, MemoryMB, DiskMB  int
	Ports                         []int
	// Devices counts instances by "vendor/type/name".
	Devices map[string]int
	// Namespace is that of the job.
	Namespace string
}

// Cluster answers from memory, with an error while that may be out of date.
func (c *Client) Cluster() (Cluster, error) {
	v := c.view
	v.mu.RLock()
	defer v.mu.RUnlock()
	if v.stale != nil {
		return Cluster{}, v.stale
	}
	return Cluster{
		Nodes:    slices.Clone(v.listNodes()),
		Holdings: slices.Collect(maps.Values(v.holdings)),
	}, nil
}

// listNodes returns a list that is shared, and needs the read lock.
func (v *view) listNodes() []*api.Node {
	sorted := v.sorted.Load()
	if sorted == nil {
		sorted = new(slices.SortedFunc(maps.Values(v.nodes), func(a, b *api.Node) int { return cmp.Compare(a.ID, b.ID) }))
		v.sorted.Store(sorted)
	}
	return *sorted
}

// Node returns a node from memory, or nil.
func (c *Client) Node(id string) *api.Node {
	c.view.mu.RLock()
	defer c.view.mu.RUnlock()
	return c.view.nodes[id]
}

// OnCapacity calls wake, which must not block, whenever Cluster's answer changes.
func (c *Client) OnCapacity(wake func()) (cancel func()) {
	return c.view.watchers.Watch(capacityKey, wake)
}

func holdingOf(alloc *Allocation) Holding {
	resources := deref(alloc.AllocatedResources)
	h := Holding{
		AllocID: alloc.ID, JobID: alloc.JobID, Group: alloc.TaskGroup, NodeID: alloc.NodeID, Namespace: alloc.Namespace,
		DiskMB: int(resources.Shared.DiskMB),
	}
	for _, port := range alloc.Ports() {
		h.Ports = append(h.Ports, port.Value)
	}
	slices.Sort(h.Ports)
	var shares taskShares
	for name, task := range resources.Tasks {
		share := shares.of(resources.TaskLifecycles[name])
		if len(task.Cpu.ReservedCores) > 0 {
			shares.coresCPU += int(task.Cpu.CpuShares)
		} else {
			share.cpu += int(task.Cpu.CpuShares)
		}
		share.memoryMB += int(task.Memory.MemoryMB)
		h.Cores += len(task.Cpu.ReservedCores)
		for _, device := range task.Devices {
			if h.Devices == nil {
				h.Devices = map[string]int{}
			}
			h.Devices[device.Vendor+"/"+device.Type+"/"+device.Name] += len(device.DeviceIDs)
		}
	}
	h.CPU, h.MemoryMB = shares.total()
	return h
}
