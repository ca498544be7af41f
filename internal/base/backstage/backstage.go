// Package backstage is what the public packages offer to the rest of Usher and to
// nobody else, so that it does not become a promise. They set its variables. It cannot
// import them, so their types appear here as type parameters, or as any.
package backstage

import (
	"context"
	"encoding/json"
	"time"
)

// Tick fires a *queue.Queue's timers once, as its Run does several times a second.
var Tick func(ctx context.Context, queue any, outage bool) error

// RetryWithinLimits is a *queue.Queue's Retry, but obeys the limits on waiting requests. It returns a queue.Request.
var RetryWithinLimits func(ctx context.Context, queue any, id string) (any, error)

// IsBatch reports whether a *templates.Template has job files, and all are written as batches.
var IsBatch func(template any) bool

// ListOf returns a *queue.Queue's List.
var ListOf func(queue any) any

// List is the waiting list as admission reads it: at a cost that follows change. A head
// has no inputs or labels if those are large, and an environment only has inputs in a pool.
type List[Settings, Head, Waiter, Environment, Admission any] interface {
	Overview(ctx context.Context) (Overview[Settings], error)
	// FollowShapes follows the first so many shapes, each with the heads of its best lanes.
	FollowShapes(most, heads int) Follower[Shape[Head]]
	FollowEnvironments() Follower[Environment]
	// ReadShapes leaves out those that are gone. With a depth, it also reads their lines.
	ReadShapes(ctx context.Context, keys []string, heads, depth int) ([]Shape[Head], error)
	Front(ctx context.Context, n int) ([]Waiter, error)
	// AdmitAll admits requests in order, and returns how many. The error is that of the next.
	AdmitAll(ctx context.Context, admission Admission, entries []Entry[Head]) (int, error)
	// CountLanes counts the lanes of a few shapes, up to a few hundred of each.
	CountLanes(ctx context.Context, keys []string) ([]Lane, error)
	// Preempt keeps room for a request and warns its victims. With no room, it calls that off.
	Preempt(ctx context.Context, admission Admission, head Head, room string, victims []Victim) error
	Report(ctx context.Context, admission Admission, report Report) error
}

// Overview is the list as a whole.
type Overview[Settings any] struct {
	// Now is Redis's time, and Clock that time less all outages.
	Now      time.Time `reply:"now"`
	Clock    time.Time `reply:"clock"`
	Settings Settings  `reply:"settings"`
	Starting int       `reply:"starting"`
	Waiting  int       `reply:"waiting"`
	// Memo is that of the admitter's note on the whole list.
	Memo string `reply:"memo"`
	// Teams is their version, and empty if there are none.
	Teams string `reply:"teams"`
}

// Shape is the waiting requests that need the same room, with the admitter's note on them.
type Shape[Head any] struct {
	Key    string `reply:"key"`
	Reason string `reply:"reason"`
	Memo   string `reply:"memo"`
	Heads  []Head `reply:"heads"`
	// Line is its first requests in order, of whatever lanes. It is Whole if there are no more.
	Line  []Head `reply:"line"`
	Whole bool   `reply:"whole"`
}

// Entry admits one request: to a new environment with these needs, or with none to a warm one.
type Entry[Head any] struct {
	Head  Head
	Needs json.RawMessage
}

// Follower keeps its caller's copy of a set of things up to date. It is for one goroutine.
type Follower[T any] interface {
	// Read returns what has changed since the last call that succeeded, and whatever else is named.
	Read(ctx context.Context, also ...string) (Update[T], error)
}

// Update is the things that may have changed, and the names of those that are gone.
type Update[T any] struct {
	Changed []T
	Gone    []string
}

// FollowCluster returns a function that tells of a *jobs.Client's cluster: a
// func() (ClusterUpdate[*api.Node, jobs.Holding], error), for one goroutine.
var FollowCluster func(client any) any

// ClusterUpdate is what has happened to a cluster since the last update.
type ClusterUpdate[Node, Holding any] struct {
	// Nodes is all of them, sorted by ID. One that has not changed is the same pointer.
	Nodes []Node
	// Holdings are new or changed, and Ended has the IDs of allocations that hold nothing any
	// more. If Whole is set, Holdings is all that there are.
	Holdings []Holding
	Ended    []string
	Whole    bool
}
