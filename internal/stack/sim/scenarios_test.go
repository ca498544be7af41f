package sim

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/usherq/usher/internal/engine/decide"
	"github.com/usherq/usher/queue"
)

// play runs a scenario with one replica, under several orders of its steps. Blocks, if
// any, are those of a template named "own".
func play(t *testing.T, blocks string, scenario func(*world)) {
	t.Helper()
	withLab(t, func(l *lab) {
		if blocks != "" {
			l.push("own", `template "own" {}`+"\n"+blocks)
		}
		for seed := range uint64(2) {
			story, fault := l.run(seed, func(w *world) {
				w.startReplica()
				scenario(w)
				w.clearAway()
			})
			if fault != "" {
				l.t.Fatalf("%s\n%s", fault, strings.Join(story, "\n"))
			}
		}
	})
}

func (w *world) await(what string, condition func() bool) {
	if !w.runUntil(patience, condition) {
		w.violate("waited in vain for %s", what)
	}
}

func (w *world) awaitState(r *request, state string) queue.Request {
	w.await(r.id+" to be "+state, func() bool { return r.state == state })
	return w.get(r)
}

func (w *world) awaitChange(r *request, state string) {
	w.await("a change that is "+state, func() bool {
		return slices.ContainsFunc(r.events, func(e queue.Event) bool { return e.Change != nil && e.Change.State == state })
	})
}

func (w *world) awaitApprovals(n int) (open []queue.Task) {
	w.await(fmt.Sprint(n, " approvals"), w.eachSecond(func() bool {
		open, _, _ = w.queue.OpenTasks(w.ctx, 0, 100)
		return len(open) == n
	}))
	return open
}

func (w *world) claim(template string, in inputs) *request {
	r := w.submit(template, "a", in)
	w.awaitState(r, queue.Claimed)
	return r
}

func (w *world) want(holds bool, format string, args ...any) {
	if !holds {
		w.violate(format, args...)
	}
}

func (r *request) count(eventType string) int {
	return len(slices.DeleteFunc(slices.Clone(r.events), func(e queue.Event) bool { return e.Type != eventType }))
}

func never() bool { return false }

func TestAChangeThatBreaksTwoStagesAtOnceIsRolledBack(t *testing.T) {
	play(t, `
stage "thing" "a" { fault = input.fault }
stage "thing" "b" { fault = input.fault }`, func(w *world) {
		r := w.claim("own", inputs{})
		w.change(r, inputs{Fault: "fail"})
		w.awaitChange(r, queue.ChangeRolledBack)
		w.want(r.state == queue.Claimed, "it is %s", r.state)
	})
}

func TestRejectingTheDestructionOfTwoStagesKeepsBoth(t *testing.T) {
	stage := `stage "thing" %q {
  when    = input.extra
  guarded = true
}
`
	play(t, fmt.Sprintf(stage+stage, "a", "b"), func(w *world) {
		r := w.claim("own", inputs{Extra: true})
		applied := len(w.applied)
		w.change(r, inputs{})
		w.awaitApprovals(2)
		w.decide(never)
		w.awaitChange(r, queue.ChangeRolledBack)
		w.want(len(w.made) == 2 && len(w.applied) == applied, "%d things are left, after the calls %v", len(w.made), w.applied)
	})
}

func TestARollbackDoesNotApplyWhatWasRejected(t *testing.T) {
	play(t, `
stage "thing" "first" { fault = input.fault }
stage "thing" "instead" { on_failure_of = [stage.first] }
stage "thing" "next" {
  note  = stage.first.id
  fault = "fail"
}`, func(w *world) {
		r := w.submit("own", "a", inputs{Fault: "risky"})
		w.awaitApprovals(1)
		w.decide(never)
		w.awaitState(r, queue.Claimed)
		w.change(r, inputs{})
		w.awaitChange(r, queue.ChangeRollingBack)
		w.want(w.awaitApprovals(1)[0].Action == "update", "the way back needs its own approval")
		w.want(!slices.Contains(w.applied, "first risky"), "the rejected config was applied")
	})
}

func TestAStageIsRetriedTimesOutAndFallsBack(t *testing.T) {
	const first = `stage "thing" "first" {
  fault   = input.fault
  timeout = "3s"
  retries = 1
}
`
	play(t, first+`
stage "thing" "spare" { on_failure_of = [stage.first] }
output "why" { value = stage.first.failure }`, func(w *world) {
		for _, c := range []struct{ fault, spare, why string }{{"", "skipped", ""}, {"once", "skipped", ""}, {"fail", "done", "it broke"}, {"stuck", "done", "3s"}} {
			r := w.get(w.claim("own", inputs{Fault: c.fault}))
			w.want(r.Stages["spare"].State == c.spare && r.Epoch == 1 && strings.Contains(r.Outputs["why"].(string), c.why), "with %q: %+v", c.fault, r)
		}
		tries := slices.DeleteFunc(w.applied, func(call string) bool { return call != "first fail" })
		w.want(len(tries) == 2, "one retry made %d tries", len(tries))
	})
	play(t, first, func(w *world) {
		f := w.awaitState(w.submit("own", "a", inputs{Fault: "stuck"}), queue.Failed).Failure
		w.want(f.Reason == "stage_timeout" && strings.Contains(f.Detail, "making it"), "with no fall-back the failure is %+v", f)
	})
}

