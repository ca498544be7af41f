package cycle

import (
	"cmp"
	"slices"

	"github.com/usherq/usher/internal/admit/capacity"
	"github.com/usherq/usher/queue"
)

// Pool is the warm environments wanted for one revision and set of inputs.
type Pool struct {
	Key  string
	Spec queue.Spec
	// Target is how many members it should have. The first Held of them come
	// before the waiting list and give their room to nobody.
	Target, Held int
	// HeldFor is the line that is charged for those.
	HeldFor string
	// Resting is set while it may not start members: its template is paused,
	// or its last ones failed.
	Resting bool
	Size    Size
}

// membersOf returns a pool's members, those most worth keeping first.
func (c *cycle) membersOf(key string) []*capacity.Tenant { return c.members[key] }

// holdMembers puts each pool's members in that order, and marks those that are not spare.
func (c *cycle) holdMembers() {
	for key, members := range c.members {
		cold := slices.DeleteFunc(slices.Clone(members), func(t *capacity.Tenant) bool { return t.Warm })
		c.members[key] = append(slices.DeleteFunc(members, func(t *capacity.Tenant) bool { return !t.Warm }), cold...)
	}
	for _, p := range c.Pools {
		if p.Held > 0 {
			members := c.membersOf(p.Key)
			for _, t := range members[:min(p.Held, len(members))] {
				t.Spare, t.HeldFor = false, cmp.Or(p.HeldFor, "/")
			}
		}
	}
}

// stockHeldPools fills the pools whose room is held, and keeps room for their next
// member if there is none yet.
func (c *cycle) stockHeldPools() {
	for i := range c.Pools {
		p := &c.Pools[i]
		if !c.canStartMember(p, p.Held) {
			continue
		}
		allowed := 0
		for allowed < c.countStartable(p, p.Held) && c.holdWithinQuota(p) {
			allowed++
		}
		if c.stockPool(p, len(c.membersOf(p.Key))+allowed); c.Stock == nil && allowed > 0 {
			if found, ok := c.Room.FindClearing(capacity.Candidate{Needs: p.Size.Needs}, c.listDepartures()); ok {
				c.keepClearing(found)
			}
		}
		if c.HasActions() {
			return
		}
	}
}

// tendPools removes the members that are outdated or too many, and starts some
// for the pool that is emptiest.
func (c *cycle) tendPools() {
	if c.PoolsKnown {
		c.trimPools()
	}
	if c.HasActions() || c.HaltReason != "" || c.busyReason != "" {
		return
	}
	var short []*Pool
	for i := range c.Pools {
		if p := &c.Pools[i]; c.canStartMember(p, p.Target) {
			short = append(short, p)
		}
	}
	slices.SortStableFunc(short, func(a, b *Pool) int { return len(c.membersOf(a.Key)) - len(c.membersOf(b.Key)) })
	for i, p := range short {
		upTo := p.Target
		if i+1 < len(short) { // no further than makes another the emptiest
			upTo = min(upTo, len(c.membersOf(short[i+1].Key))+1)
		}
		c.stockPool(p, upTo)
		if c.Stock != nil {
			return
		}
	}
}

func (c *cycle) trimPools() {
	wanted := map[*capacity.Tenant]bool{}
	for _, p := range c.Pools {
		members := c.membersOf(p.Key)
		for _, t := range members[:min(p.Target, len(members))] {
			wanted[t] = true
		}
	}
	for _, t := range c.Tenants {
		if t.Pool != "" && !t.Stopping && !wanted[t] {
			c.evict(t, "its pool no longer wants it")
		}
	}
}

// mostWarming is how many members of one pool may be starting at once, so that
// filling a large pool does not crowd out requests.
const mostWarming = 16

// canStartMember reports whether the pool has fewer than n members and may start one.
func (c *cycle) canStartMember(p *Pool, n int) bool { return c.countStartable(p, n) > 0 }

// countStartable is how many members the pool may start now, on its way to n.
func (c *cycle) countStartable(p *Pool, n int) int {
	if n == 0 || p.Resting || !p.Size.Known || p.Size.HeldUp() || len(p.Size.Tasks) > 0 {
		return 0
	}
	members := c.membersOf(p.Key)
	warming := 0
	for _, t := range members {
		if t.IsUnplaced() {
			return 0
		}
		if !t.Warm {
			warming++
		}
	}
	return min(n-len(members), mostWarming-warming)
}

// stockPool starts as many members as may start and fit, until the pool has n.
func (c *cycle) stockPool(p *Pool, n int) {
	needs := p.Size.Needs
	needs.Avoid = c.Room.KeptNodes()
	count := 0
	for most := c.countStartable(p, n); count < most; count++ {
		portions, lacks := c.Room.Place(capacity.Candidate{Needs: needs})
		if lacks != nil {
			break
		}
		c.take(portions)
	}
	if count > 0 {
		c.Stock = &Stocking{Spec: p.Spec, Count: count, Needs: needs}
	}
}

// takeWarm reports whether the pool has a member for the shape, and counts that as given out.
func (c *cycle) takeWarm(s *Shape, pool string) bool {
	t := c.findWarm(s, pool)
	if t != nil {
		c.takenWarm[t] = true
	}
	return t != nil
}

// findWarm passes over a member if the request needs a volume that was not set aside for it, as when
// the volume is named after its owner.
func (c *cycle) findWarm(s *Shape, pool string) *capacity.Tenant {
	for _, t := range c.members[pool] {
		if t.Warm && !c.takenWarm[t] && t.Needs.HasVolumesOf(s.Size.Needs) {
			return t
		}
	}
	return nil
}
