package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/internal/stack/teststack"
	"github.com/usherq/usher/stages"
)

const oneProbe = `
input "value" { default = "a" }
stage "probe" "thing" { value = input.value }
output "value" { value = stage.thing.value }`

func failWith(class failure.Class, detail string) stages.Result {
	return stages.Result{Status: stages.Failed, Failure: &failure.Failure{Class: class, Reason: "scripted", Detail: detail}}
}

func TestAModuleIsToldWhoAsksAndGetsItsStateBack(t *testing.T) {
	t.Parallel()
	u := startUsher(t, usherOptions{Replicas: 2})
	var ready atomic.Bool
	module := (&probe{onApply: func(call stages.Call) stages.Result {
		if call.State == nil || !ready.Load() {
			return stages.Result{Status: stages.Working, Reason: "copying a snapshot", State: json.RawMessage(`{"ticket":"T-7"}`)}
		}
		return echoValue(call)
	}}).serve(u)
	other := u.Via(u.Replicas[1])
	wantMention(t, other.MustCLI("module", "list"), "probe", module.url, "approval", "built-in")
	pushStages(other, "thing", oneProbe)

	id := u.Post(object{"template": "thing", "owner": "ada", "name": "mine", "labels": object{"team": "a"}}).ID
	u.AwaitThat(id, "say what the module does", func(r request) bool { return strings.Contains(r.Stages["thing"].Reason, "copying a snapshot") })
	ready.Store(true)
	if r := u.Await(id, "claimed"); r.Output("value") != "a" || strings.Contains(r.String(), "T-7") {
		t.Errorf("the request should show the output and not the state: %s", r)
	}
	first := module.calls("apply", "")[0]
	want := stages.Request{ID: id, Owner: "ada", Name: "mine", Template: "thing", Revision: 1, Labels: map[string]string{"team": "a"}}
	if diff := cmp.Diff(want, first.Request); diff != "" || first.Stage != "thing" || first.Epoch != 1 || first.Action != stages.Create || first.Environment == "" {
		t.Errorf("the first call was %+v\n%s", first.Call, diff)
	}

	u.Release(id)
	last := module.calls("destroy", "")[0]
	if string(last.State) != `{"ticket":"T-7"}` || last.Environment != first.Environment || configValue(last.Call) != "a" {
		t.Errorf("destroy was told %+v", last.Call)
	}
	u.MustCLI("module", "remove", "probe")
	wantMention(t, other.CLI("template", "push", writeFiles(t, stageFiles(oneProbe)), "--name", "thing").Stderr, `no kind of stage "probe"`)
}

func TestCallsSummariseTheWaitingList(t *testing.T) {
	t.Parallel()
	u := startUsher(t, usherOptions{})
	module := new(probe).serve(u)
	pushStages(u, "thing", oneProbe)
	pushStages(u, "held", `stage "approval" "ok" { groups = ["never"] }`)
	u.Submit("held", nil)
	u.Await(u.Submit("thing", nil).ID, "claimed")
	teststack.Eventually(t, "a call counts the waiting and the claimed", func() bool {
		u.Release(u.Await(u.Submit("thing", nil).ID, "claimed").ID)
		calls := module.calls("apply", "")
		list := calls[len(calls)-1].WaitingList
		return list.Waiting >= 1 && list.Claimed >= 1
	})
}

func TestAModulesFailureClassDecidesWhatHappens(t *testing.T) {
	t.Parallel()
	u := startUsher(t, usherOptions{})
	var room atomic.Bool
	module := (&probe{onApply: func(call stages.Call) stages.Result {
		class := failure.Class(configValue(call))
		if class == failure.Pending && room.Load() || call.Epoch > 1 {
			return echoValue(call)
		}
		return failWith(class, "the module says "+string(class))
	}}).serve(u)
	pushStages(u, "thing", oneProbe)
	ids := map[string]string{}
	for _, class := range []string{"permanent", "pending", "restart", "requeue"} {
		ids[class] = u.Submit("thing", object{"value": class}).ID
	}

	if f := u.Await(ids["permanent"], "failed").Failure; f.Reason != "scripted" || f.Stage != "thing" || f.Detail != "the module says permanent" {
		t.Errorf("the failure is %+v", f)
	}
	for _, class := range []string{"restart", "requeue"} {
		if r := u.Await(ids[class], "claimed"); r.Epoch != 2 {
			t.Errorf("after a %s: %s", class, r)
		}
	}
	wantMention(t, u.Await(ids["pending"], "pending").Reason, "the module says pending")
	room.Store(true)
	if r := u.Await(ids["pending"], "claimed"); r.Epoch != 1 {
		t.Errorf("a pause cost an attempt: %s", r)
	}
	destroyed := map[string]bool{}
	for _, call := range module.calls("destroy", "") {
		destroyed[configValue(call.Call)] = true
	}
	if diff := cmp.Diff(map[string]bool{"permanent": true, "restart": true, "requeue": true}, destroyed); diff != "" {
		t.Errorf("what failed must be cleaned up: %s", diff)
	}
}

