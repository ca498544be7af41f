package decide

import (
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"slices"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/internal/base/backstage"
	"github.com/usherq/usher/queue"
	"github.com/usherq/usher/stages"
)

// awaitingApproval is the reason of the pause while a task is open.
const awaitingApproval = "approval"

// demandApprovals takes a stage on from its plan, to wait for these tasks if there are any.
func (p *pass) demandApprovals(s *Stage, action stages.Action, tasks []queue.Task) {
	s.Approvals, s.Pending, s.Reason = nil, nil, ""
	if decisions, approved := p.Change.approvedBefore(s); approved && action != stages.Destroy {
		s.Decisions, tasks = decisions, nil // The way back was approved when it was the way forward.
	}
	// A pool's member that nobody took has served nobody, and there is nobody to ask.
	if len(tasks) == 0 || p.inPool() {
		s.Outdated = s.Outdated && p.Change.undoing()
		p.fire(s, approve)
		return
	}
	for _, task := range tasks {
		task.Request, task.Action, task.Occasion = p.work.Request.ID, string(action), p.occasion(s, action)
		s.Approvals = append(s.Approvals, task)
	}
	p.fire(s, askApproval)
}

// occasion is the request's own on the way to the claim, so that an approval given before
// admission, or before a restart, is found again.
func (p *pass) occasion(s *Stage, action stages.Action) string {
	own := backstage.OccasionOf(p.work.Request)
	if action == stages.Create && !p.claimed() {
		return own
	}
	about := p.Ledger.Environment + s.Config + own
	if p.Change != nil {
		about += p.Change.ID + string(p.Change.State)
	}
	sum := sha256.Sum256([]byte(about))
	return hex.EncodeToString(sum[:6])
}

// awaitApprovals asks for the approvals that are open, and takes the stage on once
// all are given. It returns the reason if one was refused.
func (p *pass) awaitApprovals(s *Stage) (rejection *failure.Failure) {
	var open []queue.Task
	decisions := map[string]stages.Decision{}
	for _, task := range s.Approvals {
		if i := slices.IndexFunc(p.work.Tasks, func(t queue.Task) bool { return t.ID == task.Identity() }); i >= 0 {
			task = p.work.Tasks[i]
		}
		switch task.State {
		case queue.TaskRejected:
			return task.Rejection()
		case queue.TaskApproved:
			decisions[task.Key] = decisionOf(task)
		default:
			open = append(open, task)
		}
	}
	if len(open) > 0 {
		p.out.Progress.Tasks = append(p.out.Progress.Tasks, open...)
		s.Reason = queue.Awaiting(open)
		s.Pending = &failure.Failure{Class: failure.Pending, Reason: awaitingApproval, Stage: s.Name, Detail: s.Reason}
		return nil
	}
	s.Decisions, s.Approvals, s.Pending, s.Reason = decisions, nil, nil, ""
	s.AppliedAt, s.Outdated = p.Clock, p.hasOtherQueued()
	p.fire(s, approve)
	return nil
}

// hasOtherQueued reports whether a change is queued that wants other inputs or revisions than those in hand.
func (p *pass) hasOtherQueued() bool {
	request := p.work.Request
	return request != nil && request.Queued != nil && (request.Queued.Pins != p.spec.Pins || request.Queued.Inputs != p.spec.Inputs)
}

// askAgain has the change in hand plan the stages anew whose approval was given for what came before it.
// One with a workload is left out, since that would be replaced.
func (p *pass) askAgain() {
	for _, s := range p.Sorted() {
		if s.Outdated && s.Run == nil && !slices.Contains(p.Change.Drifted, s.Name) {
			p.Change.Drifted = append(p.Change.Drifted, s.Name)
		}
	}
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
