package capacity

import (
	"cmp"
	"slices"
	"sort"

	"github.com/usherq/usher/failure"
)

// Tenant is an environment with the room that it takes.
type Tenant struct {
	Environment
	Held []holding
	// Portions is what it holds, and what it has been promised.
	Portions []Portion
	// Lacks is set if the rest of it does not fit.
	Lacks *Misfit
	// Spare is set for a pool's member that any waiting request may displace.
	Spare bool
	// HeldFor is, for a member that a window holds, the line that is charged for it.
	HeldFor string
}

// AsCandidate is the tenant as placement sees it, for placing what it still needs.
func (t *Tenant) AsCandidate() Candidate {
	return Candidate{Needs: t.Needs, Held: t.Held, finished: t.Finished}
}

// Promised is the part of its portions that Nomad does not hold.
func (t *Tenant) Promised() []Portion { return t.Portions[len(t.Held):] }

// HasNothingToLose reports whether none of it runs, or can have run. A batch of
// several allocations holds nothing between the end of some and the start of the rest.
func (t *Tenant) HasNothingToLose() bool {
	return !t.Claimed && len(t.Held)+len(t.Finished) == 0 && !slices.ContainsFunc(t.Needs.Stages, func(s StageNeeds) bool {
		return s.batch() && (len(s.Groups) > 1 || s.Groups[0].Count > 1)
	})
}

// promise sets aside the stages still to come. A pending environment holds
// nobody up, so it is promised nothing, unless all it waited for was the room
// that has now come free. A request that is building while it stops is about
// to start over at the front, and keeps its room for that.
func (r *Room) promise(t *Tenant) {
	if !t.Building || t.Stopping && t.Request == "" || t.Pending != "" && t.Pending != failure.NoRoom {
		return
	}
	var portions []Portion
	portions, t.Lacks = r.Place(t.AsCandidate())
	if t.Lacks == nil {
		r.Take(portions...)
		t.Portions = append(t.Portions, portions...)
	}
}

// Earmark returns what is left of some portions beyond what the tenants have on the same nodes. It takes
// the rest out of the tenants' portions, so that their leaving frees it for nobody else, until undo.
func Earmark(portions []Portion, tenants []*Tenant) (rest []Portion, undo func()) {
	rest, before := slices.Clone(portions), make([][]Portion, len(tenants))
	for i, t := range tenants {
		before[i], t.Portions = t.Portions, slices.Clone(t.Portions)
		for j := range t.Portions {
			for k := range rest {
				if has, wanted := &t.Portions[j], &rest[k]; has.Node == wanted.Node {
					has.Amounts, wanted.Amounts = has.Amounts.beyond(wanted.Amounts), wanted.Amounts.beyond(has.Amounts)
				}
			}
		}
	}
	return rest, func() {
		for i, t := range tenants {
			t.Portions = before[i]
		}
	}
}

// ByDeparture sorts tenants by how soon their room can be had. Those with no
// known end go last, oldest first as they came.
func ByDeparture(tenants []*Tenant) []*Tenant {
	rank := func(t *Tenant) int {
		return slices.Index([]bool{t.Stopping, t.Spare && !t.Warm, t.Spare, !t.Ends.IsZero(), true}, true)
	}
	return slices.SortedStableFunc(slices.Values(tenants), func(a, b *Tenant) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), a.Ends.Compare(b.Ends))
	})
}

// Clearing is a place for a request, once some tenants have left.
type Clearing struct {
	Portions []Portion
	Leavers  []*Tenant
}

// FindClearing finds where b fits soonest if the tenants leave in the given order,
// and which of them it really has to wait for. The room is left as it was.
func (r *Room) FindClearing(b Candidate, order []*Tenant) (Clearing, bool) {
	gone := 0
	leave := func(n int) {
		for ; gone < n; gone++ {
			r.GiveBack(order[gone].Portions...)
		}
		for ; gone > n; gone-- {
			r.Take(order[gone-1].Portions...)
		}
	}
	defer leave(0)

	var found Clearing
	fitsAfter := func(n int) bool {
		leave(n)
		portions, failed := r.Place(b)
		if failed == nil {
			found.Portions = portions
		}
		return failed == nil
	}
	// Few have to leave as a rule, so the search doubles up from none.
	b.SkipDetails = true
	tooFew, enough := -1, 0
	for !fitsAfter(enough) {
		if enough == len(order) {
			return found, false
		}
		tooFew, enough = enough, min(max(2*enough, 1), len(order))
	}
	leave(tooFew + 1 + sort.Search(enough-tooFew-1, func(i int) bool { return fitsAfter(tooFew + 1 + i) }))
	found.Leavers = r.findInTheWay(found.Portions, order[:gone])
	return found, true
}

// findInTheWay returns those of the tenants, all of whom have been taken out of
// the room, that cannot be put back beside the portions. The last get the first
// chance to stay.
func (r *Room) findInTheWay(portions []Portion, tenants []*Tenant) []*Tenant {
	var leavers []*Tenant
	back := slices.Clone(portions)
	r.Take(portions...)
	for _, t := range slices.Backward(tenants) {
		r.Take(t.Portions...)
		if slices.ContainsFunc(portions, r.IsOverdrawn) {
			r.GiveBack(t.Portions...)
			leavers = append(leavers, t)
		} else {
			back = append(back, t.Portions...)
		}
	}
	r.GiveBack(back...)
	return leavers
}