func TestAModuleThatIsAwayHoldsUpOnlyItsOwnRequests(t *testing.T) {
	t.Parallel()
	u := startUsher(t, usherOptions{})
	module := new(probe).serve(u, "--call-timeout", "2s")
	pushStages(u, "thing", oneProbe)
	pushStages(u, "other", `stage "secret" "key" {}`)
	leaving := u.Await(u.Submit("thing", nil).ID, "claimed").ID

	module.silent.Store(true)
	u.Cancel(leaving)
	var ids []string
	for i := range 10 {
		ids = append(ids, u.Submit("thing", object{"value": fmt.Sprint("v", i%2)}).ID)
	}
	u.Await(u.Submit("other", nil).ID, "claimed")
	for _, id := range ids {
		u.AwaitThat(id, "say that the module is away", func(r request) bool {
			return (r.State == "pending" || r.State == "waiting") && strings.Contains(r.Reason, `module "probe" does not answer`)
		})
	}
	if r := u.Get(leaving); r.State != "stopping" {
		t.Errorf("its resource is not destroyed yet, but the request is %s", r)
	}

	module.silent.Store(false)
	u.Await(leaving, "released")
	for _, id := range ids {
		if r := u.Await(id, "claimed"); r.Epoch != 1 {
			t.Errorf("the outage cost an attempt: %s", r)
		}
	}
}

func TestNoCallToAModuleFailsWhileKeysAreRotated(t *testing.T) {
	t.Parallel()
	u := startUsher(t, usherOptions{Replicas: 2})
	module := new(probe).serve(u)
	pushStages(u, "thing", oneProbe)
	teststack.Eventually(t, "calls have been signed with four keys", func() bool {
		id := u.Submit("thing", nil).ID
		u.MustCLI("token", "rotate")
		u.Release(u.Await(id, "claimed").ID)
		keys, _ := module.signatures()
		return keys >= 4
	})
	if _, refused := module.signatures(); refused > 0 {
		t.Errorf("the module refused %d signatures", refused)
	}
}

// sidecar is a workload as a module in any language would write it.
func sidecar(t *testing.T, memoryMB int) *stages.Workload {
	return &stages.Workload{Job: fmt.Appendf(nil, `{"TaskGroups": [{"Name": "sidecar",
		"Networks": [{"DynamicPorts": [{"Label": "http"}]}],
		"Services": [{"Name": "sidecar", "PortLabel": "http", "Checks": [{"Type": "http", "Path": "/health", "Interval": 1000000000, "Timeout": 5000000000}]}],
		"Tasks": [{"Name": "sidecar", "Driver": "raw_exec", "Config": {"command": %q}, "Resources": {"CPU": 20, "MemoryMB": %d}}]}]}`,
		teststack.Task(t), memoryMB)}
}

func TestAModulesGroupsJoinTheRequestsJobAndCountForAdmission(t *testing.T) {
	t.Parallel()
	u := startUsher(t, usherOptions{})
	workloads := map[string]*stages.Workload{"small": sidecar(t, 32), "vast": sidecar(t, 100_000_000)}
	module := (&probe{
		onPlan: func(call stages.Call) stages.Plan { return stages.Plan{Workload: workloads[configValue(call)]} },
		onApply: func(call stages.Call) stages.Result {
			return stages.Result{Status: stages.Done, Workload: workloads[configValue(call)]}
		},
	}).serve(u)
	pushStages(u, "pair", `
		input "size" { default = "small" }
		stage "probe" "side" { value = input.size }
		stage "job" "web" {
			file = "web.nomad.hcl"
			vars = { SIDE = stage.side.services.http.address }
		}
		output "url" { value = "http://${stage.web.services.http.address}" }`, taskJob{Name: "web", Vars: []string{"SIDE"}})

	vast := u.Submit("pair", object{"size": "vast"}).ID
	r := u.Await(u.Submit("pair", nil).ID, "claimed")
	fetch(t, "http://"+fetch(t, r.Output("url")+"/env/SIDE")+"/health")
	if len(r.NomadJobs) != 1 || len(u.Allocations(r, "sidecar", "web")) != 2 {
		t.Errorf("both groups should run in one job: %s", r)
	}
	u.AwaitThat(vast, "wait for memory", func(r request) bool { return r.State == "waiting" && strings.Contains(r.Reason, "100000000 MB") })
	for _, call := range module.calls("apply", "") {
		if call.Request.ID == vast {
			t.Error("a request that does not fit was applied")
		}
	}
	u.Release(r.ID)
	u.AwaitNoJobs()
}

