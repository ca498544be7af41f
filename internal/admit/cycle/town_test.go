package cycle

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/internal/admit/capacity"
	"github.com/usherq/usher/internal/admit/capacity/capacitytest"
	"github.com/usherq/usher/internal/admit/quota"
	"github.com/usherq/usher/internal/base/duration"
	"github.com/usherq/usher/internal/wire"
	"github.com/usherq/usher/jobs"
)

// town simulates teams on a cluster. The cycle, the model of the room and the quotas are real. It stands
// in for Redis and the engine, and for a Nomad that places each request where the cycle expects it to.
// It keeps its own account of who holds what, and checks every decision against that.
type town struct {
	Snapshot
	t       testing.TB
	model   *capacity.Model
	nodes   map[string]int
	sources []*api.Node
	teams   map[string]wire.Team
	// stopTime is how long a request keeps its room once it has ended or been preempted.
	stopTime time.Duration

	all, live, coming []*errand
	waiting           map[string][]*errand // by shape
	notes             map[string]Note
	sizes             map[int]capacity.Footprint
	// used is memory times seconds by team, and wasted the part of all that which preemption has cut short.
	used      map[string]float64
	wasted    float64
	victims   int
	lastEnded time.Time
}

// errand is a request for one allocation.
type errand struct {
	team             string
	memory, priority int
	preemptible      bool
	grace, run       time.Duration

	id                              string
	number                          int
	submitted, since, firstAdmitted time.Time
	admitted, ends, owedBy          time.Time
	room                            *Reservation
	node, environment               string
	displacedFor, heir              string
	displacedAt                     time.Time
	stopping, done                  bool
	// letDown says that another's victim, on whose leaving it may have counted, has been spared.
	letDown bool
}

func memory(mb int) wire.Quota { return wire.Quota{MemoryMB: &mb} }

func newTown(t testing.TB, teams map[string]wire.Team, nodeMB ...int) *town {
	tree, err := quota.NewTree(teams)
	if err != nil {
		t.Fatal(err)
	}
	w := &town{
		t: t, model: capacity.NewModel(), teams: teams, nodes: map[string]int{}, waiting: map[string][]*errand{},
		notes: map[string]Note{}, sizes: map[int]capacity.Footprint{}, used: map[string]float64{},
	}
	nodes := capacitytest.TestNodes(nodeMB...)
	for i, n := range nodes {
		w.nodes[n.ID] = nodeMB[i]
	}
	w.sources = nodes
	w.model.UpdateCluster(capacity.ClusterUpdate{Nodes: nodes, Whole: true})
	w.Snapshot = Snapshot{
		Now: capacitytest.Epoch, Clock: capacitytest.Epoch, Occupancy: &w.model.Occupancy, Teams: tree,
		Policy: Policy{PassFor: 2 * time.Minute, Limits: capacitytest.FixedLimits{}},
	}
	return w
}

func (w *town) submit(after time.Duration, e errand) *errand {
	e.number, e.submitted, e.priority = len(w.all), w.Now.Add(after), cmp.Or(e.priority, 50)
	e.id = fmt.Sprint("r", e.number)
	at, _ := slices.BinarySearchFunc(w.coming, e.submitted.Add(1), func(other *errand, t time.Time) int { return other.submitted.Compare(t) })
	w.all, w.coming = append(w.all, &e), slices.Insert(w.coming, at, &e)
	return &e
}

func (w *town) lineOf(e *errand) string {
	if w.Teams == nil {
		return ""
	}
	return e.team + "/"
}

func (e *errand) order() int64 { return int64(101-e.priority)*frontBand + e.submitted.UnixMilli() }

func (e *errand) shape() string {
	key := fmt.Sprint(e.team, " ", e.memory, " ", e.preemptible)
	if e.room != nil {
		key += "^" + e.id
	}
	return key
}

