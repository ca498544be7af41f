package decide

import (
	"cmp"
	"reflect"
	"slices"
	"time"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/internal/access/sensitive"
	"github.com/usherq/usher/internal/authoring/plan"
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
func (p *pass) begin(def *templates.Stage, s *Stage, want templates.Instance) {
	singledOut, woken := p.Change.singlesOut(s), s.Phase == Asleep
	p.Change.dealtWith(s)
	if !s.in(failedPhases...) {
		s.Tries = 0
	}
	p.fire(s, begin)
	s.Kind, s.Config, s.Masked, s.AppliedAt = def.Kind, string(want.Config), string(want.Masked), p.Clock
	s.Failure, s.Overtaken, s.Approvals = nil, false, nil

	switch {
	case singledOut && s.Batch(), s.Rerun:
		p.Ledger.Remove(s.Name) // so it gets a new job, and the record still says that it has run
	case singledOut:
		p.Ledger.Force(s.Name)
	case s.Ran() && (s.Config == s.Previous || p.Change.undoing()):
		p.Ledger.Remove(s.Name) // what a batch has done is neither done again nor undone
		p.fire(s, finish)
	case s.Config == s.Previous && !s.touched() && s.Run == nil && !woken:
		p.fire(s, finish) // the module never heard of any other
	}
}

// apply takes a stage through its plan, the approvals that this demands, and the
// module's own work.
func (p *pass) apply(def *templates.Stage, s *Stage) {
	if s.Phase == Approving {
		if rejection := p.awaitApprovals(s); rejection != nil {
			p.failOutright(def, s, *rejection)
		}
	}
	switch limit := cmp.Or(def.Timeout, applyTimeout); {
	case !s.in(Planning, Applying): // An approval has a deadline of its own.
	case p.due(s.AppliedAt + limit):
		p.failOutright(def, s, *failure.New(failure.StageTimeout, "not done after %s%s", limit, aside(s.Reason)))
	case s.Phase == Planning:
		p.ask(def, s, Plan)
	default:
		s.noteResource(touch)
		p.ask(def, s, Apply)
	}
}

func (p *pass) takePlan(def *templates.Stage, s *Stage, planned stages.Plan, description stages.Description) {
	switch {
	case p.halts(s):
	case p.work.Request == nil && (description.Personal || len(planned.Tasks) > 0):
		s.deferred = true
		p.stop(s) // it begins anew, with its whole deadline, once it is known who asked
	case planned.Failure != nil:
		s.notBefore = p.Clock + pollInterval
		p.pauseOrFail(def, s, *planned.Failure)
	case planned.Replace && s.Previous != "" && (s.Config != s.Previous || s.touched()):
		p.stop(s)
	default:
		p.demandApprovals(s, s.action(), s.unlessStanding(plan.Tasks(def, planned, p.Secrets)))
	}
}

// refresh applies a stage that is done again, when its module has asked for that.
// So it does one that waits to be placed, whose module may know of other nodes by now.
func (p *pass) refresh(def *templates.Stage, s *Stage) {
	if s.in(Submitted, Done, Ailing, Degraded) && !s.Unwanted && !s.Batch() && (s.Refresh || s.RefreshEvery > 0 && p.due(s.refreshAt)) {
		p.ask(def, s, Apply)
	}
}

func (p *pass) takeResult(def *templates.Stage, s *Stage, result stages.Result, description stages.Description) {
	if p.takeRemarks(s, result, description); p.halts(s) {
		return // nothing more is started, and nothing can fail any more
	}
	if result.Status != stages.Done {
		p.reopen(s)
		s.notBefore = p.Clock + pollAfter(result)
	}
	switch result.Status {
	case stages.Done:
		p.takeDone(def, s, result, description)
	case stages.Working:
		s.Pending, s.Reason = nil, p.quote(result.Reason)
	default:
		p.pauseOrFail(def, s, failureOf(result))
	}
}

// takeRemarks keeps what any result may carry. It learns the result's own secrets
// first, since the notice may quote one.
func (p *pass) takeRemarks(s *Stage, result stages.Result, description stages.Description) {
	p.forgetOldSecrets()
	for _, name := range declaredSensitive(result, description) {
		var value any
		if convert(result.Outputs[name], &value) == nil {
			p.Secrets.Add(slices.Sorted(slices.Values(sensitive.Texts(value)))...)
		}
	}
	if result.State != nil {
		s.ModuleState = result.State
	}
	if result.Notice != "" {
		p.emit(queue.EventNotice, queue.EventData{Stage: s.Name, Detail: p.quote(result.Notice)})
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
func (p *pass) reopen(s *Stage) {
	if !s.applying() {
		p.fire(s, reopen)
		s.AppliedAt, s.Approvals = p.Clock, nil
		s.noteResource(touch)
	}
}

func (p *pass) takeDone(def *templates.Stage, s *Stage, result stages.Result, description stages.Description) {
	s.Refresh, s.RefreshEvery, s.Follows = false, 0, &description.Follows
	if result.Again > 0 {
		s.RefreshEvery, s.refreshAt = pollAfter(result), p.Clock+pollAfter(result)
	}
	id := s.Outputs[idOutput]
	err := p.takeOutputs(s, result, description)
	if s.BeforeSleep != nil && description.Sleeps && !reflect.DeepEqual(id, s.Outputs[idOutput]) {
		p.rerunBelow(s)
	}
	if err == nil && result.Workload != nil {
		err = p.in.Sizes.checkJob(s, result.Workload.Job)
	}
	if err == nil && result.Workload != nil {
		err = p.putInLedger(s, *result.Workload)
	}
	if err != nil {
		p.reopen(s)
		p.failOutright(def, s, configFailure(err))
		return
	}
	if result.Workload == nil && s.applying() {
		p.Ledger.Remove(s.Name)
		s.Run = nil
		p.finishStage(s)
	}
}

func (p *pass) finishStage(s *Stage) {
	p.fire(s, finish)
	s.Previous, s.Overtaken, s.Tries, s.Approvals, s.Rerun = s.Config, false, 0, nil, false
	s.noteResource(confirm)
}

// aside puts a reason, if there is one, after a message.
func aside(reason string) string {
	if reason == "" {
		return ""
	}
	return ": " + reason
}