func TestAModulesTasksGuardCreateUpdateAndDestroy(t *testing.T) {
	t.Parallel()
	u := startUsher(t, usherOptions{})
	module := (&probe{onPlan: func(call stages.Call) stages.Plan {
		return stages.Plan{Tasks: []stages.Task{{Key: "dba", Title: "Do it by hand", Groups: []string{"dba"}, Fields: []string{"ticket"}}}}
	}}).serve(u)
	pushStages(u, "thing", oneProbe)
	id := u.Submit("thing", nil).ID
	approve := func(action, method string, callsBefore int) {
		t.Helper()
		awaitTask(u, id, action)
		if calls := module.calls(method, ""); len(calls) != callsBefore {
			t.Fatalf("the module was called to %s before the approval: %+v", action, calls)
		}
		u.MustCLI("approve", id, "--value", "ticket="+action)
		teststack.Eventually(t, "the module is called to "+action, func() bool { return len(module.calls(method, "")) > callsBefore })
		if call := module.calls(method, "")[callsBefore]; call.Decisions["dba"].Values["ticket"] != action || string(call.Action) != action {
			t.Errorf("the call to %s was %+v", action, call.Call)
		}
	}

	approve("create", "apply", 0)
	u.Await(id, "claimed")
	applied := len(module.calls("apply", ""))
	u.Call(http.MethodPatch, "/job/"+id, object{"inputs": object{"value": "b"}}).OK()
	approve("update", "apply", applied)
	awaitOutput(u, id, "value", "b")
	u.Cancel(id)
	approve("destroy", "destroy", 0)
	u.Await(id, "released")
}

func TestAnUpdateThatIsNotApprovedNeverReachesTheResource(t *testing.T) {
	t.Parallel()
	u := startUsher(t, usherOptions{})
	module := (&probe{onPlan: func(call stages.Call) stages.Plan {
		if call.Action != stages.Update {
			return stages.Plan{}
		}
		return stages.Plan{Tasks: []stages.Task{{Key: "dba", Title: "Move it to " + configValue(call), Groups: []string{"dba"}}}}
	}}).serve(u)
	pushStages(u, "thing", oneProbe)
	id := u.Await(u.Submit("thing", nil).ID, "claimed").ID

	u.Call(http.MethodPatch, "/job/"+id, object{"inputs": object{"value": "b"}}).OK()
	if task := awaitTask(u, id, "update"); task.Inputs["value"] != "b" {
		t.Errorf("the approver should see the new inputs: %+v", task)
	}
	u.MustCLI("reject", id)
	if r := u.AwaitThat(id, "roll back", func(r request) bool { return strings.Contains(r.String(), "rolled_back") }); r.Output("value") != "a" {
		t.Errorf("the request is %s", r)
	}

	u.Call(http.MethodPatch, "/job/"+id, object{"inputs": object{"value": "c"}}).OK()
	awaitTask(u, id, "update")
	u.Release(id)
	for _, call := range append(module.calls("apply", ""), module.calls("destroy", "")[0]) {
		if configValue(call.Call) != "a" {
			t.Errorf("%s was called with %s", call.Method, call.Config)
		}
	}
}

func TestAStageWhoseModuleIsRemovedWaitsUntilItIsBack(t *testing.T) {
	t.Parallel()
	u := startUsher(t, usherOptions{})
	new(probe).serve(u)
	pushStages(u, "thing", oneProbe)
	id := u.Await(u.Submit("thing", nil).ID, "claimed").ID
	u.MustCLI("module", "remove", "probe")
	u.Cancel(id)
	u.AwaitThat(id, "name the missing module", func(r request) bool { return strings.Contains(r.Reason, "usher module add") })
	successor := new(probe).serve(u)
	u.Await(id, "released")
	if len(successor.calls("destroy", "thing")) == 0 {
		t.Error("the resource was not destroyed")
	}
}

