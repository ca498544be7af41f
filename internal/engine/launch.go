package engine

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/internal/workload"
	"github.com/usherq/usher/stages"
	"github.com/usherq/usher/templates"
)

const (
	// The deadlines of a workload that sets none.
	placeTimeout  = 5 * time.Minute
	pullTimeout   = 15 * time.Minute
	healthTimeout = 5 * time.Minute
	// reviveInterval is how often failed tasks are started again while a rule
	// calls their failure pending.
	reviveInterval = 5 * time.Second
)

// launchSteps gives the event that leads on from each state of a workload.
var launchSteps = []struct {
	from  stages.State
	event string
}{{stages.StageSubmitted, "place"}, {stages.StagePlaced, "run"}, {stages.StageRunning, "pass"}}

// submit puts a module's workload in the ledger, from where it reaches Nomad.
func (w *worker) submit(s *stage, wanted stages.Workload) (err error) {
	if wanted.Job, err = w.Steer(w.Admitted, wanted.Job); err != nil {
		return err
	}
	token := w.work.Token(s.Name)
	w.Secrets.Add(token)
	if s.Run == nil {
		s.Run = &run{Address: w.Address}
	}
	if err := w.Ledger.Put(s.Name, wanted, map[string]string{"USHER_ADDR": s.Run.Address, "USHER_TOKEN": token}); err != nil {
		return err
	}
	if s.State != stages.StageApplying && w.Ledger.Written(s.Name) {
		return nil // a refresh that changed nothing
	}
	w.reopen(s)
	w.fire(s, "submit")
	s.Run.PlaceTimeout = cmp.Or(time.Duration(wanted.PlaceTimeout), placeTimeout)
	s.Run.PullTimeout = cmp.Or(time.Duration(wanted.PullTimeout), pullTimeout)
	s.Run.HealthTimeout = cmp.Or(time.Duration(wanted.HealthTimeout), healthTimeout)
	s.Run.Batch = w.Ledger.Batch(s.Name)
	s.Run.Early = wanted.ReadyWhenPlaced && !s.Run.Batch
	s.Run.Since, s.Run.Pulling, s.Run.Sick = w.Clock, false, false
	return nil
}

// observe looks at a stage's workload, if it has one to follow.
func (w *worker) observe(ctx context.Context, def *templates.Stage, s *stage) {
	supervised := s.in(stages.StageDone, stages.StageDegraded) && s.Run != nil && !s.Run.Batch
	if s.Unwanted || !s.launching() && !supervised {
		return
	}
	seen, err := w.Workloads.Observe(ctx, &w.Ledger, s.Name)
	if err != nil {
		w.outage, w.lastOutage = true, time.Now()
		if !supervised {
			s.Reason = err.Error()
		}
		return
	}
	if seen.Failure != nil && seen.Failure.Reason == failure.JobStopped {
		w.stoppedByOperator(s, *seen.Failure)
	} else if supervised {
		w.supervise(ctx, def, s, seen)
	} else {
		w.launch(ctx, def, s, seen)
	}
}

// launch follows a workload from submitted to healthy.
func (w *worker) launch(ctx context.Context, def *templates.Stage, s *stage, seen workload.Observation) {
	if seen.State != stages.StageSubmitted {
		w.takeObservation(s, seen)
	} else if w.unsynced != nil {
		seen.Reason = w.unsynced.Error()
	}
	if seen.Failure != nil {
		if w.fail(def, s, *seen.Failure); s.Pending == nil {
			return
		}
		if seen.Failure.Class != failure.Pending && w.due(s.notBefore) {
			s.notBefore = w.Clock + reviveInterval
			w.outage = w.Workloads.Repair(ctx, &w.Ledger, s.Name) != nil || w.outage
		}
	} else {
		w.catchUp(s, seen.State)
		s.Pending, s.Reason = nil, w.Secrets.Mask(seen.Reason)
	}
	if s.State == stages.StageHealthy {
		if s.Run.Batch {
			s.Run.Logs = w.Secrets.MaskLines(w.Workloads.Evidence(ctx, &w.Ledger, s.Name))
		}
		w.finishStage(s)
		return
	}
	if s.Run.Pulling && !seen.Pulling {
		s.Run.Since = w.Clock // the time to get healthy begins after the pull
	}
	s.Run.Pulling = seen.Pulling
	if f := w.overdue(def, s); f != nil {
		f.Logs = w.Workloads.Evidence(ctx, &w.Ledger, s.Name)
		w.conclusive(def, s, *f)
	}
}

// catchUp takes a stage through each state up to the one observed. It never goes back.
func (w *worker) catchUp(s *stage, observed stages.State) {
	for _, step := range launchSteps {
		if step.from == observed {
			return
		}
		if step.from == s.State {
			w.fire(s, step.event)
			if s.State == stages.StagePlaced {
				s.Run.Since = w.Clock
			}
		}
	}
}

// overdue returns the failure of a workload that has missed a deadline.
func (w *worker) overdue(def *templates.Stage, s *stage) *failure.Failure {
	reason, limit, what := failure.HealthTimeout, s.Run.HealthTimeout, "not healthy"
	switch {
	case def.Timeout > 0 && w.due(s.Began+def.Timeout):
		return failure.New(failure.StageTimeout, "not done after %s%s", def.Timeout, aside(s.Reason))
	case s.State == stages.StageSubmitted:
		reason, limit, what = failure.PlaceTimeout, s.Run.PlaceTimeout, "not placed"
	case s.Run.Pulling:
		reason, limit, what = failure.PullTimeout, s.Run.PullTimeout, "not started"
	case s.Run.Batch && s.State == stages.StageRunning && s.Pending == nil:
		return nil // only the stage's own timeout bounds a batch that runs
	}
	if !w.due(s.Run.Since + limit) {
		return nil
	}
	return failure.New(reason, "%s after %s%s", what, limit, aside(s.Reason))
}

// takeObservation keeps where a workload runs, and the outputs that follow from that.
func (w *worker) takeObservation(s *stage, seen workload.Observation) {
	s.Run.Allocations, s.Run.Nodes = slices.Sorted(slices.Values(seen.Allocations)), seen.Nodes
	s.Run.Endpoints, s.Run.Restarts, s.Run.Serving = seen.Endpoints, seen.Restarts, seen.Serving

	observed := map[string]any{servicesOutput: map[string]any{}}
	if seen.Services != nil {
		observed[servicesOutput] = seen.Services
	}
	if seen.ExitCodes != nil {
		observed[exitCodesOutput] = seen.ExitCodes
	}
	outputs := map[string]any{}
	maps.Copy(outputs, s.Outputs)
	if err := convert(observed, &outputs); err != nil {
		panic(err) // services and exit codes are plain JSON
	}
	w.setOutputs(s, outputs)
}
