package cycle

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/internal/admit/capacity"
	"github.com/usherq/usher/internal/admit/capacity/capacitytest"
	"github.com/usherq/usher/jobs"
)

var (
	soleHost = jobs.Volume{Type: "host", Source: "data", AccessMode: "single-node-single-writer"}
	soleCSI  = jobs.Volume{Type: "csi", Source: "data", AccessMode: "single-node-writer"}
)

const inUse = `needs volume "data", which takes one writer at a time and is in use`

// volumeScene has two nodes with a CSI plugin, of which n1 has the dynamic host volume "data".
func volumeScene() *scene {
	s := newScene(1000, 1000)
	s.Cluster.Nodes[0].HostVolumes = map[string]*api.HostVolumeInfo{"data": {ID: "0a1b"}}
	for _, n := range s.Cluster.Nodes {
		n.CSINodePlugins = map[string]*api.CSIInfo{"disks": {}}
	}
	s.Mounted = capacity.MountsByAllocation{}
	return s
}

// jobMounting is a job of one group, s1, with 100 MB.
func jobMounting(volumes ...jobs.Volume) *api.Job {
	group := api.NewTaskGroup("s1", 1).AddTask(&api.Task{Resources: &api.Resources{MemoryMB: new(100)}})
	group.EphemeralDisk, group.Volumes = &api.EphemeralDisk{SizeMB: new(0)}, map[string]*api.VolumeRequest{}
	job := &api.Job{Namespace: new("default"), TaskGroups: []*api.TaskGroup{group}}
	for _, v := range volumes {
		group.Volumes[v.Source] = &api.VolumeRequest{Type: v.Type, Source: v.Source, AccessMode: v.AccessMode, ReadOnly: v.ReadOnly, PerAlloc: v.PerAlloc}
		if v.Namespace != "" {
			job.Namespace = &v.Namespace
		}
	}
	return job
}

func needsOf(job *api.Job) capacity.Footprint {
	return capacity.FootprintOf(nil, capacity.ResolveVolumes(map[string][]jobs.Demand{"s1": jobs.Demands(job)}, "default"))
}

func mounting(volumes ...jobs.Volume) capacity.Footprint { return needsOf(jobMounting(volumes...)) }

// holds adds the first allocation of a job that mounts the volumes.
func (s *scene) holds(jobID, node string, volumes ...jobs.Volume) {
	job := jobMounting(volumes...)
	s.Cluster.Holdings = append(s.Cluster.Holdings, jobs.Holding{
		AllocID: jobID, JobID: jobID, Namespace: *job.Namespace, Group: "s1", NodeID: node, CPU: 100, MemoryMB: 100,
	})
	s.Mounted[jobID] = capacity.MountsOfAllocation(&api.Allocation{Name: jobID + ".s1[0]", TaskGroup: "s1", Job: job})
}

func (s *scene) wantWaiting(t *testing.T, reason string) {
	t.Helper()
	if d := s.decide(); len(d.Admissions) > 0 || !strings.Contains(s.Shapes[0].Note.Reason, reason) {
		t.Fatalf("admitted %q with the reason %q, want it to wait because: %s", d.admitted(), s.Shapes[0].Note.Reason, reason)
	}
}

func (s *scene) wantAdmitted(t *testing.T, request string) {
	t.Helper()
	if d := s.decide(); d.admitted() != request {
		t.Fatalf("admitted %q, want %q; the first reason is %q", d.admitted(), request, s.Shapes[0].Note.Reason)
	}
}

