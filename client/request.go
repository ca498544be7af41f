package client

import (
	"fmt"
	"time"

	"github.com/usherq/usher/failure"
)

// State is where a request stands.
type State string

// The states of a request. The last three are its ends.
const (
	Waiting   State = "waiting"
	Starting  State = "starting"
	Pending   State = "pending"
	Claimed   State = "claimed"
	Stopping  State = "stopping"
	Asleep    State = "asleep"
	Released  State = "released"
	Completed State = "completed"
	Failed    State = "failed"
)

func (s State) ended() bool { return s == Released || s == Completed || s == Failed }

// settled reports whether a request stays so until something is done to it.
func (s State) settled() bool { return s == Claimed || s == Asleep || s.ended() }

// Request is a request for an environment, as it stood when it was read.
// [Client.Do] can read the fields of the API that are not here.
type Request struct {
	ID       string            `json:"id"`
	Name     string            `json:"name,omitempty"`
	Owner    string            `json:"owner"`
	Template string            `json:"template"`
	Revision int               `json:"revision"`
	Inputs   map[string]any    `json:"inputs,omitempty"`
	Labels   map[string]string `json:"labels,omitempty"`
	Priority int               `json:"priority"`

	State State `json:"state"`
	// Reason is what it is waiting for, or why it ended.
	Reason string `json:"reason,omitempty"`
	// Position is its place in the waiting list; 1 is next.
	Position int `json:"position,omitempty"`
	// Degraded says that it is claimed, and that a stage is being repaired.
	Degraded bool `json:"degraded,omitempty"`
	// Warnings says what it asked for that has no effect.
	Warnings []string         `json:"warnings,omitempty"`
	Failure  *failure.Failure `json:"failure,omitempty"`
	// Members is set for an array, and Index for a member of one.
	Members *Members `json:"members,omitempty"`
	Index   int      `json:"index,omitempty"`

	// Outputs are the template's. A sensitive one is masked; see [Client.Reveal].
	Outputs map[string]any `json:"outputs,omitempty"`
	// Results has, by stage, what its batch wrote to $USHER_RESULT.
	Results map[string]any `json:"results,omitempty"`

	CreatedAt time.Time `json:"created_at"`
	ClaimedAt time.Time `json:"claimed_at,omitzero"`
	ExpiresAt time.Time `json:"expires_at,omitzero"`
	EndedAt   time.Time `json:"ended_at,omitzero"`
	// LastEvent is where to [Client.Follow] it from, to miss nothing.
	LastEvent string `json:"last_event"`
}

// Members counts an array's members.
type Members struct {
	Total     int `json:"total"`
	Waiting   int `json:"waiting"`
	Running   int `json:"running"`
	Completed int `json:"completed"`
	Failed    int `json:"failed"`
	Released  int `json:"released"`
}

// verdict is the error, if any, for one who has waited until the request is settled.
func (r *Request) verdict() error {
	switch {
	case r.State == Failed && r.Failure != nil:
		return fmt.Errorf("%w: %s failed: %w", ErrEnded, r.ID, r.Failure)
	case r.State == Failed || r.State == Released:
		return fmt.Errorf("%w: %s is %s: %s", ErrEnded, r.ID, r.State, r.Reason)
	case r.State == Asleep && r.Failure != nil:
		return fmt.Errorf("%w: request %s could not be woken, and is asleep again: %w", ErrNotApplied, r.ID, r.Failure)
	}
	return nil
}
