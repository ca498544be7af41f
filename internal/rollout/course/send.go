package course

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/usherq/usher/queue"
)

const hasEnded = "the request has ended"

// Sight is a request as it is now.
type Sight struct {
	// Request is nil once it is forgotten.
	Request *queue.Request
	// Batch says that all its jobs are batches.
	Batch bool
}

// Unchangeable says why no rollout applies to a request, if so.
func (s Sight) Unchangeable() string {
	switch r := s.Request; {
	case r == nil || r.Ending():
		return hasEnded
	case r.Members != nil || r.Parent != "":
		return "an array and its members cannot be changed"
	case r.Environment != "" && r.State != queue.Claimed && s.Batch:
		// It is never claimed, and if it failed with a change queued it would run again.
		return "its batch has started, and runs to its end as it is"
	}
	return ""
}

// Consider looks at a request of the batch that has not been sent its change, and reports whether
// to send that now. If not, the request has either left the batch, or is held there for another look.
func (c *Course) Consider(item *Item, sight Sight, at Time) (send bool) {
	if !c.Moving() || !slices.Contains(c.Sources(), item.State) {
		c.leaveBatch(item)
		return false
	}
	if why := sight.Unchangeable(); why != "" {
		c.Skip(item, why)
		return false
	}
	r := sight.Request
	// A change would take the place of one that is queued, or build on one that may yet be rolled back.
	another := func(change *queue.Change) bool { return change != nil && !item.owns(change) }
	busy := another(r.Queued) || another(r.Changing)
	switch {
	case busy && at.Clock.Before(c.Deadline): // It is held.
	case busy:
		c.Refuse(item, fmt.Sprintf("another change was still under way after %s", c.Timeout))
	case c.Back && r.Newest().Pool() != item.Gave:
		c.Skip(item, "it has been changed since the rollout moved it")
	case !c.Back && r.Pins != item.From && r.Pins != item.Toward:
		c.Skip(item, fmt.Sprintf("it has been moved to %s:%d since the rollout began", r.Template, r.Revision))
	default:
		return true
	}
	return false
}

// Send notes that a request is sent a change. The batch's time begins again.
func (c *Course) Send(item *Item, change queue.Change, at Time) {
	state := Changing
	if c.Back {
		state = Reverting
	}
	c.set(item, state, "")
	item.Change, item.Counted, item.Gave, c.Deadline = change.ID, false, change.Pool(), at.Clock.Add(c.Timeout)
}

// Skip leaves a request alone.
func (c *Course) Skip(item *Item, why string) {
	c.set(item, Skipped, why)
	item.Change = ""
}

// Refuse notes that a request cannot be sent its change. That says nothing about the others, so it is no rollback.
func (c *Course) Refuse(item *Item, why string) {
	state := Refused
	if c.Back {
		state = NotReverted
	}
	c.set(item, state, why)
	item.Change = ""
}

// WaitsFor says what a request of the batch, or one that is overdue, is waiting for.
func WaitsFor(item Item, r *queue.Request) string {
	switch {
	case item.owns(r.Changing) && r.Change != nil && r.Change.State == queue.ChangeRollingBack:
		return "it is rolling back: " + r.Change.Detail
	case item.owns(r.Changing):
		return cmp.Or(r.Reason, "its change is being applied")
	case r.Changing != nil || r.Queued != nil && !item.owns(r.Queued):
		return "another change is under way"
	case r.Queued != nil && r.State != queue.Claimed:
		return fmt.Sprintf("its change is queued while it is %s: %s", r.State, cmp.Or(r.Reason, "it is not claimed yet"))
	}
	return ""
}
