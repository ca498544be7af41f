package decide

import (
	"slices"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/internal/workload"
	"github.com/usherq/usher/stages"
	"github.com/usherq/usher/templates"
)

// startStep is what a workload that is starting waits for. Each has a deadline of its own.
type startStep string

const (
	placing   startStep = "placing"
	replacing startStep = "replacing" // an instance that had a node has none now
	pulling   startStep = "pulling"
	booting   startStep = "booting"
	working   startStep = "working" // a batch's tasks run
)

func (step startStep) placed() bool { return step != placing && step != replacing }

func (r *Run) beginStart(step startStep, now moment) {
	r.Awaits, r.Since, r.Ready, r.Revived, r.Ailments = step, now, 0, false, nil
}

func (r *Run) stepOf(seen workload.Observation) startStep {
	switch {
	case seen.State == stages.StageSubmitted && (r.Awaits == placing || r.Revived):
		return placing
	case seen.State == stages.StageSubmitted:
		return replacing
	case seen.Pulling:
		return pulling
	case r.Batch && seen.State == stages.StageRunning:
		return working
	}
	return booting
}

// noteProgress reports whether a start has come far enough for its deadline to
// begin anew. The steps of a task that fails and is tried again do not count, or
// no deadline would end that.
func (r *Run) noteProgress(seen workload.Observation) bool {
	was, step, ready := r.Awaits, r.stepOf(seen), 0
	for _, in := range seen.Instances {
		if in.Condition == workload.Healthy {
			ready++
		}
	}
	pulled := was == pulling && step != pulling && seen.Restarts == 0
	progress := (was == working) != (step == working) || !r.Revived && (was.placed() != step.placed() || pulled || ready > r.Ready)
	r.Awaits, r.Ready = step, max(r.Ready, ready)
	return progress
}

// enforceDeadline fails a workload that is late. Events can lag, so Nomad is first
// asked itself, for the next step.
func (p *pass) enforceDeadline(def *templates.Stage, s *Stage, seen Sighting) {
	f, asked := p.missedDeadline(def, s, seen.Observation), s.overdue
	s.overdue = f != nil && !seen.Confirmed
	switch {
	case f == nil:
	case seen.Confirmed && f.Reason == failure.TimeLimit:
		f.Logs = seen.Logs
		p.exceedTimeLimit(def, s, *f)
	case seen.Confirmed:
		f.Logs = seen.Logs
		p.failOutright(def, s, *f)
	case asked:
		p.out.Outage = true // It may have met the deadline, with the news still on its way.
	default:
		p.out.Wake = 0
	}
}

// missedDeadline returns the failure of a workload that is late.
func (p *pass) missedDeadline(def *templates.Stage, s *Stage, seen workload.Observation) *failure.Failure {
	if p.claimed() && !p.tryingChange() && seen.Unplaced != nil {
		return nil // ending the request would not bring a node any sooner
	}
	if f := p.missedTimeLimit(s); f != nil {
		return f
	}
	reason, limit, what := failure.HealthTimeout, s.Run.HealthTimeout, "not healthy"
	switch {
	case def.Timeout > 0 && p.due(s.AppliedAt+def.Timeout):
		return failure.New(failure.StageTimeout, "not done after %s%s", def.Timeout, aside(s.Reason))
	case s.Run.Awaits == replacing:
		reason, limit, what = failure.NodeLost, s.Run.PlaceTimeout, "moved off its node, and not placed again"
	case s.Run.Awaits == placing:
		reason, limit, what = failure.PlaceTimeout, s.Run.PlaceTimeout, "not placed"
	case s.Run.Awaits == pulling:
		reason, limit, what = failure.PullTimeout, s.Run.PullTimeout, "not started"
	case s.Run.Awaits == working && s.Pending == nil, disconnected(seen):
		return nil // only the time limit and the stage's timeout bound a batch that runs, and the job's a disconnection
	}
	if !p.due(s.Run.Since + limit) {
		return nil
	}
	if reason == failure.HealthTimeout && seen.Setback != nil && s.Pending == nil {
		return failure.New(seen.Setback.Reason, "%s after %s: %s", what, limit, seen.Setback.Detail)
	}
	return failure.New(reason, "%s after %s%s", what, limit, aside(s.Reason))
}

func disconnected(seen workload.Observation) bool {
	return slices.ContainsFunc(seen.Instances, func(in workload.Instance) bool { return in.Condition == workload.Disconnected })
}
