package admit

import (
	"cmp"
	"slices"
	"sort"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/jobs"
)

// tenant is an environment with the room that it takes.
type tenant struct {
	*environment
	held []holding
	// claims is what it holds, and what it has been promised.
	claims []claim
	// lacks is set if the rest of it does not fit.
	lacks *misfit
	// spare is set for a pool's member that any waiting request may displace.
	spare bool
}

func (t *tenant) rest() building { return building{needs: t.needs, held: t.held, over: t.over} }

// occupy returns the cluster's room less every allocation in it, and less what
// the environments need and Nomad does not yet hold.
func occupy(m *matcher, holdings []jobs.Holding, environments []environment) (*room, []*tenant) {
	r := emptyRoom(m)
	tenants := make([]*tenant, len(environments))
	byID := make(map[string]*tenant, len(environments))
	for i := range environments {
		tenants[i] = &tenant{environment: &environments[i]}
		byID[environments[i].id] = tenants[i]
	}
	for i := range holdings {
		h := &holdings[i]
		at, known := m.index[h.NodeID]
		if !known {
			continue
		}
		c := claim{at, heldBy(h, r.nodes[at])}
		r.take(c)
		if id, _ := jobs.EnvironmentOf(h.JobID); byID[id] != nil {
			t := byID[id]
			t.held, t.claims = append(t.held, holding{c, h.Group}), append(t.claims, c)
		}
	}
	for _, t := range tenants {
		r.promise(t)
	}
	return r, tenants
}

// promise sets aside the stages still to come. A pending environment holds
// nobody up, so it is promised nothing, unless all it waited for was the room
// that has now come free. A request that is building while it stops is about
// to start over at the front, and keeps its room for that.
func (r *room) promise(t *tenant) {
	if !t.building || t.stopping && t.request == "" || t.pending != "" && t.pending != failure.NoRoom {
		return
	}
	var claims []claim
	if claims, t.lacks = r.place(t.rest()); t.lacks == nil {
		r.take(claims...)
		t.claims = append(t.claims, claims...)
	}
}

// byDeparture sorts tenants by how soon their room can be had. Those with no
// known end go last, oldest first as they came.
func byDeparture(tenants []*tenant) []*tenant {
	rank := func(t *tenant) int {
		return slices.Index([]bool{t.stopping, t.spare && !t.warm, t.spare, !t.ends.IsZero(), true}, true)
	}
	return slices.SortedStableFunc(slices.Values(tenants), func(a, b *tenant) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), a.ends.Compare(b.ends))
	})
}

// clearing is a place for a request, once some tenants have left.
type clearing struct {
	claims  []claim
	leavers []*tenant
}

// clear finds where b fits soonest if the tenants leave in the given order,
// and which of them it really has to wait for. The room is left as it was.
func (r *room) clear(b building, order []*tenant) (clearing, bool) {
	gone := 0
	leave := func(n int) {
		for ; gone < n; gone++ {
			r.give(order[gone].claims...)
		}
		for ; gone > n; gone-- {
			r.take(order[gone-1].claims...)
		}
	}
	defer leave(0)

	var found clearing
	fitsAfter := func(n int) bool {
		leave(n)
		claims, failed := r.place(b)
		if failed == nil {
			found.claims = claims
		}
		return failed == nil
	}
	// Few have to leave as a rule, so the search doubles up from none.
	b.quiet = true
	tooFew, enough := -1, 0
	for !fitsAfter(enough) {
		if enough == len(order) {
			return found, false
		}
		tooFew, enough = enough, min(max(2*enough, 1), len(order))
	}
	leave(tooFew + 1 + sort.Search(enough-tooFew-1, func(i int) bool { return fitsAfter(tooFew + 1 + i) }))
	found.leavers = r.inTheWay(found.claims, order[:gone])
	return found, true
}

// inTheWay returns those of the tenants, all of whom have been taken out of
// the room, that cannot be put back beside the claims. The last get the first
// chance to stay.
func (r *room) inTheWay(claims []claim, tenants []*tenant) []*tenant {
	overdrawn := func(c claim) bool {
		for name := range c.amounts {
			if r.nodes[c.node].free(name) < 0 {
				return true
			}
		}
		return false
	}
	var leavers []*tenant
	back := slices.Clone(claims)
	r.take(claims...)
	for _, t := range slices.Backward(tenants) {
		if r.take(t.claims...); slices.ContainsFunc(claims, overdrawn) {
			r.give(t.claims...)
			leavers = append(leavers, t)
		} else {
			back = append(back, t.claims...)
		}
	}
	r.give(back...)
	return leavers
}
