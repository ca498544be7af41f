package capacity

import (
	"math"
	"strconv"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/internal/admit/feasible"
)

// node is a Nomad node with what is taken of it.
type node struct {
	// Total is what Nomad may give out.
	Total Tally
	usage
	*api.Node
	devices []string
	coreMHz int
	// everywhere is its room's.
	everywhere *usage
}

func NewNode(source *api.Node) *node {
	n := &node{Node: source}
	n.Total.add(Allocations, math.MaxInt32)
	if source.NodeMaxAllocs > 0 {
		n.Total.add(Allocations, source.NodeMaxAllocs-math.MaxInt32)
	}
	if has := source.NodeResources; has != nil {
		n.Total.add(CPU, int(has.Cpu.CpuShares))
		n.Total.add(cores, len(has.Cpu.ReservableCpuCores))
		n.Total.add(Memory, int(has.Memory.MemoryMB))
		n.Total.add(disk, int(min(has.Disk.DiskMB, math.MaxInt32)))
		n.coreMHz = coreMHz(source)
		n.addDevices(has.Devices)
	}
	if reserved := source.ReservedResources; reserved != nil {
		n.Total.add(CPU, -int(reserved.Cpu.CpuShares))
		n.Total.add(Memory, -int(reserved.Memory.MemoryMB))
		n.Total.add(disk, -int(reserved.Disk.DiskMB))
	}
	return n
}

// coreMHz is the CPU that a task takes with each core that it reserves. Up to
// version 1.6, Nomad divides the node's total by its cores. Later versions, which
// are known by cpu.usablecompute, charge the core's own speed whatever the total is
// set to, and leave the cores that the node reserves out of TotalCpuCores.
func coreMHz(source *api.Node) int {
	speed, _ := strconv.Atoi(source.Attributes["cpu.frequency"])
	if speed > 0 && source.Attributes["cpu.usablecompute"] != "" {
		return speed
	}
	all, _ := strconv.Atoi(source.Attributes["cpu.numcores"])
	has := source.NodeResources.Cpu
	return int(has.CpuShares) / max(all, int(has.TotalCpuCores), 1)
}

func (n *node) addDevices(groups []*api.NodeDeviceResource) {
	for _, group := range groups {
		name := group.Vendor + "/" + group.Type + "/" + group.Name
		n.devices = append(n.devices, name)
		for _, instance := range group.Instances {
			if instance.Healthy {
				n.Total.add(device(name), 1)
			}
		}
	}
}

// deviceFor picks the model that serves a request for devices by name: the
// first with enough free, or else the one with most.
func (n *node) deviceFor(name string, count int) resource {
	best, most := device(name), math.MinInt
	for _, have := range n.devices {
		if free := n.Free(device(have)); feasible.DeviceAnswers(have, name) && free > most && most < count {
			best, most = device(have), free
		}
	}
	return best
}

func (n *node) reservesPort(r resource) bool {
	if n.ReservedResources == nil {
		return false
	}
	number, _ := strconv.Atoi(strings.TrimPrefix(string(r), portPrefix))
	for span := range strings.SplitSeq(n.ReservedResources.Networks.ReservedHostPorts, ",") {
		from, to, isRange := strings.Cut(span, "-")
		if !isRange {
			to = from
		}
		low, _ := strconv.Atoi(strings.TrimSpace(from))
		high, _ := strconv.Atoi(strings.TrimSpace(to))
		if low <= number && number <= high {
			return true
		}
	}
	return false
}

// Free is how much of the resource is neither used nor kept.
func (n *node) Free(r resource) int {
	if r.isVolume() {
		return n.freeOfVolume(r)
	}
	total := n.Total.Of(r)
	if r.isPort() && !n.reservesPort(r) {
		total = 1
	}
	return total - n.Used.Of(r) - n.kept.Of(r)
}

func (n *node) freeBasics() (free Basics) {
	for i := range free {
		free[i] = n.Total.basics[i] - n.Used.basics[i] - n.kept.basics[i]
	}
	return free
}

// hasBasics is the quick part of fits.
func (n *node) hasBasics(want *Basics) bool {
	for i, amount := range want {
		if amount > 0 && n.Total.basics[i]-n.Used.basics[i]-n.kept.basics[i] < amount {
			return false
		}
	}
	return true
}

func (n *node) fits(a amounts) bool {
	for r, want := range a {
		if n.Free(r) < want {
			return false
		}
	}
	return true
}

// fullness is Nomad's bin-packing score, from 0 to 1, with a added to the node.
func (n *node) fullness(a amounts) float64 {
	left := func(r resource) float64 {
		return math.Exp(math.Ln10 * (1 - float64(n.Used.Of(r)+a[r])/float64(max(n.Total.Of(r), 1))))
	}
	return (20 - left(CPU) - left(Memory)) / 18
}