func (w *town) enter(e *errand) {
	lane := w.waiting[e.shape()]
	at, _ := slices.BinarySearchFunc(lane, e, func(a, b *errand) int { return cmp.Or(cmp.Compare(a.order(), b.order()), a.number-b.number) })
	w.waiting[e.shape()] = slices.Insert(lane, at, e)
}

func (w *town) leave(e *errand) {
	key := e.shape()
	if w.waiting[key] = slices.DeleteFunc(w.waiting[key], func(other *errand) bool { return other == e }); len(w.waiting[key]) == 0 {
		delete(w.waiting, key)
		delete(w.notes, key)
	}
}

func (w *town) needs(memory int) capacity.Footprint {
	if _, known := w.sizes[memory]; !known {
		w.sizes[memory] = capacitytest.Staged(memory)
	}
	return w.sizes[memory]
}

func (w *town) listShapes() (shapes []Shape) {
	for key, lane := range w.waiting {
		var heads []Head
		for _, e := range lane[:min(len(lane), 8)] {
			heads = append(heads, Head{ID: e.id, Order: e.order(), Arrival: int64(e.number), Since: e.since, Line: w.lineOf(e), Priority: e.priority, Room: e.room})
		}
		shapes = append(shapes, Shape{
			Key: key, ID: key, Heads: heads[:1], Rest: heads[1:], Whole: len(heads) == len(lane), Note: w.notes[key],
			Size: Size{Known: true, Needs: w.needs(lane[0].memory), Preemptible: lane[0].preemptible},
		})
	}
	slices.SortFunc(shapes, func(a, b Shape) int { return a.Heads[0].Compare(b.Heads[0]) })
	return shapes
}

func (w *town) find(id string) *errand {
	var n int
	_, _ = fmt.Sscanf(id, "r%d", &n)
	return w.all[n]
}

func (w *town) tell(e *errand) {
	w.model.PutEnvironment(capacity.Environment{
		ID: e.environment, Request: e.id, Admitted: e.admitted, Claimed: !e.stopping, Stopping: e.stopping, Line: w.lineOf(e), Priority: e.priority,
		Charge: w.needs(e.memory).Charge(nil), Preemptible: e.preemptible, Grace: e.grace, DisplacedFor: e.displacedFor, DisplacedAt: e.displacedAt,
	})
}

// settle runs cycles until one has nothing to do.
func (w *town) settle() {
	var d Decision
	for range 2000 {
		w.model.Settle()
		w.Shapes, w.History = w.listShapes(), w.History.Advance(w.Now, time.Hour, w.Lines, 0)
		d = Decide(&w.Snapshot)
		maps.Copy(w.notes, d.Notes)
		for _, a := range d.Admissions {
			w.admit(w.find(a.Request), w.Room.Nodes[a.Portions[0].Node].ID)
		}
		for _, p := range d.Preemptions {
			w.preempt(p)
		}
		if !d.HasActions() {
			return
		}
	}
	w.t.Fatalf("the cycles never come to rest; the last decided %+v", d.Preemptions)
}

func (w *town) admit(e *errand, node string) {
	w.leave(e)
	w.reprieve(e)
	e.node, e.admitted, e.ends, e.firstAdmitted = node, w.Now, w.Now.Add(e.run), cmp.Or(e.firstAdmitted, w.Now)
	e.environment = fmt.Sprintf("e%011d", w.model.Version)
	w.live = append(w.live, e)
	w.tell(e)
	w.model.UpdateCluster(capacity.ClusterUpdate{Nodes: w.sources, Holdings: []jobs.Holding{
		{AllocID: e.environment, JobID: capacitytest.JobOf(e.environment), Group: "s1", NodeID: node, MemoryMB: e.memory},
	}})
	if w.sum(func(other *errand) bool { return other.node == node }) > w.nodes[node] {
		w.t.Fatalf("%s overfills %s", e.id, node)
	}
	if team := w.findOverLimit(e.team, 0, func(*errand) bool { return true }); team != "" {
		w.t.Fatalf("%s takes team %s over its limit", e.id, team)
	}
}

