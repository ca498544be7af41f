// Package engine advances admitted environments. Each has one runner, on the
// replica that holds its lease, which reads, asks package decide what to do,
// stores that, and only then does it.
package engine

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/usherq/usher/internal/authoring/plan"
	"github.com/usherq/usher/internal/base/wait"
	"github.com/usherq/usher/internal/engine/collect"
	"github.com/usherq/usher/internal/engine/decide"
	"github.com/usherq/usher/internal/store/kept"
	"github.com/usherq/usher/internal/workload"
	"github.com/usherq/usher/jobs"
	"github.com/usherq/usher/queue"
	"github.com/usherq/usher/templates"
)

// Room says whether an environment could have other needs now, or why not.
type Room interface {
	Fits(ctx context.Context, environment string, template *templates.Template, needs map[string][]jobs.Demand) (reason string, err error)
}

// Jobs is the part of jobs.Client that the sweeper uses.
type Jobs interface {
	List(ctx context.Context) ([]jobs.Listed, error)
	Allocations(ctx context.Context, namespace, id string) ([]*jobs.Allocation, error)
	Stop(ctx context.Context, namespace, id string) error
	Purge(ctx context.Context, namespace, id string) error
}

// Outages knows of the servers that Usher depends on.
type Outages interface {
	// Away reports whether Redis or Nomad does not answer, and ConsulAway whether
	// Consul does not. LastAway is when that was last so of any.
	Away() bool
	ConsulAway() bool
	LastAway() time.Time
}

// Options configures an Engine. Its caller runs the parts.
type Options struct {
	Queue     *queue.Queue
	Templates *templates.Store
	Kinds     plan.Kinds
	Workloads *workload.Runner
	Jobs      Jobs
	Room      Room
	Outages   Outages
	Collector *collect.Collector
	Store     *kept.Store
	// ReadOnly reports whether no call to a kind changes anything.
	ReadOnly func(kind string) bool
	// Steer adjusts a job to what admission decided, given the needs that it stored.
	Steer func(needs, job json.RawMessage) (json.RawMessage, error)

	Installation string
	// Address is where modules and tasks reach the API.
	Address string
	// Sizes bounds what an environment stores.
	Sizes decide.Sizes
	// SweepEvery is the time between sweeps; 10 seconds by default.
	SweepEvery time.Duration
	Logger     *slog.Logger
}

// Engine is one replica's share of the work.
type Engine struct {
	Options
	// progress paces the commits that only tell how a batch gets on.
	progress *rate.Limiter
}

// New returns an engine.
func New(options Options) *Engine {
	options.Logger = cmp.Or(options.Logger, slog.New(slog.DiscardHandler))
	options.SweepEvery = cmp.Or(options.SweepEvery, 10*time.Second)
	return &Engine{Options: options, progress: rate.NewLimiter(progressRate, progressBurst)}
}

// Run advances environments and takes turns at sweeping until ctx ends, and
// then hands both over.
func (e *Engine) Run(ctx context.Context) {
	var group sync.WaitGroup
	group.Go(func() { e.Queue.Lead(ctx, "sweeper", e.keepSweeping) })
	e.Queue.RunWorkers(ctx, e.work)
	group.Wait()
}

func (e *Engine) work(ctx context.Context, lease *queue.Lease) {
	r := e.NewRunner(lease)
	switch err := r.run(ctx); {
	case ctx.Err() != nil || errors.Is(err, ErrGone) || errors.Is(err, queue.ErrNotFound):
	case errors.Is(err, queue.ErrLeaseLost):
		r.log.Warn("lost the lease")
	default:
		r.log.Error("runner stopped", "error", err)
	}
}

// run takes a round whenever something wakes the runner. Calls run beside it.
func (r *Runner) run(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	changed, answers := wait.NewSignal(), make(chan decide.Answer)
	defer r.engine.Workloads.Watch(r.lease.Environment, changed.Send)()
	start := func(call decide.Call) {
		go func() {
			select {
			case answers <- r.engine.Call(ctx, r.lease.Environment, call):
			case <-ctx.Done():
			}
		}()
	}
	for ctx.Err() == nil {
		// A round needs a deep stack, which thousands of resting runners must not each keep.
		failed := make(chan error, 1)
		go func() { failed <- r.takeRounds(ctx, start) }()
		if err := <-failed; err != nil {
			return err
		}
		select {
		case <-ctx.Done():
		case <-changed:
		case answer := <-answers:
			r.Deliver(answer)
		case <-r.lease.Wake:
			r.Reread()
		case <-time.After(r.Rest()):
		}
	}
	return ctx.Err()
}

// takeRounds goes on until the runner can rest. It keeps a fault in one environment from taking
// the others down: its lease then runs out, and a new runner starts from what was stored.
func (r *Runner) takeRounds(ctx context.Context, start func(decide.Call)) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
	}()
	for {
		if err := r.DecideAndCommit(ctx); err != nil {
			return err
		}
		if err := r.Act(ctx, start); err != nil || r.Rest() > 0 || ctx.Err() != nil {
			return err
		}
	}
}
