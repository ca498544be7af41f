package cycle

import (
	"cmp"
	"slices"

	"github.com/usherq/usher/internal/admit/capacity"
	"github.com/usherq/usher/jobs"
)

// mostDistant is how many distant shapes one cycle considers in full.
const mostDistant = 64

// line is the shapes of one team that the cycle has yet to consider, in order. A shape
// that has had a request admitted is in it again, and then stands for its next.
type line struct {
	name   string
	shapes []*Shape
	// unsure says that the first shape only stands in for a request that is not known.
	unsure bool
}

// walk is a cycle's way down the list.
type walk struct {
	*cycle
	slots   map[*capacity.Match][]capacity.Basics
	distant int
}

// formLines sorts the shapes into lines, and preemptors.
func (c *cycle) formLines() {
	byName := map[string]*line{}
	var last *line
	for i := range c.Shapes {
		s := &c.Shapes[i]
		if s.need = nil; s.Heads[0].Room != nil {
			c.preemptors = append(c.preemptors, s)
			continue
		}
		if name := s.Heads[0].Line; last == nil || last.name != name {
			if byName[name] == nil {
				byName[name] = &line{name: name}
				c.lines = append(c.lines, byName[name])
			}
			last = byName[name]
		}
		last.shapes = append(last.shapes, s)
	}
	slices.SortStableFunc(c.preemptors, func(a, b *Shape) int { return cmp.Compare(a.Heads[0].Room.Number, b.Heads[0].Room.Number) })
}

// walkList considers the shapes in the order of their first requests. Once it has admitted
// one whose successor it does not know, it stops at that line's next turn, since the successor may be next.
func (c *cycle) walkList() {
	w := walk{cycle: c, slots: map[*capacity.Match][]capacity.Basics{}}
	for from := w.next(); from != nil && !from.unsure; from = w.next() {
		s := from.shapes[0]
		if from.shapes = from.shapes[1:]; s.Distant {
			w.distant++
		}
		if c.barsHead(s.Heads[0]) {
			from.moveOn(s)
			continue
		}
		before := len(c.Admissions)
		if c.considerShape(s); c.removesSomeone() {
			return
		}
		if len(c.Admissions) > before && (c.Admissions[before].Request != s.Heads[0].ID || !from.moveOn(s)) {
			last := *s
			last.Distant, from.shapes, from.unsure = false, []*Shape{&last}, true
		}
	}
}

// removesSomeone reports whether the cycle has decided that, and so has to end.
// Nobody is removed on the strength of admissions that Redis may yet refuse.
func (c *cycle) removesSomeone() bool {
	removes := len(c.GiveWay)+len(c.Preemptions) > 0
	if len(c.Admissions) > 0 {
		c.GiveWay, c.Preemptions = nil, nil
	}
	return removes
}

func (c *cycle) barsHead(h Head) bool {
	return c.BarsOwner(h.Owner, c.Owners[h.Owner]+c.ownersAdded[h.Owner])
}

// next returns the line whose turn it is, or nil at the end.
func (w *walk) next() (best *line) {
	for _, l := range w.lines {
		for len(l.shapes) > 0 && l.shapes[0].Distant && !w.mayFit(l.shapes[0]) {
			l.shapes = l.shapes[1:]
		}
		if len(l.shapes) > 0 && (best == nil || w.compareTurns(l.shapes[0], best.shapes[0]) < 0) {
			best = l
		}
	}
	return best
}

// compareTurns orders the first shapes of two lines: one at the front of the list, then the one
// that a nearer guarantee covers, then one that was passed in its turn for long enough, and then that of the team with the smaller share.
func (c *cycle) compareTurns(a, b *Shape) int {
	x, y := a.Heads[0], b.Heads[0]
	if x.isAtFront() || y.isAtFront() {
		return x.Compare(y)
	}
	return cmp.Or(
		cmp.Compare(c.teams.Distance(x.Line, c.needOf(a)), c.teams.Distance(y.Line, c.needOf(b))),
		c.rankByPasses(a)-c.rankByPasses(b), c.teams.Compare(x.Line, y.Line), x.Compare(y))
}

func (c *cycle) rankByPasses(s *Shape) int {
	if since, passed := c.noteOf(s).passedSince(s.Heads[0]); passed && c.Clock.Sub(since) >= c.PassFor {
		return 0
	}
	return 1
}

// moveOn lines a shape up again for its next request, and reports whether it knows what is next.
func (l *line) moveOn(s *Shape) bool {
	if len(s.Rest) == 0 {
		return s.Whole
	}
	next := *s
	next.Heads, next.Rest, next.Distant = s.Rest[:1], s.Rest[1:], false
	at, _ := slices.BinarySearchFunc(l.shapes, next.Heads[0], func(other *Shape, h Head) int { return other.Heads[0].Compare(h) })
	l.shapes = slices.Insert(l.shapes, at, &next)
	return true
}

// mayFit is a test in nanoseconds, which every shape that can start passes.
func (w *walk) mayFit(s *Shape) bool {
	if w.HaltReason != "" || w.distant == mostDistant || !s.Size.Known || s.Size.HeldUp() {
		return false
	}
	if len(w.members[s.Heads[0].Pool]) == 0 {
		for _, stage := range s.Size.Needs.Stages {
			for i := range stage.Groups {
				if w.busyReason != "" || !w.hasSlotFor(&stage.Groups[i]) {
					return false
				}
			}
		}
	}
	return !w.BarsTemplate(s.Template, w.Templates[s.Template])
}

func (w *walk) hasSlotFor(d *jobs.Demand) bool {
	nodes := w.Room.Matcher.Match(d)
	slots, known := w.slots[nodes]
	if !known {
		slots = w.Room.LargestSlots(nodes.Nodes)
		w.slots[nodes] = slots
	}
	want := capacity.BasicsOf(d)
	return d.Count == 0 || slices.ContainsFunc(slots, func(slot capacity.Basics) bool { return slot.Covers(&want) })
}
