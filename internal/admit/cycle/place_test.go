package cycle

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/internal/admit/capacity"
	"github.com/usherq/usher/internal/admit/capacity/capacitytest"
	"github.com/usherq/usher/jobs"
	"github.com/usherq/usher/templates"
)

// freeMemory is what each node has left once the scene's environments are counted.
func (s *scene) freeMemory() []int {
	r := s.Model().Room
	var free []int
	for _, n := range r.Nodes {
		free = append(free, n.Free(capacity.Memory))
	}
	return free
}

func wantFree(t *testing.T, s *scene, want ...int) {
	t.Helper()
	if diff := cmp.Diff(want, s.freeMemory()); diff != "" {
		t.Errorf("free memory:\n%s", diff)
	}
}

func TestPlacementFillsTheFullestNodeButSpreadsAGroup(t *testing.T) {
	s := newScene(1000, 1000)
	s.Foreign("n2", 500)
	s.Building("a", capacitytest.Staged(100))
	wantFree(t, s, 1000, 400)
	s.Environments[0].Needs.Stages[0].Groups[0].Count = 2
	wantFree(t, s, 900, 400)
}

func TestReservedResourcesAreNotRoom(t *testing.T) {
	s := newScene(1000)
	s.Cluster.Nodes[0].ReservedResources = &api.NodeReservedResources{
		Memory:   api.NodeReservedMemoryResources{MemoryMB: 100},
		Networks: api.NodeReservedNetworkResources{ReservedHostPorts: "22, 8000-8100"},
	}
	wantFree(t, s, 900)
	s.waiting("reserved", capacitytest.Staged(10)).Size.Needs.Stages[0].Groups[0].Ports = []int{8080}
	s.waiting("free", capacitytest.Staged(10)).Size.Needs.Stages[0].Groups[0].Ports = []int{80}
	wantAdmitted(t, s, "free")
}

func TestDevicesAreCounted(t *testing.T) {
	s := newScene(1000)
	s.Cluster.Nodes[0].NodeResources.Devices = []*api.NodeDeviceResource{{
		Vendor: "nvidia", Type: "gpu", Name: "T4", Instances: []*api.NodeDevice{{Healthy: true}, {Healthy: true}, {}},
	}}
	s.Claimed("a", "n1", 10)
	s.Cluster.Holdings[0].Devices = map[string]int{"nvidia/gpu/T4": 1}
	s.waiting("two", capacitytest.Staged(10)).Size.Needs.Stages[0].Groups[0].Devices = map[string]int{"gpu": 2}
	s.waiting("one", capacitytest.Staged(10)).Size.Needs.Stages[0].Groups[0].Devices = map[string]int{"nvidia/gpu": 1}
	wantAdmitted(t, s, "one")
	wantReason(t, s, 0, "needs 2 × nvidia/gpu/T4")
}

func TestHoldingsAreMatchedByAmountWhenGroupNamesRecur(t *testing.T) {
	s := newScene(1000)
	needs := capacitytest.Staged(100, 300)
	needs.Stages[1].Groups[0].Group = "s1"
	id := s.Building("a", needs).ID
	s.Cluster.Holdings = []jobs.Holding{{JobID: capacitytest.JobOf(id), Group: "s1", NodeID: "n1", MemoryMB: 300}}
	wantFree(t, s, 600)
}

func TestResizedGroupNeedsOnlyTheDifference(t *testing.T) {
	s := newScene(1000)
	s.Building("a", capacitytest.Staged(600), "n1").Needs = capacitytest.Staged(900)
	wantFree(t, s, 100)
}

func TestStagesInheritTheRoomOfBatchStagesBeforeThem(t *testing.T) {
	batch := func(memoryMB int) []jobs.Demand {
		return []jobs.Demand{{Group: "g", Count: 1, Batch: true, MemoryMB: memoryMB}}
	}
	needs := capacity.FootprintOf([]*templates.Stage{
		{Name: "fetch"},
		{Name: "aside"},
		{Name: "gate", Parents: []string{"fetch"}},
		{Name: "build", Parents: []string{"gate"}},
		{Name: "serve", Parents: []string{"build"}},
	}, map[string][]jobs.Demand{
		"fetch": batch(600), "aside": batch(50), "build": batch(700), "serve": {{Group: "web", Count: 2, MemoryMB: 200}},
	})
	s := newScene(1000)
	s.Building("a", needs)
	wantFree(t, s, 250)
	s.Environments[0].Finished = []string{"fetch", "aside", "build"}
	wantFree(t, s, 600)
}

func TestStageWithOneSuitableNodeIsNotCrowdedOutByItsParent(t *testing.T) {
	s := newScene(1000, 1000)
	s.waiting("a", capacitytest.Staged(600, 600)).Size.Needs.Stages[1].Groups[0].Constraints = []jobs.Constraint{
		{Attribute: "${node.unique.id}", Operator: "=", Value: "n1"},
	}
	wantAdmitted(t, s, "a")
}

func TestACoreCostsWhatNomadChargesWhateverTheNodeReserves(t *testing.T) {
	// Each is a node of two cores at 1995 MHz, of which it reserves one.
	for name, test := range map[string]struct {
		attributes        map[string]string
		total, told, want int
	}{
		"Nomad 1.6, with a total that is set":  {map[string]string{"cpu.numcores": "2", "cpu.frequency": "1995"}, 100_000, 2, 50_000},
		"Nomad 1.11, with a total that is set": {map[string]string{"cpu.numcores": "2", "cpu.frequency": "1995", "cpu.usablecompute": "100000"}, 100_000, 1, 1995},
		"Nomad 1.11, with no single speed":     {map[string]string{"cpu.numcores": "2", "cpu.usablecompute": "1995"}, 3990, 1, 1995},
	} {
		source := capacitytest.TestNode("n1", 1000)
		source.Attributes = test.attributes
		source.NodeResources.Cpu = api.NodeCpuResources{CpuShares: int64(test.total), TotalCpuCores: uint16(test.told), ReservableCpuCores: []uint16{1}}
		if got := capacity.UnitOf(&jobs.Demand{Cores: 1}).AmountsOn(capacity.NewNode(source))[capacity.CPU]; got != test.want {
			t.Errorf("%s: a core costs %d MHz, want %d", name, got, test.want)
		}
	}
}
