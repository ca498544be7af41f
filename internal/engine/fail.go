package engine

import (
	"cmp"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/queue"
	"github.com/usherq/usher/stages"
	"github.com/usherq/usher/templates"
)

// fail pauses a stage or gives up on this try at it, as the failure's class says.
func (w *worker) fail(def *templates.Stage, s *stage, cause failure.Failure) {
	verdict := w.judge(s, cause)
	if verdict.Class != failure.Pending {
		w.giveUp(def, s, verdict)
		return
	}
	if w.claimed() && w.Change == nil && !w.Degraded {
		w.markDegraded(s, verdict.Failure)
	}
	s.Pending, s.Reason = &verdict.Failure, verdict.Detail
}

// conclusive is fail for what no pause can mend, such as a deadline that has passed.
func (w *worker) conclusive(def *templates.Stage, s *stage, cause failure.Failure) {
	verdict := w.judge(s, cause)
	if verdict.Class == failure.Pending {
		verdict.Class = failure.Permanent
	}
	w.giveUp(def, s, verdict)
}

// judge applies the template's rules, which hold until the claim.
func (w *worker) judge(s *stage, cause failure.Failure) failure.Verdict {
	cause.Stage, cause.Reason = s.Name, cmp.Or(cause.Reason, "module_failed")
	cause = w.Secrets.MaskFailure(cause)
	if w.inPool() || w.claimed() {
		if cause.Class != failure.Pending {
			cause.Class = failure.Permanent
		}
		return failure.Verdict{Failure: cause}
	}
	return failure.Decide(cause, w.template.OnFailure, w.work.Request.Attempts)
}

// giveUp fails a stage, and chooses the least that must follow from that.
func (w *worker) giveUp(def *templates.Stage, s *stage, verdict failure.Verdict) {
	w.markFailed(s, verdict.Failure)
	own := verdict.Class == failure.Permanent // the stage's fault, and not the cluster's
	switch {
	case s.Overtaken:
	case own && s.Tries < def.Retries && verdict.Reason != failure.Rejected:
		w.tryAgain(s, s.Tries)
		s.Tries++
	case own && def.HasFallBack:
		s.Handled = true
		w.Ledger.Remove(s.Name)
	case w.claimed() && !w.Change.underWay():
		if w.spendRepair(s, verdict.Failure) {
			w.tryAgain(s, len(w.Repairs)-1)
		}
	default:
		w.abandon(verdict)
	}
}

func (w *worker) markFailed(s *stage, f failure.Failure) {
	s.Failure = &f
	if s.State != stages.StageFailed {
		w.fire(s, "fail")
	}
	s.Reason, s.Tasks = f.Detail, nil
}

// tryAgain leaves a failed stage for the next pass to begin, with new allocations.
func (w *worker) tryAgain(s *stage, earlier int) {
	w.Ledger.Remove(s.Name)
	s.notBefore = w.Clock + failure.Backoff(earlier)
}

// abandon gives up on what the environment was to become.
func (w *worker) abandon(verdict failure.Verdict) {
	switch {
	case w.Change.undoing():
		verdict.Detail += ", while undoing a change that failed (" + w.Change.Cause + ")"
		w.end(verdict)
	case w.Change.underWay():
		w.rollBack(verdict.Failure)
	default:
		w.end(verdict)
	}
}

// stoppedByOperator ends a request whose job someone stopped on purpose.
func (w *worker) stoppedByOperator(s *stage, cause failure.Failure) {
	verdict := w.judge(s, cause)
	w.markFailed(s, verdict.Failure)
	w.end(verdict)
}

// end has the environment removed, and its request fail or start over.
func (w *worker) end(verdict failure.Verdict) {
	if w.ending() {
		return
	}
	stop := queue.Stop{Outcome: queue.Waiting, Failure: &verdict.Failure, Front: verdict.Class == failure.Restart, Backoff: verdict.Backoff}
	if verdict.Class != failure.Restart && verdict.Class != failure.Requeue {
		stop.Outcome, verdict.Class = queue.Failed, failure.Permanent
	}
	if stop.Front {
		// On the list, it would lose its room to the next request during the pause.
		w.RestartAt, stop.Backoff = w.Clock+stop.Backoff, 0
	}
	w.log.Info("stopping an environment", "template", w.work.Template, "class", verdict.Class, "reason", verdict.Reason, "detail", verdict.Error())
	w.next.Stop, w.next.Reason = stop, verdict.Error()
}

// ending reports whether the next commit stops the environment.
func (w *worker) ending() bool { return w.next.Stop.Outcome != "" }
