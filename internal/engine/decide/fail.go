package decide

import (
	"cmp"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/queue"
	"github.com/usherq/usher/templates"
)

// pauseOrFail pauses a stage or gives up on this try at it, as the failure's class says.
func (p *pass) pauseOrFail(def *templates.Stage, s *Stage, cause failure.Failure) {
	verdict := p.judge(s, cause)
	if verdict.Class != failure.Pending {
		p.giveUp(def, s, verdict)
		return
	}
	if p.claimed() && p.Change == nil && !p.Degraded {
		p.markDegraded(s, verdict.Failure)
	}
	s.Pending, s.Reason = &verdict.Failure, verdict.Detail
}

// failOutright is pauseOrFail for what no pause can mend, such as a deadline that has passed.
func (p *pass) failOutright(def *templates.Stage, s *Stage, cause failure.Failure) {
	verdict := p.judge(s, cause)
	if verdict.Class == failure.Pending {
		verdict.Class = failure.Permanent
	}
	p.giveUp(def, s, verdict)
}

// judge applies the template's rules, which hold until the claim.
func (p *pass) judge(s *Stage, cause failure.Failure) failure.Verdict {
	cause.Stage, cause.Reason = s.Name, cmp.Or(cause.Reason, "module_failed")
	cause = p.quoteFailure(cause)
	if p.inPool() || p.claimed() {
		if cause.Class != failure.Pending {
			cause.Class = failure.Permanent
		}
		return failure.Verdict{Failure: cause}
	}
	return failure.Decide(cause, p.template.OnFailure, p.work.Request.Attempts)
}

// giveUp fails a stage, and chooses the least that must follow from that.
func (p *pass) giveUp(def *templates.Stage, s *Stage, verdict failure.Verdict) {
	p.markFailed(s, verdict.Failure)
	own := verdict.Class == failure.Permanent // the stage's fault, and not the cluster's
	switch {
	case s.Overtaken:
	case own && s.Tries < def.Retries && verdict.Reason != failure.Rejected:
		p.tryAgain(s, s.Tries)
		s.Tries++
	case own && def.HasFallBack:
		p.fire(s, fallBack)
		p.Ledger.Remove(s.Name)
	case p.claimed() && !p.Change.underWay():
		if verdict.Reason == failure.ResultUnknown && !startsOver(p.template.OnFailure[verdict.Reason].Class) {
			p.end(verdict) // a repair would run it again, and nothing says that this is safe
		} else if p.spendRepair(s, "", verdict.Failure) {
			p.markDegraded(s, verdict.Failure)
			p.tryAgain(s, len(p.Repairs)-1)
		}
	default:
		p.abandon(verdict)
	}
}

func (p *pass) markFailed(s *Stage, f failure.Failure) {
	s.Failure = &f
	p.fire(s, fail)
	s.Reason, s.Approvals = f.Detail, nil
}

// tryAgain leaves a failed stage for the next pass to begin, with new allocations.
func (p *pass) tryAgain(s *Stage, earlier int) {
	p.Ledger.Remove(s.Name)
	s.notBefore = p.Clock + failure.Backoff(earlier)
}

// abandon gives up on what the environment was to become.
func (p *pass) abandon(verdict failure.Verdict) {
	switch {
	case p.Change.undoing():
		verdict.Detail += ", while undoing a change that failed (" + p.Change.Cause + ")"
		p.end(verdict)
	case p.Change.underWay():
		p.rollBack(verdict.Failure)
	default:
		p.end(verdict)
	}
}

// stoppedByOperator ends a request whose job someone stopped on purpose.
func (p *pass) stoppedByOperator(s *Stage, cause failure.Failure) {
	verdict := p.judge(s, cause)
	p.markFailed(s, verdict.Failure)
	p.end(verdict)
}

// end has the environment removed, and its request fail or start over.
func (p *pass) end(verdict failure.Verdict) {
	if p.ending() {
		return
	}
	if p.work.Stopping { // Only what runs on release can fail now, and the removal goes on without it.
		p.giveUpParting(p.Stages[verdict.Stage], verdict.Failure)
		return
	}
	ending := queue.Stop{Outcome: queue.Waiting, Failure: &verdict.Failure, Front: verdict.Class == failure.Restart, Backoff: verdict.Backoff}
	if !startsOver(verdict.Class) {
		ending.Outcome, verdict.Class = queue.Failed, failure.Permanent
	}
	if ending.Front {
		// On the list, it would lose its room to the next request during the pause.
		p.RestartAt, ending.Backoff = p.Clock+ending.Backoff, 0
	}
	p.out.Progress.Stop, p.out.Progress.Reason = ending, verdict.Error()
}

func startsOver(class failure.Class) bool {
	return class == failure.Restart || class == failure.Requeue
}

// ending reports whether the next commit stops the environment.
func (p *pass) ending() bool { return p.out.Progress.Stop.Outcome != "" }
