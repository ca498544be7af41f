package admit

import (
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/internal/feasible"
)

// node is a Nomad node with what is taken of it.
type node struct {
	*api.Node
	// total is what Nomad may give out, and never changes.
	total   amounts
	devices []string
	coreMHz int

	used amounts
	// kept is set aside for requests that are still waiting. Part of it may
	// still be in use.
	kept amounts
}

func newNode(source *api.Node) *node {
	n := &node{Node: source, total: amounts{allocations: math.MaxInt32}, used: amounts{}}
	if source.NodeMaxAllocs > 0 {
		n.total[allocations] = source.NodeMaxAllocs
	}
	if has := source.NodeResources; has != nil {
		n.total[cpu] = int(has.Cpu.CpuShares)
		n.total[cores] = len(has.Cpu.ReservableCpuCores)
		n.total[memory] = int(has.Memory.MemoryMB)
		n.total[disk] = int(has.Disk.DiskMB)
		n.coreMHz = n.total[cpu] / max(int(has.Cpu.TotalCpuCores), 1)
		n.addDevices(has.Devices)
	}
	if reserved := source.ReservedResources; reserved != nil {
		n.total[cpu] -= int(reserved.Cpu.CpuShares)
		n.total[memory] -= int(reserved.Memory.MemoryMB)
		n.total[disk] -= int(reserved.Disk.DiskMB)
	}
	return n
}

func (n *node) addDevices(groups []*api.NodeDeviceResource) {
	for _, group := range groups {
		name := group.Vendor + "/" + group.Type + "/" + group.Name
		n.devices = append(n.devices, name)
		for _, instance := range group.Instances {
			if instance.Healthy {
				n.total[device(name)]++
			}
		}
	}
}

// deviceFor picks the model that serves a request for devices by name: the
// first with enough free, or else the one with most.
func (n *node) deviceFor(name string, count int) resource {
	best, most := device(name), math.MinInt
	for _, have := range n.devices {
		if free := n.free(device(have)); feasible.DeviceAnswers(have, name) && free > most && most < count {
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

// free is how much of the resource is neither used nor kept.
func (n *node) free(r resource) int {
	total := n.total[r]
	if r.isPort() && !n.reservesPort(r) {
		total = 1
	}
	return total - n.used[r] - n.kept[r]
}

func (n *node) fits(a amounts) bool {
	for r, want := range a {
		if n.free(r) < want {
			return false
		}
	}
	return true
}

// fullness is Nomad's bin-packing score, from 0 to 1, with a added to the node.
func (n *node) fullness(a amounts) float64 {
	left := func(r resource) float64 {
		return math.Pow(10, 1-float64(n.used[r]+a[r])/float64(max(n.total[r], 1)))
	}
	return (20 - left(cpu) - left(memory)) / 18
}

// claim is an amount taken on one node, which is given by its index.
type claim struct {
	node    int
	amounts amounts
}

// room is the cluster's nodes, on which placements are tried out.
type room struct {
	nodes   []*node
	matcher *matcher
}

func emptyRoom(m *matcher) *room {
	return (&room{nodes: m.nodes, matcher: m}).clone()
}

func (r *room) clone() *room {
	nodes := make([]*node, len(r.nodes))
	for i, n := range r.nodes {
		twin := *n
		twin.used, twin.kept = maps.Clone(n.used), maps.Clone(n.kept)
		nodes[i] = &twin
	}
	return &room{nodes: nodes, matcher: r.matcher}
}

func (r *room) take(claims ...claim) {
	for _, c := range claims {
		r.nodes[c.node].used.addAll(c.amounts, 1)
	}
}

func (r *room) give(claims ...claim) {
	for _, c := range claims {
		r.nodes[c.node].used.addAll(c.amounts, -1)
	}
}

func (r *room) keep(claims []claim) {
	for _, c := range claims {
		n := r.nodes[c.node]
		if n.kept == nil {
			n.kept = amounts{}
		}
		n.kept.addAll(c.amounts, 1)
	}
}

// unkept returns a view of the room in which nothing is kept. The two share
// what is used.
func (r *room) unkept() *room {
	nodes := slices.Clone(r.nodes)
	for i, n := range nodes {
		if len(n.kept) > 0 {
			twin := *n
			twin.kept = nil
			nodes[i] = &twin
		}
	}
	return &room{nodes: nodes, matcher: r.matcher}
}

// keptNodes returns the IDs of the nodes on which room is kept, for a job to
// avoid. If that is all of them, there is no avoiding them.
func (r *room) keptNodes() []string {
	var ids []string
	for _, n := range r.nodes {
		if len(n.kept) > 0 {
			ids = append(ids, n.ID)
		}
	}
	if len(ids) == len(r.nodes) {
		return nil
	}
	return ids
}
