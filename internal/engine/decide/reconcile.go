package decide

import (
	"slices"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/internal/base/backstage"
	"github.com/usherq/usher/queue"
	"github.com/usherq/usher/templates"
)

// reconcile is one pass over a live environment, parents before children.
func (p *pass) reconcile() {
	if p.Asleep {
		p.beginWaking()
	}
	p.beginChange()
	if p.chooseTemplate(); p.template == nil {
		p.end(failure.Verdict{Failure: *failure.New(failure.InvalidConfig, "template %s cannot be loaded: %v", p.spec.Pins, p.in.Templates[p.spec.Pins].Err)})
	}
	if p.ending() {
		return
	}
	p.readInbox()

	for _, def := range p.template.Stages {
		if p.interrupted() {
			return
		}
		p.advance(def, p.stage(def))
	}
	if p.interrupted() {
		return
	}
	p.publishOutputs()
	// What is no longer wanted goes last, so that until then a change can be undone.
	if p.allHealthy() && !p.interrupted() && p.removeAll(p.obsolete()) {
		p.noteConverged()
	}
}

// interrupted reports whether a failure has made the rest of the pass moot.
func (p *pass) interrupted() bool {
	return p.ending() || p.out.Progress.Change != nil && p.out.Progress.Change.State == queue.ChangeRollingBack
}

// chooseTemplate says what the environment is to be: as the change in hand wants
// it, or else as the request does.
func (p *pass) chooseTemplate() {
	if p.spec = p.work.Spec; p.tryingChange() {
		p.spec = p.Change.Spec
	}
	if p.template = p.in.Templates[p.spec.Pins].Template; p.template != nil && p.secretsOf != p.spec {
		p.Secrets.Add(p.template.Secrets(p.spec.RawInputs())...)
		p.secretsOf = p.spec
	}
}

func (p *pass) stage(def *templates.Stage) *Stage {
	if p.Stages[def.Name] == nil {
		p.Stages[def.Name] = &Stage{Name: def.Name, Kind: def.Kind, Phase: Waiting}
	}
	s := p.Stages[def.Name]
	s.Parents = def.Parents
	return s
}

// ScopeOf is what a template's expressions can refer to.
func ScopeOf(spec queue.Spec, request *queue.Request, outcomes map[string]templates.Outcome) templates.Scope {
	scope := templates.Scope{Inputs: spec.RawInputs(), Stages: outcomes}
	if request != nil {
		scope.RequestID, scope.Owner = request.ID, request.Owner
	}
	return scope
}

// advance takes one stage as far as it can go without waiting.
func (p *pass) advance(def *templates.Stage, s *Stage) {
	if s.stopping() && !p.remove(s) {
		return
	}
	if backstage.RunsOnRelease(def) && !s.Parting {
		p.leaveForRelease(s)
		return
	}
	p.judgeWorkload(def, s)
	if p.interrupted() || p.halts(s) {
		return
	}
	p.deliver(def, s)
	s.deferred = p.mustDefer(def, s)
	ready, outcomes := p.ready(def, s), p.outcomes
	if p.follows(s) {
		if live, known := p.liveOutcomes(def); ready {
			outcomes = live
		} else if known {
			p.followMeanwhile(def, s, live)
		}
	}
	if ready && p.converge(def, s, outcomes) {
		if outcome, ok := s.outcome(); ok {
			p.outcomes[s.Name] = outcome
		}
	}
	p.refresh(def, s)
}

// mustDefer reports whether a stage has to wait until somebody takes the environment from its pool.
func (p *pass) mustDefer(def *templates.Stage, s *Stage) bool {
	return p.inPool() && (s.deferred || def.Personal || slices.ContainsFunc(def.Parents, func(parent string) bool { return p.Stages[parent].deferred }))
}

// ready reports whether all that the stage's config is made of is known.
func (p *pass) ready(def *templates.Stage, s *Stage) bool {
	return !s.deferred && !slices.ContainsFunc(def.Parents, func(parent string) bool {
		_, known := p.outcomes[parent]
		return !known
	})
}

// converge moves a stage towards the config that the template gives it, and
// reports whether that is the config it has.
func (p *pass) converge(def *templates.Stage, s *Stage, outcomes map[string]templates.Outcome) bool {
	if s.Batch() && s.launching() && p.Change == nil && len(def.Parents) == 0 {
		return true // Nothing that its config is made of can have changed.
	}
	want, err := p.template.Evaluate(def.Name, ScopeOf(p.spec, p.work.Request, outcomes))
	if oversize := p.in.Sizes.checkConfig(s, want); oversize != nil {
		want, err = templates.Instance{}, oversize
	}
	p.Secrets.Add(want.Secrets...)
	if err == nil && !want.Enabled {
		p.skip(s)
		return true
	}
	s.Unwanted = false
	if err == nil && s.BeforeSleep != nil {
		p.compareWithBeforeSleep(def, s, want)
	}

	differs := err != nil || string(want.Config) != s.Config || s.Kind != def.Kind || s.Absent() ||
		s.in(Failed, Asleep) || s.Rerun && s.Phase == Done || p.Change.singlesOut(s)
	switch {
	case !differs:
	case s.busy, s.Batch() && s.launching(): // a migration must not be cut off halfway
		return false
	case err != nil:
		p.refuse(def, s, err)
		return false
	case !s.Absent() && (s.Kind != def.Kind || p.Change.replaces(s) && !s.Batch()):
		p.Change.dealtWith(s)
		p.stop(s)
		return false
	default:
		p.begin(def, s, want)
	}
	if s.applying() {
		p.apply(def, s)
	}
	return true
}

