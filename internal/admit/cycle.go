package admit

import (
	"fmt"
	"slices"
	"time"

	"github.com/usherq/usher/failure"
)

// mostDisputed is how many of a template's environments, of whatever shapes,
// may be blocked in Nomad before no more are admitted.
const mostDisputed = 4

// cycle is one pass over a snapshot.
type cycle struct {
	*snapshot
	decision
	room    *room
	tenants []*tenant
	// departures is the tenants by how soon they leave; the first leavingNow
	// of them are stopping or spare.
	departures []*tenant
	leavingNow int
	// empty and foreign are the cluster with nothing in it, and with only
	// what is not Usher's. They are made when first needed.
	empty, foreign *room
	// passed lists the shapes so far that wait for room.
	passed []*shape
}

// decide runs one cycle.
func decide(s *snapshot, m *matcher) decision {
	c := cycle{snapshot: s, decision: decision{notes: map[string]note{}}}

	// 1. Count what is held and what has been promised.
	c.room, c.tenants = occupy(m, s.cluster.Holdings, s.environments)
	c.markSpares()
	c.departures = byDeparture(c.tenants)
	for _, t := range c.departures {
		if t.stopping || t.spare {
			c.leavingNow++
		}
	}

	// 2. Untangle the half-built environments that Nomad cannot finish.
	if c.untangle(); c.acts() {
		return c.decision
	}

	// 3. Serve the pools whose room an operator holds.
	if c.stockHeld(); c.acts() {
		return c.decision
	}

	// 4. Walk the list, up to the first request that can start.
	for i := range s.shapes {
		if c.consider(&s.shapes[i]); c.admit != nil || len(c.giveWay) > 0 {
			return c.decision
		}
	}

	// 5. Give the pools what no request can use.
	if !c.acts() {
		c.tendPools()
	}
	return c.decision
}

// consider deals with a shape in one step, however many requests it has.
func (c *cycle) consider(s *shape) {
	first := s.heads[0]
	switch {
	case s.barred:
		c.say(s, "")
	case !s.size.known:
		// Its size will be known in a moment, and it may need the very room
		// that the next shape would take.
		if s.size.awaited && c.halted == "" {
			c.halted, c.soon = waitingItsTurn, true
		}
		c.say(s, "working out what it needs")
	case s.size.outage != "":
		c.say(s, "cannot work out what it needs: "+s.size.outage)
	case s.size.failure != nil:
		c.stuck(s, *s.size.failure)
	case len(s.size.tasks) > 0:
		c.ask = append(c.ask, asking{first.id, s.size.tasks})
	case c.halted == "" && c.hasWarm(first.pool):
		c.start(s, admission{request: first.id, warm: true})
	default:
		c.seat(s)
	}
}

// seat admits a shape's first request if there is room, or else says why not.
func (c *cycle) seat(s *shape) {
	b := building{needs: s.size.needs}
	b.needs.avoid = c.room.keptNodes()
	_, lacks := c.room.place(b)
	if lacks != nil {
		if _, never := c.emptyRoom().place(b); never != nil {
			c.stuck(s, hopeless(never, c.room.matcher))
			return
		}
	}
	switch dispute := c.dispute(s); {
	case c.halted != "":
		c.say(s, c.halted)
	case dispute != "":
		c.wait(s, dispute)
	case lacks != nil && c.busy != "":
		// It could not start in room that was cleared now, and the member
		// removed might be the very one that it is about to take.
		c.wait(s, c.busy)
	case lacks != nil:
		c.waitForRoom(s, b, lacks)
	case c.busy != "":
		c.say(s, c.busy)
	default:
		c.start(s, admission{request: s.heads[0].id, needs: b.needs})
	}
}

func (c *cycle) start(s *shape, a admission) {
	c.admit = &a
	c.say(s, "")
	if a.warm || len(a.needs.stages) > 0 {
		for _, ahead := range c.passed {
			c.write(ahead, c.noteOf(ahead).passedBy(s.heads[0], ahead.heads[0], c.clock, c.passFor))
		}
	}
}

// waitForRoom keeps room for a request that is about to get it, or that has
// been passed for long enough.
func (c *cycle) waitForRoom(s *shape, b building, lacks *misfit) {
	b.quiet = true
	if found, ok := c.room.clear(b, c.departures[:c.leavingNow]); ok {
		c.keep(found)
		c.wait(s, "room is being freed for it")
		return
	}
	reason := shortage(lacks)
	if _, lacksAnyway := c.room.unkept().place(b); lacksAnyway == nil {
		reason = "the room it needs is being kept for an earlier request"
	}
	if _, always := c.foreignRoom().place(b); always != nil {
		c.wait(s, reason+"; work that Usher did not start has to end first")
		return
	}
	if since, passed := s.note.passedSince(s.heads[0]); c.passFor == 0 || passed && c.clock.Sub(since) >= c.passFor {
		if found, ok := c.room.clear(b, c.departures); ok {
			c.keep(found)
			reason += "; room is being kept for it"
		}
	}
	c.wait(s, reason)
}

