package workload

import (
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/hashicorp/nomad/api"
)

func jobWith(edit func(*api.Job), groups ...string) *api.Job {
	job := &api.Job{}
	for _, name := range groups {
		job.TaskGroups = append(job.TaskGroups, &api.TaskGroup{Name: new(name), Tasks: []*api.Task{{Name: "main"}}})
	}
	if edit != nil {
		edit(job)
	}
	return job
}

func asBatch(job *api.Job) { job.Type = new("batch") }

func TestAStageJoinsAJobUnlessItCannot(t *testing.T) {
	for name, c := range map[string]struct {
		second *api.Job
		jobs   int
	}{
		"alike":              {jobWith(nil, "b"), 1},
		"defaults spelt out": {jobWith(func(j *api.Job) { j.Type, j.Priority, j.Datacenters = new("service"), new(50), []string{"*"} }, "b"), 1},
		"meta":               {jobWith(func(j *api.Job) { j.Meta = map[string]string{"a": "b"} }, "b"), 1},
		"group name taken":   {jobWith(nil, "a"), 2},
		"batch":              {jobWith(asBatch, "b"), 2},
		"namespace":          {jobWith(func(j *api.Job) { j.Namespace = new("other") }, "b"), 2},
		"datacenters":        {jobWith(func(j *api.Job) { j.Datacenters = []string{"dc2"} }, "b"), 2},
		"pool":               {jobWith(func(j *api.Job) { j.NodePool = new("gpu") }, "b"), 2},
		"priority":           {jobWith(func(j *api.Job) { j.Priority = new(70) }, "b"), 2},
		"distinct hosts":     {jobWith(func(j *api.Job) { j.Constraints = []*api.Constraint{{Operand: "distinct_hosts"}} }, "b"), 2},
	} {
		t.Run(name, func(t *testing.T) {
			l := NewLedger("e", "t")
			must(t, l.Put("first", workloadOf(t, jobWith(nil, "a")), nil))
			must(t, l.Put("second", workloadOf(t, c.second), nil))
			if got := l.LiveIDs(); len(got) != c.jobs {
				t.Errorf("jobs = %v, want %d", got, c.jobs)
			}
		})
	}
}

func TestJobIDsAreNeverUsedAgain(t *testing.T) {
	l := NewLedger("e", "t")
	must(t, l.Put("a", workloadOf(t, jobWith(nil, "a")), nil))
	l.Remove("a")
	must(t, l.Put("a", workloadOf(t, jobWith(nil, "a")), nil))
	must(t, l.Put("b", workloadOf(t, jobWith(asBatch, "b")), nil))
	must(t, l.Put("b", workloadOf(t, jobWith(asBatch, "b")), nil))
	must(t, l.Put("b", workloadOf(t, jobWith(asBatch, "changed")), nil))
	if live, retired := l.LiveIDs(), l.RetiredIDs(); !slices.Equal(live, []string{"usher-e-2", "usher-e-4"}) || !slices.Equal(retired, []string{"usher-e-1", "usher-e-3"}) {
		t.Errorf("live %v, retired %v", live, retired)
	}
}

func TestSyncMakesNoCallWhenNothingChanged(t *testing.T) {
	l := NewLedger("e", "t")
	w := workloadOf(t, jobWith(nil, "a"))
	must(t, l.Put("a", w, map[string]string{"K": "v"}))
	l.accept(l.Jobs[0], 7)
	must(t, l.Put("a", w, map[string]string{"K": "v"}))
	must(t, New(Options{}).Sync(t.Context(), &l)) // Without a client, a call would panic.
}

func TestATasksOwnVariablesWin(t *testing.T) {
	l := NewLedger("e", "t")
	job := jobWith(func(j *api.Job) { j.TaskGroups[0].Tasks[0].Env = map[string]string{"A": "own"} }, "a")
	must(t, l.Put("a", workloadOf(t, job), map[string]string{"A": "given", "B": "given"}))
	if diff := cmp.Diff(map[string]string{"A": "own", "B": "given"}, l.Compose("i")[0].TaskGroups[0].Tasks[0].Env); diff != "" {
		t.Error(diff)
	}
}
