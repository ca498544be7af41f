package queue

import (
	"context"
	"encoding/json"
	"time"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/internal/base/backstage"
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
	// Failure is what made the change roll back, with the failed run's last lines.
	Failure *failure.Failure `json:"failure,omitempty"`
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

type changeArgs struct {
	ID        string `json:"id"`
	Change    string `json:"change"`
	IfChanges *int   `json:"if_changes,omitempty"`

	IfState string                  `json:"if_state,omitempty"`
	Rollout *backstage.RolloutWrite `json:"rollout,omitempty"`
}

type planArgs struct {
	ID      string  `json:"id"`
	JSON    *string `json:"json,omitempty"`
	TTL     int64   `json:"ttl,omitempty"`
	Request string  `json:"request,omitempty"`
}

var (
	changeScript = newScript[changeArgs, Request]("change")
	planScript   = newScript[planArgs, string]("plan")
)

// Change edits a waiting request in place, or queues a change for a live one in
// place of any that is queued. It returns the request and the change's ID, or
// ErrEnded.
func (q *Queue) Change(ctx context.Context, id string, options ChangeOptions) (Request, string, error) {
	change := Change{ID: newID(), Spec: options.Spec, Replace: options.Replace}
	request, err := changeScript.run(ctx, q, changeArgs{ID: id, Change: encodeJSON(change), IfChanges: options.IfChanges})
	return request, change.ID, err
}

// SavePlan keeps the plan of a change for a day, and returns its ID. If the plan is an
// object whose "request" is an ID, it counts towards what that request's owner stores.
func (q *Queue) SavePlan(ctx context.Context, plan json.RawMessage) (string, error) {
	var of struct{ Request string }
	_ = json.Unmarshal(plan, &of) // Any other plan counts for nobody.
	args := planArgs{ID: newID(), JSON: new(string(plan)), TTL: keepPlan.Milliseconds(), Request: of.Request}
	return args.ID, planScript.do(ctx, q, args)
}

// Plan returns what SavePlan was given.
func (q *Queue) Plan(ctx context.Context, id string) (json.RawMessage, error) {
	plan, err := planScript.run(ctx, q, planArgs{ID: id})
	return json.RawMessage(plan), err
}
