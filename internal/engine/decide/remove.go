package decide

import (
	"cmp"
	"slices"
	"strings"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/internal/authoring/plan"
	"github.com/usherq/usher/queue"
	"github.com/usherq/usher/stages"
	"github.com/usherq/usher/templates"
)

// tearDown is one pass over an environment that is being removed.
func (p *pass) tearDown() {
	p.dropIntentions()
	p.finishIf(p.runOnRelease() && p.removeAll(p.Sorted()))
}

// dropIntentions forgets what a stop has overtaken.
func (p *pass) dropIntentions() {
	p.out.Progress.Stop, p.out.Progress.Change, p.Change = queue.Stop{}, nil, nil
	p.chooseTemplate()
}

func (p *pass) finishIf(gone bool) {
	p.out.Finish = gone && !p.Ledger.Dirty() && (!p.restarting() || p.due(p.RestartAt))
}

// restarting reports whether the request is going back to the front of the list.
// Its environment keeps its room until then.
func (p *pass) restarting() bool {
	return p.RestartAt > 0 && p.work.Request != nil && p.work.Request.Outcome == queue.Waiting
}

// removeAll removes stages, children before their parents, and reports whether
// all are gone.
func (p *pass) removeAll(doomed []*Stage) bool {
	gone := true
	for _, s := range doomed {
		if s.Absent() {
			continue
		}
		gone = false
		if p.interrupted() {
			break
		}
		if !s.stopping() && !s.busy && !p.needed(s, doomed, map[*Stage]bool{}) {
			p.stop(s)
		}
		if s.stopping() {
			p.remove(s)
		}
	}
	return gone
}

// needed reports whether any of the doomed stages that descend from one is still
// there. Seen keeps a graph that a change has left circular from holding itself up.
func (p *pass) needed(s *Stage, doomed []*Stage, seen map[*Stage]bool) bool {
	seen[s] = true
	return slices.ContainsFunc(p.children(s), func(child *Stage) bool {
		if seen[child] || !slices.Contains(doomed, child) {
			return false
		}
		return !child.Absent() && !p.descends(s, child, map[*Stage]bool{}) || p.needed(child, doomed, seen)
	})
}

func (p *pass) stop(s *Stage) {
	p.fire(s, stop)
	if s.Previous != "" && (!s.touched() || s.Config == "") {
		s.Config = s.Previous // the module must destroy what it made, not what was only planned
	}
	s.Approvals, s.notBefore, s.Parting = nil, 0, false
	if !s.mayExist() {
		p.fire(s, approve)
	}
}

// remove takes a stopping stage through the plan for its destruction, the end of
// its tasks in Nomad and its module's Destroy. It never gives up, and reports
// whether the stage is gone.
func (p *pass) remove(s *Stage) bool {
	if s.busy {
		return false
	}
	if s.Phase == PlanningRemoval {
		p.ask(nil, s, Plan)
	}
	if s.Phase == ApprovingRemoval {
		if rejection := p.awaitApprovals(s); rejection != nil {
			p.spare(s, *rejection)
		}
	}
	if s.Phase == Draining && p.empty(s) {
		p.fire(s, drain)
	}
	if s.Phase != Destroying {
		return false
	}
	if s.mayExist() {
		p.ask(nil, s, Destroy)
		return false
	}
	p.fire(s, remove)
	if !p.work.Stopping || GoesToSleep(p.work) { // otherwise the record stays as the request's last word
		*s = Stage{Name: s.Name, Kind: s.Kind, Parents: s.Parents, Phase: s.Phase, Unwanted: s.Unwanted, deferred: s.deferred}
	}
	return true
}

func (p *pass) takeRemovalPlan(s *Stage, planned stages.Plan) {
	p.demandApprovals(s, stages.Destroy, plan.Tasks(&templates.Stage{Name: s.Name}, planned, p.Secrets)) // Its block may be gone.
}

// spare handles a refusal to let a stage be destroyed. A change is undone; in
// the end, the resource is left to its owner.
func (p *pass) spare(s *Stage, rejection failure.Failure) {
	if p.tryingChange() {
		p.rollBack(rejection)
		return
	}
	p.emit(queue.EventNotice, queue.EventData{Stage: s.Name, Detail: rejection.Detail + "; the module was not asked to destroy anything"})
	s.Approvals, s.Pending = nil, nil
	s.noteResource(letGo)
	p.fire(s, approve)
}

// empty takes a stage's groups out of Nomad, and reports whether their tasks have exited.
func (p *pass) empty(s *Stage) bool {
	exit, asked := p.in.Exits[s.Name]
	p.out.Outage = p.out.Outage || exit.Err != nil
	switch {
	case p.Ledger.Has(s.Name) && p.isSpent(s):
		p.Ledger.Discard(s.Name)
	case p.Ledger.Has(s.Name):
		p.Ledger.Remove(s.Name)
		s.Reason = "waiting for its tasks to exit"
	case p.uncollected(exit.Emptied...):
		s.Reason = "keeping its logs"
	case len(exit.Emptied) > 0:
		p.Ledger.Purge(exit.Emptied...)
	case exit.Done || !p.Ledger.MayRun(s.Name):
		if s.Run != nil {
			s.Run.Endpoints, s.Run.Allocations = nil, nil
		}
		return true
	case !asked:
		p.out.Wake = 0
	case cmp.Or(exit.Err, p.in.Unsynced) != nil:
		s.Reason = cmp.Or(exit.Err, p.in.Unsynced).Error()
	case len(exit.Nodes) > 0:
		s.Reason = "waiting for its tasks to exit on node " + strings.Join(exit.Nodes, ", ")
	}
	return false
}

func (p *pass) takeDestroyed(s *Stage, result stages.Result, description stages.Description) {
	p.takeRemarks(s, result, description)
	switch result.Status {
	case stages.Done:
		s.noteResource(letGo)
	case stages.Working:
		s.Reason, s.notBefore = p.quote(result.Reason), p.Clock+pollAfter(result)
	default:
		s.Reason = "will try again: " + p.quote(failureOf(result).Detail)
		s.notBefore = p.Clock + failure.Backoff(s.Tries)
		s.Tries++
	}
}
