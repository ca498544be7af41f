package admit

import (
	"fmt"
	"maps"
	"strconv"
	"strings"

	"github.com/usherq/usher/jobs"
)

// resource names something of which a node has only so much. Each static port
// and each model of device is a resource of its own.
type resource string

const (
	memory      resource = "memory"
	cpu         resource = "cpu"
	cores       resource = "cores"
	disk        resource = "disk"
	allocations resource = "allocations"

	portPrefix   = "port "
	devicePrefix = "device "
)

func port(number int) resource    { return resource(portPrefix + strconv.Itoa(number)) }
func device(name string) resource { return resource(devicePrefix + name) }

func (r resource) isPort() bool { return strings.HasPrefix(string(r), portPrefix) }

// quantity puts an amount of the resource in words.
func (r resource) quantity(n int) string {
	switch r {
	case memory:
		return fmt.Sprintf("%d MB", n)
	case cpu:
		return fmt.Sprintf("%d MHz", n)
	case disk:
		return fmt.Sprintf("%d MB of disk", n)
	case cores:
		return plural(n, "core")
	case allocations:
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

// amounts is so much of each resource. It has no entries of zero.
type amounts map[resource]int

func (a amounts) add(r resource, n int) {
	if a[r] += n; a[r] == 0 {
		delete(a, r)
	}
}

// addAll adds b, times sign.
func (a amounts) addAll(b amounts, sign int) {
	for r, n := range b {
		a.add(r, sign*n)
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
	plain amounts
}

func unitOf(d *jobs.Demand) unit {
	a := amounts{allocations: 1}
	a.add(memory, d.MemoryMB)
	a.add(cpu, d.CPU)
	a.add(cores, d.Cores)
	a.add(disk, d.DiskMB)
	for _, number := range d.Ports {
		a[port(number)] = 1
	}
	return unit{d, a}
}

// on returns what the allocation takes on a node. The result must not be changed.
func (u unit) on(n *node) amounts {
	if u.Cores == 0 && len(u.Devices) == 0 {
		return u.plain
	}
	a := maps.Clone(u.plain)
	a.add(cpu, u.Cores*n.coreMHz)
	for name, count := range u.Devices {
		a.add(n.deviceFor(name, count), count)
	}
	return a
}

// heldBy returns what an existing allocation takes on its node.
func heldBy(h *jobs.Holding, n *node) amounts {
	a := amounts{allocations: 1}
	a.add(memory, h.MemoryMB)
	a.add(cpu, h.CPU)
	a.add(cores, h.Cores)
	a.add(disk, h.DiskMB)
	for _, number := range h.Ports {
		a[port(number)] = 1
	}
	for name, count := range h.Devices {
		a.add(n.deviceFor(name, count), count)
	}
	return a
}
