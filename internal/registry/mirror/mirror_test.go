package mirror

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/internal/registry"
	"github.com/usherq/usher/internal/stack/teststack"
	"github.com/usherq/usher/jobs"
)

func newSection(t *testing.T) *section {
	return &section{store: registry.NewStore(teststack.Redis(t), "{test}:"), roots: []string{nomad}}
}

func (s *section) repair(t *testing.T, cluster jobs.Cluster) {
	t.Helper()
	if err := s.survey(t.Context()); err != nil {
		t.Fatal(err)
	}
	c := newCluster()
	c.touchAll(s.written)
	c.apply(clusterUpdate{Nodes: cluster.Nodes, Holdings: cluster.Holdings, Whole: true})
	if err := s.sync(t.Context(), c.takeNodeFacts()); err != nil {
		t.Fatal(err)
	}
}

func (s *section) expect(t *testing.T, key string, want ...string) {
	t.Helper()
	entries, err := s.store.Entries(t.Context(), registry.Subject{Key: key}, "")
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, entry := range entries {
		got = append(got, strings.TrimSpace(entry.Path+" "+string(entry.Value)))
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("entries of %s (-want +got):\n%s", key, diff)
	}
}

func TestANodeIsMirroredWhateverItsMetadataHolds(t *testing.T) {
	s := newSection(t)
	s.repair(t, jobs.Cluster{
		Nodes: []*api.Node{{
			ID: "n", Name: "lab 1", Status: "ready", Datacenter: "dc1",
			Meta:    map[string]string{"floor": "3", "dir": "/a b", "empty": "", "huge": strings.Repeat("x", 20_000)},
			Drivers: map[string]*api.DriverInfo{"exec": {Detected: true, Healthy: true}, "docker": {Detected: true}},
			NodeResources: &api.NodeResources{
				Cpu: api.NodeCpuResources{CpuShares: 1000}, Memory: api.NodeMemoryResources{MemoryMB: 512},
				Devices: []*api.NodeDeviceResource{{Vendor: "nvidia", Type: "gpu", Name: "T4", Instances: []*api.NodeDevice{{Healthy: true}, {}}}},
			},
			ReservedResources: &api.NodeReservedResources{Memory: api.NodeReservedMemoryResources{MemoryMB: 12}},
		}},
		Holdings: []jobs.Holding{{AllocID: "a", NodeID: "n", CPU: 100, MemoryMB: 64}, {AllocID: "b", NodeID: "other", CPU: 1}},
	})
	s.expect(t, "n",
		"nomad/datacenter/dc1", "nomad/device/gpu/nvidia/T4 1", "nomad/driver/exec", "nomad/free/cpu 900", "nomad/free/memory 436",
		`nomad/meta/dir "/a b"`, "nomad/meta/dir/%2Fa%20b", `nomad/meta/empty ""`, "nomad/meta/floor 3", "nomad/meta/floor/3", "nomad/meta/huge",
		"nomad/name/lab%201", "nomad/status/ready", "nomad/total/cpu 1000", "nomad/total/memory 500")
}

func TestARepairRestoresWhatIsMissingAndRemovesWhatIsLeftOver(t *testing.T) {
	s := newSection(t)
	cluster := jobs.Cluster{Nodes: []*api.Node{{ID: "kept", Status: "ready"}}}
	s.repair(t, cluster)

	gone := []registry.Fact{{Path: "nomad/status/ready"}, {Path: "address/se"}}
	for key, facts := range map[string][]registry.Fact{"kept": nil, "gone": gone} {
		if err := s.store.Mirror(t.Context(), registry.Subject{Key: key}, s.roots, facts); err != nil {
			t.Fatal(err)
		}
	}
	s.repair(t, cluster)
	s.expect(t, "kept", "nomad/status/ready")
	s.expect(t, "gone", "address/se")
}

func TestOnlyWhatAnUpdateTouchesIsWorkedOutAgain(t *testing.T) {
	c, nodes := newCluster(), []*api.Node{{ID: "a", Name: "a"}, {ID: "b", Name: "b"}, {ID: "c", Name: "c"}}
	c.apply(clusterUpdate{Nodes: nodes, Whole: true, Holdings: []jobs.Holding{{AllocID: "1", NodeID: "a", JobID: jobs.ID("abcdefghijkl", 1), CPU: 5}}})
	c.takeNodeFacts()
	c.takeEnvironments()

	c.apply(clusterUpdate{Nodes: nodes[:2], Ended: []string{"1"}})
	changed := c.takeNodeFacts()
	if gone, listed := changed[registry.Subject{Key: "c"}]; len(changed) != 2 || !listed || gone != nil || changed[registry.Subject{Key: "a"}] == nil {
		t.Errorf("the changed nodes are %v", changed)
	}
	if environments := c.takeEnvironments(); len(environments) != 1 || len(c.used)+len(c.placed)+len(c.held) > 0 {
		t.Errorf("the changed environments are %v, and %+v is left", environments, c)
	}
}
