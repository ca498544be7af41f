package engine

import (
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"slices"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/queue"
	"github.com/usherq/usher/stages"
)

// awaitingApproval is the reason of the pause while a task is open.
const awaitingApproval = "approval"

// demand notes that a stage's action is planned, and waits for these tasks.
func (w *worker) demand(s *stage, action stages.Action, tasks []queue.Task) {
	s.Planned, s.Tasks, s.Pending, s.Reason = true, nil, nil, ""
	if w.Change.undoing() && action != stages.Destroy {
		if decisions, approved := w.Change.Decisions[s.Name]; approved {
			s.Decisions = decisions // the way back was approved when it was the way forward
			return
		}
	}
	if w.work.Request == nil {
		return // a pool's member that nobody took has served nobody, and there is nobody to ask
	}
	for _, task := range tasks {
		task.Request, task.Action, task.Occasion = w.work.Request.ID, string(action), w.occasion(s, action)
		s.Tasks = append(s.Tasks, task)
	}
}

// occasion is empty on the way to the claim, so that an approval given before
// admission, or before a restart, is found again.
func (w *worker) occasion(s *stage, action stages.Action) string {
	if action == stages.Create && !w.claimed() {
		return ""
	}
	about := w.lease.Environment + s.Config
	if w.Change != nil {
		about += w.Change.ID + string(w.Change.Phase)
	}
	sum := sha256.Sum256([]byte(about))
	return hex.EncodeToString(sum[:6])
}

// decided reports whether all of a stage's tasks are approved, or why one was
// not. It asks for those that are open.
func (w *worker) decided(s *stage) (approved bool, rejection *failure.Failure) {
	if len(s.Tasks) == 0 {
		return true, nil
	}
	var open []queue.Task
	decisions := map[string]stages.Decision{}
	for _, task := range s.Tasks {
		if i := slices.IndexFunc(w.work.Tasks, func(t queue.Task) bool { return t.ID == task.Identity() }); i >= 0 {
			task = w.work.Tasks[i]
		}
		switch task.State {
		case queue.TaskRejected:
			return false, task.Rejection()
		case queue.TaskApproved:
			decisions[task.Key] = decisionOf(task)
		default:
			open = append(open, task)
		}
	}
	if len(open) > 0 {
		w.next.Tasks = append(w.next.Tasks, open...)
		s.Reason = queue.Awaiting(open)
		s.Pending = &failure.Failure{Class: failure.Pending, Reason: awaitingApproval, Stage: s.Name, Detail: s.Reason}
		return false, nil
	}
	s.Decisions, s.Tasks, s.Pending, s.Reason = decisions, nil, nil, ""
	s.Began = w.Clock
	return true, nil
}

func decisionOf(task queue.Task) stages.Decision {
	decision := stages.Decision{By: map[string]string{}, Values: map[string]string{}}
	for _, vote := range task.Votes {
		for _, group := range vote.Groups {
			decision.By[group] = vote.By
		}
		maps.Copy(decision.Values, vote.Values)
	}
	return decision
}
