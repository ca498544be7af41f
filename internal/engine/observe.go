package engine

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"time"

	"github.com/usherq/usher/internal/engine/decide"
	"github.com/usherq/usher/internal/kinds"
	"github.com/usherq/usher/internal/workload"
	"github.com/usherq/usher/queue"
	"github.com/usherq/usher/templates"
)

// outageGrace is how long checks may fail after an outage: Nomad can take half
// a minute to register its services with a Consul that has come back empty.
const outageGrace = 45 * time.Second

// read fetches the environment from Redis, if something outside may have changed it.
func (r *Runner) read(ctx context.Context) error {
	if !r.outdated {
		return nil
	}
	select {
	case <-r.lease.Wake: // This read serves that hint too.
	default:
	}
	work, err := r.lease.Read(ctx)
	if err != nil {
		return err
	}
	if r.record == nil {
		if r.record, err = decide.Decode(r.lease.Environment, work); err != nil {
			return err
		}
	}
	if sha256.Sum256(work.Record) != r.committed.record {
		r.committed = committed{clock: r.record.Clock} // Redis has gone back in time, or this is a takeover.
	}
	// What the runner itself has stored is of no more use, and would be most of its memory.
	if work.Record = nil; work.Request != nil {
		work.Request.Status, work.Request.Outputs, work.Request.Revealed = queue.Status{}, nil, nil
	}
	r.work, r.outdated = work, false
	return nil
}

// observe gathers what a step from the record needs to know. It changes nothing anywhere.
func (r *Runner) observe(ctx context.Context, record *decide.Record) (decide.Observed, error) {
	if err := r.loadTemplates(ctx, record); err != nil {
		return decide.Observed{}, err
	}
	e := r.engine
	observed := decide.Observed{
		Work: r.work, Templates: r.templates, Unsynced: r.unsynced, Unpromoted: r.unpromoted,
		Address: e.Address, Steer: e.Steer, Sizes: e.Sizes,
		Workloads: map[string]decide.Sighting{}, Exits: map[string]decide.Exit{}, Follows: map[string]bool{}, Exited: map[int]bool{},
	}
	for _, s := range record.Sorted() {
		if record.Leaving(s) {
			exit, err := e.Workloads.Exit(ctx, &record.Ledger, s.Name)
			observed.Exits[s.Name] = decide.Exit{Exit: exit, Err: err}
		}
		if r.work.Stopping && !s.Parting {
			continue
		}
		if s.Watched() {
			observed.Workloads[s.Name] = r.sight(ctx, &record.Ledger, s)
		}
		if s.Undescribed() {
			if _, description, err := e.Kinds.Module(ctx, s.Kind); err == nil {
				observed.Follows[s.Kind] = description.Follows
			}
		}
	}
	for _, c := range record.Collections {
		if c.Unexited() {
			observed.Exited[c.Number] = e.Workloads.Exited(c.Job, c.Allocations)
		}
	}
	observed.AfterOutage = time.Since(r.lastOutage) < outageGrace || time.Since(e.Outages.LastAway()) < outageGrace
	var err error
	if decide.GoesToSleep(r.work) {
		observed.Sleeps, err = e.kindsThatSleep(ctx, record)
	}
	return observed, err
}

func (e *Engine) kindsThatSleep(ctx context.Context, record *decide.Record) (map[string]bool, error) {
	sleeps := map[string]bool{}
	for _, s := range record.Sorted() {
		_, description, err := e.Kinds.Module(ctx, s.Kind)
		if err != nil && !errors.Is(err, kinds.ErrUnknown) {
			return nil, fmt.Errorf("%w: %w", queue.ErrUnavailable, err)
		}
		sleeps[s.Kind] = description.Sleeps || description.Follows
	}
	return sleeps, nil
}

func (r *Runner) sight(ctx context.Context, ledger *workload.Ledger, s *decide.Stage) (seen decide.Sighting) {
	workloads := r.engine.Workloads
	if s.Overdue() { // This comes first, or news that arrives between the two would confirm an outdated observation.
		seen.Confirmed, seen.Err = workloads.Current(ctx, ledger, s.Name)
	}
	if seen.Err == nil {
		seen.Observation, seen.Err = workloads.Observe(ctx, ledger, s.Name)
	}
	if seen.Err != nil {
		r.lastOutage = time.Now()
	} else if seen.Confirmed {
		seen.Logs = workloads.Evidence(ctx, ledger, s.Name)
	}
	return seen
}

// tick advances the environment's clock, unless a server that it needs was away.
func (r *Runner) tick() {
	if !r.outage && !r.serversAway() {
		r.elapsed += min(time.Since(r.ticked), r.rest+slack)
	}
	r.ticked, r.outage = time.Now(), false
}

func (r *Runner) serversAway() bool { return r.engine.Outages.Away() || r.consulAway() }

func (r *Runner) consulAway() bool {
	return r.engine.Outages.ConsulAway() && r.record.Ledger.UsesConsul()
}

// loadTemplates keeps the templates that the step may need, and no others.
func (r *Runner) loadTemplates(ctx context.Context, record *decide.Record) error {
	loaded := map[string]decide.Loaded{}
	for _, pins := range record.Pins(r.work) {
		known, ok := r.templates[pins]
		if !ok {
			known.Template, known.Err = r.engine.Templates.Pinned(ctx, pins)
		}
		if _, broken := errors.AsType[*templates.Error](known.Err); known.Err != nil && !broken && !errors.Is(known.Err, templates.ErrNotFound) {
			return fmt.Errorf("%w: %w", queue.ErrUnavailable, known.Err)
		}
		loaded[pins] = known
	}
	r.templates = loaded
	return nil
}
