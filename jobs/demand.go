package jobs

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/nomad/api"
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
	// Volumes lists the volumes, host or CSI, that name an access mode or are
	// per_alloc. Those are the ones that an allocation may have to wait for.
	Volumes []Volume `json:"volumes,omitempty"`
}

// Volume is a group's volume block.
type Volume struct {
	Type   string `json:"type"` // "host" or "csi"
	Source string `json:"source"`
	// Namespace is the job's, and empty if the job names none.
	Namespace  string `json:"namespace,omitempty"`
	AccessMode string `json:"access_mode,omitempty"`
	ReadOnly   bool   `json:"read_only,omitempty"`
	PerAlloc   bool   `json:"per_alloc,omitempty"`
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
	d.addVolumes(deref(job.Namespace), group.Volumes)
	d.addAmounts(group)
	for _, task := range group.Tasks {
		d.addTask(task)
	}
	d.addSecretProviders(job)
	return d
}

// addSecretProviders adds the constraint that Nomad gives every group of a job
// for a secret block in any of them, unless the group has its own on that attribute.
func (d *Demand) addSecretProviders(job *api.Job) {
	for _, group := range job.TaskGroups {
		for _, task := range deref(group).Tasks {
			for _, secret := range deref(task).Secrets {
				attribute := "${attr.plugins.secrets." + deref(secret).Provider + ".version}"
				if !slices.ContainsFunc(d.Constraints, func(c Constraint) bool { return c.Attribute == attribute }) {
					d.Constraints = append(d.Constraints, Constraint{Attribute: attribute, Operator: api.ConstraintAttributeIsSet})
				}
			}
		}
	}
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

func (d *Demand) addVolumes(namespace string, volumes map[string]*api.VolumeRequest) {
	for _, name := range slices.Sorted(maps.Keys(volumes)) {
		v := volumes[name]
		if v == nil {
			continue
		}
		kind := cmp.Or(v.Type, "host")
		if v.AccessMode != "" || v.PerAlloc {
			d.Volumes = append(d.Volumes, Volume{
				Type: kind, Source: v.Source, Namespace: namespace, AccessMode: v.AccessMode, ReadOnly: v.ReadOnly, PerAlloc: v.PerAlloc,
			})
		}
		if v.PerAlloc || kind != "host" {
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
