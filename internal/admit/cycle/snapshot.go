package cycle

import (
	"cmp"
	"time"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/internal/admit/capacity"
	"github.com/usherq/usher/internal/admit/quota"
	"github.com/usherq/usher/internal/base/volumeref"
	"github.com/usherq/usher/queue"
	"github.com/usherq/usher/templates"
)

// Snapshot is all that one cycle goes by.
type Snapshot struct {
	// Clock is the queue's clock, which stands still in outages. Every time in a
	// snapshot is on it, except for the ends of environments.
	Clock time.Time
	// Now is the time that those ends are on.
	Now time.Time
	// Observed has how long each template usually takes to start and to stop.
	Observed queue.Observed
	Policy
	*capacity.Occupancy
	// Teams is nil if there are none.
	Teams   *quota.Tree
	History quota.History
	// Starting counts the requests in that state, but for batches that run.
	Starting int
	// Shapes are sorted by their first head.
	Shapes []Shape
	Pools  []Pool
	// PoolsKnown is false until the pools have been read: a member that belongs
	// to none of them is not yet outdated.
	PoolsKnown bool
	// IsForecast asks only who would be admitted, and for no reasons.
	IsForecast bool
}

// Shape stands for all the waiting requests of one size.
type Shape struct {
	Key string
	// ID is the key without the mark of requests whose approvals are in.
	ID       string
	Template string
	// Heads are the first requests of its best lanes, in order.
	Heads []Head
	// Rest is the requests that follow the first head, in order, as far as they were
	// read. It is Whole if the shape has no others.
	Rest  []Head
	Whole bool
	// Barred is set if Redis has just refused to admit its first request.
	Barred bool
	// Distant is set for one so far down the list that it is considered only if it may well fit.
	Distant bool
	// Behind is set if these are the lanes after one whose head is held up. The
	// shape is then listed more than once, and its reason is that first head's.
	Behind bool
	Size   Size
	Note   Note

	need quota.Amounts // of one request, once a cycle has worked that out
}

// Head is the first request of a lane.
type Head struct {
	ID, Owner string
	// Order is its score, which is below zero if an operator has moved it to the front.
	Order, Arrival int64
	Since          time.Time
	// TimeLimit is its own, if it has one.
	TimeLimit time.Duration
	// Pool is the one whose members would suit it.
	Pool string
	// Line is its team's, and empty if there are no teams.
	Line     string
	Priority int
	// Room is set while others are being preempted for it, to what it is to get.
	Room *Reservation
}

// frontBand is the lowest order of a request that neither starts over nor was moved, as in queue/lua/lib/turns.lua.
const frontBand = 1 << 45

func (h Head) isAtFront() bool { return h.Order < frontBand }

func (h Head) Compare(other Head) int {
	return cmp.Or(cmp.Compare(h.Order, other.Order), cmp.Compare(h.Arrival, other.Arrival))
}

// Size is what is known of a shape's needs.
type Size struct {
	// Known is false until sizing has ended for the first time, and Awaited
	// true for as long as that is worth waiting for.
	Known, Awaited bool
	// Outage says why the shape cannot be sized just now.
	Outage string

	Template    *templates.Template
	Preemptible bool

	Needs capacity.Footprint
	// Volumes has those of its stages. Obstacle says why one request cannot have one of them, whatever room there is.
	Volumes  []volumeref.Ref
	Obstacle string
	// Partial is set if Needs may lack a stage that could not be planned.
	Partial bool
	// Volatile is set if a module outside Usher had a say, and may answer otherwise in time.
	Volatile bool
	// Tasks must be approved before admission.
	Tasks   []queue.Task
	Failure *failure.Failure
	// PlaceTimeout replaces the policy's GiveUpAfter if it is set.
	PlaceTimeout time.Duration
	Rules        map[string]failure.Rule
}

// HeldUp reports whether planning refused the request, or could not be done.
func (s Size) HeldUp() bool { return s.Failure != nil || s.Outage != "" }

// IsPersonal reports whether the size may turn on inputs that have no bearing on
// the shape, and so holds only for the request that was sized.
func (s Size) IsPersonal() bool { return s.HeldUp() || s.Partial || len(s.Tasks) > 0 }

// Lasts reports whether the size holds for the whole shape until all sizes are forgotten.
func (s Size) Lasts() bool { return s.Known && !s.Volatile && !s.IsPersonal() }

// Decision is the outcome of a cycle. It admits requests in their order, for as long
// as it knows which is next.
type Decision struct {
	Admissions  []Admission
	Stock       *Stocking
	Fail        []refusal
	Approvals   []approvalNeed
	GiveWay     []eviction
	Preemptions []Preemption
	// Notes holds those that have changed, by the shape's key.
	Notes map[string]Note
	// HaltReason is set once no request further down the list may start in this cycle.
	HaltReason string
	// kept is the room that is being kept for waiting requests, and strictlyHeld says that none may be passed.
	kept         []capacity.Portion
	strictlyHeld bool
	// RepeatSoon asks for another cycle in a moment, even if nothing happens.
	RepeatSoon bool
}

// Admission starts one request.
type Admission struct {
	Request string
	// Warm takes a member of the request's pool, which needs no new room.
	Warm bool
	// Pool is the one that would have suited it.
	Pool  string
	Needs capacity.Footprint
	// Portions is where it should go.
	Portions []capacity.Portion
}

// Stocking starts so many members of one pool.
type Stocking struct {
	Spec  queue.Spec
	Count int
	Needs capacity.Footprint
}

// refusal fails a waiting request.
type refusal struct {
	Request string
	Failure failure.Failure
}

// approvalNeed holds a request back until people have approved its tasks.
type approvalNeed struct {
	Request string
	Tasks   []queue.Task
}

// eviction removes an environment to free its room. Its request, if it has one,
// goes back to the list.
type eviction struct {
	Environment, Request, Reason string
}

// HasActions reports whether carrying out the decision changes the next snapshot.
func (d *Decision) HasActions() bool {
	return d.Stock != nil || len(d.Admissions)+len(d.Fail)+len(d.Approvals)+len(d.GiveWay)+len(d.Preemptions) > 0
}
