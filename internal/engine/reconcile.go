package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/queue"
	"github.com/usherq/usher/stages"
	"github.com/usherq/usher/templates"
)

// reconcile is one pass over a live environment, parents before children.
func (w *worker) reconcile(ctx context.Context) error {
	w.outcomes = map[string]templates.Outcome{}
	w.takeChange()
	if err := w.loadTemplate(ctx); err != nil || w.ending() {
		return err
	}
	w.readInbox()

	for _, def := range w.template.Stages {
		if w.interrupted() {
			return nil
		}
		w.advance(ctx, def, w.stage(def))
	}
	if w.interrupted() {
		return nil
	}
	w.publishOutputs()
	// What is no longer wanted goes last, so that until then a change can be undone.
	if w.settled() && !w.interrupted() && w.removeAll(ctx, w.obsolete()) {
		w.conclude()
	}
	return nil
}

// interrupted reports whether a failure has made the rest of the pass moot.
func (w *worker) interrupted() bool {
	return w.ending() || w.next.Change != nil && w.next.Change.State == queue.ChangeRollingBack
}

// wanted is what the environment is to be.
func (w *worker) wanted() queue.Spec {
	if w.Change != nil && w.Change.Phase == applying {
		return w.Change.Spec
	}
	return w.work.Spec
}

func (w *worker) loadTemplate(ctx context.Context) error {
	spec := w.wanted()
	if w.template != nil && spec == w.spec {
		return nil
	}
	template, err := w.Templates.Pinned(ctx, spec.Pins)
	if _, broken := errors.AsType[*templates.Error](err); broken || errors.Is(err, templates.ErrNotFound) {
		w.end(failure.Verdict{Failure: *failure.New(failure.InvalidConfig, "template %s cannot be loaded: %v", spec.Pins, err)})
		return nil
	}
	if err != nil {
		return fmt.Errorf("%w: %w", queue.ErrUnavailable, err)
	}
	w.spec, w.template = spec, template
	w.Secrets.Add(template.Secrets(spec.RawInputs())...)
	return nil
}

func (w *worker) stage(def *templates.Stage) *stage {
	if w.Stages[def.Name] == nil {
		w.Stages[def.Name] = &stage{Name: def.Name, Kind: def.Kind, State: stages.StageWaiting}
	}
	s := w.Stages[def.Name]
	s.Parents = def.Parents
	return s
}

func scopeOf(spec queue.Spec, request *queue.Request, outcomes map[string]templates.Outcome) templates.Scope {
	scope := templates.Scope{Inputs: spec.RawInputs(), Stages: outcomes}
	if request != nil {
		scope.RequestID, scope.Owner = request.ID, request.Owner
	}
	return scope
}

// advance takes one stage as far as it can go without waiting.
func (w *worker) advance(ctx context.Context, def *templates.Stage, s *stage) {
	if s.State == stages.StageStopping && !w.remove(ctx, s) {
		return
	}
	w.observe(ctx, def, s)
	if w.interrupted() {
		return
	}
	w.deliver(s)
	if w.ready(def, s) && w.converge(def, s) {
		if outcome, ok := s.outcome(); ok {
			w.outcomes[s.Name] = outcome
		}
	}
	w.refresh(def, s)
}

// ready reports whether all that the stage's config is made of is known.
func (w *worker) ready(def *templates.Stage, s *stage) bool {
	s.deferred = w.work.Request == nil && (s.deferred || def.Personal ||
		slices.ContainsFunc(def.Parents, func(parent string) bool { return w.Stages[parent].deferred }))
	return !s.deferred && !slices.ContainsFunc(def.Parents, func(parent string) bool {
		_, known := w.outcomes[parent]
		return !known
	})
}

// converge moves a stage towards the config that the template gives it, and
// reports whether that is the config it has.
func (w *worker) converge(def *templates.Stage, s *stage) bool {
	want, err := w.template.Evaluate(def.Name, scopeOf(w.spec, w.work.Request, w.outcomes))
	w.Secrets.Add(want.Secrets...)
	if err == nil && !want.Enabled {
		w.skip(s)
		return true
	}
	s.Unwanted = false

	differs := err != nil || string(want.Config) != s.Config || s.Kind != def.Kind || s.absent() ||
		(s.State == stages.StageFailed && !s.Handled) || w.Change.singlesOut(s)
	switch {
	case !differs:
	case s.busy, s.batch() && s.launching(): // a migration must not be cut off halfway
		return false
	case err != nil:
		w.refuse(def, s, err)
		return false
	case !s.absent() && (s.Kind != def.Kind || w.Change.replaces(s) && !s.batch()):
		w.Change.dealtWith(s)
		w.stop(s)
		return false
	default:
		w.begin(def, s, want)
	}
	if s.State == stages.StageApplying {
		w.apply(def, s)
	}
	return true
}

