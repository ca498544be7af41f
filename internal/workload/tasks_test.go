package workload

import (
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/jobs"
)

var (
	began      = api.TaskEvent{Type: api.TaskStarted}
	finished   = api.TaskEvent{Type: api.TaskTerminated, DisplayMessage: "Exit Code: 0"}
	crashed    = api.TaskEvent{Type: api.TaskTerminated, ExitCode: 3, DisplayMessage: "Exit Code: 3"}
	killing    = api.TaskEvent{Type: api.TaskKilling}
	restarting = api.TaskEvent{Type: api.TaskRestarting}
	signalled  = api.TaskEvent{Type: api.TaskSignaling}
	byOperator = api.TaskEvent{Type: api.TaskRestartSignal, DisplayMessage: "User requested task to restart"}
	byTemplate = api.TaskEvent{Type: api.TaskRestartSignal, DisplayMessage: "Template with change_mode restart re-rendered"}
	byCheck    = api.TaskEvent{Type: api.TaskRestartSignal, DisplayMessage: `healthcheck: check "http" unhealthy`}

	oneTask = &api.TaskGroup{Tasks: []*api.Task{{Name: "main", Resources: &api.Resources{MemoryMB: new(16)}}}, MaxRunDuration: new(time.Minute)}
)

func withHistory(status string, events ...api.TaskEvent) *instance {
	state := &api.TaskState{}
	for i, event := range events {
		event.Time = int64(i + 1)
		state.Events = append(state.Events, &event)
	}
	return &instance{Allocation: &jobs.Allocation{AllocationListStub: api.AllocationListStub{
		ClientStatus: status, DesiredStatus: "run", TaskStates: map[string]*api.TaskState{"main": state},
	}}}
}

func TestOnlyAnExitThatNobodyAskedForIsASetback(t *testing.T) {
	outOfMemory := api.TaskEvent{Type: api.TaskTerminated, ExitCode: 137, Details: map[string]string{"oom_killed": "true"}}
	for name, c := range map[string]struct {
		events []api.TaskEvent
		want   string
	}{
		"an operator's restart":       {events: []api.TaskEvent{began, byOperator, crashed, restarting}},
		"a template's restart":        {events: []api.TaskEvent{began, byTemplate, finished, restarting, began}},
		"a signal":                    {events: []api.TaskEvent{began, signalled, crashed, restarting}},
		"check_restart":               {[]api.TaskEvent{began, byCheck, finished, restarting}, "unhealthy"},
		"a crash":                     {[]api.TaskEvent{began, crashed, restarting, began}, "Exit Code: 3"},
		"a crash after a restart":     {[]api.TaskEvent{byOperator, finished, restarting, began, crashed}, "Exit Code: 3"},
		"a restart after a crash":     {[]api.TaskEvent{crashed, restarting, began, byOperator, finished}, "Exit Code: 3"},
		"a service that exits with 0": {[]api.TaskEvent{began, finished}, "Exit Code: 0"},
		"out of memory":               {[]api.TaskEvent{began, outOfMemory, restarting}, "ran out of its 16 MB"},
	} {
		in := withHistory("running", c.events...)
		if got := in.findSetback(oneTask, false); (got == nil) != (c.want == "") || got != nil && !strings.Contains(got.Detail, c.want) {
			t.Errorf("%s: %v, want %q", name, got, c.want)
		}
		if in.served = (&Served{LastEvent: int64(len(c.events))}); in.findSetback(oneTask, false) != nil {
			t.Errorf("%s still counts though the allocation has been healthy since", name)
		}
	}
}

// The description of an overrun is from the source of Nomad 2.0.3, which is not packaged.
func TestABatchThatNomadKilledIsNotASuccess(t *testing.T) {
	for name, c := range map[string]struct {
		events          []api.TaskEvent
		client, desired string
		want            string
	}{
		"finished":               {events: []api.TaskEvent{began, finished}},
		"finished, then stopped": {events: []api.TaskEvent{began, finished, killing}, desired: "alloc is being migrated"},
		"failed, then finished":  {events: []api.TaskEvent{began, crashed, restarting, began, finished}},
		"drained":                {[]api.TaskEvent{began, killing, finished}, "", "alloc is being migrated", "node_lost"},
		"drained before it ran":  {[]api.TaskEvent{killing}, "", "alloc is being migrated", "node_lost"},
		"stopped":                {[]api.TaskEvent{began, killing, finished}, "", "alloc not needed due to job update", "job_stopped"},
		"overran":                {[]api.TaskEvent{began, killing, finished}, "allocation exceeded max_run_duration", "", "batch_failed"},
		"overran, not yet dead":  {[]api.TaskEvent{began}, "allocation exceeded max_run_duration", "", "batch_failed"},
	} {
		in := withHistory("complete", c.events...)
		in.ClientDescription, in.DesiredDescription = c.client, c.desired
		in.examineBatch(oneTask)
		if got := deref(in.failure).Reason; got != c.want || (in.condition == Healthy) != (c.want == "") {
			t.Errorf("%s: %s with %q, want %q", name, in.condition, got, c.want)
		}
	}
}
