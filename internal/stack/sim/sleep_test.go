package sim

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/usherq/usher/internal/base/backstage"
	"github.com/usherq/usher/internal/engine/decide"
	"github.com/usherq/usher/internal/wire"
	"github.com/usherq/usher/queue"
	"github.com/usherq/usher/stages"
	"github.com/usherq/usher/templates"
)

// Only the kind "job" takes on = "release". For "app", which stands in for it, the name says so.
func init() {
	backstage.RunsOnRelease = func(stage any) bool { return strings.HasPrefix(stage.(*templates.Stage).Name, "drop") }
}

func isDormant(r *queue.Request) bool { return backstage.DormancyOf(r).Environment != "" }

func (w *world) putToSleep(r *request) error {
	err := backstage.SleepOf(w.queue).Sleep(w.ctx, r.id, "asked to")
	w.say("%s is put to sleep: %v", r.id, err)
	w.noteCall()
	return err
}

func (w *world) wake(r *request) error {
	err := backstage.SleepOf(w.queue).Wake(w.ctx, r.id, "asked to")
	w.say("%s is woken: %v", r.id, err)
	w.noteCall()
	return err
}

// sleepOrWakeAtRandom also comes back to the request while it is on its way, or just there.
func (w *world) sleepOrWakeAtRandom() {
	able := slices.DeleteFunc(slices.Clone(w.requests), func(r *request) bool { return r.state != queue.Claimed && r.state != queue.Asleep })
	if len(able) == 0 {
		return
	}
	r := pick(w, able)
	if r.state == queue.Asleep {
		_ = w.wake(r)
	} else if w.putToSleep(r) == nil {
		w.after(w.aWhile(pick(w, []time.Duration{100 * time.Millisecond, 3 * time.Second})), func() { _ = w.wake(r) })
	}
}

// checkSleep is told of every move of a request.
func (w *world) checkSleep(r *request, e queue.Event) {
	now := w.get(r)
	switch kept := backstage.DormancyOf(&now).Environment; {
	case e.State == queue.Starting && r.kept != "" && now.Environment != "" && now.Environment != r.kept:
		w.violate("%s slept in %s, and wakes in %s", r.id, r.kept, now.Environment)
	case e.State == queue.Failed && r.kept != "":
		w.violate("%s has lost its environment to a wake that failed", r.id)
	case e.State == queue.Asleep:
		if route := w.made[kept+"/route"]; route != nil && len(route.targets) > 0 {
			w.violate("%s is asleep, and its route leads to %v", r.id, route.targets)
		}
		r.kept = kept
	case e.State == queue.Claimed:
		r.kept = ""
	}
}

func (w *world) nap(r *request) {
	must(0, w.putToSleep(r))
	w.awaitState(r, queue.Asleep)
}

func (w *world) rouse(r *request) queue.Request {
	must(0, w.wake(r))
	return w.awaitState(r, queue.Claimed)
}

// runsOf counts the batches of a stage that have been started.
func (w *world) runsOf(stage string) int {
	return len(slices.DeleteFunc(slices.Clone(w.story), func(line string) bool {
		return !strings.Contains(line, " runs ") || !strings.Contains(line, "."+stage+"[")
	}))
}

func TestAnIdleRequestSleepsGivesUpItsRoomAndWakesAsItWas(t *testing.T) {
	play(t, `
stage "thing" "bucket" {}
stage "app" "web" {
  uses   = stage.bucket.key
  memory = 500
  count  = 2
}
stage "route" "route" { to = stage.web.services.http }
output "url" { value = stage.route.url }
output "key" { value = stage.bucket.key }
lease {
  idle    = "20s"
  on_idle = "sleep"
}`, func(w *world) {
		first := w.claim("own", inputs{})
		before := w.get(first)
		second := w.submit("own", "b", inputs{})
		asleep := w.awaitState(first, queue.Asleep)
		w.want(asleep.Outputs["url"] == before.Outputs["url"] && asleep.Stages["web"].State == "asleep" && asleep.Stages["bucket"].State == "done", "it is %+v", asleep)
		w.want(second.count(queue.Claimed) == 0, "the room would have done for both")
		w.awaitState(second, queue.Claimed)
		w.want(len(must(w.queue.Environments(w.ctx))) == 1, "the one that sleeps is still among the environments")

		applied := len(w.applied)
		after := w.rouse(first)
		w.want(second.state == queue.Asleep, "it has not waited for its turn")
		w.want(after.Outputs["url"] == before.Outputs["url"] && after.Revealed["key"] == before.Revealed["key"], "it has woken as %+v", after)
		w.want(len(w.applied) == applied && w.findUnserved(after) == "", "calls %v; %s", w.applied, w.findUnserved(after))
	})
}

