package wire

import (
	"encoding/json"

	"github.com/usherq/usher/queue"
)

// Approval is a task, with what an approver needs to know of its request.
type Approval struct {
	queue.Task
	Owner    string          `json:"owner"`
	Name     string          `json:"name,omitempty"`
	Template string          `json:"template"`
	Revision int             `json:"revision"`
	Inputs   json.RawMessage `json:"inputs,omitempty" doc:"Sensitive values are masked."`
	// Awaiting is empty once the task is decided or overtaken.
	Awaiting  []string          `json:"awaiting,omitempty" doc:"The groups that have yet to approve."`
	CanDecide bool              `json:"can_decide" doc:"Whether the caller speaks for one of those."`
	SpeaksFor []string          `json:"speaks_for,omitempty" doc:"Those that the caller speaks for."`
	Entered   map[string]string `json:"entered,omitempty" doc:"The values that approvers have entered so far. A later one cannot replace them."`
	Seen      string            `json:"seen,omitempty" doc:"Stands for the open task as it is shown here. Send it back with the decision."`
}

// Approvals is a page of tasks.
type Approvals struct {
	Total       int        `json:"total" doc:"How many there are for the caller, on all pages."`
	Approximate bool       `json:"approximate,omitempty" doc:"Too many tasks are open to look through: total is an upper bound."`
	Items       []Approval `json:"items"`
	Next        string     `json:"next"`
}

// Decision is the body of an approval or a rejection.
type Decision struct {
	Task    string            `json:"task,omitempty" doc:"A task's ID, or a stage. By default, every open task that the caller can decide."`
	Groups  []string          `json:"groups,omitempty" doc:"The groups to speak for. By default, all of the caller's that the task awaits."`
	Seen    []string          `json:"seen,omitempty" maxItems:"1000" doc:"The seen of each task, as the approver read it. The answer is 409 if a task to be decided has another."`
	Comment string            `json:"comment,omitempty" maxLength:"2000"`
	Values  map[string]string `json:"values,omitempty" doc:"Values for the task's fields. They are on record, so not secret."`
}
