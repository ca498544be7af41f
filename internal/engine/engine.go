// Package engine advances admitted environments. Each has one worker, on the
// replica that holds its lease, which compares what the template asks for with
// what has been applied and closes the gap. Starting, repairing, changing and
// rolling back are all that one loop; the engine knows no kind of stage by name.
package engine

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"runtime/debug"
	"sync"
	"time"

	"github.com/usherq/usher/internal/plan"
	"github.com/usherq/usher/internal/workload"
	"github.com/usherq/usher/jobs"
	"github.com/usherq/usher/queue"
	"github.com/usherq/usher/templates"
)

// Room says whether an environment could have other needs now, or why not.
type Room interface {
	Fits(ctx context.Context, environment string, needs map[string][]jobs.Demand) (reason string, err error)
}

// Outages knows of the servers that Usher depends on.
type Outages interface {
	// Away reports whether one does not answer, and LastAway when that was last so.
	Away() bool
	LastAway() time.Time
}

// Options configures an Engine. Its caller runs the parts.
type Options struct {
	Queue     *queue.Queue
	Templates *templates.Store
	Kinds     plan.Kinds
	Workloads *workload.Runner
	Jobs      *jobs.Client
	Room      Room
	Outages   Outages
	// Steer adjusts a job to what admission decided, given the needs that it stored.
	Steer func(needs, job json.RawMessage) (json.RawMessage, error)

	Installation string
	// Address is where modules and tasks reach the API.
	Address string
	// SweepEvery is the time between sweeps; 10 seconds by default.
	SweepEvery time.Duration
	Logger     *slog.Logger
}

// Engine is one replica's share of the work.
type Engine struct {
	Options
}

// New returns an engine.
func New(options Options) *Engine {
	options.Logger = cmp.Or(options.Logger, slog.New(slog.DiscardHandler))
	options.SweepEvery = cmp.Or(options.SweepEvery, 10*time.Second)
	return &Engine{Options: options}
}

// Run advances environments and takes turns at sweeping until ctx ends, and
// then hands both over.
func (e *Engine) Run(ctx context.Context) {
	var group sync.WaitGroup
	group.Go(func() { e.Queue.Lead(ctx, "sweeper", e.sweep) })
	e.Queue.RunWorkers(ctx, e.work)
	group.Wait()
}

// work keeps a fault in one environment from taking the others down. Its lease
// then runs out, and a new worker starts from what was stored.
func (e *Engine) work(ctx context.Context, lease *queue.Lease) {
	w := newWorker(e, lease)
	defer func() {
		if cause := recover(); cause != nil {
			w.log.Error("worker panicked", "cause", cause, "stack", string(debug.Stack()))
		}
	}()
	err := w.run(ctx)
	switch {
	case err == nil || ctx.Err() != nil || errors.Is(err, queue.ErrNotFound):
	case errors.Is(err, queue.ErrLeaseLost):
		w.log.Warn("lost the lease")
	default:
		w.log.Error("worker stopped", "error", err)
	}
}
