// Package quota says what each team may hold, whose turn it is, and who may displace whom.
// It does no I/O and reads no clock.
//
// A team's requests wait in a line, which is named TEAM/ or, if its owners are ordered by
// usage, TEAM/OWNER. What cannot be preempted is firm.
package quota

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/usherq/usher/internal/wire"
)

// Resource is CPU, Memory, Cores, or a type of device.
type Resource string

// The resources that are not devices. A quota counts Cores as CPU.
const (
	CPU    Resource = "cpu"
	Memory Resource = "memory"
	Cores  Resource = "cores"

	devicePrefix = "device "
	// anyPool is the node pool of a job that may run in every one.
	anyPool = "all"
)

// Device takes a name as a job gives it: type, vendor/type or vendor/type/model.
func Device(name string) Resource {
	parts := strings.Split(name, "/")
	return Resource(devicePrefix + parts[min(len(parts)-1, 1)])
}

// DeviceType reports false if the resource is no device.
func (r Resource) DeviceType() (string, bool) { return strings.CutPrefix(string(r), devicePrefix) }

// Key is a resource in one node pool, or with no pool in the whole cluster.
type Key struct {
	Pool     string
	Resource Resource
}

// unit is the words that follow an amount.
func (k Key) unit() string {
	words, _ := k.Resource.DeviceType()
	switch k.Resource {
	case CPU:
		words = "MHz of CPU"
	case Memory:
		words = "MB of memory"
	case Device("gpu"):
		words = "GPUs"
	default:
		words += " devices"
	}
	if k.Pool != "" {
		words += fmt.Sprintf(" in node pool %q", k.Pool)
	}
	return words
}

// Charge is what something asks for, by node pool. Standing.Weigh makes Amounts of it.
type Charge map[Key]int

// Add adds another charge so many times, or with a sign of -1 takes it away.
func (c Charge) Add(other Charge, sign int) { Amounts(c).add(Amounts(other), sign) }

// Worth is how much of a need the charge amounts to, counting 1 at most for each resource.
func (c Charge) Worth(need Charge) (worth float64) {
	for _, key := range Amounts(need).SortedKeys() {
		has := 0
		for own, n := range c {
			if own.Resource == key.Resource {
				has += n
			}
		}
		worth += min(float64(has)/float64(need[key]), 1)
	}
	return worth
}

// NeedsEmptyPool reports whether some of the charge is for a node pool that has no memory in the room.
func (c Charge) NeedsEmptyPool(room Charge) bool {
	for key := range c {
		if key.Pool == anyPool && len(room) == 0 || key.Pool != anyPool && room[Key{key.Pool, Memory}] == 0 {
			return true
		}
	}
	return false
}

// Amounts has an entry for the whole cluster, and one for each node pool that a team names.
type Amounts map[Key]int

func (a Amounts) add(other Amounts, sign int) {
	for key, n := range other {
		if a[key] += sign * n; a[key] == 0 {
			delete(a, key)
		}
	}
}

// Beyond returns what a has more of than b.
func (a Amounts) Beyond(b Amounts) Amounts {
	more := Amounts{}
	for key, n := range a {
		if n > b[key] {
			more[key] = n - b[key]
		}
	}
	return more
}

// SortedKeys puts devices first, since they are what a team runs out of on purpose.
func (a Amounts) SortedKeys() []Key {
	rank := map[Resource]int{Memory: 1, CPU: 2}
	return slices.SortedFunc(maps.Keys(a), func(x, y Key) int {
		return cmp.Or(cmp.Compare(rank[x.Resource], rank[y.Resource]), cmp.Compare(x.Resource, y.Resource), cmp.Compare(x.Pool, y.Pool))
	})
}

// amountsOf keeps the entries of zero, which in a limit allow none.
func amountsOf(q wire.Quota, pool string) Amounts {
	a := Amounts{}
	for resource, n := range map[Resource]*int{CPU: q.CPU, Memory: q.MemoryMB} {
		if n != nil {
			a[Key{pool, resource}] = *n
		}
	}
	for name, n := range q.Devices {
		a[Key{pool, Device(name)}] = n
	}
	return a
}

func (a Amounts) quotaIn(pool string) wire.Quota {
	q := wire.Quota{CPU: new(a[Key{pool, CPU}]), MemoryMB: new(a[Key{pool, Memory}]), Devices: map[string]int{}}
	for key, n := range a {
		if name, isDevice := key.Resource.DeviceType(); isDevice && key.Pool == pool {
			q.Devices[name] = n
		}
	}
	return q
}

// TeamOf returns the team of a line.
func TeamOf(line string) string {
	team, _, _ := strings.Cut(line, "/")
	return team
}
