package e2e

import (
	"encoding/json"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// changePlan is the answer to a dry run.
type changePlan struct {
	ID    string
	Steps []struct {
		Stage, Action string
		Changes       []struct {
			Field    string
			From, To any
			Drift    bool
		}
	}
}

func (p changePlan) actions() map[string]string {
	actions := map[string]string{}
	for _, step := range p.Steps {
		actions[step.Stage] = step.Action
	}
	return actions
}

func dryRun(u *installation, id string, body object, want map[string]string) (plan changePlan) {
	u.t.Helper()
	answer := u.Call(http.MethodPatch, "/job/"+id+"?dry_run=true", body).Want(http.StatusOK)
	answer.Into(&plan)
	if diff := cmp.Diff(want, plan.actions()); diff != "" {
		u.t.Fatalf("the plan differs (-want +got):\n%s\n%s", diff, answer.Body)
	}
	return plan
}

// changeTo makes a change, waits for it to end as wanted, and returns the request.
func changeTo(u *installation, id string, body object, want string) request {
	u.t.Helper()
	r := u.Call(http.MethodPatch, "/job/"+id+"?wait=90s", body).Request()
	var report struct{ Change struct{ State string } }
	if err := json.Unmarshal(r.Raw, &report); err != nil || report.Change.State != want || r.State != "claimed" {
		u.t.Fatalf("the change should be %s: %s", want, r)
	}
	return r
}

// changeable is chainBlocks with inputs: one for each end, and one for the third job's being there.
var changeable = `
input "greeting" { default = "hello" }
input "flavour" { default = "plain" }
input "side" {
  type    = bool
  default = true
}` + strings.NewReplacer(
	`{ file = "back.nomad.hcl" }`, "{\nfile = \"back.nomad.hcl\"\nvars = { flavour = input.flavour }\n}",
	`services.http.address }
}
stage`, `services.http.address, greeting = input.greeting }
}
stage`,
	`after = [stage.back]`, "after = [stage.back]\nwhen = input.side",
).Replace(chainBlocks)

// changeableJobs has a front end that exits if its greeting is "goodbye".
func changeableJobs() []taskJob {
	return []taskJob{
		{Name: "back", Vars: []string{"flavour"}},
		{Name: "front", Vars: []string{"back", "greeting"}, Args: []string{"-exit", `${var.greeting == "goodbye" ? 7 : -1}`}},
		{Name: "side"},
	}
}

func pushChangeable(u *installation) {
	u.t.Helper()
	files := stageFiles(changeable, changeableJobs()...)
	files["front.nomad.hcl"] = strings.ReplaceAll(files["front.nomad.hcl"], `\"goodbye\"`, `"goodbye"`)
	u.Push("chain", files)
}

func allocationsOf(u *installation, r request, groups ...string) map[string]string {
	u.t.Helper()
	ids := map[string]string{}
	for _, group := range groups {
		ids[group] = onlyAllocation(u, r, group)
	}
	return ids
}

func wantKept(u *installation, r request, before map[string]string, groups ...string) {
	u.t.Helper()
	for group, id := range allocationsOf(u, r, groups...) {
		if id != before[group] {
			u.t.Errorf("%s should have kept its allocation", group)
		}
	}
}

func TestChangeTouchesOnlyTheStagesThatItReaches(t *testing.T) {
	t.Parallel()
	u := startUsher(t, usherOptions{})
	pushChangeable(u)
	r := u.Await(u.Submit("chain", nil).ID, "claimed")
	before := allocationsOf(u, r, "back", "front", "side")

	greet := object{"inputs": object{"greeting": "hej"}}
	plan := dryRun(u, r.ID, greet, map[string]string{"back": "keep", "front": "update", "side": "keep"})
	for _, step := range plan.Steps {
		if changes := step.Changes; step.Stage == "front" && (len(changes) != 1 || changes[0].Field != "vars.greeting" || changes[0].From != "hello" || changes[0].To != "hej") {
			t.Errorf("the plan shows %+v", changes)
		}
	}
	if now := u.Get(r.ID); now.String() != r.String() {
		t.Errorf("a dry run changed the request to %s", now)
	}
	r = changeTo(u, r.ID, object{"plan": plan.ID}, "applied")
	if got := fetch(t, r.Output("url")+"/env/greeting"); got != "hej" || r.Inputs["greeting"] != "hej" {
		t.Errorf("the front end says %q: %s", got, r)
	}
	wantKept(u, r, before, "back", "side")
	u.Call(http.MethodPatch, "/job/"+r.ID, object{"plan": plan.ID}).Want(http.StatusConflict)

	cascade := object{"inputs": object{"flavour": "salted", "side": false}}
	dryRun(u, r.ID, cascade, map[string]string{"back": "update", "front": "update", "side": "destroy"})
	r = changeTo(u, r.ID, cascade, "applied")
	if fetch(t, "http://"+r.Output("back")+"/env/flavour") != "salted" || fetch(t, r.Output("url")+"/env/back") != r.Output("back") {
		t.Errorf("the change did not reach both ends: %s", r)
	}
	if len(u.Allocations(r, "side")) != 0 || r.Stages["side"].State == "done" {
		t.Errorf("the stage whose condition no longer holds is still there: %s", r)
	}

	before = allocationsOf(u, r, "back", "front")
	revive := object{"inputs": object{"side": true}}
	dryRun(u, r.ID, revive, map[string]string{"back": "keep", "front": "keep", "side": "create"})
	r = changeTo(u, r.ID, revive, "applied")
	onlyAllocation(u, r, "side")
	wantKept(u, r, before, "back", "front")
	u.Release(r.ID)
	u.AwaitNoJobs()
}

func TestChangeThatFailsReturnsToTheLastGoodState(t *testing.T) {
	t.Parallel()
	u := startUsher(t, usherOptions{})
	pushChangeable(u)
	u.MustCLI("submit", "chain", "--name", "pr-42")
	before := allocationsOf(u, u.Get("pr-42"), "back", "side")

	result := u.CLI("submit", "chain", "--name", "pr-42", "-i", "greeting=goodbye", "-i", "side=false")
	if result.Code == 0 {
		t.Errorf("the command succeeded:\n%s%s", result.Stdout, result.Stderr)
	}
	wantMention(t, result.Stderr, "front", "7")
	r := u.Get("pr-42")
	if r.State != "claimed" || r.Inputs["greeting"] != "hello" || fetch(t, r.Output("url")+"/env/greeting") != "hello" {
		t.Errorf("after the rollback: %s", r)
	}
	wantKept(u, r, before, "back", "side")
}

func TestThreeQuickPushesToOneNameEndOnTheLast(t *testing.T) {
	t.Parallel()
	u := startUsher(t, usherOptions{})
	pushChangeable(u)
	for _, last := range []string{"while starting", "while claimed"} {
		for _, greeting := range []string{"first " + last, "second " + last} {
			u.MustCLI("submit", "chain", "--name", "pr-42", "-i", "side=false", "-i", "greeting="+greeting, "--detach")
		}
		u.MustCLI("submit", "chain", "--name", "pr-42", "-i", "side=false", "-i", "greeting="+last)
		r := u.Get("pr-42")
		if got := fetch(t, r.Output("url")+"/env/greeting"); got != last || len(u.Jobs()) != 1 {
			t.Fatalf("the front end says %q, and there are %d jobs: %s", got, len(u.Jobs()), r)
		}
	}
}

func TestChangeWithNoRoomIsRefusedBeforeAnythingIsTouched(t *testing.T) {
	t.Parallel()
	u := startUsher(t, usherOptions{})
	u.PushJob("web", taskJob{})
	r := u.Await(u.Submit("web", nil).ID, "claimed")
	before := allocationsOf(u, r, "main")
	u.PushJob("web", taskJob{MemoryMB: 1 << 24})
	r = changeTo(u, r.ID, object{"template": "web"}, "failed")
	wantMention(t, r.String(), "nothing was changed", `"revision":1`)
	wantKept(u, r, before, "main")
}

func TestDryRunShowsDriftAndApplyingItMendsThat(t *testing.T) {
	t.Parallel()
	u := startUsher(t, usherOptions{})
	u.PushJob("web", taskJob{})
	r := u.Await(u.Submit("web", nil).ID, "claimed")
	dryRun(u, r.ID, object{}, map[string]string{"main": "keep"})

	edited, _, err := u.Stack.Nomad().Jobs().Info(r.NomadJobs[0], nil)
	if err == nil {
		edited.TaskGroups[0].Count = new(2)
		_, _, err = u.Stack.Nomad().Jobs().Register(edited, nil)
	}
	if err != nil {
		t.Fatal(err)
	}
	plan := dryRun(u, r.ID, object{}, map[string]string{"main": "update"})
	if changes := plan.Steps[0].Changes; len(changes) == 0 || !changes[0].Drift {
		t.Fatalf("the plan shows %+v", changes)
	}
	changeTo(u, r.ID, object{"plan": plan.ID}, "applied")
	if job, _, err := u.Stack.Nomad().Jobs().Info(r.NomadJobs[0], nil); err != nil || *job.TaskGroups[0].Count != 1 {
		t.Errorf("the count is not back at 1 (%v)", err)
	}
}

func TestFinishedBatchRunsAgainOnlyForItsOwnValuesAndIsNeverUndone(t *testing.T) {
	t.Parallel()
	u := startUsher(t, usherOptions{})
	runs := filepath.Join(t.TempDir(), "runs")
	pushStages(u, "app", `
input "schema" { default = "1" }
input "result" { default = "0" }
input "code" { default = "-1" }
input "note" { default = "" }
stage "job" "migrate" {
  file = "migrate.nomad.hcl"
  vars = { schema = input.schema, result = input.result }
}
stage "job" "web" {
  file  = "web.nomad.hcl"
  vars  = { code = input.code, note = input.note }
  after = [stage.migrate]
}`,
		taskJob{Name: "migrate", Batch: true, Vars: []string{"schema", "result"}, Args: []string{"-record", runs, "-exit", "${var.result}"}},
		taskJob{Name: "web", Vars: []string{"code", "note"}, Args: []string{"-exit", "${var.code}"}})
	id := u.Await(u.Submit("app", nil).ID, "claimed").ID

	for _, step := range []struct {
		change object
		state  string
		runs   int
	}{
		{object{"inputs": object{"note": "x"}}, "applied", 1},
		{object{"replace": []string{"migrate"}}, "applied", 2},
		{object{"inputs": object{"schema": "2", "code": "1"}}, "rolled_back", 3},
		{object{"inputs": object{"note": "y"}}, "applied", 3},
		{object{"inputs": object{"result": "1"}, "replace": []string{"migrate"}}, "rolled_back", 4},
	} {
		changeTo(u, id, step.change, step.state)
		wantStarts(t, runs, step.runs)
	}
	u.Release(id)
	u.AwaitNoJobs()
}
