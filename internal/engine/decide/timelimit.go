package decide

import (
	"slices"
	"time"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/internal/base/duration"
	"github.com/usherq/usher/templates"
)

// working reports whether the stage is a batch whose tasks run.
func (s *Stage) working() bool {
	return s.Batch() && s.launching() && !s.collecting() && s.Run.Awaits == working && s.Pending == nil
}

// running reports whether a batch runs, and nothing else is still being started.
func (p *pass) running() bool {
	all, started := p.Sorted(), func(s *Stage) bool { return s.working() || s.collecting() }
	return !p.claimed() && !p.work.Stopping && !p.ending() && slices.ContainsFunc(all, started) &&
		!slices.ContainsFunc(all, func(s *Stage) bool { return (s.applying() || s.launching()) && !started(s) })
}

// stopwatch adds up the time for which any batch stage has run. It changes only when one begins or ends.
type stopwatch struct {
	Spent   time.Duration `json:"spent,omitempty"`
	Running bool          `json:"running,omitempty"`
	Since   moment        `json:"since,omitempty"`
}

// timeBatches starts or stops the stopwatch. Once an environment is complete, each change or
// repair has the whole limit again.
func (p *pass) timeBatches() {
	w := &p.Stopwatch
	switch runs := slices.ContainsFunc(p.Sorted(), (*Stage).working); {
	case p.converged || p.out.Progress.Change != nil && !runs:
		*w = stopwatch{}
	case runs && !w.Running:
		w.Running, w.Since = true, p.Clock
	case !runs && w.Running:
		*w = stopwatch{Spent: w.Spent + p.Clock - w.Since}
	}
}

// missedTimeLimit returns the failure of a batch that still runs when the time is up.
func (p *pass) missedTimeLimit(s *Stage) *failure.Failure {
	limit := p.template.Lease.TimeLimit
	if p.work.Request != nil {
		limit = duration.Tighter(limit, p.work.Request.TimeLimit)
	}
	since := p.Stopwatch.Since
	if !p.Stopwatch.Running {
		since = p.Clock
	}
	if limit == 0 || !s.working() || !p.due(since+limit-p.Stopwatch.Spent) {
		return nil
	}
	return failure.New(failure.TimeLimit, "still running at the time limit of %s", limit)
}

// exceedTimeLimit gives up on all the stages, since neither a retry nor a fallback would have any time.
func (p *pass) exceedTimeLimit(def *templates.Stage, s *Stage, cause failure.Failure) {
	once := *def
	once.Retries, once.HasFallBack = 0, false
	p.failOutright(&once, s, cause)
	p.Stopwatch = stopwatch{} // A repair, or the way back from a change, begins anew.
}
