package mirror

import (
	"encoding/json"
	"maps"
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/internal/registry"
	"github.com/usherq/usher/internal/registry/query"
	"github.com/usherq/usher/jobs"
)

const nomad = registry.NomadRoot

func nodeFacts(cluster jobs.Cluster) map[registry.Subject]facts {
	holdings := map[string][]jobs.Holding{}
	for _, holding := range cluster.Holdings {
		holdings[holding.NodeID] = append(holdings[holding.NodeID], holding)
	}
	all := make(map[registry.Subject]facts, len(cluster.Nodes))
	for _, node := range cluster.Nodes {
		var f facts
		f.add(nil, nomad, "name", node.Name)
		f.add(nil, nomad, "status", node.Status)
		f.add(nil, nomad, "scheduling", node.SchedulingEligibility)
		f.add(nil, nomad, "datacenter", node.Datacenter)
		f.add(nil, nomad, "pool", node.NodePool)
		f.add(nil, nomad, "class", node.NodeClass)
		f.addDrivers(node.Drivers)
		f.addMeta(node.Meta)
		if node.NodeResources != nil {
			f.addDevices(node.NodeResources.Devices)
			f.addRoom(node, holdings[node.ID])
		}
		all[registry.Subject{Key: node.ID}] = f
	}
	return all
}

func (f *facts) addDrivers(drivers map[string]*api.DriverInfo) {
	for _, name := range slices.Sorted(maps.Keys(drivers)) {
		if driver := drivers[name]; driver != nil && driver.Detected && driver.Healthy {
			f.add(nil, nomad, "driver", name)
		}
	}
}

// addMeta gives each item twice: as a path for prefixes, and as a value for ranges.
func (f *facts) addMeta(meta map[string]string) {
	for _, name := range slices.Sorted(maps.Keys(meta)) {
		var value any = meta[name]
		if number, ok := query.Number(json.RawMessage(meta[name])); ok {
			value = number
		}
		f.add(value, nomad, "meta", name)
		f.add(nil, nomad, "meta", name, meta[name])
	}
}

func (f *facts) addDevices(devices []*api.NodeDeviceResource) {
	for _, device := range devices {
		healthy := 0
		for _, instance := range device.Instances {
			if instance.Healthy {
				healthy++
			}
		}
		if healthy > 0 {
			f.add(healthy, nomad, "device", device.Type, device.Vendor, device.Name)
		}
	}
}

func (f *facts) addRoom(node *api.Node, holdings []jobs.Holding) {
	cpu, memory := int(node.NodeResources.Cpu.CpuShares), int(node.NodeResources.Memory.MemoryMB)
	if reserved := node.ReservedResources; reserved != nil {
		cpu, memory = cpu-int(reserved.Cpu.CpuShares), memory-int(reserved.Memory.MemoryMB)
	}
	f.add(cpu, nomad, "total", "cpu")
	f.add(memory, nomad, "total", "memory")
	for _, holding := range holdings {
		cpu, memory = cpu-holding.CPU, memory-holding.MemoryMB
	}
	f.add(max(cpu, 0), nomad, "free", "cpu")
	f.add(max(memory, 0), nomad, "free", "memory")
}
