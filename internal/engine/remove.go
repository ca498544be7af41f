package engine

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/internal/plan"
	"github.com/usherq/usher/queue"
	"github.com/usherq/usher/stages"
	"github.com/usherq/usher/templates"
)

// errGone ends a worker whose environment has been removed.
var errGone = errors.New("the environment is gone")

// tearDown is one pass over an environment that is stopping.
func (w *worker) tearDown(ctx context.Context) {
	w.next.Stop, w.next.Change, w.Change = queue.Stop{}, nil, nil
	w.removeAll(ctx, w.sorted())
}

func (w *worker) tornDown() bool {
	return !slices.ContainsFunc(w.sorted(), func(s *stage) bool { return !s.absent() })
}

// restarting reports whether the request is going back to the front of the list.
// Its environment keeps its room until then.
func (w *worker) restarting() bool {
	return w.RestartAt > 0 && w.work.Request != nil && w.work.Request.Outcome == queue.Waiting
}

func (w *worker) finish(ctx context.Context) error {
	if err := w.lease.Finish(ctx); err != nil {
		return err
	}
	return errGone
}

// removeAll removes stages, children before their parents, and reports whether
// all are gone.
func (w *worker) removeAll(ctx context.Context, doomed []*stage) bool {
	gone := true
	for _, s := range doomed {
		if s.absent() {
			continue
		}
		if gone = false; w.interrupted() {
			break
		}
		if s.State != stages.StageStopping && !s.busy && !w.needed(s, doomed, map[*stage]bool{}) {
			w.stop(s)
		}
		if s.State == stages.StageStopping {
			w.remove(ctx, s)
		}
	}
	return gone
}

// needed reports whether any of the doomed stages that descend from one is still
// there. Seen keeps a graph that a change has left circular from holding itself up.
func (w *worker) needed(s *stage, doomed []*stage, seen map[*stage]bool) bool {
	seen[s] = true
	return slices.ContainsFunc(w.children(s), func(child *stage) bool {
		if seen[child] || !slices.Contains(doomed, child) {
			return false
		}
		return !child.absent() && !w.descends(s, child, map[*stage]bool{}) || w.needed(child, doomed, seen)
	})
}

func (w *worker) descends(s, ancestor *stage, seen map[*stage]bool) bool {
	seen[ancestor] = true
	return slices.ContainsFunc(w.children(ancestor), func(child *stage) bool {
		return child == s || !seen[child] && w.descends(s, child, seen)
	})
}

func (w *worker) stop(s *stage) {
	w.fire(s, "stop")
	if s.Previous != "" && (!s.Touched || s.Config == "") {
		s.Config = s.Previous // the module must destroy what it made, not what was only planned
	}
	s.Planned, s.Tasks, s.notBefore = !s.Begun, nil, 0
}

// remove takes a stopping stage through the plan for its destruction, the end of
// its tasks in Nomad and its module's Destroy. It never gives up, and reports
// whether the stage is gone.
func (w *worker) remove(ctx context.Context, s *stage) bool {
	if s.busy {
		return false
	}
	if !s.Planned {
		ask(w, s, stages.Destroy, stages.Module.Plan, func(planned stages.Plan, _ stages.Description) {
			w.demand(s, stages.Destroy, plan.Tasks(&templates.Stage{Name: s.Name}, planned, w.Secrets)) // its block may be gone
		})
		return false
	}
	if approved, rejection := w.decided(s); rejection != nil {
		w.spare(s, *rejection)
		return false
	} else if !approved || !w.drained(ctx, s) {
		return false
	}
	if s.Begun {
		ask(w, s, stages.Destroy, stages.Module.Destroy, func(result stages.Result, d stages.Description) { w.takeDestroyed(s, result, d) })
		return false
	}
	w.fire(s, "remove")
	if !w.work.Stopping { // otherwise the record stays as the request's last word
		*s = stage{Name: s.Name, Kind: s.Kind, Parents: s.Parents, State: s.State, Unwanted: s.Unwanted, deferred: s.deferred}
	}
	return true
}

// spare handles a refusal to let a stage be destroyed. A change is undone; in
// the end, the resource is left to its owner.
func (w *worker) spare(s *stage, rejection failure.Failure) {
	if w.Change.underWay() && !w.Change.undoing() {
		w.rollBack(rejection)
		return
	}
	w.emit(queue.EventNotice, queue.EventData{Stage: s.Name, Detail: rejection.Detail + "; the module was not asked to destroy anything"})
	s.Begun, s.Tasks, s.Pending = false, nil, nil
}

// drained takes a stage's groups out of Nomad, and reports whether their tasks have exited.
func (w *worker) drained(ctx context.Context, s *stage) bool {
	if w.Ledger.Has(s.Name) {
		w.Ledger.Remove(s.Name)
		s.Reason = "waiting for its tasks to exit"
		return false
	}
	gone, err := w.Workloads.Gone(ctx, &w.Ledger, s.Name)
	if w.outage = w.outage || err != nil; !gone && cmp.Or(err, w.unsynced) != nil {
		s.Reason = cmp.Or(err, w.unsynced).Error()
	}
	if gone && s.Run != nil {
		s.Run.Endpoints, s.Run.Allocations = nil, nil
	}
	return gone
}

func (w *worker) takeDestroyed(s *stage, result stages.Result, description stages.Description) {
	w.takeRemarks(s, result, description)
	switch result.Status {
	case stages.Done:
		s.Begun = false
	case stages.Working:
		s.Reason, s.notBefore = w.Secrets.Mask(result.Reason), w.Clock+pollAfter(result)
	default:
		s.Reason = "will try again: " + w.Secrets.Mask(failureOf(result).Detail)
		s.notBefore = w.Clock + failure.Backoff(s.Tries)
		s.Tries++
	}
}
