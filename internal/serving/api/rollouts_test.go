package api

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/usherq/usher/internal/engine"
	"github.com/usherq/usher/internal/kinds"
	"github.com/usherq/usher/internal/rollout"
	"github.com/usherq/usher/internal/wire"
	"github.com/usherq/usher/queue"
	"github.com/usherq/usher/stages"
	"github.com/usherq/usher/templates"
)

// secondLab drops an input, bounds one, and needs a new one that is sensitive.
const secondLab = `template "lab" {}
input "size" {
  type    = number
  default = 2
  max     = 5
}
input "password" {
  type      = string
  default   = ""
  sensitive = true
}
input "licence" {
  type      = string
  sensitive = true
}
stage "secret" "key" {}
`

func newRolloutRig(t *testing.T) jobRig {
	rig := newJobRig(t)
	catalog, err := kinds.New(t.Context(), kinds.Options{BuiltIn: []stages.Module{kinds.Secret{}}})
	if err != nil {
		t.Fatal(err)
	}
	rig.Rollouts = rollout.NewStore(rig.Queue)
	rig.Engine = engine.New(engine.Options{Queue: rig.Queue, Templates: rig.Templates, Kinds: catalog})
	return rig
}

func (r jobRig) startRollout(body string) (started wire.Rollout) {
	r.t.Helper()
	r.call("POST", "/rollouts", body).want(202).into(&started)
	return started
}

// takeRolloutTurn returns nil if no rollout is due.
func (r jobRig) takeRolloutTurn() (do func()) {
	r.t.Helper()
	turn, _, err := r.rolloutRunner().Take(r.t.Context())
	if err != nil {
		r.t.Fatal(err)
	}
	if turn == nil {
		return nil
	}
	return func() {
		if err := turn(r.t.Context()); err != nil {
			r.t.Fatal(err)
		}
	}
}

// runRollout takes turns until none is due, and describes the rollout.
func (r jobRig) runRollout(ref string) string {
	r.t.Helper()
	for turn := r.takeRolloutTurn(); turn != nil; turn = r.takeRolloutTurn() {
		turn()
	}
	var now wire.Rollout
	r.call("GET", "/rollouts/"+ref, "").want(200).into(&now)
	return strings.TrimSpace(fmt.Sprint(now.State, " ", now.Counts, " ", now.Reason))
}

func (r jobRig) wantRollout(ref, want string) {
	r.t.Helper()
	if got := r.runRollout(ref); got != want {
		r.t.Fatalf("the rollout is %s, want %s", got, want)
	}
}

func (r jobRig) stored(id string) queue.Request {
	r.t.Helper()
	request, err := r.Queue.Get(r.t.Context(), id)
	if err != nil {
		r.t.Fatal(err)
	}
	return request
}

func TestARolloutIsRefusedWhatCouldNeverWork(t *testing.T) {
	rig := newRolloutRig(t)
	pushLab(t, rig.Server, secondLab)
	for body, want := range map[string]string{
		`"template": "lap:2"`:                         "template: ",
		`"template": "lab:3"`:                         "no revision 3",
		`"template": "lab", "pins": "lab:1"`:          "plan again",
		`"template": "lab", "inputs": {"license": 1}`: `did you mean "licence"`,
		`"template": "lab", "from": "lap"`:            "from: ",
		`"template": "lab", "from": "lab:9"`:          "from: ",
		`"template": "lab", "from": "lab:latest"`:     "from: a request keeps its revision",
		`"template": "lab", "batch_size": 101`:        "batch_size: ",
		`"template": "lab", "max_rollbacks": -1`:      "max_rollbacks: ",
		`"template": "lab", "batch_timeout": "0s"`:    "batch_timeout: ",
	} {
		for _, path := range []string{"/rollouts", "/rollouts/plans"} {
			var p Problem
			if rig.call("POST", path, "{"+body+"}").into(&p); p.Status/100 != 4 || !strings.Contains(p.Detail, want) {
				t.Errorf("%s %s: got %d %s, want %q", path, body, p.Status, p.Detail, want)
			}
		}
	}
	rig.call("GET", "/rollouts/lab", "").want(404)
}