func TestWhoWaitsForAVolumeFollowsNomadsAccessModes(t *testing.T) {
	host := func(mode string, readOnly bool) jobs.Volume {
		return jobs.Volume{Type: "host", Source: "data", AccessMode: mode, ReadOnly: readOnly}
	}
	csi := func(mode string, readOnly bool) jobs.Volume {
		return jobs.Volume{Type: "csi", Source: "data", AccessMode: mode, ReadOnly: readOnly}
	}
	elsewhere := soleCSI
	elsewhere.Namespace = "other"
	for name, test := range map[string]struct {
		holder, wanted jobs.Volume
		waits          bool
	}{
		"host: two single writers":                {soleHost, soleHost, true},
		"host: behind a writer with no mode":      {host("", false), soleHost, true},
		"host: a reader that wants no writer":     {soleHost, host(soleHost.AccessMode, true), true},
		"host: two such readers":                  {host(soleHost.AccessMode, true), host(soleHost.AccessMode, true), false},
		"host: behind a reader":                   {host("single-node-reader-only", true), soleHost, false},
		"host: single-node-writer admits many":    {host("single-node-writer", false), host("single-node-writer", false), false},
		"host: a multi-writer waits for nobody":   {soleHost, host("single-node-multi-writer", false), false},
		"CSI: single-node-writer admits one":      {soleCSI, soleCSI, true},
		"CSI: single-node-reader-only admits one": {csi("single-node-reader-only", true), csi("single-node-reader-only", true), true},
		"CSI: one writer among many nodes":        {csi("multi-node-single-writer", false), csi("multi-node-single-writer", false), true},
		"CSI: a reader beside that writer":        {csi("multi-node-single-writer", false), csi("multi-node-single-writer", true), false},
		"CSI: that writer beside a reader":        {csi("multi-node-single-writer", true), csi("multi-node-single-writer", false), false},
		"CSI: many writers":                       {csi("multi-node-multi-writer", false), csi("multi-node-multi-writer", false), false},
		"CSI: the same ID in another namespace":   {elsewhere, soleCSI, false},
		"the same name in the other type":         {soleHost, soleCSI, false},
	} {
		t.Run(name, func(t *testing.T) {
			s := volumeScene()
			s.holds("other", "n1", test.holder)
			s.waiting("a", mounting(test.wanted))
			if test.waits {
				s.wantWaiting(t, inUse+"; work that Usher did not start has to end first")
				s.Cluster.Holdings = nil
			}
			s.wantAdmitted(t, "a")
		})
	}
}

func TestAHostVolumeIsOneForEachNodeAndOnlyIfItIsDynamic(t *testing.T) {
	for name, second := range map[string]*api.HostVolumeInfo{"dynamic": {ID: "2c3d"}, "static": {}} {
		t.Run(name, func(t *testing.T) {
			s := volumeScene()
			s.Cluster.Nodes[1].HostVolumes = map[string]*api.HostVolumeInfo{"data": second}
			s.holds("one", "n1", soleHost)
			s.waiting("a", mounting(soleHost))
			s.wantAdmitted(t, "a")
			s.holds("two", "n2", soleHost)
			if second.ID == "" {
				s.wantAdmitted(t, "a")
			} else {
				s.wantWaiting(t, inUse)
			}
		})
	}
}

func TestAVolumeIsTakenFromAdmissionUntilTheLastTaskHasExited(t *testing.T) {
	for _, volume := range []jobs.Volume{soleHost, soleCSI} {
		s := volumeScene()
		s.waiting("second", mounting(volume))
		first := s.Building("first", mounting(volume))
		s.wantWaiting(t, inUse)

		s.holds(capacitytest.JobOf("first"), "n1", volume)
		s.wantWaiting(t, inUse)

		first.Building, first.Stopping = false, true
		s.wantWaiting(t, "room is being freed")

		s.Cluster.Holdings = nil
		s.wantAdmitted(t, "second")
	}
}

func TestARequestThatWaitsForAVolumeIsPassedOnlyByThoseThatDoNotWantIt(t *testing.T) {
	s := volumeScene()
	s.PassFor = 0
	s.holds(capacitytest.JobOf("holder"), "n1", soleCSI)
	s.Building("holder", mounting(soleCSI))
	s.waiting("a", mounting(soleCSI))
	s.waiting("b", capacitytest.Staged(100))
	s.wantAdmitted(t, "b")

	// Once it is free, the volume is kept for one that lacks only memory.
	s = volumeScene()
	s.PassFor = 0
	s.Claimed("x", "n1", 600)
	s.Claimed("y", "n2", 600)
	large := mounting(soleCSI)
	large.Stages[0].Groups[0].MemoryMB = 900
	s.waiting("large", large)
	s.waiting("small", mounting(soleCSI))
	s.wantWaiting(t, "room is being kept for it")
	if s.Shapes[1].Note.Reason != `volume "data" is being kept for an earlier request` {
		t.Errorf("the later request's reason is %q", s.Shapes[1].Note.Reason)
	}
}

func TestStagesShareASingleWriterVolumeOnlyInTurn(t *testing.T) {
	for _, volume := range []jobs.Volume{soleHost, soleCSI} {
		needs := mounting(volume)
		needs.Stages = append(needs.Stages, mounting(volume).Stages[0])
		needs.Stages[1].Name = "s2"
		s := volumeScene()
		s.waiting("a", needs)
		s.wantWaiting(t, `volume "data" takes one writer at a time, and group "s1" would be a second`)

		needs.Stages[0].Groups[0].Batch, needs.Stages[1].After = true, []string{"s1"}
		if volume == soleCSI { // it can follow the second stage to another node
			for i, id := range []string{"n1", "n2"} {
				needs.Stages[i].Groups[0].Constraints = []jobs.Constraint{{Attribute: "${node.unique.id}", Operator: "=", Value: id}}
			}
		}
		s.wantAdmitted(t, "a")
	}
}