// wait leaves a shape on the list, to be passed if the policy allows it.
func (c *cycle) wait(s *shape, reason string) {
	c.say(s, reason)
	c.passed = append(c.passed, s)
	if c.strict {
		c.halted = "the order is strict, and an earlier request is waiting for room"
	}
	// Another lane of the shape may ask for what a pool has ready.
	for _, h := range s.heads[1:] {
		if c.halted == "" && len(c.giveWay) == 0 && c.hasWarm(h.pool) {
			c.admit = &admission{request: h.id, warm: true}
			return
		}
	}
}

// keep sets a clearing aside, and removes the pools' members that are in it.
func (c *cycle) keep(found clearing) {
	c.room.keep(found.claims)
	for _, t := range found.leavers {
		if t.spare && !t.stopping {
			c.evict(t, "a waiting request needs its room")
		}
	}
}

func (c *cycle) evict(t *tenant, reason string) {
	c.giveWay = append(c.giveWay, eviction{environment: t.id, request: t.request, reason: reason})
}

// dispute says why no more of a shape should be sent to Nomad, if that is so.
func (c *cycle) dispute(s *shape) string {
	ofTemplate := 0
	for _, t := range c.tenants {
		if !t.disputed() || t.template != s.template || t.request == "" {
			continue
		}
		if ofTemplate++; t.shape == s.id || ofTemplate >= mostDisputed {
			return fmt.Sprintf("Nomad has not yet found a place for request %s, which is like it", t.request)
		}
	}
	return ""
}

// stuck deals with a shape that no release would help. It keeps no room and
// holds nobody up, and its requests fail when their time is up.
func (c *cycle) stuck(s *shape, cause failure.Failure) {
	first := s.heads[0]
	verdict := failure.Decide(cause, s.size.rules, 0).Failure
	if verdict.Class == failure.Permanent {
		c.fail = append(c.fail, refusal{first.id, verdict})
		return
	}
	if s.behind {
		return
	}
	limit := c.giveUpAfter
	if s.size.placeTimeout > 0 && (cause.Reason == failure.NoRoom || cause.Reason == failure.NoMatchingNode) {
		limit = s.size.placeTimeout
	}
	n := note{Reason: cause.Error(), Stuck: s.note.Stuck, Passes: s.note.Passes}
	if n.Stuck == 0 {
		n.Stuck = c.clock.UnixMilli()
	}
	if limit > 0 {
		n.Reason += fmt.Sprintf("; it fails if that is still so after %s", duration(limit))
	}
	c.write(s, n)
	if limit > 0 && c.clock.Sub(later(time.UnixMilli(n.Stuck), first.since)) >= limit {
		verdict.Class = failure.Permanent
		verdict.Detail += fmt.Sprintf("; gave up after %s", duration(limit))
		c.fail = append(c.fail, refusal{first.id, verdict})
	}
}

// say gives a shape's reason. Not knowing its size says nothing about whether
// it is still stuck.
func (c *cycle) say(s *shape, reason string) {
	if s.behind {
		return
	}
	n := c.noteOf(s)
	n.Reason = reason
	if s.size.known && s.size.outage == "" {
		n.Stuck = 0
	}
	c.write(s, n)
}

func (c *cycle) noteOf(s *shape) note {
	if n, changed := c.notes[s.key]; changed {
		return n
	}
	return s.note
}

func (c *cycle) write(s *shape, n note) {
	if !n.equal(c.noteOf(s)) {
		c.notes[s.key] = n
	}
}

func (c *cycle) emptyRoom() *room {
	if c.empty == nil {
		c.empty = emptyRoom(c.room.matcher)
	}
	return c.empty
}

func (c *cycle) foreignRoom() *room {
	if c.foreign == nil {
		c.foreign = c.room.unkept().clone()
		for _, t := range c.tenants {
			c.foreign.give(t.claims...)
		}
	}
	return c.foreign
}

func (c *cycle) hasWarm(pool string) bool {
	return pool != "" && slices.ContainsFunc(c.tenants, func(t *tenant) bool { return t.pool == pool && t.warm && !t.stopping })
}
