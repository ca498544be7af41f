package decide

import (
	"cmp"
	"slices"
	"time"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/internal/base/backstage"
	"github.com/usherq/usher/queue"
	"github.com/usherq/usher/templates"
)

const (
	// partingTimeout bounds a stage that is brought up during a removal, unless it sets a timeout.
	partingTimeout = 10 * time.Minute
	// ReleaseStageFailed is the reason in the status of a stage that was to run on release, and has not succeeded.
	ReleaseStageFailed = "release_stage_failed"
)

// halts reports whether nothing more of a stage may be started.
func (p *pass) halts(s *Stage) bool { return p.work.Stopping && !s.Parting }

func (p *pass) isParting() bool {
	return p.Parting && slices.ContainsFunc(p.Sorted(), func(s *Stage) bool { return s.Parting })
}

// leaveForRelease passes over a stage that runs on release, for as long as the environment lives.
func (p *pass) leaveForRelease(s *Stage) {
	if p.skip(s); s.Phase == Skipped {
		s.Reason = "runs on release"
	}
	p.outcomes[s.Name] = templates.Outcome{Skipped: true}
}

// runOnRelease runs the batches that a template has for the end, and reports whether they are over. What they
// do not need is removed first, so that an application has let go of its database before that is dropped.
func (p *pass) runOnRelease() bool {
	if p.template == nil || !slices.ContainsFunc(p.template.Stages, func(def *templates.Stage) bool { return backstage.RunsOnRelease(def) }) {
		return true
	}
	if !p.Parting {
		p.chooseParting()
	}
	var needed []*Stage
	for _, s := range p.Sorted() {
		if s.Parting {
			needed = append(append(needed, s), p.ancestors(s)...)
		}
	}
	isNeeded := func(s *Stage) bool { return slices.Contains(needed, s) }
	if len(needed) == 0 {
		return true
	}
	// Those that have run stay until the end, since they are no reason to hold up the next.
	others := slices.DeleteFunc(p.Sorted(), func(s *Stage) bool { return isNeeded(s) || p.runsOnRelease(s) })
	if !p.removeAll(others) {
		return false
	}
	for _, def := range p.template.Stages {
		if s := p.stage(def); isNeeded(s) {
			p.advanceParting(def, s)
		}
	}
	return !p.isParting()
}

func (p *pass) runsOnRelease(s *Stage) bool {
	def := p.template.Stage(s.Name)
	return def != nil && backstage.RunsOnRelease(def)
}

// chooseParting marks the stages that run on release, and whatever they need that is not up. One that needs
// what was never made has nothing to undo.
func (p *pass) chooseParting() {
	p.Parting, p.Stopwatch = true, stopwatch{}
	for _, def := range p.template.Stages {
		p.stage(def)
	}
	for _, def := range p.template.Stages {
		s := p.stage(def)
		if !backstage.RunsOnRelease(def) || !s.Absent() || p.inPool() && def.Personal {
			continue
		}
		ancestors := p.ancestors(s)
		if i := slices.IndexFunc(ancestors, p.wasNeverMade); i >= 0 {
			s.Reason = "not run, since stage " + ancestors[i].Name + " was never done"
			continue
		}
		s.Parting, s.Reason = true, ""
		for _, ancestor := range ancestors {
			if _, known := ancestor.partingOutcome(); !known {
				ancestor.Parting, ancestor.Overtaken = true, false
			}
		}
	}
}

func (p *pass) wasNeverMade(s *Stage) bool {
	if p.runsOnRelease(s) {
		return !s.Parting
	}
	return s.Previous == "" && !s.in(Skipped, FellBack) || s.stopping() || s.Phase == Stopped
}

// partingOutcome is Outcome for a time when nothing is repaired any more, so a service is taken as it is.
func (s *Stage) partingOutcome() (templates.Outcome, bool) {
	if s.Phase == Degraded {
		return templates.Outcome{Outputs: s.Outputs, Sensitive: s.Sensitive}, true
	}
	return s.outcome()
}

// advanceParting takes one of the stages that are needed at the end as far as it can go.
func (p *pass) advanceParting(def *templates.Stage, s *Stage) {
	if !s.Parting {
		if outcome, known := s.partingOutcome(); known && (s.Failure == nil || s.Phase == FellBack) {
			p.outcomes[s.Name] = outcome
		}
		return
	}
	for _, name := range def.Parents {
		if _, known := p.outcomes[name]; !known && !p.Stages[name].Parting {
			p.giveUpParting(s, *failure.New(ReleaseStageFailed, "not run, since stage %q did not come up", name))
			return
		}
	}
	if s.Phase == Suspending && !s.busy {
		p.suspend(s)
	}
	if s.Phase == Suspending {
		return
	}
	bounded := *def
	bounded.Timeout = cmp.Or(def.Timeout, partingTimeout)
	p.advance(&bounded, s)
	if _, known := p.outcomes[s.Name]; known && s.in(Done, Skipped, FellBack) {
		s.Parting = false
	}
}

// giveUpParting lets the removal go on without a stage.
func (p *pass) giveUpParting(s *Stage, cause failure.Failure) {
	if s.Parting = false; p.runsOnRelease(s) {
		cause.Reason, cause.Stage, cause.Class = ReleaseStageFailed, s.Name, failure.Permanent
		s.Failure = &cause
		p.emit(queue.EventNotice, queue.EventData{Stage: s.Name, Reason: ReleaseStageFailed, Detail: cause.Detail + "; the request ends all the same"})
	}
}
