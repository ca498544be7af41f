package cycle

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/internal/admit/capacity"
	"github.com/usherq/usher/internal/admit/quota"
	"github.com/usherq/usher/internal/base/duration"
)

// mostUnplaced is how many of a template's environments, of whatever shapes,
// may be blocked in Nomad before no more are admitted.
const mostUnplaced = 4

const waitingItsTurn = "waiting for its turn"

// cycle is one pass over a snapshot.
type cycle struct {
	*Snapshot
	Decision
	// leaving are the tenants that are stopping, being preempted or spare, unplaced those that Nomad
	// has found no place for, preemptible those that may be victims, and members those of each pool.
	leaving, unplaced, preemptible []*capacity.Tenant
	members                        map[string][]*capacity.Tenant
	// teams is nil if there are none. Each has a line, which is served once something is kept for a request in it.
	teams  *quota.Standing
	lines  []*line
	served map[string]bool
	// cleared is the room that is kept for requests which have no reservation.
	cleared []capacity.Portion
	// preemptors are the requests that others are leaving for. Each has a reservation, which gives its room back.
	preemptors   []*Shape
	reservations map[*Shape]func()
	// searches counts those for victims. awaitsVictims says that the last needs no more, and
	// inheritable has the victims of others that it counts on.
	searches      int
	awaitsVictims bool
	inheritable   []*candidate
	// departures is all tenants by how soon they leave, once that has been needed.
	departures []*capacity.Tenant
	// passed lists the shapes so far that wait for room.
	passed []*Shape
	// busyReason is set while as many requests are starting as the operator allows.
	busyReason string
	// keepsRoom is set once any is kept, and needed is the soonest that some of that will be used.
	keepsRoom bool
	needed    time.Time

	// The rest is what this cycle has given out: room, warm members, and places under the limits.
	taken                       []capacity.Portion
	takenWarm                   map[*capacity.Tenant]bool
	ownersAdded, templatesAdded map[string]int
}

// Decide runs one cycle, and leaves the occupancy as it was.
func Decide(s *Snapshot) Decision {
	c := cycle{
		Snapshot: s, Decision: Decision{Notes: map[string]Note{}}, busyReason: s.ExplainBusy(s.Starting),
		takenWarm: map[*capacity.Tenant]bool{}, ownersAdded: map[string]int{}, templatesAdded: map[string]int{},
		served: map[string]bool{}, reservations: map[*Shape]func(){},
	}
	c.run()
	c.Room.GiveBack(c.taken...)
	c.kept = c.Room.KeepNothing()
	for _, giveBack := range c.reservations {
		giveBack()
	}
	return c.Decision
}

func (c *cycle) run() {
	// 1. Find the tenants that can be asked to give way, or that need help.
	c.sortTenants()

	// 2. Help the half-built environments that Nomad cannot finish.
	if !c.IsForecast {
		c.helpHalfBuilt()
	}
	if c.HasActions() {
		return
	}

	// 3. Serve the requests for which others have been preempted.
	c.formLines()
	for _, s := range c.preemptors {
		c.reserve(s)
	}
	for _, s := range c.preemptors {
		if c.considerPreemptor(s); c.removesSomeone() {
			return
		}
	}

	// 4. Serve the pools whose room an operator holds.
	if !c.HasActions() {
		if c.stockHeldPools(); c.HasActions() {
			return
		}
	}

	// 5. Walk the list, admitting the requests that can start.
	c.walkList()

	// 6. Give the pools what no request can use.
	if !c.HasActions() {
		c.tendPools()
	}
}

func (c *cycle) sortTenants() {
	c.members = map[string][]*capacity.Tenant{}
	var leaving []*capacity.Tenant
	for _, t := range c.Tenants {
		if t.Spare, t.HeldFor = t.Pool != "", ""; t.Spare && !t.Stopping {
			c.members[t.Pool] = append(c.members[t.Pool], t)
		}
		if t.Spare || t.Stopping || t.DisplacedFor != "" {
			leaving = append(leaving, t)
		} else if t.Preemptible && !t.Shared && len(t.Charge) > 0 {
			c.preemptible = append(c.preemptible, t)
		}
		if t.IsUnplaced() && t.Request != "" {
			c.unplaced = append(c.unplaced, t)
		}
	}
	c.holdMembers()
	c.teams = c.Stand(c.Teams, c.History, func(owner string) int { return c.Limits.Int("owner_weight", owner) })
	c.leaving = capacity.ByDeparture(slices.DeleteFunc(leaving, func(t *capacity.Tenant) bool { return t.HeldFor != "" }))
}

func (c *cycle) listDepartures() []*capacity.Tenant {
	if c.departures == nil {
		c.departures = capacity.ByDeparture(c.Tenants)
	}
	return c.departures
}

