package cycle

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/usherq/usher/internal/admit/capacity"
	"github.com/usherq/usher/internal/admit/quota"
)

// These bound the work of one cycle: for how many requests it searches, at how many nodes
// each search starts, how many younger victims it tries, and how many one request may have.
const mostSearches, mostStarts, mostSwaps, mostVictims = 64, 16, 256, 1000

// search finds the victims for one request. It takes tenants out of the room and out
// of their teams' accounts to see what would happen, and end puts them all back.
type search struct {
	*cycle
	shape *Shape
	// candidates are those that the request could displace first, the youngest first.
	candidates []*candidate
	// out are those that are taken out, in that order.
	out []*candidate
}

type candidate struct {
	*capacity.Tenant
	held quota.Amounts
	// reclaimer is the team that would be taking back its guarantee, if any.
	reclaimer string
	// rank is 0 for the youngest, and worth is how much of the request's need it would free.
	rank  int
	worth float64
	isOut bool
}

// findVictims is a whole search. Unless it is asked for anyway, there is none if nobody could be a victim.
func (c *cycle) findVictims(s *Shape, anyway bool) (victims []*candidate, possible bool) {
	v := c.beginSearch(s)
	defer v.end()
	if len(v.candidates) == 0 && !anyway {
		return nil, false
	}
	c.searches++
	if victims, possible = v.run(); possible && (len(victims) > 0 || s.Heads[0].Room == nil) {
		c.inheritable = v.findInheritable()
	}
	return victims, possible
}

// beginSearch takes out those that are leaving anyway.
func (c *cycle) beginSearch(s *Shape) *search {
	v, h := &search{cycle: c, shape: s}, s.Heads[0]
	v.countLeavers(-1)
	reclaimers := map[string]string{}
	for _, t := range slices.Backward(c.preemptible) {
		if _, known := reclaimers[t.Line]; !known {
			reclaimers[t.Line] = c.teams.Reclaimer(h.Line, c.needOf(s), t.Line)
		}
		if reclaimers[t.Line] == "" && !c.outranks(h, t) {
			continue
		}
		if one := (&candidate{Tenant: t, held: c.teams.Weigh(t.Charge), reclaimer: reclaimers[t.Line], rank: len(v.candidates)}); !v.isSheltered(one) {
			v.candidates = append(v.candidates, one)
		}
	}
	return v
}

// findInheritable lists the victims of others, still in their grace, that the request needs gone and could displace itself.
func (v *search) findInheritable() (found []*candidate) {
	h := v.shape.Heads[0]
	for _, t := range v.leaving {
		if t.Stopping || t.DisplacedFor == "" || t.DisplacedFor == h.ID {
			continue
		}
		one := &candidate{Tenant: t, held: v.teams.Weigh(t.Charge), reclaimer: v.teams.Reclaimer(h.Line, v.needOf(v.shape), t.Line)}
		v.count(t, one.held, 1)
		if (one.reclaimer != "" || v.outranks(h, t)) && !v.isSheltered(one) && !v.fits() {
			found = append(found, one)
		}
		v.count(t, one.held, -1)
	}
	return found
}

// outranks reports whether a request may displace a tenant for its priority. It may not if that
// was let in while it waited, on another team's turn, or the two would take the room in turns.
func (c *cycle) outranks(h Head, t *capacity.Tenant) bool {
	return h.Priority > t.Priority && (h.Line == t.Line || t.Admitted.Before(h.Since.Add(c.Now.Sub(c.Clock))))
}

func (v *search) isSheltered(one *candidate) bool {
	return v.teams.Shelters(one.Line, one.held, v.shape.Heads[0].Line)
}

func (v *search) countLeavers(sign int) {
	if v.teams != nil {
		v.teams.Searching = sign < 0
	}
	for _, t := range v.leaving {
		v.count(t, v.teams.Weigh(t.Charge), sign)
	}
}

func (v *search) count(t *capacity.Tenant, held quota.Amounts, sign int) {
	if sign > 0 {
		v.Room.Take(t.Portions...)
	} else {
		v.Room.GiveBack(t.Portions...)
	}
	if t.Line != "" {
		v.teams.Add(t.Line, held, !t.Preemptible, sign)
	}
}

func (v *search) takeOut(one *candidate) {
	v.count(one.Tenant, one.held, -1)
	one.isOut, v.out = true, append(v.out, one)
}

func (v *search) putBack(one *candidate) {
	v.count(one.Tenant, one.held, 1)
	one.isOut, v.out = false, slices.DeleteFunc(v.out, func(other *candidate) bool { return other == one })
}

