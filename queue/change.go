package queue

import (
	"context"
	"encoding/json"
	"time"
)

// The states of a change.
const (
	ChangeQueued      = "queued"
	ChangeSuperseded  = "superseded" // a newer one took its place in the queue
	ChangeApplying    = "applying"
	ChangeApplied     = "applied"
	ChangeRollingBack = "rolling_back"
	ChangeRolledBack  = "rolled_back"
	ChangeFailed      = "failed" // it was refused, or the request ended
)

// Change is a new template or new inputs for a request.
type Change struct {
	ID string `json:"id"`
	Spec
	// Replace names stages to destroy and create again even if they are the same.
	Replace []string `json:"replace,omitempty"`
}

// ChangeReport says how far a change has come. Each is also an event.
type ChangeReport struct {
	ID     string `json:"id"`
	State  string `json:"state"`
	Detail string `json:"detail,omitempty"`
}

// Over reports whether nothing more will be heard of the change.
func (c ChangeReport) Over() bool {
	return c.State != ChangeQueued && c.State != ChangeApplying && c.State != ChangeRollingBack
}

// ChangeOptions says what a request becomes.
type ChangeOptions struct {
	Spec
	Replace []string
	// IfChanges makes the call fail with ErrStale unless Request.Changes is this.
	IfChanges *int
}

const keepPlan = 24 * time.Hour

var (
	changeScript = newScript("change")
	planScript   = newScript("plan")
)

// Change edits a waiting request in place, or queues a change for a live one in
// place of any that is queued. It returns the request and the change's ID, or
// ErrEnded.
func (q *Queue) Change(ctx context.Context, id string, options ChangeOptions) (Request, string, error) {
	change := Change{ID: newID(), Spec: options.Spec, Replace: options.Replace}
	arg := with(args{"id": id, "change": encode(change)}, "if_changes", options.IfChanges)
	request, err := requestReply(q.run(ctx, changeScript, arg))
	return request, change.ID, err
}

// SavePlan keeps the plan of a change for a day, and returns its ID.
func (q *Queue) SavePlan(ctx context.Context, plan json.RawMessage) (string, error) {
	id := newID()
	return id, q.run(ctx, planScript, args{"id": id, "json": string(plan), "ttl": keepPlan.Milliseconds()}).Err()
}

// Plan returns what SavePlan was given.
func (q *Queue) Plan(ctx context.Context, id string) (json.RawMessage, error) {
	plan, err := q.run(ctx, planScript, args{"id": id}).Text()
	return json.RawMessage(plan), err
}
