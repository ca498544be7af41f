package engine

import (
	"cmp"
	"slices"
	"time"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/internal/plan"
	"github.com/usherq/usher/internal/sensitive"
	"github.com/usherq/usher/queue"
	"github.com/usherq/usher/stages"
	"github.com/usherq/usher/templates"
)

const (
	// applyTimeout bounds a module's work on a stage that sets no timeout.
	applyTimeout = 30 * time.Minute
	// A module that is still working is called again after pollInterval, or
	// when it asks to be, but no sooner than shortestPoll.
	pollInterval = time.Second
	shortestPoll = 50 * time.Millisecond
)

// begin starts to apply a config.
func (w *worker) begin(def *templates.Stage, s *stage, want templates.Instance) {
	singledOut := w.Change.singlesOut(s)
	w.Change.dealtWith(s)
	if s.State != stages.StageFailed {
		s.Tries = 0
	}
	w.fire(s, "apply")
	s.Kind, s.Config, s.Masked, s.Began = def.Kind, string(want.Config), string(want.Masked), w.Clock
	s.Failure, s.Handled, s.Overtaken, s.Planned, s.Tasks = nil, false, false, false, nil

	switch {
	case singledOut && s.batch():
		w.Ledger.Remove(s.Name) // so it gets a new job, and the record still says that it has run
	case singledOut:
		w.Ledger.Force(s.Name)
	case s.ran() && (s.Config == s.Previous || w.Change.undoing()):
		w.Ledger.Remove(s.Name) // what a batch has done is neither done again nor undone
		w.fire(s, "finish")
	case s.Config == s.Previous && !s.Touched && s.Run == nil:
		w.fire(s, "finish") // the module never heard of any other
	}
}

// apply takes a stage through its plan, the tasks that this demands, and the
// module's own work.
func (w *worker) apply(def *templates.Stage, s *stage) {
	if !s.Planned {
		ask(w, s, s.action(), stages.Module.Plan, func(planned stages.Plan, d stages.Description) { w.takePlan(def, s, planned, d) })
	} else if decided, rejection := w.decided(s); rejection != nil {
		w.conclusive(def, s, *rejection)
		return
	} else if decided {
		s.Begun, s.Touched = true, true
		w.callApply(def, s)
	} else {
		return // a task has a deadline of its own
	}

	if limit := cmp.Or(def.Timeout, applyTimeout); w.due(s.Began + limit) {
		w.conclusive(def, s, *failure.New(failure.StageTimeout, "not done after %s%s", limit, aside(s.Reason)))
	}
}

func (w *worker) takePlan(def *templates.Stage, s *stage, planned stages.Plan, description stages.Description) {
	switch {
	case w.work.Stopping:
	case w.work.Request == nil && (description.Personal || len(planned.Tasks) > 0):
		s.deferred = true
		w.stop(s) // it begins anew, with its whole deadline, once it is known who asked
	case planned.Failure != nil:
		s.notBefore = w.Clock + pollInterval
		w.fail(def, s, *planned.Failure)
	case planned.Replace && s.Previous != "" && (s.Config != s.Previous || s.Touched):
		w.stop(s)
	default:
		w.demand(s, s.action(), plan.Tasks(def, planned, w.Secrets))
	}
}

// refresh applies a stage that is done again, when its module has asked for that.
// So it does one that waits to be placed, whose module may know of other nodes by now.
func (w *worker) refresh(def *templates.Stage, s *stage) {
	if s.in(stages.StageSubmitted, stages.StageDone, stages.StageDegraded) && !s.Unwanted && !s.batch() && (s.Refresh || s.Again > 0 && w.due(s.refreshAt)) {
		w.callApply(def, s)
	}
}

func (w *worker) callApply(def *templates.Stage, s *stage) {
	ask(w, s, s.action(), stages.Module.Apply, func(result stages.Result, description stages.Description) {
		w.takeResult(def, s, result, description)
	})
}

func (w *worker) takeResult(def *templates.Stage, s *stage, result stages.Result, description stages.Description) {
	if w.takeRemarks(s, result, description); w.work.Stopping {
		return // nothing more is started, and nothing can fail any more
	}
	if result.Status != stages.Done {
		w.reopen(s)
		s.notBefore = w.Clock + pollAfter(result)
	}
	switch result.Status {
	case stages.Done:
		w.takeDone(def, s, result, description)
	case stages.Working:
		s.Pending, s.Reason = nil, w.Secrets.Mask(result.Reason)
	default:
		w.fail(def, s, failureOf(result))
	}
}

// takeRemarks keeps what any result may carry. It learns the result's own secrets
// first, since the notice may quote one.
func (w *worker) takeRemarks(s *stage, result stages.Result, description stages.Description) {
	w.forgetOldSecrets()
	for _, name := range declaredSensitive(result, description) {
		var value any
		if convert(result.Outputs[name], &value) == nil {
			w.Secrets.Add(slices.Sorted(slices.Values(sensitive.Texts(value)))...)
		}
	}
	if result.State != nil {
		s.Kept = result.State
	}
	if result.Notice != "" {
		w.emit(queue.EventNotice, queue.EventData{Stage: s.Name, Detail: w.Secrets.Mask(result.Notice)})
	}
}

func pollAfter(result stages.Result) time.Duration {
	return max(cmp.Or(time.Duration(result.Again), pollInterval), shortestPoll)
}

func failureOf(result stages.Result) failure.Failure {
	if result.Failure != nil {
		return *result.Failure
	}
	return *failure.New(failure.InvalidConfig, "the module answered %q and gave no failure%s", result.Status, aside(result.Reason))
}

// reopen puts a stage back to applying when a refresh turns out to need work.
func (w *worker) reopen(s *stage) {
	if s.State != stages.StageApplying {
		w.fire(s, "apply")
		s.Began, s.Planned, s.Tasks, s.Touched = w.Clock, true, nil, true
	}
}

func (w *worker) takeDone(def *templates.Stage, s *stage, result stages.Result, description stages.Description) {
	s.Refresh, s.Again = false, 0
	if result.Again > 0 {
		s.Again, s.refreshAt = pollAfter(result), w.Clock+pollAfter(result)
	}
	err := w.takeOutputs(s, result, description)
	if err == nil && result.Workload != nil {
		err = w.submit(s, *result.Workload)
	}
	if err != nil {
		f, ok := asFailure(err)
		if !ok {
			f = *failure.New(failure.InvalidConfig, "%v", err)
		}
		w.reopen(s)
		w.conclusive(def, s, f)
		return
	}
	if result.Workload == nil && s.State == stages.StageApplying {
		w.Ledger.Remove(s.Name)
		s.Run = nil
		w.finishStage(s)
	}
}

func (w *worker) finishStage(s *stage) {
	w.fire(s, "finish")
	s.Previous, s.Touched, s.Overtaken, s.Tries, s.Tasks = s.Config, false, false, 0, nil
}

// aside puts a reason, if there is one, after a message.
func aside(reason string) string {
	if reason == "" {
		return ""
	}
	return ": " + reason
}
