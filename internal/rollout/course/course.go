// Package course is a rollout's judgement: which request is changed next, what came of
// each change, and when to stop. It does no I/O and is given the time.
package course

import (
	"fmt"
	"maps"
	"slices"
	"time"
)

const (
	// Keep is how long a rollout that has come to rest can still be resumed or undone.
	Keep = 7 * 24 * time.Hour
	// lookAgain is how soon a request of the batch that was not ready for its change is looked at again.
	lookAgain = 2 * time.Second
)

// State is where a rollout stands.
type State string

// The states of a rollout. Only one that is Running or Undoing begins changes.
const (
	Running  State = "running"
	Paused   State = "paused"
	Stopped  State = "stopped" // by itself, for its Reason
	Finished State = "finished"
	Undoing  State = "undoing"
	Undone   State = "undone"
)

// Rules are what a rollout was told when it began.
type Rules struct {
	BatchSize int `json:"batch_size"`
	// MaxRollbacks is the number of changes gone wrong at which it stops.
	MaxRollbacks int `json:"max_rollbacks"`
	// Timeout is how long a batch is waited for after its last change was sent.
	Timeout time.Duration `json:"timeout"`
}

// Course is how far a rollout has come.
type Course struct {
	Rules
	State  State  `json:"state"`
	Reason string `json:"reason,omitempty"`
	// Back is set for good once it has been told to undo.
	Back bool `json:"back,omitempty"`
	// Rollbacks counts the changes that went wrong since it was last told to go on.
	Rollbacks int               `json:"rollbacks,omitempty"`
	Counts    map[ItemState]int `json:"counts"`
	// Batch has the requests that it waits for, until Deadline on the clock that outages stop.
	Batch    []string  `json:"batch,omitempty"`
	Deadline time.Time `json:"deadline,omitzero"`
	// RestingSince is when it last ceased to be Moving.
	RestingSince time.Time `json:"resting_since,omitzero"`
}

// Time is an instant on both clocks.
type Time struct {
	Now time.Time
	// Clock is Now less all outages.
	Clock time.Time
}

// New returns the course of a rollout that has no requests yet.
func New(rules Rules) Course {
	return Course{Rules: rules, State: Running, Counts: map[ItemState]int{}}
}

// Clone returns a copy that shares nothing.
func (c *Course) Clone() Course {
	clone := *c
	clone.Counts, clone.Batch = maps.Clone(c.Counts), slices.Clone(c.Batch)
	return clone
}

// Moving reports whether it may begin changes.
func (c *Course) Moving() bool { return c.State == Running || c.State == Undoing }

// Total counts its requests.
func (c *Course) Total() (total int) {
	for _, n := range c.Counts {
		total += n
	}
	return total
}

// Pause begins no more changes. One that is not moving stays as it is.
func (c *Course) Pause(by string, now time.Time) {
	if c.Moving() {
		c.rest(Paused, "paused by "+by, now)
	}
}

// Stop is for a rollout that cannot go on until someone has looked at it.
func (c *Course) Stop(reason string, now time.Time) {
	if c.Moving() {
		c.rest(Stopped, reason, now)
	}
}

// Resume goes on in the direction that it had, and allows as many rollbacks again.
func (c *Course) Resume() error {
	switch c.State {
	case Finished, Undone:
		return fmt.Errorf("it is %s, so there is nothing to resume; start another for the requests that it left", c.State)
	case Paused, Stopped:
		c.move()
	}
	return nil
}

// Undo turns round, from any state.
func (c *Course) Undo() {
	if c.State != Undoing && c.State != Undone {
		c.Back = true
		c.move()
	}
}

func (c *Course) move() {
	c.State, c.Reason, c.Rollbacks, c.RestingSince = Running, "", 0, time.Time{}
	if c.Back {
		c.State = Undoing
	}
}

func (c *Course) rest(state State, reason string, now time.Time) {
	c.State, c.Reason, c.RestingSince = state, reason, now
}

// Sources are the states of the requests that the next batch is drawn from, in order.
func (c *Course) Sources() []ItemState {
	if c.Back {
		return []ItemState{Overdue, Moved}
	}
	return []ItemState{Pending}
}

// WantsBatch reports whether the last batch is over, and another may begin.
func (c *Course) WantsBatch() bool { return c.Moving() && len(c.Batch) == 0 }

// BeginBatch takes the first requests of the Sources. With none, the rollout has reached its end.
func (c *Course) BeginBatch(items []Item, at Time) {
	for _, item := range items[:min(len(items), c.BatchSize)] {
		c.Batch = append(c.Batch, item.Request)
	}
	switch {
	case len(items) > 0:
		c.Deadline = at.Clock.Add(c.Timeout)
	case c.Back:
		c.rest(Undone, "", at.Now)
	default:
		c.rest(Finished, "", at.Now)
	}
}

// Due is when to look again if no change ends before then. Held says that a request of the batch has not been sent its change.
func (c *Course) Due(held bool, at Time) time.Time {
	switch {
	case c.WantsBatch():
		return at.Now
	case len(c.Batch) == 0:
		return c.RestingSince.Add(Keep)
	case held:
		return at.Now.Add(lookAgain)
	}
	// In an outage the deadline comes no nearer, however near it is.
	return at.Now.Add(max(c.Deadline.Sub(at.Clock), lookAgain))
}

// Expired reports whether it is time to forget the rollout.
func (c *Course) Expired(now time.Time) bool {
	return !c.Moving() && len(c.Batch) == 0 && !now.Before(c.RestingSince.Add(Keep))
}
