package sim

import (
	"fmt"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/jobs"
	"github.com/usherq/usher/queue"
)

// leaveOrphan registers a job of this installation that Redis knows nothing of, as after a loss of its data.
func (w *world) leaveOrphan() {
	job := must(jobs.Decode(app{Memory: 10}.workload("orphan", "task").Job))
	job.ID, job.Meta = new(fmt.Sprint("orphan", w.cluster.index)), map[string]string{jobs.MetaInstallation: "sim"}
	w.say("%s is left in Nomad", *job.ID)
	w.cluster.register(job)
	w.orphans = append(w.orphans, *job.ID)
}

// stopOrphans does as an operator would. No orphan may have been stopped unasked, and no other job may pass for one.
func (w *world) stopOrphans() {
	up := w.reachable()
	if up == nil {
		return
	}
	var listed []string
	for _, orphan := range must(up.engine.Orphans(w.ctx)) {
		listed = append(listed, orphan.Job)
	}
	slices.Sort(w.orphans)
	w.want(slices.Equal(listed, w.orphans), "the orphans are %v, but %v are listed", w.orphans, listed)
	if len(listed) > 0 {
		w.acting, w.orphans = nil, nil
		_ = up.engine.StopOrphans(w.ctx, listed) // If Nomad's reply is lost, the sweeper goes on.
	}
}

var offered = regexp.MustCompile(`"offers":1`)

// dieBeforeRegistering submits a batch, and has the only replica crash once it has stored that it will register the job.
func (w *world) dieBeforeRegistering() *request {
	r := w.submit("batch", "a", inputs{})
	w.disturb = func() {
		if environment := w.get(r).Environment; len(w.replicas) > 0 && environment != "" &&
			offered.Match(must(w.queue.Inspect(w.ctx, environment)).Record) {
			w.replicas[0].stop(true)
		}
	}
	w.await("the crash", func() bool { return len(w.replicas) == 0 })
	w.want(len(w.cluster.jobs) == 0, "the job was registered")
	w.disturb = func() {}
	return r
}

func TestABatchThatWasNeverRegisteredRunsIfTheEventsShowThat(t *testing.T) {
	play(t, "", func(w *world) {
		r := w.dieBeforeRegistering()
		w.startReplica()
		w.awaitState(r, queue.Completed)
	})
}

func TestABatchIsNotRiskedTwiceIfNomadsEventsAreGone(t *testing.T) {
	play(t, "", func(w *world) {
		r := w.dieBeforeRegistering()
		for range replayed {
			w.leaveOrphan()
		}
		w.runFor(time.Second)
		w.startReplica()
		f := w.awaitState(r, queue.Failed).Failure
		w.want(f.Reason == failure.ResultUnknown && len(w.runs) == 0, "it failed of %+v, after the runs %v", f, w.runs)
	})
}