func (w *town) sum(counts func(*errand) bool) (memory int) {
	for _, e := range w.live {
		if counts(e) {
			memory += e.memory
		}
	}
	return memory
}

func (w *town) isWithin(team, ancestor string) bool {
	return team == ancestor || team != "" && w.isWithin(w.teams[team].Parent, ancestor)
}

// findOverLimit names a team, at or above one, that the live requests which count and so much more would take over its limit.
func (w *town) findOverLimit(team string, more int, counts func(*errand) bool) string {
	for ; team != ""; team = w.teams[team].Parent {
		if limit := w.teams[team].Limit.MemoryMB; limit != nil && more+w.sum(func(e *errand) bool { return counts(e) && w.isWithin(e.team, team) }) > *limit {
			return team
		}
	}
	return ""
}

func (w *town) reprieve(e *errand) {
	for _, victim := range w.live {
		if victim.heir == e.id {
			victim.heir = ""
		}
		if victim.displacedFor != e.id || victim.stopping {
			continue
		}
		if victim.displacedFor, victim.heir = victim.heir, ""; victim.displacedFor == "" {
			victim.displacedAt = time.Time{}
			for _, lane := range w.waiting {
				lane[0].letDown = lane[0].room != nil
			}
		}
		w.tell(victim)
	}
	e.room, e.owedBy, e.letDown = nil, time.Time{}, false
}

func (w *town) preempt(p Preemption) {
	e := w.find(p.Request)
	if e.room != nil && !e.letDown && (p.Room != nil || !e.preemptible || !w.isAnyOwed()) {
		w.t.Fatalf("%s had others preempted, and that was not enough", e.id)
	}
	if w.leave(e); p.Room == nil {
		w.reprieve(e)
	}
	e.room, e.letDown = p.Room, false
	w.enter(e)
	for _, v := range p.Victims {
		victim := w.find(v.Request)
		if v.Warned {
			victim.heir = e.id
			continue
		}
		if victim.displacedFor != "" { // It has passed to an heir in this very cycle, and Redis would refuse.
			w.leave(e)
			w.reprieve(e)
			w.enter(e)
			return
		}
		victim.displacedFor, victim.displacedAt = e.id, w.Now.Add(victim.grace)
		w.tell(victim)
		w.victims++
	}
	for _, other := range w.live {
		if other.isLeaving() {
			e.owedBy = duration.Later(e.owedBy, duration.Later(other.displacedAt, w.Now).Add(w.stopTime))
		}
	}
	w.checkVictims(e, p)
}

// isAnyOwed reports whether a request waits that its team's guarantee covers.
func (w *town) isAnyOwed() bool {
	for _, lane := range w.waiting {
		e := lane[0]
		held := w.sum(func(other *errand) bool { return other.team == e.team })
		if guaranteed := w.teams[e.team].Guaranteed.MemoryMB; guaranteed != nil && held+e.memory <= *guaranteed {
			return true
		}
	}
	return false
}

func (e *errand) isLeaving() bool { return e.stopping || e.displacedFor != "" }

func (w *town) checkVictims(e *errand, p Preemption) {
	takenFrom := map[string]int{}
	for _, v := range p.Victims {
		victim := w.find(v.Request)
		if !victim.preemptible {
			w.t.Fatalf("%s is displaced, and is not preemptible", victim.id)
		}
		if victim.team == e.team && victim.priority >= e.priority {
			w.t.Fatalf("%s is displaced by %s of its own team, whose priority is no higher", victim.id, e.id)
		}
		if v.Warned {
			continue
		}
		if w.fits(e, func(other *errand) bool { return !other.isLeaving() || other == victim }) {
			w.t.Fatalf("%s is displaced, and %s would fit beside it", victim.id, e.id)
		}
		takenFrom[victim.team] = max(takenFrom[victim.team], victim.memory)
	}
	for team, largest := range takenFrom {
		left := w.sum(func(other *errand) bool { return w.isWithin(other.team, team) && !other.isLeaving() }) + w.sumOwed(team, e)
		if guaranteed := w.teams[team].Guaranteed.MemoryMB; !w.isWithin(e.team, team) && guaranteed != nil && left+largest <= *guaranteed {
			w.t.Fatalf("team %s loses a request to %s though it was within its guarantee", team, e.id)
		}
	}
}

