// Package forecast estimates when waiting requests will start, by running cycles on a future.
package forecast

import (
	"maps"
	"slices"
	"time"

	"github.com/usherq/usher/internal/admit/capacity"
	"github.com/usherq/usher/internal/admit/cycle"
	"github.com/usherq/usher/templates"
)

// mostSteps is how many moments a forecast looks at.
const mostSteps = 1000

// Waiter is one of the first requests on the list, as the forecast sees it.
type Waiter struct {
	cycle.Head
	// Shape is the key of the one that it waits in.
	Template, Shape string
	Preemptible     bool

	Needs      capacity.Footprint
	Definition *templates.Template
	// NotBefore, if it is not zero, is the earliest that it may start.
	NotBefore time.Time
	// Start is how long it would take to be ready or to run, and Stay how long it would have
	// its room; zero if there is no telling.
	Start, Stay time.Duration
}

// Forecast plays admission forward: environments leave when they are expected to,
// and a cycle is run at each such moment. It changes its snapshot's occupancy.
type Forecast struct {
	cycle.Snapshot
	// Waiters are in order, and Notes by shape.
	Waiters []Waiter
	Notes   map[string]cycle.Note
	starts  map[string]time.Time
}

// Run returns when each request is admitted. One that depends on an
// environment with no known end is left out.
func (f *Forecast) Run() map[string]time.Time {
	f.starts, f.IsForecast, f.GiveUpAfter = map[string]time.Time{}, true, 0
	for range mostSteps {
		f.removeEnded()
		f.Shapes = f.listShapes()
		d := cycle.Decide(&f.Snapshot)
		maps.Copy(f.Notes, d.Notes)
		f.admit(d.Admissions)
		next, ok := f.findNextEvent()
		if !ok || len(f.Waiters) == 0 {
			break
		}
		f.Now, f.Clock = next, f.Clock.Add(next.Sub(f.Now))
	}
	return f.starts
}

// removeEnded gives back the room of the spares, and of those whose time is up.
func (f *Forecast) removeEnded() {
	hasCome := func(at time.Time) bool { return !at.IsZero() && !at.After(f.Now) }
	f.Starting = 0
	f.Tenants = slices.DeleteFunc(f.Tenants, func(t *capacity.Tenant) bool {
		gone := t.Spare || hasCome(t.Ends)
		if t.HeldFor != "" { // A member that stays is one whose room is held.
			t.Line, t.Preemptible, t.HeldFor = t.HeldFor, false, ""
			f.CountCharge(&t.Environment, 1)
		}
		if t.Pool = ""; gone {
			f.Room.GiveBack(t.Portions...)
			f.CountLive(&t.Environment, -1)
		} else if t.Starting && !hasCome(t.Ready) {
			f.Starting++
		}
		return gone
	})
}

// listShapes gathers the waiters whose time has come.
func (f *Forecast) listShapes() []cycle.Shape {
	var shapes []cycle.Shape
	index := map[string]int{}
	for i := range f.Waiters {
		w := &f.Waiters[i]
		if at, seen := index[w.Shape]; w.NotBefore.After(f.Now) {
			continue
		} else if seen {
			shapes[at].Rest = append(shapes[at].Rest, w.Head)
			continue
		}
		index[w.Shape] = len(shapes)
		shapes = append(shapes, cycle.Shape{
			Key: w.Shape, ID: w.Shape, Template: w.Template, Heads: []cycle.Head{w.Head}, Whole: true,
			Size: cycle.Size{Known: true, Needs: w.Needs, Template: w.Definition, Preemptible: w.Preemptible}, Note: f.Notes[w.Shape],
		})
	}
	return shapes
}

func (f *Forecast) admit(admissions []cycle.Admission) {
	for _, a := range admissions {
		at := slices.IndexFunc(f.Waiters, func(w Waiter) bool { return w.ID == a.Request })
		w := f.Waiters[at]
		t := &capacity.Tenant{Environment: capacity.Environment{Request: w.ID, Owner: w.Owner, Template: w.Template, Starting: true}, Portions: a.Portions}
		if t.Line, t.Preemptible = w.Line, w.Preemptible; w.Line != "" {
			t.Charge = w.Needs.Charge(nil)
		}
		if w.Stay > 0 {
			t.Ends = f.Now.Add(w.Stay)
		}
		t.Ready = f.Now.Add(max(w.Start, capacity.Overdue))
		f.Room.Take(a.Portions...)
		f.CountLive(&t.Environment, 1)
		f.Tenants, f.Waiters = append(f.Tenants, t), slices.Delete(f.Waiters, at, at+1)
		f.starts[w.ID] = f.Now
		f.Starting++
	}
}

// findNextEvent returns when something happens that could let a request start.
func (f *Forecast) findNextEvent() (time.Time, bool) {
	var next time.Time
	consider := func(at time.Time) {
		if at.After(f.Now) && (next.IsZero() || at.Before(next)) {
			next = at
		}
	}
	busy := f.ExplainBusy(f.Starting) != ""
	for _, t := range f.Tenants {
		if consider(t.Ends); busy {
			consider(t.Ready)
		}
	}
	for i := range f.Waiters {
		consider(f.Waiters[i].NotBefore)
	}
	return next, !next.IsZero()
}
