package workload

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/jobs"
)

// The indexes and times are those of an allocation that Nomad 1.6.3 overlooked.
func TestAnAllocationIsOverlookedOnlyIfNomadIsLongSilentAfterItsStart(t *testing.T) {
	for name, c := range map[string]struct {
		meanwhile func(*Job, *api.TaskGroup, *instance)
		want      bool
	}{
		"nothing is heard": {func(*Job, *api.TaskGroup, *instance) {}, true},
		"Nomad calls it healthy": {func(_ *Job, _ *api.TaskGroup, in *instance) {
			in.DeploymentStatus = &api.AllocDeploymentStatus{Healthy: new(true)}
		}, false},
		"its check fails":         {func(_ *Job, _ *api.TaskGroup, in *instance) { in.condition = Failing }, false},
		"it is updated in place":  {func(_ *Job, _ *api.TaskGroup, in *instance) { in.ModifyTime = time.Now().UnixNano() }, false},
		"a version is on its way": {func(job *Job, _ *api.TaskGroup, _ *instance) { job.Dirty = true }, false},
		"a version was just sent": {func(job *Job, _ *api.TaskGroup, _ *instance) { job.Index = 40 }, false},
		"an operator is to judge": {func(_ *Job, spec *api.TaskGroup, _ *instance) {
			spec.Update = &api.UpdateStrategy{HealthCheck: new("manual")}
		}, false},
		"the job asks for longer": {func(_ *Job, spec *api.TaskGroup, _ *instance) {
			spec.Update = &api.UpdateStrategy{MinHealthyTime: new(time.Minute)}
		}, false},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r, job, spec := New(Options{}), &Job{Index: 25}, &api.TaskGroup{Tasks: []*api.Task{{Name: "main"}}}
				in := &instance{condition: Healthy, Allocation: &jobs.Allocation{AllocationListStub: api.AllocationListStub{
					ID: "a", CreateIndex: 23, ModifyIndex: 28, ModifyTime: time.Now().Add(100 * time.Millisecond).UnixNano(),
					TaskStates: map[string]*api.TaskState{"main": {State: "running", StartedAt: time.Now()}},
				}}}
				for range 3 {
					if r.overlooked("e", job, spec, in) {
						t.Fatal("Nomad was not given its time")
					}
					time.Sleep(10 * time.Second)
				}
				c.meanwhile(job, spec, in)
				if got := r.overlooked("e", job, spec, in); got != c.want {
					t.Errorf("overlooked = %t", got)
				}
			})
		})
	}
}
