package e2e

import (
	"net/http"
	"sync"
	"testing"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/internal/teststack"
	"github.com/usherq/usher/stages"
)

func TestChangeThatBreaksTwoStagesAtOnceIsRolledBack(t *testing.T) {
	t.Parallel()
	u := startUsher(t, usherOptions{})
	var both sync.WaitGroup
	both.Add(2)
	(&probe{onApply: func(call stages.Call) stages.Result {
		if configValue(call) == "good" {
			return echoValue(call)
		}
		both.Done()
		both.Wait()
		return stages.Result{Status: stages.Failed, Failure: failure.New("bad", "no")}
	}}).serve(u)
	pushStages(u, "pair", `
input "value" { default = "good" }
stage "probe" "a" { value = input.value }
stage "probe" "b" { value = input.value }`)
	changeTo(u, u.Await(u.Submit("pair", nil).ID, "claimed").ID, object{"inputs": object{"value": "bad"}}, "rolled_back")
}

func TestRejectingTheDestructionOfTwoStagesKeepsBoth(t *testing.T) {
	t.Parallel()
	u := startUsher(t, usherOptions{})
	module := (&probe{onPlan: func(call stages.Call) stages.Plan {
		if call.Action != stages.Destroy {
			return stages.Plan{}
		}
		return stages.Plan{Tasks: []stages.Task{{Key: "drop", Title: "Drop it?", Groups: []string{"ops"}}}}
	}}).serve(u)
	pushStages(u, "pair", `
input "keep" {
  type    = bool
  default = true
}
stage "probe" "a" { when = input.keep }
stage "probe" "b" { when = input.keep }`)
	id := u.Await(u.Submit("pair", nil).ID, "claimed").ID
	events := u.Events(id)
	u.Call(http.MethodPatch, "/job/"+id, object{"inputs": object{"keep": false}}).OK()
	teststack.Eventually(t, "both are asked about", func() bool { return len(listTasks(u, "/approvals")) == 2 })
	u.CLI("reject", id) // the first rejection may already have withdrawn the second task

	events.Await("the rollback", func(e event) bool { change, _ := e.Data["change"].(object); return change["state"] == "rolled_back" })
	if destroyed, applied := len(module.calls("destroy", "")), len(module.calls("apply", "")); destroyed > 0 || applied != 2 {
		t.Errorf("%d calls to destroy and %d to apply: %s", destroyed, applied, u.Get(id))
	}
}

func TestRollbackDoesNotApplyWhatWasRejected(t *testing.T) {
	t.Parallel()
	u := startUsher(t, usherOptions{})
	module := (&probe{
		onPlan: func(call stages.Call) stages.Plan {
			if configValue(call) != "risky" || call.Action == stages.Destroy {
				return stages.Plan{}
			}
			return stages.Plan{Tasks: []stages.Task{{Key: "risk", Title: "Risk it?", Groups: []string{"ops"}}}}
		},
		onApply: func(call stages.Call) stages.Result {
			if configValue(call) == "after safe" {
				return stages.Result{Status: stages.Failed, Failure: failure.New("bad", "no")}
			}
			return echoValue(call)
		},
	}).serve(u)
	pushStages(u, "branch", `
input "value" { default = "risky" }
stage "probe" "first" { value = input.value }
stage "probe" "instead" { on_failure_of = [stage.first] }
stage "probe" "next" { value = "after ${stage.first.value}" }`)
	id := u.Submit("branch", nil).ID
	awaitTask(u, id, "create")
	u.MustCLI("reject", id)
	u.Await(id, "claimed")

	u.Call(http.MethodPatch, "/job/"+id, object{"inputs": object{"value": "safe"}}).OK()
	awaitTask(u, id, "update")
	for _, call := range module.calls("apply", "first") {
		if configValue(call.Call) == "risky" {
			t.Error("the rejected config was applied")
		}
	}
}
