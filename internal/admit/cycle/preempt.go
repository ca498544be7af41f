package cycle

import (
	"fmt"
	"slices"
	"time"

	"github.com/usherq/usher/internal/admit/capacity"
	"github.com/usherq/usher/internal/admit/quota"
	"github.com/usherq/usher/internal/base/backstage"
)

const beingFreed = "room is being freed for it"

// Preemption gives a waiting request the room of some victims. With no Room, it ends an earlier one.
type Preemption struct {
	Request string
	Room    *Reservation
	Victims []backstage.Victim
}

// Reservation is the room that a preemptor is to get. It is stored as JSON.
type Reservation struct {
	// Number is higher than that of any which existed when it was made, and which it therefore allows for.
	Number   int                    `json:"number"`
	Portions []capacity.KeptPortion `json:"portions"`
}

// reserve sets aside all that a request needs for which others are being preempted: what its victims
// still have, and the rest as kept room. No other request can have any of it.
func (c *cycle) reserve(s *Shape) {
	h, victims, charges := s.Heads[0], c.victimsOf(s.Heads[0]), map[string]quota.Charge{}
	for _, t := range victims {
		if charges[t.Line] == nil {
			charges[t.Line] = quota.Charge{}
		}
		charges[t.Line].Add(t.Charge, 1)
	}
	count := func(sign int) {
		c.teams.Add(h.Line, c.needOf(s), !s.Size.Preemptible, sign)
		c.teams.Overlap(h.Line, c.needOf(s), charges, sign)
		c.ownersAdded[h.Owner] += sign
		c.templatesAdded[s.Template] += sign
	}
	count(1)
	rest, undo := capacity.Earmark(c.Room.Locate(h.Room.Portions), victims)
	c.keep(rest, time.Time{})
	c.reservations[s] = func() {
		count(-1)
		c.Room.Unkeep(rest)
		undo()
		delete(c.reservations, s)
	}
}

func (c *cycle) victimsOf(h Head) []*capacity.Tenant {
	return slices.DeleteFunc(slices.Clone(c.leaving), func(t *capacity.Tenant) bool { return t.DisplacedFor != h.ID })
}

// considerPreemptor deals with a request that has a reservation. That lasts until it is
// admitted, or something other than its victims is in its way.
func (c *cycle) considerPreemptor(s *Shape) {
	c.reservations[s]()
	admitted, preempted := len(c.Admissions), len(c.Preemptions)
	undo := func() {}
	if len(c.victimsOf(s.Heads[0])) == 0 {
		undo = c.passLaterPreemptors(s)
	}
	if c.awaitsVictims = false; !c.barsHead(s.Heads[0]) {
		c.considerShape(s)
	}
	undo()
	switch {
	case len(c.Admissions) > admitted || len(c.Preemptions) > preempted:
	case c.awaitsVictims || !s.Size.Known || s.Size.Outage != "" || s.Barred || c.busyReason != "" || c.HaltReason != "":
		c.reserve(s)
	case !c.IsForecast:
		c.Preemptions = append(c.Preemptions, Preemption{Request: s.Heads[0].ID})
	}
}

// passLaterPreemptors lets a request whose victims have gone have their room, though later reservations
// on the same nodes are still short. Those have allowed for it, and wait for others to leave.
func (c *cycle) passLaterPreemptors(s *Shape) (undo func()) {
	own := s.Heads[0].Room.Portions
	var later []*Shape
	var elsewhere []capacity.Portion
	for _, other := range c.preemptors[slices.Index(c.preemptors, s)+1:] {
		c.reservations[other]()
		apart := slices.DeleteFunc(slices.Clone(other.Heads[0].Room.Portions), func(part capacity.KeptPortion) bool {
			return slices.ContainsFunc(own, func(mine capacity.KeptPortion) bool { return mine.Node == part.Node })
		})
		later, elsewhere = append(later, other), append(elsewhere, c.Room.Locate(apart)...)
	}
	c.Room.Keep(elsewhere)
	return func() {
		c.Room.Unkeep(elsewhere)
		for _, other := range later {
			c.reserve(other)
		}
	}
}

