package engine

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/usherq/usher/internal/wait"
	"github.com/usherq/usher/internal/workload"
	"github.com/usherq/usher/queue"
	"github.com/usherq/usher/stages"
	"github.com/usherq/usher/templates"
)

const (
	// A worker is woken by whatever concerns it. These bound the wait for a
	// deadline, or for a wake-up that was lost.
	busyInterval = time.Second
	idleInterval = 30 * time.Second
	// retryInterval is the pause before asking Redis again.
	retryInterval = 250 * time.Millisecond
	// slack is how much longer than planned a round may take and still count in
	// full. Beyond it, the replica was frozen or blocked on a server.
	slack = 2 * time.Second
)

// worker advances one environment. All its fields belong to its one goroutine;
// calls to modules run beside it and hand their answers back as functions.
type worker struct {
	*Engine
	*record
	lease *queue.Lease
	log   *slog.Logger

	work     queue.Work
	outdated bool // work must be read again
	spec     queue.Spec
	template *templates.Template // of spec

	// What one pass found.
	outcomes  map[string]templates.Outcome // of the stages that are as the template wants them
	concluded bool                         // nothing is left to do
	outage    bool
	wakeAt    moment

	// What the next commit adds to the record.
	next      queue.Progress
	ended     *change // the change whose end it reports
	committed committed

	calls   []call // made once the commit that announces them has succeeded
	answers chan func()

	unsynced   error // why Nomad has not taken the ledger
	lastOutage time.Time
	ticked     time.Time
	planned    time.Duration
}

func newWorker(e *Engine, lease *queue.Lease) *worker {
	return &worker{
		Engine: e, lease: lease, log: e.Logger.With("environment", lease.Environment),
		outdated: true, answers: make(chan func()), ticked: time.Now(),
	}
}

// run returns nil once the environment is gone.
func (w *worker) run(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	changed := make(chan struct{}, 1)
	defer w.Workloads.Watch(w.lease.Environment, func() {
		select {
		case changed <- struct{}{}:
		default:
		}
	})()

	for {
		again, err := w.runOnce(ctx)
		switch {
		case errors.Is(err, errGone):
			return nil
		case errors.Is(err, queue.ErrStale):
			w.forgetDecisions()
		case errors.Is(err, queue.ErrUnavailable):
			w.outage = true
			wait.For(ctx, retryInterval)
		case err != nil:
			return err
		case !again:
			w.wait(ctx, changed)
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
	}
}

// runOnce decides, stores what it decided, and only then acts on it, so that a
// successor always knows what may have been done. It reports whether anything
// changed, in which case there may be more to do.
func (w *worker) runOnce(ctx context.Context) (again bool, err error) {
	if err := w.read(ctx); err != nil {
		return false, err
	}
	w.tick()
	if w.work.Stopping {
		w.tearDown(ctx)
	} else if err := w.reconcile(ctx); err != nil {
		return false, err
	}
	if again, err = w.commit(ctx); err != nil {
		return false, err
	}
	if w.outdated {
		return true, nil // the request may be stopping, and then nothing more is started
	}
	w.makeCalls(ctx)
	if w.Ledger.Dirty() {
		return w.sync(ctx), nil
	}
	if w.work.Stopping && w.tornDown() && (!w.restarting() || w.due(w.RestartAt)) {
		return false, w.finish(ctx)
	}
	return again, nil
}

func (w *worker) read(ctx context.Context) error {
	if !w.outdated {
		return nil
	}
	work, err := w.lease.Read(ctx)
	if err != nil {
		return err
	}
	if w.record == nil {
		if w.record, err = readRecord(w.lease.Environment, work); err != nil {
			return err
		}
	}
	if !bytes.Equal(work.Record, w.committed.record) {
		w.committed = committed{clock: w.Clock} // Redis has gone back in time, or this is a takeover
	}
	if work.Stopping {
		w.dropCalls()
	}
	w.work, w.outdated = work, false
	return nil
}

// forgetDecisions drops what was decided without knowing that the request had
// been released, changed or taken. The next pass decides again.
func (w *worker) forgetDecisions() {
	w.outdated = true
	w.dropCalls()
	if w.inPool() {
		w.next.Stop, w.next.Reason = queue.Stop{}, "" // if it has been taken, it is repaired instead
	}
	switch report := w.next.Change; {
	case report == nil:
	case report.State == queue.ChangeApplying:
		w.Change, w.next.Change = nil, nil // a newer one may have taken its place
	case report.Over():
		w.Change, w.next.Change = w.ended, nil
	}
}

// tick advances the environment's clock and begins a pass.
func (w *worker) tick() {
	if !w.outage && !w.Outages.Away() {
		w.Clock += min(time.Since(w.ticked), w.planned+slack)
	}
	w.ticked, w.planned, w.outage = time.Now(), 0, false
	w.wakeAt = w.Clock + idleInterval
	w.next.Tasks, w.concluded = nil, false
}

// due reports whether a moment has come, and if not, wakes the worker for it.
func (w *worker) due(at moment) bool {
	if at > w.Clock {
		w.wakeAt = min(w.wakeAt, at)
	}
	return at <= w.Clock
}

func (w *worker) wait(ctx context.Context, changed <-chan struct{}) {
	w.planned = w.wakeAt - w.Clock
	if w.outage || w.Outages.Away() {
		w.planned = busyInterval
	} else if !w.atRest() {
		w.planned = min(w.planned, busyInterval)
	}
	timer := time.NewTimer(w.planned)
	defer timer.Stop()
	select {
	case <-ctx.Done():
	case <-changed:
	case answer := <-w.answers:
		answer()
	case <-w.lease.Wake:
		w.outdated = true
	case <-timer.C:
		w.outdated = w.planned == idleInterval
	}
}

// sync tells Nomad of the ledger, and reports whether that changed it.
func (w *worker) sync(ctx context.Context) bool {
	err := w.Workloads.Sync(ctx, &w.Ledger)
	if _, refused := asFailure(err); err == nil || refused || errors.Is(err, workload.ErrMoved) {
		w.unsynced = nil
		return true // a refusal shows in the stage's next observation
	}
	// This alone does not stop the clock. If Nomad answers everything else, it may
	// be refusing the job in words that are not known, and a deadline must end that.
	w.unsynced = err
	w.due(w.Clock + busyInterval)
	return false
}

// fire moves a stage through its machine and announces the new state. An event
// that the table forbids is a fault in this package.
func (w *worker) fire(s *stage, event string) {
	state, err := stageMachine.Next(s.State, event)
	if err != nil {
		panic(err)
	}
	if state == s.State {
		return
	}
	data := queue.EventData{Stage: s.Name, StageState: string(state)}
	if event == "finish" {
		data.TookMS = (w.Clock - s.Began).Milliseconds()
	}
	if state == stages.StageFailed {
		data.Failure = s.Failure
	}
	s.State, s.Reason, s.Pending = state, "", nil
	w.emit(queue.EventStage, data)
}

func (w *worker) emit(eventType string, data queue.EventData) {
	w.next.Events = append(w.next.Events, queue.Event{Type: eventType, EventData: data})
}

func (w *worker) claimed() bool {
	return w.work.Request != nil && w.work.Request.State == queue.Claimed
}

var (
	stageMachine   = stages.StageMachine()
	requestMachine = stages.RequestMachine()
)