func TestABatchRunsAgainOnWakingOnlyIfItsDataIsGoneOrItsValuesChange(t *testing.T) {
	play(t, `
stage "app" "db" { mounts = true }
stage "app" "cache" {}
stage "app" "migrate" {
  batch = true
  uses  = "${stage.db.services.http.address} version ${input.version}"
}
stage "app" "warm" {
  batch = true
  uses  = stage.cache.services.http.address
}
stage "app" "web" { after = [stage.migrate, stage.warm] }`, func(w *world) {
		r := w.claim("own", inputs{})
		wantRuns := func(migrate, warm int) {
			w.want(w.runsOf("migrate") == migrate && w.runsOf("warm") == warm, "they have run %d and %d times", w.runsOf("migrate"), w.runsOf("warm"))
		}
		for n := range 2 {
			w.nap(r)
			w.want(len(w.cluster.jobs) == 0, "Nomad still has %d jobs", len(w.cluster.jobs))
			w.rouse(r)
			w.runFor(time.Minute)
			wantRuns(1, n+2)
		}
		w.nap(r)
		w.change(r, inputs{Version: 2})
		w.runFor(time.Minute)
		w.want(r.state == queue.Asleep, "a change has made it %s", r.state)
		awake := w.rouse(r)
		wantRuns(2, 4)
		record := must(decide.Decode(awake.Environment, must(w.queue.Inspect(w.ctx, awake.Environment))))
		w.want(len(record.Ledger.Jobs) == len(awake.NomadJobs), "the ledger has grown to %d jobs", len(record.Ledger.Jobs))
	})
}

func TestApprovalsStandOnWakingUnlessWhatWasApprovedHasChanged(t *testing.T) {
	play(t, `
stage "approval" "first" { groups = ["owners"] }
stage "app" "web" { after = [stage.first] }
stage "approval" "second" {
  groups = ["owners"]
  title  = "Let ${stage.web.services.http.address} have version ${input.version}"
}`, func(w *world) {
		r := w.submit("own", "a", inputs{})
		w.settle()
		w.nap(r)
		w.rouse(r)
		w.want(r.count(queue.EventApproval) == 2, "it has asked %d times", r.count(queue.EventApproval))

		w.nap(r)
		w.change(r, inputs{Version: 2})
		must(0, w.wake(r))
		w.want(w.awaitApprovals(1)[0].Stage == "second", "it asks for the wrong one")
		w.decide(always)
		w.awaitState(r, queue.Claimed)
	})
}

func TestAWakeThatFailsLosesNothing(t *testing.T) {
	play(t, `
stage "thing" "bucket" {}
stage "app" "web" {
  after = [stage.bucket]
  fault = input.fault
}`, func(w *world) {
		r := w.claim("own", inputs{})
		w.nap(r)
		w.change(r, inputs{Fault: "exit"})
		must(0, w.wake(r))
		w.awaitState(r, queue.Starting)
		failed := w.awaitState(r, queue.Asleep)
		w.want(failed.Failure != nil && failed.Failure.Stage == "web" && len(w.made) == 1, "it is %+v, with %d things", failed, len(w.made))
		w.change(r, inputs{})
		w.want(w.rouse(r).Failure == nil, "it still has a failure")
	})
}

func TestAChangeToARequestThatIsBeingWokenCanBeRolledBack(t *testing.T) {
	play(t, `stage "app" "web" { fault = input.fault }`, func(w *world) {
		r := w.claim("own", inputs{})
		w.nap(r)
		must(0, w.wake(r))
		w.change(r, inputs{Fault: "exit"})
		w.awaitChange(r, queue.ChangeRolledBack)
		w.want(r.state == queue.Claimed && r.count(queue.Asleep) == 1, "it is %s", r.state)
	})
}

func TestSleepEndsWithTheLongestSleepOrTheLease(t *testing.T) {
	for lease, reason := range map[string]string{`max_sleep = "90s"`: "max_sleep", `max = "90s"`: "lease ended"} {
		play(t, "stage \"thing\" \"bucket\" {}\nlease { "+lease+" }", func(w *world) {
			r := w.claim("own", inputs{})
			claimed := time.Now()
			w.nap(r)
			if strings.Contains(reason, "lease") { // Waking gives it no more time.
				w.runFor(time.Minute)
				w.rouse(r)
				w.nap(r)
			}
			ended := w.awaitState(r, queue.Released)
			lived := ended.EndedAt.Sub(claimed)
			w.want(strings.Contains(ended.Reason, reason) && lived >= 89*time.Second && lived < 110*time.Second && len(w.made) == 0, "after %s it is %+v", lived, ended)
		})
	}
}

