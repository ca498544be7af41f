package queue

import (
	"cmp"
	"context"
	"time"

	"github.com/usherq/usher/internal/base/backstage"
)

type releaseArgs struct {
	ID      string `json:"id"`
	Reason  string `json:"reason"`
	Force   bool   `json:"force"`
	IfState string `json:"if_state,omitempty"`
}

type retryArgs struct {
	ID      string `json:"id"`
	Limited bool   `json:"limited"`
	IfState string `json:"if_state,omitempty"`
}

type reorderArgs struct {
	ID       string `json:"id"`
	Priority int    `json:"priority,omitempty"`
	IfState  string `json:"if_state,omitempty"`
}

type prolongArgs struct {
	ID  string `json:"id"`
	TTL int64  `json:"ttl,omitempty"`
	Max int64  `json:"max,omitempty"`
	// Renew has its life count from now.
	Renew bool `json:"renew,omitempty"`
}

var (
	releaseScript = newScript[releaseArgs, Request]("release")
	retryScript   = newScript[retryArgs, Request]("retry")
	reorderScript = newScript[reorderArgs, Request]("reorder")
	prolongScript = newScript[prolongArgs, Request]("prolong")
)

// ReleaseOptions says how a request is released.
type ReleaseOptions struct {
	Reason string
	// Force releases a request that others depend on.
	Force bool
	// IfState makes the call fail with ErrStale if the request is in another.
	IfState string
}

// Release cancels or releases a request in any state. It is safe to repeat.
func (q *Queue) Release(ctx context.Context, id string, options ReleaseOptions) (Request, error) {
	return releaseScript.run(ctx, q, releaseArgs{
		ID: id, Reason: cmp.Or(options.Reason, "released on request"), Force: options.Force, IfState: options.IfState,
	})
}

// Retry puts a failed request at the back of the list, with a new budget. For an
// array, ended or not, it does that with the members that have failed.
func (q *Queue) Retry(ctx context.Context, id string) (Request, error) {
	return retryScript.run(ctx, q, retryArgs{ID: id, IfState: backstage.SeenStateOf(ctx)})
}

// MoveToFront puts a waiting request before all others, whatever their priority.
func (q *Queue) MoveToFront(ctx context.Context, id string) (Request, error) {
	return reorderScript.run(ctx, q, reorderArgs{ID: id, IfState: backstage.SeenStateOf(ctx)})
}

// SetPriority gives a waiting request its owner's next turn at another priority.
func (q *Queue) SetPriority(ctx context.Context, id string, priority int) (Request, error) {
	if err := checkPriority(priority); err != nil {
		return Request{}, err
	}
	return reorderScript.run(ctx, q, reorderArgs{ID: id, Priority: priority, IfState: backstage.SeenStateOf(ctx)})
}

// Activity says that a request is still in use, which restarts its idle timer.
func (q *Queue) Activity(ctx context.Context, id string) (Request, error) {
	return prolongScript.run(ctx, q, prolongArgs{ID: id})
}

// Extend makes a request end ttl from now, or from its claim if that is still
// to come. It refuses a life longer than longest, unless that is zero.
func (q *Queue) Extend(ctx context.Context, id string, ttl, longest time.Duration) (Request, error) {
	if ttl < time.Millisecond {
		return Request{}, refuse(ErrInvalid, "a ttl must be above zero, not %s", ttl)
	}
	return prolongScript.run(ctx, q, prolongArgs{ID: id, TTL: ttl.Milliseconds(), Max: longest.Milliseconds()})
}
