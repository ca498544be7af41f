package engine

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/internal/workload"
	"github.com/usherq/usher/queue"
	"github.com/usherq/usher/stages"
	"github.com/usherq/usher/templates"
)

const (
	// sickGrace is how long checks may fail before anything is done about it.
	sickGrace = 5 * time.Second
	// outageGrace is the same after an outage: Nomad can take half a minute to
	// register its services with a Consul that has come back empty.
	outageGrace = 45 * time.Second
	// repairWindow is the time within which a template's repairs are counted.
	repairWindow = time.Hour
)

// supervise watches over a workload that has been healthy.
func (w *worker) supervise(ctx context.Context, def *templates.Stage, s *stage, seen workload.Observation) {
	healthy := seen.State == stages.StageHealthy && seen.Failure == nil
	harm := harmOf(s.Run, seen)
	if seen.Serving {
		w.takeObservation(s, seen) // dependants turn to the healthy instances at once
	}

	switch {
	case s.State == stages.StageDegraded:
		w.nurse(ctx, s, seen, healthy)
	case harm != nil && !w.claimed() && seen.Failure != nil:
		w.relaunch(s) // before the claim, the failure's class applies
		w.launch(ctx, def, s, seen)
	case harm != nil:
		w.degrade(ctx, s, *harm, seen.Failure != nil)
	case healthy:
		s.Run.Sick = false
	case !s.Run.Sick:
		s.Run.Sick, s.Run.Since = true, w.Clock
	case w.due(s.Run.Since+sickGrace) && !w.justAfterOutage():
		w.degrade(ctx, s, *failure.New(failure.Unhealthy, "%s", cmp.Or(seen.Reason, "it is not healthy")), true)
	}
}

// harmOf returns what has happened to a workload, beyond a failing check.
func harmOf(before *run, seen workload.Observation) *failure.Failure {
	switch {
	case seen.Failure != nil:
		return seen.Failure
	case seen.Restarts > before.Restarts:
		return failure.New(failure.Unhealthy, "a task was restarted")
	case slices.ContainsFunc(before.Allocations, func(id string) bool { return !slices.Contains(seen.Allocations, id) }):
		return failure.New(failure.Unhealthy, "Nomad is replacing an allocation")
	}
	return nil
}

func (w *worker) justAfterOutage() bool {
	return time.Since(w.lastOutage) < outageGrace || time.Since(w.Outages.LastAway()) < outageGrace
}

// relaunch takes a stage that was done back to following its workload's start.
func (w *worker) relaunch(s *stage) {
	w.reopen(s)
	w.fire(s, "submit")
	s.Run.Since, s.Run.Sick = w.Clock, false
}

// degrade marks a stage as in trouble. Replace says that Nomad is not already
// replacing what is wrong.
func (w *worker) degrade(ctx context.Context, s *stage, cause failure.Failure, replace bool) {
	cause.Stage = s.Name
	cause = w.Secrets.MaskFailure(cause)
	if !w.claimed() && !w.inPool() {
		w.relaunch(s)
		return
	}
	w.fire(s, "degrade")
	s.Run.Sick, s.Run.Serving, s.Reason = false, false, cause.Detail
	w.tellNeighbours(s, stages.EventFailed, cause.Detail)
	w.repair(ctx, s, cause, replace)
	w.wakeAt = w.Clock
}

// nurse follows a degraded stage until it is healthy, and repairs it again when
// its replacement fails too, or takes too long.
func (w *worker) nurse(ctx context.Context, s *stage, seen workload.Observation, healthy bool) {
	if healthy {
		w.fire(s, "recover")
		w.tellNeighbours(s, stages.EventRestarted, "")
		return
	}
	if s.Run.Serving = seen.Serving; !seen.Serving {
		s.Run.Endpoints = nil // Nomad may give these ports to someone else
	}
	s.Reason = w.Secrets.Mask(cmp.Or(seen.Reason, s.Reason))

	limit, cause := s.Run.HealthTimeout, failure.New(failure.HealthTimeout, "not healthy again after %s%s", s.Run.HealthTimeout, aside(s.Reason))
	switch {
	case seen.Failure != nil && seen.Failure.Class != failure.Pending:
		limit, cause = failure.Backoff(len(w.Repairs)-1), seen.Failure
	case seen.State == stages.StageSubmitted:
		limit, cause = s.Run.PlaceTimeout, failure.New(failure.PlaceTimeout, "not placed again after %s%s", s.Run.PlaceTimeout, aside(s.Reason))
	case seen.Pulling:
		limit = s.Run.PullTimeout
	}
	if w.due(s.Run.Since + limit) {
		cause.Stage = s.Name
		w.repair(ctx, s, w.Secrets.MaskFailure(*cause), true)
	}
}

// repair has Nomad replace what is wrong, if the budget allows.
func (w *worker) repair(ctx context.Context, s *stage, cause failure.Failure, replace bool) {
	s.Run.Since = w.Clock
	if w.spendRepair(s, cause) && replace {
		if err := w.Workloads.Repair(ctx, &w.Ledger, s.Name); err != nil {
			w.outage, w.Repairs = true, w.Repairs[:len(w.Repairs)-1] // an outage spends nothing
		}
	}
}

// spendRepair takes one repair from the budget, or else ends the request.
func (w *worker) spendRepair(s *stage, cause failure.Failure) bool {
	w.forgetOldRepairs()
	switch {
	case w.inPool(): // a pool replaces its members instead
	case !w.template.Repair:
		cause.Detail += "; the template sets repair = false"
	case len(w.Repairs) >= w.template.RepairAttempts:
		spent := failure.New(failure.BudgetSpent, "gave up after %d repairs within an hour; the last failure was %s: %s", len(w.Repairs), cause.Reason, cause.Detail)
		cause.Reason, cause.Detail = spent.Reason, spent.Detail
	default:
		w.Repairs = append(w.Repairs, w.Clock)
		w.markDegraded(s, cause)
		return true
	}
	cause.Class = failure.Permanent
	w.markFailed(s, cause)
	w.end(failure.Verdict{Failure: cause})
	return false
}

func (r *record) forgetOldRepairs() {
	r.Repairs = slices.DeleteFunc(r.Repairs, func(at moment) bool { return r.Clock-at > repairWindow })
}

func (w *worker) markDegraded(s *stage, cause failure.Failure) {
	w.Degraded = true
	w.emit(queue.EventDegraded, queue.EventData{Stage: s.Name, Reason: cause.Reason, Detail: cause.Detail, Failure: &cause})
}

func (w *worker) inPool() bool { return w.work.Request == nil }
