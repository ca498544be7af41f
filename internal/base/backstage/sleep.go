package backstage

import (
	"context"
	"time"
)

// SleepOf returns the Sleeper of a *queue.Queue.
var SleepOf func(queue any) Sleeper

// DormancyOf takes a *queue.Request.
var DormancyOf func(request any) *Dormancy

// SleepRuleOf takes a *queue.Progress.
var SleepRuleOf func(progress any) *SleepRule

// LeaseOf returns the rest of a *templates.Template's lease block.
var LeaseOf func(template any) Lease

// RunsOnRelease reports whether a *templates.Stage has on = "release".
var RunsOnRelease func(stage any) bool

// Sleeper puts requests to sleep and wakes them. Every method is safe to repeat.
type Sleeper interface {
	// Sleep fails with queue.ErrConflict unless the request is claimed, and nothing holds it awake.
	Sleep(ctx context.Context, id, reason string) error
	// Wake puts a request on the list, after those that it depends on. It does nothing to one that
	// is awake, or on its way back from a wake that has failed. It fails with queue.ErrLimit if the
	// request may not wait, and with queue.ErrEnded if it is ending.
	Wake(ctx context.Context, id, reason string) error
	// Renew has a request's ttl and its template's max count from now.
	Renew(ctx context.Context, id string) error
}

// Dormancy is how a request stands with sleep.
type Dormancy struct {
	// Environment is the one that is kept for it, from when it begins to go to sleep until it is claimed again.
	Environment string
	// EndsAt is when it is released, unless it is woken.
	EndsAt time.Time
	// OnIdle says that idleness will put it to sleep.
	OnIdle bool
}

// SleepRule is what a template says of sleep.
type SleepRule struct {
	OnIdle bool `json:"on_idle,omitempty"`
	// Longest is zero for the default.
	Longest time.Duration `json:"longest,omitempty"`
}

// Lease is what templates.Lease leaves out.
type Lease struct {
	Sleep SleepRule
	// Renew says that submitting a live request's name again renews its lease.
	Renew bool
}
