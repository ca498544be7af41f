package admit

import (
	"slices"
	"time"

	"github.com/usherq/usher/failure"
)

// leastStall is how long a stalled environment keeps what it has built, at least.
const leastStall = 30 * time.Second

// untangle helps the environments that are half built and have no room for the
// rest, which happens when other work takes what they were promised or Nomad
// packs differently than was simulated. The oldest is helped first.
func (c *cycle) untangle() {
	if c.recall(); c.acts() {
		return
	}
	for i, t := range c.tenants {
		switch {
		case t.lacks == nil:
		case t.pool != "":
			c.evict(t, "there is no room to finish it")
		case t.pending == failure.NoRoom:
			c.makeWay(t, c.tenants[i+1:])
		default: // Nomad has not refused it yet, so only pools need give way
			if found, ok := c.room.clear(t.rest(), c.departures[:c.leavingNow]); ok {
				c.keep(found)
			}
		}
		if c.acts() {
			return
		}
	}
}

// recall takes back the requests that were sent to Nomad before it was known
// that it cannot place their like. They have nothing to lose, and each blocked
// job costs Nomad an evaluation whenever the cluster changes.
func (c *cycle) recall() {
	disputed := map[string]int{}
	for _, t := range c.tenants {
		if !t.disputed() || t.request == "" {
			continue
		}
		if disputed[t.template]++; disputed[t.template] > mostDisputed && !t.claimed && len(t.held)+len(t.over) == 0 {
			c.evict(t, "Nomad has not yet found a place for earlier requests like it")
		}
	}
}

// makeWay clears room for an environment by removing younger ones that are
// stalled too. Failing that, it sends the environment itself back to its place
// on the list in the end, where it holds nothing and no deadline runs.
func (c *cycle) makeWay(t *tenant, younger []*tenant) {
	order := slices.Clone(c.departures[:c.leavingNow])
	for _, other := range slices.Backward(younger) {
		if other.pending != "" && other.request != "" && !other.claimed && !other.stopping {
			order = append(order, other)
		}
	}
	if found, ok := c.room.clear(t.rest(), order); ok {
		c.room.keep(found.claims)
		for _, leaver := range found.leavers {
			if !leaver.stopping {
				c.evict(leaver, "gave way to request "+t.request+", which is older and needs the room")
			}
		}
		return
	}
	if !t.claimed && c.clock.Sub(t.pendingSince) >= max(c.passFor, leastStall) && c.couldFinish(t) {
		c.evict(t, "gave back its room, as the rest of it no longer fits: "+shortage(t.lacks))
	}
}

// couldFinish reports whether only others are in the environment's way. If it
// is in its own, starting over would likely end the same, without end.
func (c *cycle) couldFinish(t *tenant) bool {
	alone := c.emptyRoom()
	alone.take(t.claims...)
	defer alone.give(t.claims...)
	_, lacks := alone.place(t.rest())
	return lacks == nil
}
