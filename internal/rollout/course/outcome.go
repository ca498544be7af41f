package course

import (
	"cmp"
	"fmt"

	"github.com/usherq/usher/queue"
)

// Follow looks at a request that may have been sent a change, with the reports that have come
// for it. The request is nil once it is forgotten.
func (c *Course) Follow(item *Item, r *queue.Request, reports []queue.ChangeReport, at Time) {
	if item.Change == "" {
		return
	}
	for _, report := range reports {
		if report.ID == item.Change {
			c.conclude(item, r, report, at)
			return
		}
	}
	switch {
	// A replica of an older release sends no report, and one may also have come since they were read.
	case r != nil && r.Change != nil && r.Change.ID == item.Change && r.Change.Over():
		c.conclude(item, r, *r.Change, at)
	case !item.Sent() || at.Clock.Before(c.Deadline):
	case r != nil && (item.owns(r.Changing) || item.owns(r.Queued)):
		c.stopWaiting(item, r, item.owns(r.Changing), at)
	case r != nil && r.Pool() == item.Gave:
		c.conclude(item, r, queue.ChangeReport{State: queue.ChangeApplied}, at)
	default:
		c.conclude(item, r, queue.ChangeReport{State: queue.ChangeSuperseded}, at)
	}
}

// stopWaiting lets the batch end without a change. One that has not even begun is no mark against the revision.
func (c *Course) stopWaiting(item *Item, r *queue.Request, begun bool, at Time) {
	state, back := Overdue, item.goesBack()
	if back {
		state = NotReverted
	}
	c.set(item, state, fmt.Sprintf("not done after %s: %s", c.Timeout, cmp.Or(WaitsFor(*item, r), "its change is queued")))
	if begun {
		c.count(item, back, at)
	}
}

func (c *Course) conclude(item *Item, r *queue.Request, report queue.ChangeReport, at Time) {
	back := item.goesBack()
	item.Change = ""
	released := r == nil || r.Ending() && r.State != queue.Failed && r.Outcome != queue.Failed
	switch {
	case report.State == queue.ChangeApplied && back:
		c.set(item, Reverted, "")
	case report.State == queue.ChangeApplied:
		c.set(item, Moved, "")
	case released && report.Failure == nil:
		c.set(item, Skipped, hasEnded)
	case report.State == queue.ChangeSuperseded:
		c.set(item, Skipped, "another change took the place of the rollout's")
	default:
		state, detail := Failed, report.Detail
		if back {
			state = NotReverted
		} else if report.State == queue.ChangeRolledBack {
			state = RolledBack
		}
		if report.Failure != nil && report.State == queue.ChangeFailed {
			detail += ", after " + report.Failure.Error()
		}
		c.set(item, state, detail)
		c.count(item, back, at)
	}
}

// count notes that a change went wrong, and stops at the limit. What went wrong on the way out does not stop the way back.
func (c *Course) count(item *Item, back bool, at Time) {
	if item.Counted || back != c.Back {
		return
	}
	item.Counted = true
	if c.Rollbacks++; c.Rollbacks >= c.MaxRollbacks {
		c.Stop(fmt.Sprintf("its limit of rollbacks, %d, was reached at request %s: %s", c.MaxRollbacks, item.Request, item.Detail), at.Now)
	}
}
