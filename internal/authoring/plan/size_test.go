package plan

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/queue"
	"github.com/usherq/usher/stages"
	"github.com/usherq/usher/templates"
)

func sizeOf(t *testing.T, planner *Planner, blocks, inputs string) Size {
	t.Helper()
	scope := templates.Scope{Inputs: json.RawMessage(inputs), RequestID: "r1", Owner: "ada"}
	size, err := planner.Size(t.Context(), templateOf(t, blocks, webJob("")), scope, stages.Request{ID: "r1", Owner: "ada", Template: "test"})
	if err != nil {
		t.Fatal(err)
	}
	return size
}

func TestASizeCountsEveryStageThatMayRun(t *testing.T) {
	size := sizeOf(t, testPlanner(t), `
		input "memory" { type = number }
		stage "job" "later" {
			file          = "web.nomad.hcl"
			when          = stage.web.services.http.port > 1024
			vars          = { memory = input.memory, peer = stage.web.services.http.address }
			place_timeout = "90s"
		}
		stage "job" "off" {
			file = "web.nomad.hcl"
			when = input.memory > 1000
		}
		stage "balancer" "front" {
			to   = stage.web.services.http
			plan = { workload = { job = { TaskGroups = [{ Name = "proxy", Tasks = [{ Name = "proxy", Resources = { MemoryMB = 77 } }] }] } } }
		}`, `{"memory": 200}`)
	memory := map[string]int{}
	for stage, demands := range size.Stages {
		memory[stage] = demands[0].MemoryMB
	}
	if diff := cmp.Diff(map[string]int{"web": 32, "later": 200, "front": 77}, memory); diff != "" || size.Failure != nil {
		t.Errorf("%v %s", size.Failure, diff)
	}
	if size.PlaceTimeout != 90*time.Second {
		t.Errorf("the placement time-out is %s", size.PlaceTimeout)
	}
}

func TestOnlyApprovalsWithNoParentAreAskedForBeforeAdmission(t *testing.T) {
	size := sizeOf(t, testPlanner(t), `
		input "key" {
			type      = string
			sensitive = true
		}
		stage "approval" "first" {
			groups  = ["finance"]
			title   = "Use ${input.key} for ${request.owner}"
			timeout = "1h"
		}
		stage "approval" "second" {
			groups = ["qa"]
			after  = [stage.web]
		}`, `{"key": "hunter2"}`)
	want := []queue.Task{{
		Stage: "first", Action: "create", Key: "approval", Title: templates.Mask, Groups: []string{"finance"}, TimeoutMS: time.Hour.Milliseconds(),
	}}
	if diff := cmp.Diff(want, size.Tasks); diff != "" {
		t.Error(diff)
	}
}

func TestOnlyACertainFailureStopsARequestBeforeAdmission(t *testing.T) {
	planner := testPlanner(t)
	const (
		away    = `stage "absent" "a" {}` + "\n"
		invalid = `stage "secret" "key" { length = 3 }` + "\n"
	)
	for blocks, want := range map[string]string{
		away:                       failure.ModuleAway,
		`stage "removed" "a" {}`:   failure.ModuleAway,
		away + invalid:             failure.InvalidConfig,
		`stage "secret" "key" { }`: "",
		invalid + `stage "secret" "spare" { on_failure_of = [stage.key] }`: "",
		`stage "absent" "a" { on_failure_of = [stage.web] }`:               "",
		`stage "secret" "off" { when = false }
		stage "secret" "spare" { on_failure_of = [stage.off] }
		stage "approval" "untaken" { groups = [stage.spare.current] }`: "",
	} {
		got := ""
		if f := sizeOf(t, planner, blocks, `{}`).Failure; f != nil && f.Stage != "" {
			got = f.Reason
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", blocks, got, want)
		}
	}
}

func TestASizeThatLeavesOutARefusedStageIsPartial(t *testing.T) {
	planner := testPlanner(t)
	for blocks, want := range map[string]bool{
		`stage "secret" "key" { }`:                           false,
		`stage "absent" "a" { on_failure_of = [stage.web] }`: true,
	} {
		if got := sizeOf(t, planner, blocks, `{}`).Partial; got != want {
			t.Errorf("%s: partial is %t", blocks, got)
		}
	}
}
