package queue

import (
	"cmp"
	"context"
	"time"
)

var (
	releaseScript = newScript("release")
	retryScript   = newScript("retry")
	reorderScript = newScript("reorder")
	prolongScript = newScript("prolong")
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
	arg := args{"id": id, "reason": cmp.Or(options.Reason, "released on request"), "force": options.Force}
	return requestReply(q.run(ctx, releaseScript, with(arg, "if_state", options.IfState)))
}

// Retry puts a failed request at the back of the list, with a new budget.
func (q *Queue) Retry(ctx context.Context, id string) (Request, error) {
	return requestReply(q.run(ctx, retryScript, args{"id": id}))
}

// MoveToFront puts a waiting request before all others, whatever their priority.
func (q *Queue) MoveToFront(ctx context.Context, id string) (Request, error) {
	return requestReply(q.run(ctx, reorderScript, args{"id": id}))
}

// SetPriority gives a waiting request its owner's next turn at another priority.
func (q *Queue) SetPriority(ctx context.Context, id string, priority int) (Request, error) {
	if err := checkPriority(priority); err != nil {
		return Request{}, err
	}
	return requestReply(q.run(ctx, reorderScript, args{"id": id, "priority": priority}))
}

// Activity says that a request is still in use, which restarts its idle timer.
func (q *Queue) Activity(ctx context.Context, id string) (Request, error) {
	return requestReply(q.run(ctx, prolongScript, args{"id": id}))
}

// Extend makes a request end ttl from now, or from its claim if that is still
// to come. It refuses a life longer than longest, unless that is zero.
func (q *Queue) Extend(ctx context.Context, id string, ttl, longest time.Duration) (Request, error) {
	if ttl < time.Millisecond {
		return Request{}, refusal(ErrInvalid, "a ttl must be above zero, not %s", ttl)
	}
	arg := with(args{"id": id, "ttl": ttl.Milliseconds()}, "max", longest.Milliseconds())
	return requestReply(q.run(ctx, prolongScript, arg))
}
