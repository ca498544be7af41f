package cycle

import (
	"slices"
	"time"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/internal/admit/capacity"
)

// leastStall is how long a stalled environment keeps what it has built, at least.
const leastStall = 30 * time.Second

// helpHalfBuilt helps the environments that are half built and have no room for the
// rest, which happens when other work takes what they were promised or Nomad
// packs differently than was simulated. The oldest is helped first.
func (c *cycle) helpHalfBuilt() {
	c.recallUnplaced()
	if c.HasActions() {
		return
	}
	for i, t := range c.Tenants {
		switch {
		case t.Lacks == nil:
		case t.Pool != "":
			c.evict(t, "there is no room to finish it")
		case t.Pending == failure.NoRoom:
			c.makeWay(t, c.Tenants[i+1:])
		default: // Nomad has not refused it yet, so only pools need give way
			if found, ok := c.Room.FindClearing(t.AsCandidate(), c.leaving); ok {
				c.keepClearing(found)
			}
		}
		if c.HasActions() {
			return
		}
	}
}

// recallUnplaced takes back the requests that were sent to Nomad before it was known
// that it cannot place their like. They have nothing to lose, and each blocked
// job costs Nomad an evaluation whenever the cluster changes.
func (c *cycle) recallUnplaced() {
	unplaced := map[string]int{}
	for _, t := range c.unplaced {
		unplaced[t.Template]++
		if unplaced[t.Template] > mostUnplaced && !t.Claimed && len(t.Held)+len(t.Finished) == 0 {
			c.evict(t, "Nomad has not yet found a place for earlier requests like it")
		}
	}
}

// makeWay clears room for an environment by removing younger ones that are
// stalled too. Failing that, it sends the environment itself back to its place
// on the list, where no deadline runs and room can be kept for it.
func (c *cycle) makeWay(t *capacity.Tenant, younger []*capacity.Tenant) {
	// A victim keeps its grace, and its room is for the request that displaces it.
	order := slices.DeleteFunc(slices.Clone(c.leaving), func(other *capacity.Tenant) bool { return other.DisplacedFor != "" && !other.Stopping })
	for _, other := range slices.Backward(younger) {
		if other.Pending != "" && other.Request != "" && !other.Claimed && !other.Stopping {
			order = append(order, other)
		}
	}
	if found, ok := c.Room.FindClearing(t.AsCandidate(), order); ok {
		c.keep(found.Portions, time.Time{})
		for _, leaver := range found.Leavers {
			if !leaver.Stopping {
				c.evict(leaver, "gave way to request "+t.Request+", which is older and needs the room")
			}
		}
		return
	}
	stalled := !t.Claimed && c.Clock.Sub(t.PendingSince) >= max(c.PassFor, leastStall)
	if (stalled || t.HasNothingToLose()) && c.couldFinish(t) {
		c.evict(t, "gave back its room, as the rest of it no longer fits: "+capacity.ExplainShortage(t.Lacks))
	}
}

// couldFinish reports whether only others are in the environment's way. If it
// is in its own, starting over would likely end the same, without end.
func (c *cycle) couldFinish(t *capacity.Tenant) bool {
	alone := c.Empty
	alone.Take(t.Portions...)
	defer alone.GiveBack(t.Portions...)
	_, lacks := alone.Place(t.AsCandidate())
	return lacks == nil
}