func TestARolloutMovesWhatItPlannedAndAnUndoRestoresEveryInput(t *testing.T) {
	rig := newRolloutRig(t)
	submit := func(rest string) string {
		return rig.post(`{"template": "lab:1", "labels": {"class": "a"}, ` + rest + `}`).ID
	}
	plain, edited := submit(`"inputs": {"colour": "blue", "password": "sesame"}`), submit(`"owner": "bo"`)
	large, array, ended := submit(`"inputs": {"size": 9}`), submit(`"each": [{}, {}]`), submit(`"name": "ended"`)
	outside := rig.post(`{"template": "lab"}`).ID
	rig.call("DELETE", "/job/"+ended, "")
	before := rig.stored(plain).Spec
	pushLab(t, rig.Server, secondLab)

	const selection = `"template": "lab:2", "labels": {"class": "a"}, "batch_size": 2`
	const order = `{` + selection + `, "inputs": {"licence": "hunter2"}}`
	plans := func(body string) map[string]rollout.Plan {
		var page rollout.PlanPage
		rig.call("POST", "/rollouts/plans", body).want(200).into(&page)
		byRequest := map[string]rollout.Plan{}
		for _, plan := range page.Items {
			byRequest[plan.Request] = plan
		}
		return byRequest
	}
	if plan := plans("{" + selection + "}")[plain]; !strings.Contains(plan.Refused, `"licence" is required`) {
		t.Errorf("without the new input the plan is %+v", plan)
	}
	planned := plans(order)
	if len(planned) != 4 || len(planned[plain].Steps) != 1 || !strings.Contains(planned[large].Refused, "at most 5") || planned[array].Skipped == "" {
		t.Errorf("the plans are %+v", planned)
	}

	rig.startRollout(order)
	rig.wantRollout("lab", "finished map[moved:2 refused:1 skipped:1]")
	if got := rig.stored(plain); got.Revision != 2 || got.Changes != 1 || got.Inputs != `{"licence":"hunter2","password":"sesame","size":1}` {
		t.Errorf("it has made %+v", got.Spec)
	}
	if again := plans(order); len(again) != 2 || rig.stored(outside).Changes+rig.stored(large).Changes != 0 {
		t.Errorf("afterwards the plans are %+v", again)
	}
	shown := fmt.Sprint(planned)
	for _, path := range []string{"/rollouts", "/rollouts/lab", "/rollouts/lab/requests"} {
		var answer any
		rig.call("GET", path, "").want(200).into(&answer)
		shown += fmt.Sprint(answer)
	}
	if strings.Contains(shown, "sesame") || strings.Contains(shown, "hunter2") || !strings.Contains(shown, "at most 5") {
		t.Errorf("it shows %s", shown)
	}

	rig.call("PATCH", "/job/"+edited, `{"inputs": {"size": 3}}`).want(202)
	rig.call("POST", "/rollouts/lab/resume", "").want(409)
	rig.call("POST", "/rollouts/lab/undo", "").want(200)
	rig.wantRollout("lab", "undone map[refused:1 reverted:1 skipped:2]")
	if got := rig.stored(plain).Spec; got != before || rig.stored(edited).Revision != 2 {
		t.Errorf("it has gone back to %+v, from %+v", got, before)
	}
}

func TestATurnThatWasOvertakenChangesNothing(t *testing.T) {
	rig := newRolloutRig(t)
	id := rig.post(`{"template": "lab"}`).ID
	pushLab(t, rig.Server, labTemplate)
	rig.startRollout(`{"template": "lab:2"}`)
	rig.takeRolloutTurn()() // It selects.
	beforePause := rig.takeRolloutTurn()
	rig.call("POST", "/rollouts/lab/pause", "").want(200)
	beforePause()
	rig.wantRollout("lab", "paused map[pending:1] paused by anonymous")

	rig.call("POST", "/rollouts/lab/resume", "").want(200)
	frozen := rig.takeRolloutTurn()
	rig.call("POST", "/rollouts/lab/resume", "").want(200) // It is due again, as after the replica's time.
	rig.wantRollout("lab", "finished map[moved:1]")
	rig.call("POST", "/rollouts/lab/undo", "").want(200)
	rig.wantRollout("lab", "undone map[reverted:1]")
	frozen()
	if got := rig.stored(id); got.Revision != 1 || got.Changes != 2 {
		t.Errorf("it is on revision %d after %d changes", got.Revision, got.Changes)
	}
}