func (c *cycle) take(portions []capacity.Portion) {
	c.Room.Take(portions...)
	c.taken = append(c.taken, portions...)
}

// considerShape deals with a shape in one step, however many requests it has.
func (c *cycle) considerShape(s *Shape) {
	first := s.Heads[0]
	switch {
	case s.Barred || c.BarsTemplate(s.Template, c.Templates[s.Template]+c.templatesAdded[s.Template]):
		c.setReason(s, "")
	case !s.Size.Known:
		// Its size will be known in a moment, and it may need the very room
		// that the next shape would take.
		if s.Size.Awaited && c.HaltReason == "" {
			c.HaltReason, c.RepeatSoon = waitingItsTurn, true
		}
		c.setReason(s, "working out what it needs")
	case s.Size.Outage != "":
		c.setReason(s, "cannot work out what it needs: "+s.Size.Outage)
	case s.Size.Failure != nil:
		c.handleStuck(s, *s.Size.Failure)
	case s.Size.Obstacle != "":
		// It holds nobody up, and waits for as long as it takes: failing it would not bring its files back.
		c.writeNote(s, Note{Reason: s.Size.Obstacle, Stuck: cmp.Or(s.Note.Stuck, c.Clock.UnixMilli())})
	case len(s.Size.Tasks) > 0:
		c.Approvals = append(c.Approvals, approvalNeed{first.ID, s.Size.Tasks})
	case c.HaltReason == "" && c.takeWarmWithinQuota(s):
		c.admitHead(s, Admission{Request: first.ID, Warm: true})
	default:
		c.admitIfRoom(s)
	}
}

// admitIfRoom admits a shape's first request if there is room, or else says why not.
func (c *cycle) admitIfRoom(s *Shape) {
	b := capacity.Candidate{Needs: s.Size.Needs, SkipDetails: c.IsForecast}
	portions, lacks := c.place(s, &b)
	if lacks != nil {
		if _, never := c.Empty.Place(b); never != nil {
			c.handleStuck(s, capacity.ExplainNeverFits(never, c.Room.Matcher))
			return
		}
	}
	switch holdBack, barred := c.explainHoldBack(s), c.explainQuota(s); {
	case barred != "":
		c.waitForQuota(s, barred)
	case c.HaltReason != "":
		c.setReason(s, c.HaltReason)
	case holdBack != "":
		c.leaveWaiting(s, holdBack)
	case lacks != nil && c.busyReason != "":
		// It could not start in room that was cleared now, and the member
		// removed might be the very one that it is about to take.
		c.leaveWaiting(s, c.busyReason)
	case lacks != nil:
		c.waitForRoom(s, b, lacks)
	case c.busyReason != "":
		c.setReason(s, c.busyReason)
	default:
		c.take(portions)
		c.admitHead(s, Admission{Request: s.Heads[0].ID, Pool: s.Heads[0].Pool, Needs: b.Needs, Portions: portions})
	}
}

// admitHead admits a shape's first request. Unless that runs nothing in Nomad, it
// counts as a pass of each shape ahead that waits for room.
func (c *cycle) admitHead(s *Shape, a Admission) {
	c.admit(s.Template, s.Heads[0].Owner, a)
	c.teams.Add(s.Heads[0].Line, c.needOf(s), !s.Size.Preemptible, 1)
	c.setReason(s, "")
	if n := c.noteOf(s); c.teams != nil {
		n.Passes = nil // They were this request's alone.
		c.writeNote(s, n)
	}
	if a.Warm || len(a.Needs.Stages) > 0 {
		for _, ahead := range c.passed {
			passer := s.Heads[0]
			if c.teams != nil {
				passer = ahead.Heads[0] // Being passed earns a turn before other teams, so it counts only for the first.
			}
			c.writeNote(ahead, c.noteOf(ahead).passedBy(passer, ahead.Heads[0], c.Clock, c.PassFor))
		}
	}
}

func (c *cycle) admit(template, owner string, a Admission) {
	c.Admissions = append(c.Admissions, a)
	c.ownersAdded[owner]++
	c.templatesAdded[template]++
	c.busyReason = c.ExplainBusy(c.Starting + len(c.Admissions) - len(c.takenWarm))
}

// waitForRoom keeps room for a request that is about to get it, or that may be passed no longer.
func (c *cycle) waitForRoom(s *Shape, b capacity.Candidate, lacks *capacity.Misfit) {
	if c.preempt(s) {
		return
	}
	b.SkipDetails = true
	if found, ok := c.Room.FindClearing(b, c.leaving); ok {
		c.keepClearing(found)
		c.keepQuota(s)
		c.leaveWaiting(s, beingFreed)
		return
	}
	reason := c.explainWait(b, lacks)
	if _, always := c.Foreign.Place(b); always != nil {
		c.leaveWaiting(s, reason+"; work that Usher did not start has to end first")
		return
	}
	if c.mayNotBePassed(s) {
		if found, ok := c.Room.FindClearing(b, c.listDepartures()); ok {
			c.keepClearing(found)
			c.keepQuota(s)
			reason += "; room is being kept for it"
		}
	}
	c.leaveWaiting(s, reason)
}

