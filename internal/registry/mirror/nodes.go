package mirror

import (
	"encoding/json"
	"maps"
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/internal/registry"
	"github.com/usherq/usher/internal/registry/query"
)

const nomad = registry.NomadRoot

func nodeFacts(node *api.Node, used share) (f facts) {
	if node == nil {
		return nil
	}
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
		f.addRoom(node, used)
	}
	return f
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

func (f *facts) addRoom(node *api.Node, used share) {
	cpu, memory := int(node.NodeResources.Cpu.CpuShares), int(node.NodeResources.Memory.MemoryMB)
	if reserved := node.ReservedResources; reserved != nil {
		cpu, memory = cpu-int(reserved.Cpu.CpuShares), memory-int(reserved.Memory.MemoryMB)
	}
	f.add(cpu, nomad, "total", "cpu")
	f.add(memory, nomad, "total", "memory")
	cpu, memory = cpu-used.cpu, memory-used.memoryMB
	f.add(max(cpu, 0), nomad, "free", "cpu")
	f.add(max(memory, 0), nomad, "free", "memory")
}
