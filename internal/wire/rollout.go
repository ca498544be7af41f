package wire

import (
	"encoding/json"
	"time"
)

// RolloutOrder is the body of POST /rollouts and of POST /rollouts/plans.
type RolloutOrder struct {
	Template string                     `json:"template" maxLength:"300" doc:"The revision to move to: name:7 or name:stable."`
	Pins     string                     `json:"pins,omitempty" maxLength:"10000" doc:"As a page of plans gave them. If the template now resolves to others, the call is refused."`
	Inputs   map[string]json.RawMessage `json:"inputs,omitempty" doc:"Given to every request. Others keep their values; null is the default."`

	From   string            `json:"from,omitempty" maxLength:"300" doc:"Only requests of this template, as name or name:revision. By default, any revision of the one moved to."`
	Owner  string            `json:"owner,omitempty" maxLength:"255" doc:"Only this owner's requests."`
	Labels map[string]string `json:"labels,omitempty" doc:"Only requests with all of these."`

	BatchSize    int    `json:"batch_size,omitempty" minimum:"1" maximum:"100" doc:"How many requests are changed at once; 5 by default."`
	MaxRollbacks int    `json:"max_rollbacks,omitempty" minimum:"1" doc:"It stops once so many changes have rolled back, failed or run out of time; 1 by default."`
	BatchTimeout Scalar `json:"batch_timeout,omitempty" doc:"How long a batch is waited for; 15m by default."`
}

// Rollout is a rollout as operators see it.
type Rollout struct {
	ID       string `json:"id"`
	Template string `json:"template" doc:"The revision that it moves to."`
	State    string `json:"state" enum:"running,paused,stopped,finished,undoing,undone"`
	Reason   string `json:"reason,omitempty" doc:"Why it is paused or stopped."`
	Undo     bool   `json:"undo,omitempty" doc:"It has been told to undo, and goes back when it is resumed."`
	Version  string `json:"version" doc:"Another whenever it moves on; see ?after."`
	Edition  string `json:"edition" doc:"It changes when the rollout halts, goes on or turns round. See if_edition."`

	From   string            `json:"from"`
	Owner  string            `json:"owner,omitempty"`
	Labels map[string]string `json:"labels,omitempty"`
	Inputs []string          `json:"inputs,omitempty" doc:"The names of the inputs that it gives. Their values are never shown."`

	BatchSize    int    `json:"batch_size"`
	MaxRollbacks int    `json:"max_rollbacks"`
	BatchTimeout string `json:"batch_timeout"`

	Selecting bool             `json:"selecting,omitempty" doc:"It has not found all its requests yet."`
	Total     int              `json:"total"`
	Counts    map[string]int   `json:"counts" doc:"Its requests by their state in it."`
	InBatch   int              `json:"in_batch" doc:"How many requests it is waiting for."`
	Batch     []RolloutRequest `json:"batch,omitempty" doc:"The first ten of those, each with what it waits for. Only a GET of one rollout has them."`

	By        string    `json:"by"`
	CreatedAt time.Time `json:"created_at"`
	KeptUntil time.Time `json:"kept_until,omitzero" doc:"When it is forgotten, unless it is resumed or undone."`
}

// RolloutRequest is where one request stands in a rollout.
type RolloutRequest struct {
	Request string `json:"request"`
	Name    string `json:"name,omitempty"`
	Owner   string `json:"owner"`
	From    string `json:"from" doc:"The template and revision that it had when it was selected."`
	State   string `json:"state" enum:"pending,changing,overdue,moved,rolled_back,failed,refused,skipped,reverting,reverted,not_reverted"`
	Detail  string `json:"detail,omitempty"`
}

// RolloutPage is part of a list of rollouts.
type RolloutPage struct {
	Items []Rollout `json:"items"`
	Next  string    `json:"next" doc:"The cursor of the next page; empty on the last."`
}

// RolloutRequestPage is part of a rollout's requests.
type RolloutRequestPage struct {
	Items []RolloutRequest `json:"items"`
	Next  string           `json:"next" doc:"The cursor of the next page; empty on the last."`
}