func TestEachAllocationWaitsForItsOwnPerAllocVolume(t *testing.T) {
	each := soleHost
	each.PerAlloc = true
	job := jobMounting(each)
	job.TaskGroups[0].Count = new(2)
	s := volumeScene()
	s.Cluster.Nodes[0].HostVolumes["data[0]"] = &api.HostVolumeInfo{ID: "4e"}
	s.waiting("a", needsOf(job))
	s.wantWaiting(t, `missing host volume "data[1]"`)

	s.Cluster.Nodes[1].HostVolumes = map[string]*api.HostVolumeInfo{"data[1]": {ID: "5f"}}
	s.wantAdmitted(t, "a")
	s.holds("other", "n1", each)
	s.wantWaiting(t, `needs volume "data[0]"`)
}

func TestAPoolHasOneMemberForAVolumeAndGivesItUp(t *testing.T) {
	s := volumeScene()
	s.Pools = []Pool{{Key: "p", Target: 3, Size: Size{Known: true, Needs: mounting(soleHost)}}}
	if d := s.decide(); d.Stock == nil || d.Stock.Count != 1 {
		t.Fatalf("the pool is stocked with %+v, want one member", d.Stock)
	}
	s.holds(capacitytest.JobOf("member"), "n1", soleHost)
	member := s.Building("member", mounting(soleHost))
	member.Request, member.Pool, member.Warm = "", "p", true
	if d := s.decide(); d.HasActions() {
		t.Fatalf("with its volume taken, the pool still does something: %+v", d)
	}

	waiting := s.waiting("a", mounting(soleHost))
	if d := s.decide(); len(d.Admissions) > 0 || !slices.Equal(d.evicted(), []string{"member"}) {
		t.Errorf("for a request of another template, admitted %q and removed %v", d.admitted(), d.evicted())
	}
	waiting.Heads[0].Pool = "p"
	if d := s.decide(); len(d.Admissions) == 0 || !d.Admissions[0].Warm {
		t.Errorf("a request of the pool's own was not given the member: %+v", d)
	}
	s.holds("other", "n2", soleCSI)
	waiting.Size.Needs = mounting(soleHost, soleCSI)
	s.wantWaiting(t, "needs volume")
}

func TestAChangeKeepsItsOwnVolumeAndCannotTakeAnothers(t *testing.T) {
	s := volumeScene()
	s.holds(capacitytest.JobOf("writer"), "n1", soleHost)
	s.holds(capacitytest.JobOf("plain"), "n1")
	s.Environments = []capacity.Environment{{ID: "writer"}, {ID: "plain"}}
	m := s.Model()
	r, tenants := m.Room, m.Tenants
	larger := mounting(soleHost)
	larger.Stages[0].Groups[0].MemoryMB = 200
	if _, lacks := r.Place(capacity.Candidate{Needs: larger, Held: tenants[0].Held}); lacks != nil {
		t.Errorf("the holder cannot grow: %s", capacity.ExplainShortage(lacks))
	}
	if _, lacks := r.Place(capacity.Candidate{Needs: mounting(soleHost), Held: tenants[1].Held}); lacks == nil || capacity.ExplainShortage(lacks) != inUse {
		t.Errorf("a group that adds the volume and keeps its size lacks %+v", lacks)
	}
}

func TestNeedsStoredWithoutVolumesStillHoldWhatTheyWrite(t *testing.T) {
	stored := json.RawMessage(`{"s1":[{"group":"s1","count":1,"memory_mb":100,"host_volumes":{"data":true}}]}`)
	demands, _, err := capacity.DecodeNeeds(stored)
	if err != nil || capacity.ListsVolumes(stored) || !capacity.ListsVolumes(mounting(soleHost).Encode()) {
		t.Fatalf("reading the needs: %v; they list volumes: %t", err, capacity.ListsVolumes(stored))
	}
	s := volumeScene()
	s.Building("old", capacity.FootprintOf(nil, capacity.ResolveVolumes(demands, "default")))
	s.waiting("a", mounting(soleHost))
	s.wantWaiting(t, inUse)
}
