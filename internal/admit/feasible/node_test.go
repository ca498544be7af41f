package feasible

import (
	"testing"

	"github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/jobs"
)

func nodeToMatch() *api.Node {
	return &api.Node{
		ID: "n1", Datacenter: "eu-west-1", Status: api.NodeStatusReady,
		Attributes:    map[string]string{"cpu.numcores": "16", "consul.version": "1.7.3"},
		Meta:          map[string]string{"tags": "ssd, fast", "beta": "2.0.0-beta1"},
		Drivers:       map[string]*api.DriverInfo{"exec": {Detected: true, Healthy: true}, "docker": {Detected: true}},
		HostVolumes:   map[string]*api.HostVolumeInfo{"data": {ReadOnly: true}},
		NodeResources: &api.NodeResources{Devices: []*api.NodeDeviceResource{{Vendor: "nvidia", Type: "gpu", Name: "T4"}}},
	}
}

func TestConstraintsFollowNomadsOperators(t *testing.T) {
	for _, tc := range []struct {
		attribute, operator, value string
		holds                      bool
	}{
		{"${node.unique.id}", "=", "n1", true},
		{"${node.unique.id}", "regexp", "^(n2|n3)$", false},
		{"${node.unique.id}", "set_contains_any", "n2,n1", true},
		{"${meta.absent}", "=", "", false},
		{"${meta.absent}", "!=", "x", true},
		{"${meta.absent}", "!=", "", false},
		{"${meta.absent}", "is_set", "", false},
		{"${meta.absent}", "is_not_set", "", true},
		{"${attr.cpu.numcores}", ">", "8", true},
		{"${node.datacenter}", "<", "ap", false},
		{"${attr.consul.version}", "version", ">= 1.0, < 1.7", false},
		{"${attr.consul.version}", "semver", ">= 1.8.0", false},
		{"${meta.beta}", "semver", ">= 1.0.0", true},
		{"${meta.tags}", "set_contains", "fast,ssd", true},
		{"${meta.tags}", "set_contains", "fast,nvme", false},
		// What is not understood is left to Nomad.
		{"${node.new}", "=", "x", true},
		{"${meta.tags}", "new", "x", true},
	} {
		c := jobs.Constraint{Attribute: tc.attribute, Operator: tc.operator, Value: tc.value}
		want := "constraint " + c.String()
		if tc.holds {
			want = ""
		}
		if got := Mismatch(jobs.Demand{Constraints: []jobs.Constraint{c}}, nodeToMatch()); got != want {
			t.Errorf("%s: got %q, want %q", c, got, want)
		}
	}
}

func TestMismatchNamesWhatTheNodeLacks(t *testing.T) {
	for _, tc := range []struct {
		demand jobs.Demand
		want   string
	}{
		{jobs.Demand{Datacenters: []string{"us-1", "eu-*-1"}, NodePool: "all", Drivers: []string{"exec"}}, ""},
		{jobs.Demand{Datacenters: []string{"*"}, Devices: map[string]int{"gpu": 1, "nvidia/gpu/T4": 1}}, ""},
		{jobs.Demand{HostVolumes: map[string]bool{"data": false}}, ""},
		{jobs.Demand{Datacenters: []string{"us-*", "eu-*-2"}}, "not in datacenter us-* or eu-*-2"},
		{jobs.Demand{NodePool: "gpu"}, "not in node pool gpu"},
		{jobs.Demand{Drivers: []string{"java"}}, `missing driver "java"`},
		{jobs.Demand{Drivers: []string{"docker"}}, `driver "docker" is unhealthy`},
		{jobs.Demand{HostVolumes: map[string]bool{"data": true}}, `host volume "data" is read-only`},
		{jobs.Demand{HostVolumes: map[string]bool{"logs": false}}, `missing host volume "logs"`},
		{jobs.Demand{Devices: map[string]int{"amd/gpu": 1}}, `missing device "amd/gpu"`},
	} {
		if got := Mismatch(tc.demand, nodeToMatch()); got != tc.want {
			t.Errorf("%+v: got %q, want %q", tc.demand, got, tc.want)
		}
	}
}

func TestClosedNodeMatchesNothing(t *testing.T) {
	for want, closeNode := range map[string]func(*api.Node){
		"node is down":       func(n *api.Node) { n.Status = api.NodeStatusDown },
		"node is draining":   func(n *api.Node) { n.Drain = true },
		"node is ineligible": func(n *api.Node) { n.SchedulingEligibility = api.NodeSchedulingIneligible },
	} {
		node := nodeToMatch()
		closeNode(node)
		if got := Mismatch(jobs.Demand{}, node); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