func TestOnlyOneRolloutOfATemplateMovesAndAnOlderOneLeavesANewerOnesWork(t *testing.T) {
	rig := newRolloutRig(t)
	id := rig.post(`{"template": "lab"}`).ID
	pushLab(t, rig.Server, labTemplate)
	pushLab(t, rig.Server, labTemplate)
	first := rig.startRollout(`{"template": "lab:2"}`).ID
	rig.takeRolloutTurn()()
	var p Problem
	if rig.call("POST", "/rollouts", `{"template": "lab:3"}`).want(409).into(&p); !strings.Contains(p.Detail, first) {
		t.Errorf("the refusal is %s", p.Detail)
	}
	rig.call("POST", "/rollouts/"+first+"/pause", "").want(200)
	second := rig.startRollout(`{"template": "lab:3"}`).ID
	rig.call("POST", "/rollouts/"+first+"/resume", "").want(409)
	rig.call("POST", "/rollouts/"+first+"/undo", "").want(409)
	rig.wantRollout(second, "finished map[moved:1]")
	rig.call("POST", "/rollouts/"+first+"/resume", "").want(200)
	if rig.wantRollout(first, "finished map[skipped:1]"); rig.stored(id).Revision != 3 {
		t.Errorf("it is on revision %d", rig.stored(id).Revision)
	}
}

func TestNoRequestIsMovedToARetractedRevisionInEitherDirection(t *testing.T) {
	rig := newRolloutRig(t)
	rig.post(`{"template": "lab"}`)
	rig.post(`{"template": "lab"}`)
	pushLab(t, rig.Server, labTemplate)
	rig.startRollout(`{"template": "lab:2", "batch_size": 1}`)
	rig.takeRolloutTurn()()
	rig.takeRolloutTurn()()
	for _, ref := range []string{"lab:1", "lab:2"} {
		if _, err := rig.Templates.Retract(t.Context(), ref, templates.RetractOptions{Reason: "it leaks"}); err != nil {
			t.Fatal(err)
		}
	}
	rig.wantRollout("lab", "stopped map[moved:1 pending:1] lab:2 was retracted: it leaks")
	rig.call("POST", "/rollouts/lab/resume", "").want(409)
	rig.call("POST", "/rollouts/lab/undo", "").want(200)
	rig.wantRollout("lab", "undone map[not_reverted:1 pending:1]")
}

func TestTwoReplicasMoveManyPagesOfRequestsOnceEach(t *testing.T) {
	rig := newRolloutRig(t)
	const total = 230 // more than one turn selects
	spec := rig.stored(rig.post(`{"template": "lab"}`).ID).Spec
	for i := range total - 1 {
		if _, _, err := rig.Queue.Submit(t.Context(), queue.Submission{Spec: spec, Owner: fmt.Sprint("owner", i)}); err != nil {
			t.Fatal(err)
		}
	}
	pushLab(t, rig.Server, labTemplate)
	planned := 0
	for page, first := (rollout.PlanPage{}), true; first || page.Next != ""; first = false {
		rig.call("POST", "/rollouts/plans?cursor="+page.Next, `{"template": "lab:2"}`).want(200).into(&page)
		planned += len(page.Items)
	}

	var replicas sync.WaitGroup
	t.Cleanup(replicas.Wait)
	for range 2 {
		replicas.Go(func() { rig.RunRollouts(t.Context()) })
	}
	ctx, _ := rig.listen()
	for r := rig.startRollout(`{"template": "lab:2", "batch_size": 100}`); r.State == "running" && ctx.Err() == nil; {
		rig.call("GET", "/rollouts/lab?wait=1s&after="+r.Version, "").want(200).into(&r)
	}
	moved := map[string]bool{}
	for page, first := (wire.RolloutRequestPage{}), true; first || page.Next != ""; first = false {
		rig.call("GET", "/rollouts/lab/requests?state=moved&cursor="+page.Next, "").want(200).into(&page)
		for _, item := range page.Items {
			if got := rig.stored(item.Request); got.Revision == 2 && got.Changes == 1 {
				moved[item.Request] = true
			}
		}
	}
	if planned != total || len(moved) != total {
		t.Errorf("of %d requests, %d were planned and %d moved once", total, planned, len(moved))
	}
}