func TestAChangeAsksTheModuleForDriftRoomAndReplacement(t *testing.T) {
	t.Parallel()
	u := startUsher(t, usherOptions{})
	var drifted atomic.Bool
	module := (&probe{
		onRead: func(stages.Call) stages.Reading {
			if drifted.Load() {
				return stages.Reading{Config: object{"value": "edited by hand"}}
			}
			return stages.Reading{}
		},
		onPlan: func(call stages.Call) stages.Plan {
			if configValue(call) == "vast" {
				return stages.Plan{Failure: failWith(failure.Pending, "the quota is spent").Failure}
			}
			return stages.Plan{Replace: configValue(call) == "elsewhere"}
		},
	}).serve(u)
	pushStages(u, "thing", oneProbe)
	id := u.Await(u.Submit("thing", nil).ID, "claimed").ID
	dryRun := func(value string) string {
		return u.Call(http.MethodPatch, "/job/"+id+"?dry_run=true", object{"inputs": object{"value": value}}).Body
	}

	wantMention(t, dryRun("a"), `"keep"`)
	wantMention(t, dryRun("b"), `"update"`)
	wantMention(t, dryRun("elsewhere"), `"replace"`)
	wantMention(t, dryRun("vast"), "the quota is spent")
	drifted.Store(true)
	wantMention(t, dryRun("a"), "edited by hand")
	drifted.Store(false)
	if applied := len(module.calls("apply", "")); applied != 1 {
		t.Errorf("dry runs made %d calls to apply", applied-1)
	}

	u.Call(http.MethodPatch, "/job/"+id, object{"inputs": object{"value": "elsewhere"}}).OK()
	awaitOutput(u, id, "value", "elsewhere")
	if destroyed := module.calls("destroy", ""); len(destroyed) != 1 || configValue(destroyed[0].Call) != "a" {
		t.Errorf("the old resource should be destroyed once: %+v", destroyed)
	}
}

func TestModulesHearOfTheirParentsAndChildren(t *testing.T) {
	t.Parallel()
	u := startUsher(t, usherOptions{})
	module := new(probe).serve(u)
	pushStages(u, "chain", `
		stage "probe" "above" {}
		stage "job" "web" {
			file  = "web.nomad.hcl"
			after = [stage.above]
		}
		stage "probe" "below" { value = stage.web.services.http.address }
		output "url" { value = "http://${stage.web.services.http.address}" }`, taskJob{Name: "web"})
	r := u.Await(u.Submit("chain", nil).ID, "claimed")

	fetch(t, r.Output("url")+"/sick")
	for _, eventType := range []string{stages.EventFailed, stages.EventRestarted} {
		for stage, relation := range map[string]string{"above": "child", "below": "parent"} {
			if event := module.awaitEvent(t, stage, eventType); event.From != "web" || event.Relation != relation {
				t.Errorf("%s heard %+v", stage, event)
			}
		}
		// A repair may have replaced the task already.
		_, _ = send(t.Context(), http.MethodGet, r.Output("url")+"/well", nil)
	}
	u.Release(r.ID)
	if destroyed := module.calls("destroy", ""); len(destroyed) != 2 || destroyed[0].Stage != "below" {
		t.Errorf("children must be destroyed first: %+v", destroyed)
	}
}

func TestAModulesLargeNumbersStayExactAndItsNoticeKeepsItsSecret(t *testing.T) {
	t.Parallel()
	u := startUsher(t, usherOptions{})
	(&probe{onApply: func(stages.Call) stages.Result {
		return stages.Result{
			Status: stages.Done, Notice: "the password is hunter2",
			Outputs: object{"value": int64(1<<53 + 1), "password": "hunter2"}, Sensitive: []string{"password"},
		}
	}}).serve(u)
	pushStages(u, "exact", `stage "probe" "a" {}
		output "id" { value = "id-${stage.a.value}" }`)
	r := u.Await(u.Submit("exact", nil).ID, "claimed")
	wantMention(t, r.Output("id"), "id-9007199254740993")
	wantMention(t, u.Call(http.MethodGet, "/job/"+r.ID+"/timeline", nil).OK().Body, "the password is (sensitive)")
}
