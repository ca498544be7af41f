package sim

import (
	"strings"
	"testing"
	"time"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/queue"
)

func (w *world) submitLimited(template string, in inputs, limit time.Duration) *request {
	stored, _, err := w.queue.Submit(w.ctx, queue.Submission{Spec: w.specOf(template, "a", in), Owner: "a", TimeLimit: limit})
	if err != nil {
		panic(err)
	}
	r := w.request(stored.ID)
	r.template, r.owner, r.limit = template, "a", limit
	w.say("a submits %s as %s with %+v, for at most %s", template, r.id, in, limit)
	w.noteCall()
	return r
}

// submitLimitedAtRandom gives a batch of eight seconds too little time, or enough.
func (w *world) submitLimitedAtRandom() {
	w.submitLimited("batch", inputs{Extra: true}, pick(w, []time.Duration{2 * time.Second, time.Hour}))
}

func (w *world) awaitRunning(r *request) {
	w.await(r.id+" to run", w.eachSecond(func() bool { return w.get(r).Running }))
}

const longBatch = `
stage "app" "run" {
  batch  = true
  boot   = "${input.version}s"
  memory = input.extra ? 500 : 150
}
`

func TestBatchesThatRunLeaveMaxStartingToOthers(t *testing.T) {
	play(t, longBatch, func(w *world) {
		w.want(w.queue.Set(w.ctx, "max_starting", "", "1") == nil, "max_starting was refused")
		first, second := w.submit("own", "a", inputs{Version: 600}), w.submit("own", "a", inputs{Version: 600})
		w.claim("fragile", inputs{})
		for _, r := range []*request{first, second} {
			now := w.get(r)
			w.want(now.State == queue.Starting && now.Running, "%s is %s, and running: %t", r.id, now.State, now.Running)
		}
		w.release(first)
		w.want(!w.awaitState(first, queue.Released).Running, "it runs after its end")
		starting := must(w.queue.Snapshot(w.ctx, queue.Range{})).Starting
		w.want(starting == 0, "%d count as starting", starting)
	})
}

func TestEveryBatchOfACrowdShowsAsRunningWithinSeconds(t *testing.T) {
	play(t, `
stage "app" "run" {
  batch  = true
  boot   = "600s"
  memory = 1
}`, func(w *world) {
		w.want(w.queue.Set(w.ctx, "max_starting", "", "0") == nil, "max_starting was refused")
		countRunning := func() int { return crowd - must(w.queue.Snapshot(w.ctx, queue.Range{})).Starting }
		for range crowd {
			w.submit("own", "a", inputs{})
		}
		w.runFor(2500 * time.Millisecond)
		early := countRunning()
		w.want(early >= 100 && early < crowd, "%d show as running before the last are told of", early)
		w.runFor(3 * time.Second)
		w.want(countRunning() == crowd, "only %d show as running", countRunning())
	})
}

// crowd is more batches than a replica tells of at once.
const crowd = 150

func TestATimeLimitIsForAllBatchStagesTogetherAndOutlivesAReplica(t *testing.T) {
	play(t, longBatch+`
stage "approval" "gate" {
  groups = ["owners"]
  after  = [stage.run]
}
stage "app" "next" {
  batch   = true
  boot    = "${input.version}s"
  after   = [stage.gate]
  retries = 3
}
lease { time_limit = "50s" }`, func(w *world) {
		enough, short, own := w.submit("own", "a", inputs{Version: 20}), w.submit("own", "a", inputs{Version: 40}), w.submitLimited("own", inputs{Version: 20}, 5*time.Second)
		short.limit = 50 * time.Second
		f := w.awaitState(own, queue.Failed).Failure
		w.want(f.Reason == failure.TimeLimit && f.Stage == "run" && strings.Contains(f.Detail, "5s") && len(f.Logs) > 0, "it failed as %+v", f)

		w.awaitApprovals(2)
		w.replicas[0].stop(true)
		w.startReplica()
		w.runFor(2 * time.Minute) // Nothing runs meanwhile.
		w.decide(always)
		approved := time.Now()
		f = w.awaitState(short, queue.Failed).Failure
		took := time.Since(approved)
		w.want(f.Reason == failure.TimeLimit && f.Stage == "next" && took > 9*time.Second && took < 14*time.Second, "after %s it failed as %+v", took, f)
		w.awaitState(enough, queue.Completed)
		w.want(w.cluster.made == 5, "%d allocations were made", w.cluster.made)
	})
}

func TestAShortBatchUsesRoomThatIsKeptForALargeOne(t *testing.T) {
	play(t, longBatch, func(w *world) {
		w.want(w.queue.Set(w.ctx, "pass_for", "", "0s") == nil, "pass_for was refused")
		w.cluster.drain(1)
		holder := w.submitLimited("own", inputs{Version: 600}, 2*time.Minute)
		w.awaitRunning(holder)
		large := w.submit("own", "a", inputs{Version: 1, Extra: true})
		short := w.submitLimited("own", inputs{Version: 600}, 30*time.Second)
		long := w.submitLimited("own", inputs{Version: 1}, 3*time.Minute)
		w.awaitRunning(short)
		w.awaitState(short, queue.Failed)
		w.awaitState(holder, queue.Stopping)
		w.want(large.state == queue.Waiting && long.state == queue.Waiting, "the large one is %s, and the long one %s", large.state, long.state)
		w.runFor(3 * time.Second)
		w.want(large.state != queue.Waiting, "the large one still waits: %s", w.get(large).Reason)
	})
}