// preempt reports whether others are leaving for a shape's first request, or are now to. One that its
// team's guarantee covers gets a reservation even if it needs no victim, unless it would pass its own team.
func (c *cycle) preempt(s *Shape) bool {
	h := s.Heads[0]
	owed := c.teams.Distance(h.Line, c.needOf(s)) == 0 && !c.served[h.Line]
	if h.Room == nil && (c.IsForecast || len(c.preemptible) == 0 && !owed || s.Behind || c.searches >= mostSearches) {
		return false
	}
	// Nobody is displaced so that room can stay free for a request which may never get it.
	c.Room.Unkeep(c.cleared)
	defer c.Room.Keep(c.cleared)
	victims, possible := c.findVictims(s, owed || h.Room != nil)
	switch {
	case h.Room != nil && (possible && len(victims) == 0 || c.IsForecast):
		c.awaitsVictims = true
		c.evictSpares(c.findClearing(s, nil))
		c.setReason(s, c.explainPreemption(h))
	case len(victims) > 0 || possible && owed:
		c.displace(s, victims)
	case owed && h.Room == nil:
		return c.overrule(s)
	default:
		return false
	}
	return true
}

func (c *cycle) displace(s *Shape, victims []*candidate) {
	found := c.findClearing(s, victims)
	c.evictSpares(found)
	p := Preemption{Request: s.Heads[0].ID, Room: &Reservation{Portions: c.Room.Name(found.Portions)}}
	if len(c.preemptors) > 0 {
		p.Room.Number = c.preemptors[len(c.preemptors)-1].Heads[0].Room.Number + 1
	}
	// It counts on the victims of others too, so those that it could have displaced itself are not to be spared.
	for _, one := range slices.Concat(victims, c.inheritable) {
		p.Victims = append(p.Victims, backstage.Victim{
			Environment: one.ID, Request: one.Request, Pins: one.Pins, GraceMS: one.Grace.Milliseconds(), Reason: one.explain(s.Heads[0]),
			Warned: !slices.Contains(victims, one),
		})
	}
	c.Preemptions = append(c.Preemptions, p)
}

func (c *cycle) findClearing(s *Shape, victims []*candidate) capacity.Clearing {
	order := slices.Clone(c.leaving)
	for _, victim := range victims {
		order = append(order, victim.Tenant)
	}
	found, _ := c.Room.FindClearing(capacity.Candidate{Needs: s.Size.Needs}, order)
	return found
}

// overrule ends the reservations of borrowers, if a request that is owed room can then have it, and gives it that.
// They would only be displaced in their turn, after a second grace.
func (c *cycle) overrule(s *Shape) bool {
	leaving, preemptible := c.leaving, c.preemptible
	var ended []*Shape
	for _, other := range slices.Backward(c.preemptors) {
		h := other.Heads[0]
		if c.reservations[other] == nil || !other.Size.Preemptible || h.isAtFront() || !c.isBorrowing(other, s) {
			continue
		}
		c.reservations[other]()
		spared := slices.DeleteFunc(c.victimsOf(h), func(t *capacity.Tenant) bool { return t.Stopping })
		c.leaving = slices.DeleteFunc(slices.Clone(c.leaving), func(t *capacity.Tenant) bool { return slices.Contains(spared, t) })
		c.preemptible, ended = slices.Concat(c.preemptible, spared), append(ended, other)
		slices.SortStableFunc(c.preemptible, func(a, b *capacity.Tenant) int { return a.Admitted.Compare(b.Admitted) })
		if victims, possible := c.findVictims(s, true); possible {
			for _, one := range ended {
				c.Preemptions = append(c.Preemptions, Preemption{Request: one.Heads[0].ID})
			}
			c.displace(s, victims)
			return true
		}
	}
	c.leaving, c.preemptible = leaving, preemptible
	for _, one := range ended {
		c.reserve(one)
	}
	return false
}

// isBorrowing reports whether a request could displace a preemptor, once that had started.
func (c *cycle) isBorrowing(preemptor, s *Shape) bool {
	v := search{cycle: c}
	v.countLeavers(-1)
	defer v.countLeavers(1)
	own, other := s.Heads[0].Line, preemptor.Heads[0].Line
	return c.teams.Reclaimer(own, c.needOf(s), other) != "" && !c.teams.Shelters(other, c.needOf(preemptor), own)
}

func (c *cycle) explainPreemption(h Head) string {
	own := c.victimsOf(h)
	switch len(own) {
	case 0:
		return beingFreed
	case 1:
		return fmt.Sprintf("%s: request %s is being preempted", beingFreed, own[0].Request)
	}
	return fmt.Sprintf("%s: %d requests are being preempted", beingFreed, len(own))
}