func TestAnAnswerThatComesAfterTheTimeOutStillLeavesItsStateForTheRemoval(t *testing.T) {
	play(t, `
stage "thing" "slow" {
  fault   = input.fault
  timeout = "3s"
}`, func(w *world) {
		r, replica := w.submit("own", "a", inputs{Fault: "stuck"}), w.replicas[0]
		var late []decide.Call
		w.disturb = func() {
			for _, k := range replica.workers {
				if late == nil && len(k.calls) > 0 && k.calls[0].Method == decide.Apply {
					late, k.calls = k.calls, nil
				}
			}
		}
		w.awaitState(r, queue.Stopping)
		replica.workers[0].calls = late
		w.awaitState(r, queue.Failed)
		w.want(w.destroyedWith == "1", "it was destroyed with the state %q", w.destroyedWith)
	})
}

func TestARuleStartsARequestOverUntilItsBudgetIsSpent(t *testing.T) {
	play(t, "", func(w *world) {
		r := w.awaitState(w.submit("fragile", "a", inputs{Fault: "exit"}), queue.Failed)
		w.want(r.Epoch == 2 && w.cluster.made == 2 && r.Failure.Reason == "budget_spent" && strings.Contains(r.Failure.Detail, "Exit Code: 3"), "it ended as %+v", r)
	})
}

func TestRepairFalseEndsARequestForACrashButNotForWhatWasAsked(t *testing.T) {
	play(t, "", func(w *world) {
		r := w.claim("fragile", inputs{})
		for range 5 {
			for _, ask := range []func(){w.restartTask, w.moveAllocation, w.failOneCheck} {
				ask()
				w.runFor(3 * time.Second)
			}
		}
		w.want(r.state == queue.Claimed && r.count(queue.EventNotice) == 5, "it is %s, and was told of lost data %d times", r.state, r.count(queue.EventNotice))
		w.crashTask()
		f := w.awaitState(r, queue.Failed).Failure
		w.want(strings.Contains(f.Detail, "Exit Code: 1") && strings.Contains(f.Detail, "repair = false"), "it failed as %+v", f)
	})
}

func TestAClaimedRequestWaitsForANodeForAsLongAsItTakes(t *testing.T) {
	play(t, "", func(w *world) {
		r := w.claim("shop", inputs{})
		w.cluster.drain(1)
		w.cluster.drain(0)
		w.runFor(2 * time.Minute)
		now := w.get(r)
		w.want(now.Degraded && strings.Contains(now.Reason, "operator"), "it is %s: %s", now.State, now.Reason)
		w.cluster.restore(1)
		w.settle()
		w.want(r.state == queue.Claimed, "it is %s", r.state)
	})
}

func TestIdleTimeStandsStillWhileConsulIsAway(t *testing.T) {
	play(t, "", func(w *world) {
		r := w.claim("web", inputs{})
		w.stopConsulFor(2 * time.Minute)
		w.runFor(2 * time.Minute)
		w.want(r.state == queue.Claimed, "it is %s", r.state)
		w.awaitState(r, queue.Released)
	})
}

func TestTheLastLinesOfAFailedRunOutliveItsJob(t *testing.T) {
	play(t, "", func(w *world) {
		changed, failed := w.claim("shop", inputs{}), w.submit("batch", "b", inputs{Fault: "exit"})
		w.change(changed, inputs{Version: 2, Fault: "migration"})
		w.awaitChange(changed, queue.ChangeRolledBack)
		w.awaitState(failed, queue.Failed)
		for r, want := range map[*request]string{changed: "version 2", failed: failed.id} {
			w.want(strings.Contains(strings.Join(w.readLogs(r), "\n"), want), "the logs of %s lack %q: %q", r.id, want, w.readLogs(r))
		}
	})
}

func TestAJobThatRedisHasForgottenIsLeftUntilAnOperatorStopsIt(t *testing.T) {
	play(t, "", func(w *world) {
		job := w.get(w.claim("fragile", inputs{})).NomadJobs[0]
		w.replicas[0].stop(true)
		must(w.redis.FlushDB(w.ctx).Result())
		w.ledger = newLedger()
		sweeper := w.startReplica().engine
		w.runFor(time.Minute)
		orphans := must(sweeper.Orphans(w.ctx))
		w.want(len(orphans) == 1 && orphans[0].Job == job, "the orphans are %v", orphans)
		w.want(sweeper.StopOrphans(w.ctx, []string{"another"}) != nil, "it stopped a job that is no orphan")
		w.want(sweeper.StopOrphans(w.ctx, []string{job}) == nil, "it did not stop the orphan")
	})
}
