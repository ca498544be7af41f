package jobs

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/nomad/api"
)

// What Nomad assumes where a job is silent.
const (
	assumedCPU      = 100
	assumedMemoryMB = 300
	assumedDiskMB   = 300
	assumedProxyCPU = 250
	assumedProxyMB  = 128
)

// Demand is what one task group asks of the cluster. The amounts are those of
// a single allocation.
type Demand struct {
	Group string `json:"group"`
	Count int    `json:"count"`
	// Batch says that the room is given back once the tasks have exited.
	Batch bool `json:"batch,omitempty"`

	CPU      int `json:"cpu,omitempty"` // MHz, beside any whole Cores
	Cores    int `json:"cores,omitempty"`
	MemoryMB int `json:"memory_mb,omitempty"`
	DiskMB   int `json:"disk_mb,omitempty"`
	// Ports lists the static ports.
	Ports []int `json:"ports,omitempty"`
	// Devices counts devices by the name they were asked for: type,
	// vendor/type or vendor/type/model.
	Devices map[string]int `json:"devices,omitempty"`

	// DistinctHosts keeps the group's allocations on different nodes, and
	// DistinctInJob all the allocations of its job.
	DistinctHosts bool `json:"distinct_hosts,omitempty"`
	DistinctInJob bool `json:"distinct_in_job,omitempty"`

	Datacenters []string     `json:"datacenters,omitempty"`
	NodePool    string       `json:"node_pool,omitempty"`
	Drivers     []string     `json:"drivers,omitempty"`
	Constraints []Constraint `json:"constraints,omitempty"`
	// HostVolumes says, for each volume's source, whether it must be writable.
	HostVolumes map[string]bool `json:"host_volumes,omitempty"`
}

// Constraint is a job's condition on the node that runs it.
type Constraint struct {
	Attribute string `json:"attribute"`
	Operator  string `json:"operator"`
	Value     string `json:"value,omitempty"`
}

// String gives the constraint as Nomad prints it.
func (c Constraint) String() string {
	return strings.TrimSpace(c.Attribute + " " + c.Operator + " " + c.Value)
}

// Demands returns what the job asks for, one Demand for each group. The job
// need not be canonical, and is not changed.
func Demands(job *api.Job) []Demand {
	demands := make([]Demand, 0, len(job.TaskGroups))
	for _, group := range job.TaskGroups {
		if group != nil {
			demands = append(demands, demandOf(job, group))
		}
	}
	return demands
}

// Count is how many allocations Nomad gives a group.
func Count(group *api.TaskGroup) int {
	return givenOr(group.Count, int(givenOr(deref(group.Scaling).Min, 1)))
}

func demandOf(job *api.Job, group *api.TaskGroup) Demand {
	d := Demand{
		Group:       deref(group.Name),
		Count:       Count(group),
		Batch:       IsBatch(job),
		DiskMB:      assumedDiskMB,
		Datacenters: slices.Clone(job.Datacenters),
		NodePool:    deref(job.NodePool),
	}
	if group.EphemeralDisk != nil {
		d.DiskMB = givenOr(group.EphemeralDisk.SizeMB, assumedDiskMB)
	}
	d.DistinctInJob = d.addConstraints(job.Constraints)
	d.DistinctHosts = d.addConstraints(group.Constraints) || d.DistinctInJob
	d.addPorts(group.Networks)
	d.addVolumes(group.Volumes)
	d.addAmounts(group)
	for _, task := range group.Tasks {
		d.addTask(task)
	}
	return d
}

// addConstraints keeps those that a single node can answer, and reports
// whether distinct_hosts is among the rest.
func (d *Demand) addConstraints(constraints []*api.Constraint) (distinctHosts bool) {
	for _, c := range constraints {
		switch {
		case c == nil, c.Operand == api.ConstraintDistinctProperty:
		case c.Operand == api.ConstraintDistinctHosts:
			if on, err := strconv.ParseBool(c.RTarget); on || err != nil {
				distinctHosts = true
			}
		default:
			d.Constraints = append(d.Constraints, Constraint{c.LTarget, cmp.Or(c.Operand, "="), c.RTarget})
		}
	}
	return distinctHosts
}

