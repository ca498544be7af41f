package backstage

import (
	"context"
	"time"
)

// RolloutsOf returns the rollouts that a *queue.Queue keeps.
var RolloutsOf func(queue any) Rollouts

// Rollouts is stored with the waiting list so that one script can change a request and
// move its rollout on, and so that the end of that change makes the rollout due.
type Rollouts interface {
	Read(ctx context.Context, id string) (RolloutReading, error)
	// Take reads the rollout that has been due longest, with its inputs and reports, and hides it from other takers for a while.
	Take(ctx context.Context, hide time.Duration) (RolloutReading, error)
	// List reads the rollouts that began before the one with an ID, or with none the newest.
	List(ctx context.Context, after string, limit int) ([]Rollout, error)
	// Items reads the records of some requests, by ID.
	Items(ctx context.Context, id string, requests []string) ([]string, error)
	// ItemsBetween reads the records of the first requests whose places lie between two texts.
	ItemsBetween(ctx context.Context, id, after, before string, limit int) ([]string, error)
	// Before reads what an ItemWrite gave as that.
	Before(ctx context.Context, id, request string) (string, error)
	// Write fails with queue.ErrStale, or with queue.ErrConflict if another rollout moves the template's requests.
	Write(ctx context.Context, write RolloutWrite) error
	// Change is Queue.Change and Write in one step. It fails as either does.
	Change(ctx context.Context, change RolloutChange, write RolloutWrite) error
	// Listen signals that the rollout with an ID was written, or with none that one may be due sooner than Take said.
	Listen(id string) (signal <-chan struct{}, cancel func())
}

// Rollout is a rollout as it is stored.
type Rollout struct {
	ID      string `reply:"id"`
	Version string `reply:"version"`
	Record  string `reply:"record"`
}

// RolloutReading is a rollout, if there was one, at a time on Redis's clock.
type RolloutReading struct {
	// Clock is Now less all outages.
	Now     time.Time `reply:"now"`
	Clock   time.Time `reply:"clock"`
	Rollout *Rollout  `reply:"rollout"`
	Inputs  string    `reply:"inputs"`
	// Reports are the oldest on how its changes ended, each {"request", "change"}.
	Reports []string `reply:"reports"`
	// Next is when Take, having found none, may find one.
	Next time.Time `reply:"next"`
}

// RolloutWrite replaces a rollout's record, or with none removes the rollout,
// provided that its version is still Was.
type RolloutWrite struct {
	ID      string `json:"id"`
	Was     string `json:"was"`
	Version string `json:"version"`
	Record  string `json:"record,omitempty"`
	// Inputs is given with the first write.
	Inputs string `json:"inputs,omitempty"`
	// Template is that of its requests. Of a template's rollouts only one may be Moving.
	Template string      `json:"template"`
	Moving   bool        `json:"moving,omitempty"`
	Items    []ItemWrite `json:"items,omitempty"`
	// Heard is how many of the oldest reports are dealt with.
	Heard int `json:"heard,omitempty"`
	// Due ends a turn. It is in milliseconds since 1970, and a report that is left makes it now.
	Due int64 `json:"due,omitempty"`
}

// ItemWrite replaces what a rollout knows of one request, and moves that From one place in its index To another.
type ItemWrite struct {
	Request string `json:"request"`
	Record  string `json:"record"`
	From    string `json:"from,omitempty"`
	To      string `json:"to"`
	// Before, if given, is kept apart from the record, since it may be large and hold secrets.
	Before string `json:"before,omitempty"`
}

// RolloutChange is a queue.Change, as JSON, for a request that must still be in the State
// and have had so many Changes.
type RolloutChange struct {
	Request, State string
	Changes        int
	Change         string
}