// sumOwed is what a team's requests, but for one, are to get of their victims.
func (w *town) sumOwed(team string, but *errand) (memory int) {
	for _, lane := range w.waiting {
		if e := lane[0]; e.room != nil && e != but && w.isWithin(e.team, team) {
			memory += e.memory
		}
	}
	return memory
}

// fits reports whether a request could start beside some live ones, and beside what other victims are leaving for.
func (w *town) fits(e *errand, stays func(*errand) bool) bool {
	for team := e.team; team != ""; team = w.teams[team].Parent {
		if w.findOverLimit(team, e.memory+w.sumOwed(team, e), stays) == team {
			return false
		}
	}
	for node, size := range w.nodes {
		for _, lane := range w.waiting {
			if other := lane[0]; other != e && other.room != nil && other.room.Portions[0].Node == node {
				size -= other.memory
			}
		}
		if e.memory+w.sum(func(other *errand) bool { return other.node == node && stays(other) }) <= size {
			return true
		}
	}
	return false
}

// advance goes on to the next moment at which something happens, or to a limit.
func (w *town) advance(limit time.Time) {
	next := limit
	consider := func(at time.Time) {
		if !at.IsZero() && at.Before(next) {
			next = duration.Later(at, w.Now)
		}
	}
	if len(w.coming) > 0 {
		consider(w.coming[0].submitted)
	}
	for _, e := range w.live {
		if consider(e.ends); !e.stopping {
			consider(e.displacedAt)
		}
	}
	for _, e := range w.live {
		w.used[e.team] += float64(e.memory) * next.Sub(w.Now).Seconds()
	}
	w.Now, w.Clock = next, next
	for len(w.coming) > 0 && !w.coming[0].submitted.After(w.Now) {
		w.coming[0].since = w.Now
		w.enter(w.coming[0])
		w.coming = w.coming[1:]
	}
	w.live = slices.DeleteFunc(w.live, w.moveOn)
}

// moveOn reports whether a request has given its room back.
func (w *town) moveOn(e *errand) bool {
	if !e.stopping && (!e.ends.After(w.Now) || e.displacedFor != "" && !e.displacedAt.After(w.Now)) {
		if e.done = !e.ends.After(w.Now); !e.done {
			w.wasted += float64(e.memory) * w.Now.Sub(e.admitted).Seconds()
		}
		e.stopping, e.ends = true, w.Now.Add(w.stopTime)
		w.tell(e)
	}
	if !e.stopping || e.ends.After(w.Now) {
		return false
	}
	w.model.UpdateCluster(capacity.ClusterUpdate{Nodes: w.sources, Ended: []string{e.environment}})
	w.model.DropEnvironment(e.environment)
	e.stopping, e.displacedFor, e.heir, e.displacedAt, e.since, w.lastEnded = false, "", "", time.Time{}, w.Now, w.Now
	if !e.done {
		w.enter(e)
	}
	return true
}

// runFor ends early if nothing is left to happen.
func (w *town) runFor(d time.Duration) {
	for end := w.Now.Add(d); w.Now.Before(end) && len(w.live)+len(w.coming)+len(w.waiting) > 0; {
		w.advance(minTime(end, w.Now.Add(5*time.Second)))
		w.settle()
		for _, lane := range w.waiting {
			if e := lane[0]; e.room != nil && !e.letDown && w.Now.After(e.owedBy) {
				w.t.Fatalf("the room that was freed for %s has not gone to it: %s", e.id, w.notes[e.shape()].Reason)
			}
		}
	}
}

func minTime(a, b time.Time) time.Time { return slices.MinFunc([]time.Time{a, b}, time.Time.Compare) }

func (e *errand) waited() time.Duration { return e.firstAdmitted.Sub(e.submitted) }
