package engine

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/usherq/usher/internal/engine/decide"
	"github.com/usherq/usher/internal/workload"
	"github.com/usherq/usher/queue"
)

const (
	// A runner is woken by whatever concerns it. These bound the wait for a
	// deadline, or for a wake-up that was lost.
	busyInterval = time.Second
	idleInterval = 2 * time.Minute
	// retryInterval is the pause before asking Redis again.
	retryInterval = 250 * time.Millisecond
	// slack is how much longer than planned a round may take and still count in
	// full. Beyond it, the replica was frozen or blocked on a server.
	slack = 2 * time.Second
)

// ErrGone means that a runner's environment has been removed.
var ErrGone = errors.New("the environment is gone")

// Runner advances one environment, in rounds of DecideAndCommit and Act. It is for one goroutine.
type Runner struct {
	engine *Engine
	lease  *queue.Lease
	log    *slog.Logger

	work       queue.Work
	outdated   bool // work must be read again
	record     *decide.Record
	templates  map[string]decide.Loaded
	answers    []decide.Answer // each is taken by a step of its own
	unsynced   error           // why Nomad has not taken the ledger
	unpromoted error           // why it has not promoted canaries

	// proposal has been decided and is being stored. Once it is, it becomes effects,
	// until those are carried out.
	proposal, effects *decide.Decision
	committed         committed
	// unreported are the events of the decisions that were put off since storedAt.
	unreported []queue.Event
	storedAt   time.Time

	// rest is how long the next round can wait.
	rest       time.Duration
	elapsed    time.Duration // on the environment's clock, and not yet in the record
	ticked     time.Time
	outage     bool // the clock stands still until the next round
	lastOutage time.Time
	keptAlive  time.Time
}

// NewRunner returns the runner for an environment whose lease this replica holds.
func (e *Engine) NewRunner(lease *queue.Lease) *Runner {
	return &Runner{engine: e, lease: lease, log: e.Logger.With("environment", lease.Environment), outdated: true, ticked: time.Now()}
}

// DecideAndCommit reads what has changed, takes a step and stores it. It changes nothing
// outside Redis, so a successor always knows what may have been done. After an
// error, the runner is of no more use.
func (r *Runner) DecideAndCommit(ctx context.Context) error {
	r.effects = nil
	if r.proposal == nil {
		if err := r.read(ctx); err != nil {
			return r.retryIfTransient(err)
		}
		proposal, err := r.propose(ctx)
		if err != nil {
			return r.retryIfTransient(err)
		}
		if r.putOff(proposal) {
			return nil
		}
		r.proposal = proposal
	}
	stored, err := r.commit(ctx, r.proposal)
	if err == nil {
		r.unreported = nil
		r.adopt(r.proposal, stored)
	}
	if !errors.Is(err, queue.ErrUnavailable) { // That commit may have arrived, so it is repeated as it is.
		r.proposal = nil
	}
	return r.retryIfTransient(err)
}

// adopt makes a decision the runner's own. If it had news, there may be more to decide at once.
func (r *Runner) adopt(d *decide.Decision, news bool) {
	r.record, r.effects, r.elapsed = d.Record, d, 0
	r.outdated, r.outage = r.outdated || d.Reread, r.outage || d.Outage
	if d.Answered {
		r.answers = append([]decide.Answer(nil), r.answers[1:]...) // A copy lets go of the one that was taken.
	}
	if f := d.Progress.Stop.Failure; f != nil {
		r.log.Info("stopping an environment", "template", r.work.Template, "class", f.Class, "reason", f.Reason, "detail", d.Progress.Reason)
	}
	switch {
	case news || len(r.answers) > 0:
		r.rest = 0
	case r.outage || r.serversAway():
		r.rest = busyInterval
	case d.AtRest:
		r.rest = min(d.Wake, idleInterval)
	default:
		r.rest = min(d.Wake, busyInterval)
	}
}

// retryIfTransient arranges another round if that may get over the error, and otherwise returns it.
func (r *Runner) retryIfTransient(err error) error {
	switch {
	case errors.Is(err, queue.ErrStale): // The request was released, changed or taken since it was read.
		r.outdated, r.rest = true, 0
	case errors.Is(err, queue.ErrLimit) && len(r.answers) > 0: // Its team has filled up since a change was checked.
		r.answers[0].Err, r.rest = err, 0
	case errors.Is(err, queue.ErrUnavailable):
		r.outage, r.rest = true, retryInterval
	default:
		return err
	}
	return nil
}

// Act carries out what DecideAndCommit has just stored, if anything. It hands each call to
// start, which must not block, and must in time give its answer to Deliver.
func (r *Runner) Act(ctx context.Context, start func(decide.Call)) error {
	d := r.effects
	if r.effects = nil; d == nil || d.Progress.Stop.Outcome != "" {
		return nil
	}
	for _, call := range d.Calls {
		start(call)
	}
	r.promote(ctx, d)
	if r.record.Ledger.Dirty() {
		r.sync(ctx)
	}
	r.keepAlive(ctx)
	if !d.Finish {
		return nil
	}
	if err := r.lease.Finish(ctx); err != nil {
		return r.retryIfTransient(err)
	}
	return ErrGone
}

// sync tells Nomad of the ledger. The next round stores what came of that.
func (r *Runner) sync(ctx context.Context) {
	err := r.engine.Workloads.Sync(ctx, &r.record.Ledger)
	if _, refused := decide.AsFailure(err); err == nil || refused || errors.Is(err, workload.ErrCommitFirst) {
		r.unsynced, r.rest = nil, 0 // A refusal shows in the stage's next observation.
		return
	}
	// This alone does not stop the clock. If Nomad answers everything else, it may
	// be refusing the job in words that are not known, and a deadline must end that.
	r.unsynced, r.rest = err, min(r.rest, busyInterval)
}

// promote, like sync, leaves a refusal to the stage's deadline.
func (r *Runner) promote(ctx context.Context, d *decide.Decision) {
	r.unpromoted = nil
	for _, s := range r.record.Sorted() {
		if canaries := d.Canaries[s.Name]; canaries != nil {
			r.unpromoted = errors.Join(r.unpromoted, r.engine.Workloads.Promote(ctx, &r.record.Ledger, s.Name, canaries))
		}
	}
	if r.unpromoted != nil {
		r.rest = min(r.rest, busyInterval)
	}
}

// keepAlive keeps a request from being called idle while Consul is away, if it
// uses Consul. The other servers' outages stop every request's idle time in Redis.
func (r *Runner) keepAlive(ctx context.Context) {
	request := r.work.Request
	if request == nil || r.record.Idle == 0 || !r.consulAway() || time.Since(r.keptAlive) < (r.record.Idle-r.record.Warn)/3 {
		return
	}
	if _, err := r.engine.Queue.Activity(ctx, request.ID); err == nil {
		r.keptAlive = time.Now()
	}
}

// Deliver gives the runner the answer to one of its calls.
func (r *Runner) Deliver(answer decide.Answer) { r.answers = append(r.answers, answer) }

// Reread has the next round read the environment from Redis again.
func (r *Runner) Reread() { r.outdated = true }

// Rest is how long the next round can wait if nothing wakes the runner.
func (r *Runner) Rest() time.Duration { return r.rest }
