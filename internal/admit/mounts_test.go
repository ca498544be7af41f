package admit

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/internal/admit/capacity"
	"github.com/usherq/usher/internal/admit/capacity/capacitytest"
	"github.com/usherq/usher/internal/admit/cycle"
	"github.com/usherq/usher/jobs"
)

func TestOnlyAllocationsThatCouldBeInTheWayAreReadAndEachOnce(t *testing.T) {
	group := api.NewTaskGroup("s1", 1)
	group.Volumes = map[string]*api.VolumeRequest{"data": {Type: "host", Source: "data", AccessMode: "single-node-single-writer"}}
	job := &api.Job{Namespace: new("default"), TaskGroups: []*api.TaskGroup{group}}
	mounting := capacity.FootprintOf(nil, capacity.ResolveVolumes(map[string][]jobs.Demand{"s1": jobs.Demands(job)}, "default"))
	s := capacitytest.Site{Cluster: jobs.Cluster{Nodes: capacitytest.TestNodes(1000, 1000), Holdings: []jobs.Holding{
		{AllocID: "near", NodeID: "n1", Namespace: "default"},
		{AllocID: "far", NodeID: "n2", Namespace: "default"},
		{AllocID: "apart", NodeID: "n1", Namespace: "other"},
	}}}
	for _, n := range s.Cluster.Nodes {
		n.NodeResources.Disk.DiskMB = 1000
	}
	s.Cluster.Nodes[0].HostVolumes = map[string]*api.HostVolumeInfo{"data": {ID: "0a1b"}}

	var reads atomic.Int32
	outage := errors.New("Nomad is away")
	a := &Admitter{log: slog.New(slog.DiscardHandler), census: &census{Model: s.Model()}}
	a.mounts = &mountReader{read: func(context.Context, jobs.Holding) (*api.Allocation, error) {
		reads.Add(1)
		return &api.Allocation{TaskGroup: "s1", Job: job}, outage
	}}
	run := func(wantReads int32, needs ...capacity.Footprint) cycle.Decision {
		t.Helper()
		v := cycle.Snapshot{Policy: cycle.Policy{Limits: capacitytest.FixedLimits{}}, Occupancy: &a.census.Occupancy}
		for i, n := range needs {
			id := string(rune('a' + i))
			v.Shapes = append(v.Shapes, cycle.Shape{Key: id, Heads: []cycle.Head{{ID: id}}, Size: cycle.Size{Known: true, Needs: n}})
		}
		if a.readMounts(t.Context(), &v); reads.Swap(0) != wantReads {
			t.Errorf("Nomad was not asked %d times", wantReads)
		}
		return cycle.Decide(&v)
	}
	run(0, capacitytest.Staged(100))

	d := run(1, mounting, capacitytest.Staged(100))
	if len(d.Admissions) != 1 || d.Admissions[0].Request != "b" || !strings.Contains(d.Notes["a"].Reason, `Nomad has not yet said who holds volume "data"`) {
		t.Errorf("without an answer, the decision is %+v", d)
	}

	outage = nil
	run(1, mounting)
	if d := run(0, mounting); len(d.Admissions) > 0 || !strings.Contains(d.Notes["a"].Reason, "is in use") {
		t.Errorf("with the volume held, the decision is %+v", d)
	}
}