func (w *worker) skip(s *stage) {
	if s.Unwanted = !s.absent(); !s.Unwanted && s.State != stages.StageSkipped {
		w.fire(s, "skip")
	}
}

// refuse fails a stage whose expressions cannot be evaluated.
func (w *worker) refuse(def *templates.Stage, s *stage, err error) {
	if s.State == stages.StageFailed && s.Handled {
		w.outcomes[s.Name], _ = s.outcome()
		return
	}
	if s.State != stages.StageApplying {
		w.fire(s, "apply")
		s.Began, s.Config = w.Clock, ""
	}
	f, ok := asFailure(err)
	if !ok {
		f = *failure.New(failure.InvalidConfig, "%v", err)
	}
	if w.due(s.notBefore) {
		w.conclusive(def, s, f)
	}
}

// outcome is what later stages see of this one, once they may start.
func (s *stage) outcome() (templates.Outcome, bool) {
	switch {
	case s.Unwanted || s.State == stages.StageSkipped:
		return templates.Outcome{Skipped: true}, true
	case s.State == stages.StageFailed && s.Handled:
		return templates.Outcome{Failed: true, Failure: s.Failure.Detail}, true
	case s.State == stages.StageDone,
		s.State == stages.StageDegraded && s.Run.Serving,
		s.launching() && s.State != stages.StageSubmitted && s.Run.Early:
		return templates.Outcome{Outputs: s.Outputs, Sensitive: s.Sensitive}, true
	}
	return templates.Outcome{}, false
}

// settled reports whether every stage is as the template wants it and healthy,
// or else left for whoever takes the environment from its pool.
func (w *worker) settled() bool {
	return w.template != nil && !slices.ContainsFunc(w.template.Stages, func(def *templates.Stage) bool {
		s := w.Stages[def.Name]
		if _, known := w.outcomes[def.Name]; !known {
			return s == nil || !s.deferred
		}
		return !s.Unwanted && (s.launching() || s.State == stages.StageDegraded || s.Run != nil && s.Run.Sick)
	})
}

// atRest reports whether only news from outside can give the worker anything to do.
func (w *worker) atRest() bool { return w.concluded && w.Change == nil }

// obsolete lists the stages that the template no longer has, or no longer wants.
func (w *worker) obsolete() []*stage {
	return slices.DeleteFunc(w.sorted(), func(s *stage) bool { return !s.Unwanted && w.template.Stage(s.Name) != nil })
}

// publishOutputs works out the request's outputs whenever no stage's are in
// doubt. In a change, they stay as they were until all of it has worked.
func (w *worker) publishOutputs() {
	if !w.settled() && (w.Change != nil || !w.claimed() || len(w.outcomes) < len(w.template.Stages)) {
		return
	}
	outputs, err := w.template.Outputs(scopeOf(w.spec, w.work.Request, w.outcomes))
	if f, ok := asFailure(err); ok {
		w.abandon(failure.Verdict{Failure: w.Secrets.MaskFailure(f)})
		return
	}
	w.Secrets.Add(outputs.Secrets...)
	w.Outputs, w.Revealed = split(outputs.Values, outputs.Sensitive)
}

// conclude says that there is nothing left to do.
func (w *worker) conclude() {
	w.concluded = true
	w.forgetOldRepairs() // now, since the clock is not stored while nothing changes
	w.Idle, w.Warn, w.Max = w.template.Lease.Idle, w.template.Lease.Warn, w.template.Lease.Max
	for _, s := range w.obsolete() {
		if w.template.Stage(s.Name) == nil {
			delete(w.Stages, s.Name)
		}
	}
	if w.Degraded {
		w.Degraded = false
		w.emit(queue.EventRecovered, queue.EventData{})
	}
	w.concludeChange()
	if w.work.Request != nil && !w.claimed() && w.allBatch() {
		w.next.Stop, w.next.Reason = queue.Stop{Outcome: queue.Completed}, "every job has finished"
	}
}

// allBatch reports whether there are jobs, and all of them run to an end.
func (w *worker) allBatch() bool {
	all := w.sorted()
	return slices.ContainsFunc(all, (*stage).batch) &&
		!slices.ContainsFunc(all, func(s *stage) bool { return s.Run != nil && !s.Run.Batch && !s.Handled })
}
