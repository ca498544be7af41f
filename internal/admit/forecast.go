package admit

import (
	"slices"
	"time"
)

// waiter is one of the first requests on the list, as the forecast sees it.
type waiter struct {
	id, owner, template, shape string

	needs footprint
	// notBefore is the earliest that it may start, and passed when it was
	// first passed; either may be zero.
	notBefore, passed time.Time
	// stay is how long it would have its room; zero if there is no telling.
	stay time.Duration
}

// forecast plays admission forward: environments leave when they are expected
// to, and the list is served by the rules of the cycle.
type forecast struct {
	policy
	// ownerLimit and templateLimit give the most live environments, or 0.
	ownerLimit, templateLimit func(name string) int

	now     time.Time
	room    *room
	tenants []*tenant
	waiters []waiter
	starts  map[string]time.Time
}

// run returns when each request is admitted. One that depends on an
// environment with no known end is left out.
func (f *forecast) run() map[string]time.Time {
	f.starts = map[string]time.Time{}
	for len(f.waiters) > 0 {
		f.leave()
		f.walk()
		next, ok := f.next()
		if !ok {
			break
		}
		f.now = next
	}
	return f.starts
}

func (f *forecast) leave() {
	f.tenants = slices.DeleteFunc(f.tenants, func(t *tenant) bool {
		gone := t.spare || !t.ends.IsZero() && !t.ends.After(f.now)
		if gone {
			f.room.give(t.claims...)
		}
		return gone
	})
}

// next is when something happens that could let a request start.
func (f *forecast) next() (time.Time, bool) {
	var next time.Time
	consider := func(at time.Time) {
		if at.After(f.now) && (next.IsZero() || at.Before(next)) {
			next = at
		}
	}
	for _, t := range f.tenants {
		consider(t.ends)
	}
	for _, w := range f.waiters {
		consider(w.notBefore)
	}
	return next, !next.IsZero()
}

func (f *forecast) walk() {
	f.room = f.room.unkept()
	owners, templates := map[string]int{}, map[string]int{}
	for _, t := range f.tenants {
		if t.request != "" {
			owners[t.owner]++
			templates[t.template]++
		}
	}
	reached := func(live, limit int) bool { return limit > 0 && live >= limit }
	blocked := map[string]bool{}
	var ahead []*waiter
	for i := range f.waiters {
		w := &f.waiters[i]
		if w.notBefore.After(f.now) || reached(owners[w.owner], f.ownerLimit(w.owner)) ||
			reached(templates[w.template], f.templateLimit(w.template)) {
			continue
		}
		if !blocked[w.shape] && f.admit(w, ahead) {
			owners[w.owner]++
			templates[w.template]++
			continue
		}
		if f.strict {
			break
		}
		blocked[w.shape], ahead = true, append(ahead, w)
	}
	f.waiters = slices.DeleteFunc(f.waiters, func(w waiter) bool { return !f.starts[w.id].IsZero() })
}

// admit starts the request if it fits, and otherwise keeps room if that is due.
func (f *forecast) admit(w *waiter, ahead []*waiter) bool {
	b := building{needs: w.needs, quiet: true}
	b.needs.avoid = f.room.keptNodes()
	claims, lacks := f.room.place(b)
	if lacks != nil {
		if f.passFor == 0 || !w.passed.IsZero() && f.now.Sub(w.passed) >= f.passFor {
			if found, ok := f.room.clear(b, byDeparture(f.tenants)); ok {
				f.room.keep(found.claims)
			}
		}
		return false
	}
	e := &environment{request: w.id, owner: w.owner, template: w.template}
	if w.stay > 0 {
		e.ends = f.now.Add(w.stay)
	}
	f.room.take(claims...)
	f.tenants = append(f.tenants, &tenant{environment: e, claims: claims})
	f.starts[w.id] = f.now
	for _, other := range ahead {
		if other.passed.IsZero() {
			other.passed = f.now
		}
	}
	return true
}