func (d *Demand) addPorts(networks []*api.NetworkResource) {
	for _, network := range networks {
		if network == nil {
			continue
		}
		for _, port := range network.ReservedPorts {
			// A port on a named host network collides only with others on
			// that address, which is for Nomad to judge.
			onDefault := port.HostNetwork == "" || port.HostNetwork == "default"
			if port.Value > 0 && onDefault && !port.IgnoreCollision {
				d.Ports = append(d.Ports, port.Value)
			}
		}
	}
}

func (d *Demand) addVolumes(volumes map[string]*api.VolumeRequest) {
	for _, name := range slices.Sorted(maps.Keys(volumes)) {
		v := volumes[name]
		if v == nil || v.PerAlloc || cmp.Or(v.Type, "host") != "host" {
			continue
		}
		if d.HostVolumes == nil {
			d.HostVolumes = map[string]bool{}
		}
		d.HostVolumes[v.Source] = d.HostVolumes[v.Source] || !v.ReadOnly
	}
}

func (d *Demand) addTask(task *api.Task) {
	if task == nil {
		return
	}
	if task.Driver != "" && !slices.Contains(d.Drivers, task.Driver) {
		d.Drivers = append(d.Drivers, task.Driver)
	}
	d.addConstraints(task.Constraints)
	if task.Resources == nil {
		return
	}
	d.addPorts(task.Resources.Networks)
	for _, device := range task.Resources.Devices {
		if device == nil {
			continue
		}
		if d.Devices == nil {
			d.Devices = map[string]int{}
		}
		d.Devices[device.Name] += int(min(givenOr(device.Count, 1), 1<<20))
	}
}

// taskShare is the CPU and memory of some tasks that run at the same time.
type taskShare struct{ cpu, memoryMB int }

func (s *taskShare) add(r *api.Resources, cpu, memoryMB int) {
	if r == nil {
		r = &api.Resources{}
	}
	if deref(r.Cores) == 0 {
		s.cpu += cmp.Or(deref(r.CPU), cpu)
	}
	s.memoryMB += cmp.Or(deref(r.MemoryMB), memoryMB)
}

// taskShares counts a group's tasks as Nomad's scheduler does: those that run
// before, with and after the main tasks take turns in one share, and sidecars
// that start first come on top.
type taskShares struct{ sidecars, before, main, after taskShare }

func (s *taskShares) of(life *api.TaskLifecycle) *taskShare {
	switch {
	case life == nil:
	case life.Hook == api.TaskLifecycleHookPrestart && life.Sidecar:
		return &s.sidecars
	case life.Hook == api.TaskLifecycleHookPrestart:
		return &s.before
	case life.Hook == api.TaskLifecycleHookPoststop:
		return &s.after
	}
	return &s.main
}

func (s *taskShares) total() (cpu, memoryMB int) {
	return s.sidecars.cpu + max(s.before.cpu, s.main.cpu, s.after.cpu),
		s.sidecars.memoryMB + max(s.before.memoryMB, s.main.memoryMB, s.after.memoryMB)
}

func (d *Demand) addAmounts(group *api.TaskGroup) {
	var shares taskShares
	for _, task := range group.Tasks {
		if task == nil {
			continue
		}
		shares.of(task.Lifecycle).add(task.Resources, assumedCPU, assumedMemoryMB)
		if task.Resources != nil {
			d.Cores += deref(task.Resources.Cores)
		}
	}
	for _, service := range group.Services {
		if resources, ok := connectProxy(service); ok {
			shares.sidecars.add(resources, assumedProxyCPU, assumedProxyMB)
		}
	}
	d.CPU, d.MemoryMB = shares.total()
}

// connectProxy reports whether Nomad adds a proxy task for the service, and
// the resources that the job sets for it, if any.
func connectProxy(service *api.Service) (*api.Resources, bool) {
	if service == nil || service.Connect == nil {
		return nil, false
	}
	connect := service.Connect
	proxied := connect.SidecarService != nil || connect.Gateway != nil
	if connect.SidecarTask == nil {
		return nil, proxied
	}
	return connect.SidecarTask.Resources, proxied
}