func TestARequestSleepsAfterItsDependantsAndWakesWithThem(t *testing.T) {
	play(t, `stage "app" "web" {}`, func(w *world) {
		db, app := w.claim("own", inputs{}), w.claim("own", inputs{})
		must(0, w.queue.Depend(w.ctx, queue.Dependency{Request: app.id, Stage: "web", On: db.id}))
		w.want(errors.Is(w.putToSleep(db), queue.ErrConflict), "it sleeps while it is needed")
		w.nap(app)
		w.nap(db)
		_, err := w.queue.Release(w.ctx, db.id, queue.ReleaseOptions{})
		w.want(errors.Is(err, queue.ErrConflict), "releasing what a sleeper needs: %v", err)
		must(0, w.wake(app))
		w.want(w.get(db).Position == 1 && w.get(app).Position == 2, "they are at %d and %d", w.get(db).Position, w.get(app).Position)
		w.release(app)
		w.awaitState(app, queue.Released)
		w.awaitState(db, queue.Claimed)
	})
}

func TestAPreemptibleRequestThatCanSleepIsPutToSleep(t *testing.T) {
	play(t, `stage "thing" "bucket" {}`+"\n"+teamStage(false)+"preemptible { grace = \"3s\" }\nlease { on_idle = \"sleep\" }", func(w *world) {
		w.defineTeams(map[string]wire.Team{"a": {Members: []string{"a"}, Guaranteed: megabytes(400)}, "b": {Members: []string{"b"}}})
		for range 2 {
			w.awaitState(w.submitForTeam("own", "b", true, 50), queue.Claimed)
		}
		w.awaitState(w.submitForTeam("own", "a", true, 50), queue.Claimed)
		asleep := must(w.queue.List(w.ctx, queue.Filter{State: queue.Asleep}, "", 10)).Items
		w.want(len(asleep) == 1 && strings.HasPrefix(asleep[0].Reason, "preempted by") && len(w.made) == 3, "asleep are %+v, with %d things", asleep, len(w.made))
	})
}

func TestABatchRunsOnReleaseWhileWhatItNeedsIsUp(t *testing.T) {
	for _, asleep := range []bool{false, true} {
		play(t, "", func(w *world) {
			r := w.claim("preview", inputs{})
			if asleep {
				w.awaitState(r, queue.Asleep)
			}
			w.want(w.runsOf("drop") == 0, "it has run before the release")
			var beside []string
			w.cluster.onStart = func(a *alloc) {
				w.checkStart(a)
				for _, other := range w.cluster.allocs {
					if a.TaskGroup == "drop" && other != a && other.runs() {
						beside = append(beside, fmt.Sprint(other.TaskGroup, " ", strings.HasSuffix(a.spec.Tasks[0].Env["USES"], fmt.Sprint(other.Ports()[0].Value))))
					}
				}
			}
			w.release(r)
			ended := w.awaitState(r, queue.Released)
			w.want(slices.Equal(beside, []string{"db true"}) && w.runsOf("create") == 1, "it ran beside %v", beside)
			w.want(ended.Stages["drop"].State == string(stages.StageDone), "the stage is %+v", ended.Stages["drop"])
		})
	}
}

func TestABatchThatFailsOnReleaseIsReportedAndHoldsNothingUp(t *testing.T) {
	play(t, "", func(w *world) {
		r := w.claim("preview", inputs{Fault: "drop"})
		w.release(r)
		f := w.awaitState(r, queue.Released).Stages["drop"].Failure
		w.want(f != nil && f.Reason == decide.ReleaseStageFailed && strings.Contains(f.Detail, "3"), "the failure is %+v", f)
	})
}

func TestNothingRunsOnReleaseForWhatWasNeverMade(t *testing.T) {
	play(t, "", func(w *world) {
		r := w.submit("preview", "a", inputs{})
		w.await("the database to be placed", func() bool { return r.stages["db"] == stages.StagePlaced })
		w.release(r)
		drop := w.awaitState(r, queue.Released).Stages["drop"]
		w.want(w.runsOf("drop") == 0 && strings.Contains(drop.Reason, "stage db was never done"), "the stage is %+v", drop)
	})
}
