package admit

import (
	"encoding/json"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/jobs"
	"github.com/usherq/usher/templates"
)

// freeMemory is what each node has left once the scene's environments are counted.
func (s *scene) freeMemory() []int {
	r, _ := occupy((*matcher)(nil).forNodes(s.cluster.Nodes), s.cluster.Holdings, s.environments)
	var free []int
	for _, n := range r.nodes {
		free = append(free, n.free(memory))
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
	s.foreign("n2", 500)
	s.building("a", staged(100))
	wantFree(t, s, 1000, 400)
	s.environments[0].needs.stages[0].groups[0].Count = 2
	wantFree(t, s, 900, 400)
}

func TestReservedResourcesAreNotRoom(t *testing.T) {
	s := newScene(1000)
	s.cluster.Nodes[0].ReservedResources = &api.NodeReservedResources{
		Memory:   api.NodeReservedMemoryResources{MemoryMB: 100},
		Networks: api.NodeReservedNetworkResources{ReservedHostPorts: "22, 8000-8100"},
	}
	wantFree(t, s, 900)
	s.waiting("reserved", staged(10)).size.needs.stages[0].groups[0].Ports = []int{8080}
	s.waiting("free", staged(10)).size.needs.stages[0].groups[0].Ports = []int{80}
	wantAdmitted(t, s, "free")
}

func TestDevicesAreCounted(t *testing.T) {
	s := newScene(1000)
	s.cluster.Nodes[0].NodeResources.Devices = []*api.NodeDeviceResource{{
		Vendor: "nvidia", Type: "gpu", Name: "T4", Instances: []*api.NodeDevice{{Healthy: true}, {Healthy: true}, {}},
	}}
	s.claimed("a", "n1", 10)
	s.cluster.Holdings[0].Devices = map[string]int{"nvidia/gpu/T4": 1}
	s.waiting("two", staged(10)).size.needs.stages[0].groups[0].Devices = map[string]int{"gpu": 2}
	s.waiting("one", staged(10)).size.needs.stages[0].groups[0].Devices = map[string]int{"nvidia/gpu": 1}
	wantAdmitted(t, s, "one")
	wantReason(t, s, 0, "needs 2 × nvidia/gpu/T4")
}

func TestHoldingsAreMatchedByAmountWhenGroupNamesRecur(t *testing.T) {
	s := newScene(1000)
	needs := staged(100, 300)
	needs.stages[1].groups[0].Group = "s1"
	id := s.building("a", needs).id
	s.cluster.Holdings = []jobs.Holding{{JobID: jobOf(id), Group: "s1", NodeID: "n1", MemoryMB: 300}}
	wantFree(t, s, 600)
}

func TestResizedGroupNeedsOnlyTheDifference(t *testing.T) {
	s := newScene(1000)
	s.building("a", staged(600), "n1").needs = staged(900)
	wantFree(t, s, 100)
}

func TestStagesInheritTheRoomOfBatchStagesBeforeThem(t *testing.T) {
	batch := func(memoryMB int) []jobs.Demand {
		return []jobs.Demand{{Group: "g", Count: 1, Batch: true, MemoryMB: memoryMB}}
	}
	needs := footprintOf([]*templates.Stage{
		{Name: "fetch"},
		{Name: "aside"},
		{Name: "gate", Parents: []string{"fetch"}},
		{Name: "build", Parents: []string{"gate"}},
		{Name: "serve", Parents: []string{"build"}},
	}, map[string][]jobs.Demand{
		"fetch": batch(600), "aside": batch(50), "build": batch(700), "serve": {{Group: "web", Count: 2, MemoryMB: 200}},
	})
	s := newScene(1000)
	s.building("a", needs)
	wantFree(t, s, 250)
	s.environments[0].over = []string{"fetch", "aside", "build"}
	wantFree(t, s, 600)
}

func TestStageWithOneSuitableNodeIsNotCrowdedOutByItsParent(t *testing.T) {
	s := newScene(1000, 1000)
	s.waiting("a", staged(600, 600)).size.needs.stages[1].groups[0].Constraints = []jobs.Constraint{
		{Attribute: "${node.unique.id}", Operator: "=", Value: "n1"},
	}
	wantAdmitted(t, s, "a")
}

func TestSteeringAddsAnAffinityAgainstKeptNodes(t *testing.T) {
	needs := staged(100)
	needs.avoid = []string{"n1", "n2"}
	steered, err := Steer(needs.encode(), json.RawMessage(`{"TaskGroups":[{"Name":"web"}]}`))
	var job api.Job
	if err != nil || json.Unmarshal(steered, &job) != nil {
		t.Fatal(err, string(steered))
	}
	want := []*api.Affinity{api.NewAffinity("${node.unique.id}", "set_contains_any", "n1,n2", -100)}
	if diff := cmp.Diff(want, job.TaskGroups[0].Affinities); diff != "" {
		t.Error(diff)
	}
}
