package capacity

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/usherq/usher/jobs"
)

// resource names something of which a node has only so much. Each static port,
// each model of device and each way of using a volume is a resource of its own.
type resource string

const (
	Memory      resource = "memory"
	CPU         resource = "cpu"
	cores       resource = "cores"
	disk        resource = "disk"
	Allocations resource = "allocations"

	portPrefix   = "port "
	devicePrefix = "device "
)

func Port(number int) resource    { return resource(portPrefix + strconv.Itoa(number)) }
func device(name string) resource { return resource(devicePrefix + name) }

func (r resource) isPort() bool { return strings.HasPrefix(string(r), portPrefix) }

// quantity puts an amount of the resource in words.
func (r resource) quantity(n int) string {
	switch r {
	case Memory:
		return fmt.Sprintf("%d MB", n)
	case CPU:
		return fmt.Sprintf("%d MHz", n)
	case disk:
		return fmt.Sprintf("%d MB of disk", n)
	case cores:
		return plural(n, "core")
	case Allocations:
		return plural(n, "allocation")
	}
	return fmt.Sprintf("%d × %s", n, strings.TrimPrefix(string(r), devicePrefix))
}

func plural(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// Basics is so much of each resource that every allocation takes, in the order of
// basicResources. Unlike amounts, it can be compared on thousands of nodes in microseconds.
type Basics [len(basicResources)]int32

var basicResources = [...]resource{Memory, CPU, cores, disk, Allocations}

// basicIndex is the resource's place in basics, or -1.
func (r resource) basicIndex() int { return slices.Index(basicResources[:], r) }

func (b *Basics) Covers(other *Basics) bool {
	for i, want := range other {
		if want > 0 && b[i] < want {
			return false
		}
	}
	return true
}

// BasicsOf is what one allocation takes on any node, where it may take more.
func BasicsOf(d *jobs.Demand) Basics {
	clip := func(n int) int32 { return int32(min(n, math.MaxInt32)) }
	return Basics{clip(d.MemoryMB), clip(d.CPU), clip(d.Cores), clip(d.DiskMB), 1}
}

// amounts is so much of each resource. It has no entries of zero.
type amounts map[resource]int

func (a amounts) add(r resource, n int) {
	a[r] += n
	if a[r] == 0 {
		delete(a, r)
	}
}

// beyond returns what a has more of than b.
func (a amounts) beyond(b amounts) amounts {
	rest := amounts{}
	for r, n := range a {
		rest.add(r, max(n-b[r], 0))
	}
	return rest
}

// unit is one allocation of a group, as far as it is the same on every node.
type unit struct {
	*jobs.Demand
	plain  amounts
	least  Basics
	mounts []Mount
}

func UnitOf(d *jobs.Demand) unit {
	return unit{d, plainAmounts(d), BasicsOf(d), mountsOf(d)}
}

// plainAmounts returns what an allocation takes on whichever node it is.
func plainAmounts(d *jobs.Demand) amounts {
	a := amounts{Allocations: 1}
	a.add(Memory, d.MemoryMB)
	a.add(CPU, d.CPU)
	a.add(cores, d.Cores)
	a.add(disk, d.DiskMB)
	for _, number := range d.Ports {
		a[Port(number)] = 1
	}
	return a
}

// AmountsOn returns what the allocation takes on a node. The result must not be changed.
func (u unit) AmountsOn(n *node) amounts {
	if u.Cores == 0 && len(u.Devices) == 0 && len(u.mounts) == 0 {
		return u.plain
	}
	a := maps.Clone(u.plain)
	a.add(CPU, u.Cores*n.coreMHz)
	for name, count := range u.Devices {
		a.add(n.deviceFor(name, count), count)
	}
	a.addMounts(u.mounts, n)
	return a
}

// heldBy returns what an existing allocation takes on its node.
func heldBy(h *jobs.Holding, mounts []Mount, n *node) amounts {
	a := plainAmounts(&jobs.Demand{MemoryMB: h.MemoryMB, CPU: h.CPU, Cores: h.Cores, DiskMB: h.DiskMB, Ports: h.Ports})
	for name, count := range h.Devices {
		a.add(n.deviceFor(name, count), count)
	}
	a.addMounts(mounts, n)
	return a
}
