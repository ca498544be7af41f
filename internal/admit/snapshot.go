// Package admit decides which waiting request starts next. Package queue keeps
// the order and the limits; this package knows about room.
//
// Deciding is pure: a cycle takes a snapshot and returns what to do. The
// Admitter, which runs on one replica at a time, reads snapshots and carries
// the decisions out.
package admit

import (
	"time"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/jobs"
	"github.com/usherq/usher/queue"
	"github.com/usherq/usher/templates"
)

// snapshot is all that one cycle goes by.
type snapshot struct {
	// clock stands still in outages. Every time in a snapshot is on it, except
	// for the ends of environments.
	clock time.Time
	policy
	cluster jobs.Cluster
	// environments are sorted oldest first.
	environments []environment
	// shapes are sorted by their first head.
	shapes []shape
	pools  []pool
	// poolsKnown is false until the pools have been read: a member that belongs
	// to none of them is not yet outdated.
	poolsKnown bool
	// busy is set, to the reason, while no more requests may be starting.
	busy string
}

// policy is the operator's say in admission.
type policy struct {
	// strict lets no request pass one that waits for room.
	strict bool
	// passFor is how long a request may be passed before room is kept for it.
	passFor time.Duration
	// giveUpAfter is how long a request waits that no node could ever hold.
	giveUpAfter time.Duration
}

// environment is one that has been admitted and is not yet gone.
type environment struct {
	id, request, owner, template, pins, shape string

	needs footprint
	// over lists the stages that will ask for nothing more.
	over []string
	// building is set while Nomad may not yet hold all that it needs.
	building bool
	claimed  bool
	stopping bool
	// pending is the reason for which it is paused, if it is.
	pending      string
	pendingSince time.Time
	// ends is when its room should be free again; zero if there is no telling.
	ends time.Time

	// pool is set while it belongs to no request, and warm once it can be taken.
	pool string
	warm bool
}

// disputed reports whether Nomad found no place for what was admitted.
func (e *environment) disputed() bool {
	return !e.stopping && (e.pending == failure.NoRoom || e.pending == failure.NoMatchingNode)
}

// shape stands for all the waiting requests of one size.
type shape struct {
	key string
	// id is the key without the mark of requests whose approvals are in.
	id       string
	template string
	// heads are the first requests of its best lanes, in order.
	heads []head
	// barred is set while its template is paused or at its limit.
	barred bool
	// behind is set if these are the lanes after one whose head is held up. The
	// shape is then listed more than once, and its reason is that first head's.
	behind bool
	size   size
	note   note
}

// head is the first request of a lane.
type head struct {
	id    string
	order int64
	since time.Time
	// pool is the one whose members would suit it.
	pool string
}

// size is what is known of a shape's needs.
type size struct {
	// known is false until sizing has ended for the first time, and awaited
	// true for as long as that is worth waiting for.
	known, awaited bool
	// outage says why the shape cannot be sized just now.
	outage string

	template *templates.Template

	needs footprint
	// partial is set if needs may lack a stage that could not be planned.
	partial bool
	// tasks must be approved before admission.
	tasks   []queue.Task
	failure *failure.Failure
	// placeTimeout replaces the policy's giveUpAfter if it is set.
	placeTimeout time.Duration
	rules        map[string]failure.Rule
}

// heldUp reports whether planning refused the request, or could not be done.
func (s size) heldUp() bool { return s.failure != nil || s.outage != "" }

// personal reports whether the size may turn on inputs that have no bearing on
// the shape, and so holds only for the request that was sized.
func (s size) personal() bool { return s.heldUp() || s.partial || len(s.tasks) > 0 }

// decision is the outcome of a cycle. It admits at most one request: that
// changes which requests are heads, so the next is left to the next cycle.
type decision struct {
	admit   *admission
	stock   *stocking
	fail    []refusal
	ask     []asking
	giveWay []eviction
	// notes holds those that have changed, by the shape's key.
	notes map[string]note
	// halted is set, to the reason, if the walk let nothing further through.
	halted string
	// soon asks for another cycle in a moment, even if nothing happens.
	soon bool
}

type admission struct {
	request string
	// warm takes a member of the request's pool, which needs no new room.
	warm  bool
	needs footprint
}

type stocking struct {
	spec  queue.Spec
	count int
	needs footprint
}

type refusal struct {
	request string
	failure failure.Failure
}

type asking struct {
	request string
	tasks   []queue.Task
}

type eviction struct {
	environment, request, reason string
}

// acts reports whether carrying out the decision changes the next snapshot.
func (d *decision) acts() bool {
	return d.admit != nil || d.stock != nil || len(d.fail)+len(d.ask)+len(d.giveWay) > 0
}
