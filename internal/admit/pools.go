package admit

import (
	"slices"

	"github.com/usherq/usher/queue"
)

// pool is the warm environments wanted for one revision and set of inputs.
type pool struct {
	key  string
	spec queue.Spec
	// target is how many members it should have. The first held of them come
	// before the waiting list and give their room to nobody.
	target, held int
	// resting is set while it may not start members: its template is paused,
	// or its last ones failed.
	resting bool
	size    size
}

// members returns a pool's members, those most worth keeping first.
func (c *cycle) members(key string) []*tenant {
	var warm, cold []*tenant
	for _, t := range c.tenants {
		switch {
		case t.pool != key || t.stopping:
		case t.warm:
			warm = append(warm, t)
		default:
			cold = append(cold, t)
		}
	}
	return append(warm, cold...)
}

func (c *cycle) markSpares() {
	for _, t := range c.tenants {
		t.spare = t.pool != ""
	}
	for _, p := range c.pools {
		if p.held > 0 {
			members := c.members(p.key)
			for _, t := range members[:min(p.held, len(members))] {
				t.spare = false
			}
		}
	}
}

// stockHeld fills the pools whose room is held, and keeps room for their next
// member if there is none yet.
func (c *cycle) stockHeld() {
	for i := range c.pools {
		p := &c.pools[i]
		if !c.wants(p, p.held) {
			continue
		}
		if !c.tryStock(p, p.held) {
			if found, ok := c.room.clear(building{needs: p.size.needs}, c.departures); ok {
				c.keep(found)
			}
		}
		if c.acts() {
			return
		}
	}
}

// tendPools removes the members that are outdated or too many, and starts some
// for the pool that is emptiest.
func (c *cycle) tendPools() {
	if c.poolsKnown {
		c.trimPools()
	}
	if c.acts() || c.halted != "" || c.busy != "" {
		return
	}
	var short []*pool
	for i := range c.pools {
		if p := &c.pools[i]; c.wants(p, p.target) {
			short = append(short, p)
		}
	}
	slices.SortStableFunc(short, func(a, b *pool) int { return len(c.members(a.key)) - len(c.members(b.key)) })
	for i, p := range short {
		upTo := p.target
		if i+1 < len(short) { // no further than makes another the emptiest
			upTo = min(upTo, len(c.members(short[i+1].key))+1)
		}
		if c.tryStock(p, upTo) {
			return
		}
	}
}

func (c *cycle) trimPools() {
	wanted := map[*tenant]bool{}
	for _, p := range c.pools {
		members := c.members(p.key)
		for _, t := range members[:min(p.target, len(members))] {
			wanted[t] = true
		}
	}
	for _, t := range c.tenants {
		if t.pool != "" && !t.stopping && !wanted[t] {
			c.evict(t, "its pool no longer wants it")
		}
	}
}

// mostWarming is how many members of one pool may be starting at once, so that
// filling a large pool does not crowd out requests.
const mostWarming = 16

// wants reports whether the pool has fewer than n members and may start one.
func (c *cycle) wants(p *pool, n int) bool { return c.shortOf(p, n) > 0 }

// shortOf is how many members the pool may start now, on its way to n.
func (c *cycle) shortOf(p *pool, n int) int {
	if n == 0 || p.resting || !p.size.known || p.size.heldUp() || len(p.size.tasks) > 0 {
		return 0
	}
	members := c.members(p.key)
	warming := 0
	for _, t := range members {
		if t.disputed() {
			return 0
		}
		if !t.warm {
			warming++
		}
	}
	return min(n-len(members), mostWarming-warming)
}

// tryStock starts as many members as may start and fit, until the pool has n.
func (c *cycle) tryStock(p *pool, n int) bool {
	needs := p.size.needs
	needs.avoid = c.room.keptNodes()
	count := 0
	for most := c.shortOf(p, n); count < most; count++ {
		claims, lacks := c.room.place(building{needs: needs})
		if lacks != nil {
			break
		}
		c.room.take(claims...)
	}
	if count > 0 {
		c.stock = &stocking{spec: p.spec, count: count, needs: needs}
	}
	return c.stock != nil
}