func (p *pass) skip(s *Stage) {
	s.Unwanted = !s.Absent()
	if s.Absent() {
		p.fire(s, skip)
	}
}

// refuse fails a stage whose expressions cannot be evaluated.
func (p *pass) refuse(def *templates.Stage, s *Stage, err error) {
	if s.Phase == FellBack {
		p.outcomes[s.Name], _ = s.outcome()
		return
	}
	if !s.applying() {
		p.fire(s, begin)
		s.AppliedAt, s.Config = p.Clock, ""
	}
	if p.due(s.notBefore) {
		p.failOutright(def, s, p.withLostResults(s, configFailure(err)))
	}
}

// outcome is what later stages see of this one, once they may start.
func (s *Stage) outcome() (templates.Outcome, bool) {
	switch {
	case s.Unwanted || s.Phase == Skipped:
		return templates.Outcome{Skipped: true}, true
	case s.Phase == FellBack:
		return templates.Outcome{Failed: true, Failure: s.Failure.Detail}, true
	case s.in(Done, Ailing),
		s.Phase == Degraded && s.Run.Serving,
		s.launching() && s.Phase != Submitted && s.Run.ReadyWhenPlaced:
		return templates.Outcome{Outputs: s.Outputs, Sensitive: s.Sensitive}, true
	}
	return templates.Outcome{}, false
}

// allHealthy reports whether every stage is as the template wants it and healthy,
// or else left for whoever takes the environment from its pool.
func (p *pass) allHealthy() bool {
	return p.template != nil && !slices.ContainsFunc(p.template.Stages, func(def *templates.Stage) bool {
		s := p.Stages[def.Name]
		if _, known := p.outcomes[def.Name]; !known {
			return s == nil || !s.deferred
		}
		return !s.Unwanted && (s.launching() || s.in(Ailing, Degraded))
	})
}

// obsolete lists the stages that the template no longer has, or no longer wants.
func (p *pass) obsolete() []*Stage {
	return slices.DeleteFunc(p.Sorted(), func(s *Stage) bool { return !s.Unwanted && p.template.Stage(s.Name) != nil })
}

// publishOutputs works out the request's outputs whenever no stage's are in
// doubt. In a change, they stay as they were until all of it has worked.
func (p *pass) publishOutputs() {
	if !p.allHealthy() && (p.Change != nil || !p.claimed() || len(p.outcomes) < len(p.template.Stages)) {
		return
	}
	outputs, err := p.template.Outputs(ScopeOf(p.spec, p.work.Request, p.outcomes))
	if err == nil {
		err = p.in.Sizes.checkOutputs("template's", outputs.Values, p.Outputs, p.Revealed)
	}
	if f, ok := AsFailure(err); ok {
		p.abandon(failure.Verdict{Failure: p.Secrets.MaskFailure(f)})
		return
	}
	p.Secrets.Add(outputs.Secrets...)
	p.Outputs, p.Revealed = split(outputs.Values, outputs.Sensitive)
}

// noteConverged ends whatever was waiting for every stage to be as the template wants it.
func (p *pass) noteConverged() {
	p.converged, p.Covered = true, nil
	p.forgetOldRepairs() // now, since the clock is not stored while nothing changes
	p.Idle, p.Warn, p.Max = p.template.Lease.Idle, p.template.Lease.Warn, p.template.Lease.Max
	p.SleepRule = backstage.LeaseOf(p.template).Sleep
	for _, s := range p.Stages {
		s.BeforeSleep, s.Stands = nil, false
	}
	for _, s := range p.obsolete() {
		if p.template.Stage(s.Name) == nil {
			delete(p.Stages, s.Name)
			p.dropNeeds(s.Name)
		}
	}
	if p.Degraded {
		p.Degraded = false
		p.emit(queue.EventRecovered, queue.EventData{})
	}
	p.finishChange()
	if p.work.Request != nil && !p.claimed() && p.allBatch() {
		p.out.Progress.Stop, p.out.Progress.Reason = queue.Stop{Outcome: queue.Completed}, "every job has finished"
	}
}

// allBatch reports whether there are jobs, and all of them run to an end.
func (p *pass) allBatch() bool {
	all := p.Sorted()
	return slices.ContainsFunc(all, (*Stage).Batch) &&
		!slices.ContainsFunc(all, func(s *Stage) bool { return s.isService() && s.Phase != FellBack })
}