func (v *search) putAllBack() {
	for _, one := range v.out {
		v.count(one.Tenant, one.held, 1)
		one.isOut = false
	}
	v.out = nil
}

func (v *search) end() {
	v.putAllBack()
	v.countLeavers(1)
}

func (v *search) asCandidate() capacity.Candidate {
	return capacity.Candidate{Needs: v.shape.Size.Needs, SkipDetails: true}
}

func (v *search) fits() bool {
	if v.explainQuota(v.shape) != "" {
		return false
	}
	_, lacks := v.Room.Place(v.asCandidate())
	return lacks == nil
}

// run returns the fewest victims that it can find, and of those the youngest. There are none if the
// request will fit without any, or if it is not possible.
func (v *search) run() (victims []*candidate, possible bool) {
	if v.fits() {
		return nil, true
	}
	for _, one := range v.candidates {
		v.takeOut(one)
	}
	possible = v.fits()
	if v.putAllBack(); !possible {
		return nil, false
	}
	var best []*candidate
	for _, order := range v.listOrders() {
		if v.takeUntilItFits(order) {
			v.spareTheNeedless()
			if best == nil || compareChoices(v.out, best) < 0 {
				best = v.out
			}
		}
		v.putAllBack()
	}
	for _, one := range best {
		v.takeOut(one)
	}
	v.swapForYounger()
	v.spareTheNeedless()
	return v.out, best != nil
}

func compareChoices(a, b []*candidate) int {
	oldest := func(choice []*candidate) int {
		return slices.MaxFunc(choice, func(x, y *candidate) int { return cmp.Compare(x.rank, y.rank) }).rank
	}
	return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(oldest(a), oldest(b)))
}

// listOrders gives some orders in which to take candidates: the worthiest first, wherever they are,
// and then node by node, since room only counts if it is on one node.
func (v *search) listOrders() [][]*candidate {
	need := v.shape.Size.Needs.Charge(nil)
	for _, one := range v.candidates {
		one.worth = one.Charge.Worth(need)
	}
	byWorth := slices.SortedStableFunc(slices.Values(v.candidates), func(a, b *candidate) int { return cmp.Compare(b.worth, a.worth) })
	suitable, onNode := v.Room.Suitable(v.shape.Size.Needs), map[int][]*candidate{}
	var nodes []int
	for _, one := range byWorth {
		for _, part := range one.Portions {
			if suitable[part.Node] && len(onNode[part.Node]) == 0 {
				nodes = append(nodes, part.Node)
			}
			onNode[part.Node] = append(onNode[part.Node], one)
		}
	}
	orders := [][]*candidate{byWorth}
	for start := range min(len(nodes), mostStarts) {
		var order []*candidate
		for _, node := range slices.Concat(nodes[start:], nodes[:start]) {
			order = append(order, onNode[node]...)
		}
		orders = append(orders, append(order, byWorth...)) // For a limit, any node will do.
	}
	return orders
}

// takeUntilItFits takes from a team only for as long as that is over its guarantee.
func (v *search) takeUntilItFits(order []*candidate) bool {
	for _, one := range order {
		if one.isOut || v.isSheltered(one) {
			continue
		}
		if len(v.out) == mostVictims {
			return false
		}
		if v.takeOut(one); v.fits() {
			return true
		}
	}
	return false
}

func (v *search) listOldestFirst() []*candidate {
	return slices.SortedFunc(slices.Values(v.out), func(a, b *candidate) int { return cmp.Compare(b.rank, a.rank) })
}

func (v *search) spareTheNeedless() {
	for _, one := range v.listOldestFirst() {
		if v.putBack(one); !v.fits() {
			v.takeOut(one)
		}
	}
}

func (v *search) swapForYounger() {
	tries := 0
	for _, old := range v.listOldestFirst() {
		v.putBack(old)
		swapped := slices.ContainsFunc(v.candidates[:old.rank], func(young *candidate) bool {
			if young.isOut || tries == mostSwaps || v.isSheltered(young) {
				return false
			}
			tries++
			if v.takeOut(young); v.fits() {
				return true
			}
			v.putBack(young)
			return false
		})
		if !swapped {
			v.takeOut(old)
		}
	}
}

// explain tells a victim why a request displaces it.
func (one *candidate) explain(h Head) string {
	if one.reclaimer != "" {
		return fmt.Sprintf("team %s is taking back its guarantee", one.reclaimer)
	}
	return fmt.Sprintf("it has a higher priority, %d against %d", h.Priority, one.Priority)
}