// explainWait gives the free room as anyone can see it, with none of it kept.
func (c *cycle) explainWait(b capacity.Candidate, lacks *capacity.Misfit) string {
	if c.IsForecast {
		return ""
	}
	if anyway := c.Room.LacksAnyway(b, lacks); anyway != nil {
		return capacity.ExplainShortage(anyway)
	}
	return capacity.ExplainKept(lacks)
}

// leaveWaiting leaves a shape on the list, to be passed if the policy allows it.
func (c *cycle) leaveWaiting(s *Shape, reason string) {
	c.setReason(s, reason)
	c.passed = append(c.passed, s)
	if c.Strict {
		c.HaltReason, c.strictlyHeld = capacity.StrictOrder, true
	}
	// Another lane of the shape may ask for what a pool has ready.
	for _, h := range s.Heads[1:] {
		if c.HaltReason == "" && len(c.GiveWay) == 0 && c.teams == nil && !c.barsHead(h) && c.takeWarm(s, h.Pool) {
			c.admit(s.Template, h.Owner, Admission{Request: h.ID, Warm: true})
			return
		}
	}
}

// keepClearing sets a clearing aside, and removes the pools' members that are in it.
func (c *cycle) keepClearing(found capacity.Clearing) {
	c.keep(found.Portions, clearedAt(found))
	c.cleared = append(c.cleared, found.Portions...)
	c.evictSpares(found)
}

func (c *cycle) evictSpares(found capacity.Clearing) {
	for _, t := range found.Leavers {
		if t.Spare && !t.Stopping {
			c.evict(t, "a waiting request needs its room")
		}
	}
}

func (c *cycle) evict(t *capacity.Tenant, reason string) {
	c.GiveWay = append(c.GiveWay, eviction{Environment: t.ID, Request: t.Request, Reason: reason})
}

// explainHoldBack says why no more of a shape should be sent to Nomad, which has not
// placed earlier requests like it. It returns "" if there is no such reason.
func (c *cycle) explainHoldBack(s *Shape) string {
	ofTemplate := 0
	for _, t := range c.unplaced {
		if t.Template != s.Template {
			continue
		}
		ofTemplate++
		if t.Shape == s.ID || ofTemplate >= mostUnplaced {
			return fmt.Sprintf("Nomad has not yet found a place for request %s, which is like it", t.Request)
		}
	}
	return ""
}

// handleStuck deals with a shape that no release would help. It keeps no room and
// holds nobody up, and its requests fail when their time is up.
func (c *cycle) handleStuck(s *Shape, cause failure.Failure) {
	first := s.Heads[0]
	verdict := failure.Decide(cause, s.Size.Rules, 0).Failure
	if verdict.Class == failure.Permanent {
		c.Fail = append(c.Fail, refusal{first.ID, verdict})
		return
	}
	if s.Behind {
		return
	}
	limit := c.GiveUpAfter
	if s.Size.PlaceTimeout > 0 && (cause.Reason == failure.NoRoom || cause.Reason == failure.NoMatchingNode) {
		limit = s.Size.PlaceTimeout
	}
	n := Note{Reason: cause.Error(), Stuck: s.Note.Stuck, Passes: s.Note.Passes}
	if n.Stuck == 0 {
		n.Stuck = c.Clock.UnixMilli()
	}
	if limit > 0 {
		n.Reason += fmt.Sprintf("; it fails if that is still so after %s", formatDuration(limit))
	}
	c.writeNote(s, n)
	if limit > 0 && c.Clock.Sub(duration.Later(time.UnixMilli(n.Stuck), first.Since)) >= limit {
		verdict.Class = failure.Permanent
		verdict.Detail += fmt.Sprintf("; gave up after %s", formatDuration(limit))
		c.Fail = append(c.Fail, refusal{first.ID, verdict})
	}
}

// setReason sets the reason that a shape's requests show, and notes that the shape
// is not stuck. A shape that was stuck and cannot be sized now still counts as stuck.
func (c *cycle) setReason(s *Shape, reason string) {
	if s.Behind {
		return
	}
	n := c.noteOf(s)
	n.Reason = reason
	if s.Size.Known && s.Size.Outage == "" {
		n.Stuck = 0
	}
	c.writeNote(s, n)
}

func (c *cycle) noteOf(s *Shape) Note {
	if n, changed := c.Notes[s.Key]; changed {
		return n
	}
	return s.Note
}

func (c *cycle) writeNote(s *Shape, n Note) {
	if !n.equal(c.noteOf(s)) {
		c.Notes[s.Key] = n
	}
}
