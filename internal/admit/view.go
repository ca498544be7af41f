package admit

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/usherq/usher/internal/admit/cycle"
	"github.com/usherq/usher/internal/base/backstage"
	"github.com/usherq/usher/queue"
)

// A cycle considers in full the shapes at the front, up to a page's worth that could start,
// and one more page, the back page, which moves through the rest so that each has a reason.
// Any other shape is distant. Under a strict order there is only the front, which
// then goes on to the first shape that could start.
const (
	shapesPerPage = 32
	mostPages     = 8
	// With teams the front is longer, by so many for each that waits.
	shapesPerLine = 4
	backPageEvery = 100 * time.Millisecond
	// After a cycle that has admitted, so many requests are read in order, of so many shapes.
	mostInLine, mostLines = 256, 16
	// mostUnsized is how many of a template's distant shapes one cycle tries to have sized.
	mostUnsized = 2 * mostSizingPerTemplate
)

// view is a snapshot in the making, with what is needed to act on it.
type view struct {
	cycle.Snapshot
	overview backstage.Overview[queue.Settings]
	// lines has the shapes that were read in depth.
	lines map[string]storedShape
	// listChanged is set if a shape is not as the last cycle saw it.
	listChanged bool
	// hasBackPage is set if the list has more shapes than those at its front.
	hasBackPage bool
	// memo is the room that the cycle keeps, for other replicas to respect.
	memo string
}

// readView brings the list and the census up to date. With errNoCluster it still returns a view.
func (l *leader) readView(ctx context.Context) (*view, error) {
	overview, err := l.list.Overview(ctx)
	if err != nil {
		return nil, fmt.Errorf("read the waiting list: %w", err)
	}
	v := &view{overview: overview, Snapshot: cycle.Snapshot{
		Clock: overview.Clock, Now: overview.Now, Policy: cycle.PolicyOf(overview.Settings), Starting: overview.Starting, Occupancy: &l.census.Occupancy,
	}}
	if v.listChanged, err = l.waiting.update(ctx); err != nil {
		return nil, err
	}
	noCluster := l.updateCensus(ctx, overview.Now)
	if noCluster != nil && !errors.Is(noCluster, errNoCluster) {
		return nil, noCluster
	}
	if err := errors.Join(l.lookAtTeams(ctx, v), l.parkOwners(ctx, v), l.readLines(ctx, v), l.uncoverLanes(ctx)); err != nil {
		return nil, err
	}
	v.Observed = l.census.observed
	v.Pools, v.PoolsKnown = l.poolKeeper.pools(ctx, overview.Settings)
	l.listShapes(ctx, v)
	return v, noCluster
}

// parkOwners reads again the shapes that show an owner who is now at the limit, which puts those lanes out of sight.
func (l *leader) parkOwners(ctx context.Context, v *view) error {
	for _, s := range l.waiting.sorted {
		if slices.ContainsFunc(s.heads, func(h cycle.Head) bool { return v.BarsOwner(h.Owner, v.Owners[h.Owner]) }) {
			l.waiting.doubted = append(l.waiting.doubted, s.key)
		}
	}
	if len(l.waiting.doubted) == 0 {
		return nil
	}
	_, err := l.waiting.update(ctx)
	return err
}

// readLines reads in depth the shapes that may well be admitted, if the last cycle found work to do.
func (l *leader) readLines(ctx context.Context, v *view) error {
	wanted := mostInLine
	if limit := v.Limits.Int("max_starting", ""); limit > 0 {
		wanted = min(wanted, limit-v.Starting)
	}
	// Where many teams take turns, a cycle seldom comes back to one.
	if len(l.admitted) == 0 || wanted < 2 || v.Teams != nil && len(l.census.Lines) > mostLines {
		return nil
	}
	var keys []string
	for i, s := range l.waiting.sorted {
		if len(keys) < mostLines && (l.admitted[s.key] || i < shapesPerPage && s.note.Reason == "") {
			keys = append(keys, s.key)
		}
	}
	if len(keys) == 0 {
		return nil
	}
	shapes, err := l.list.ReadShapes(ctx, keys, headsPerShape, wanted/len(keys)+1)
	if err != nil {
		return fmt.Errorf("read the waiting list: %w", err)
	}
	l.waiting.put(shapes, nil)
	v.lines = map[string]storedShape{}
	for _, s := range shapes {
		v.lines[s.Key] = s
	}
	return nil
}

// uncoverLanes reads more heads of the shapes whose first are all held up.
func (l *leader) uncoverLanes(ctx context.Context) error {
	var keys []string
	for _, s := range l.waiting.sorted {
		if s.size.HeldUp() && !s.hasAllHeads && len(s.stored) == headsPerShape && !slices.ContainsFunc(s.stored, l.sizer.mayGo) {
			keys = append(keys, s.key)
		}
	}
	shapes, err := l.list.ReadShapes(ctx, keys, mostHeads, 0)
	l.waiting.put(shapes, nil)
	for _, s := range shapes {
		l.waiting.byKey[s.Key].hasAllHeads = true
	}
	return err
}

// listShapes gives the view the front, the back page and the distant shapes.
func (l *leader) listShapes(ctx context.Context, v *view) {
	all, firsts := l.waiting.listInTurns()
	generation, wanted := l.sizer.generation.Load(), max(shapesPerPage, min(shapesPerLine*firsts, mostPages*shapesPerPage))
	v.Shapes = l.shapes[:0]
	front := 0
	for open := 0; front < len(all) && open < wanted && (front < mostPages*shapesPerPage || v.Strict && open == 0); front++ {
		if l.addShape(ctx, v, all[front], generation) {
			open++
		}
	}
	if v.hasBackPage = front < len(all) && !v.Strict; v.hasBackPage {
		page, unsized := l.backPage.advance(front, len(all)), map[string]int{}
		for i := front; i < len(all); i++ {
			if i >= page && i < page+shapesPerPage {
				l.addShape(ctx, v, all[i], generation)
			} else {
				l.addDistant(ctx, v, all[i], generation, unsized)
			}
		}
	}
	l.shapes = v.Shapes
}

// addShape lists a shape once, and once more behind each head that is held up. It reports whether one could start.
func (l *leader) addShape(ctx context.Context, v *view, from *listedShape, generation int64) bool {
	s := l.beginShape(ctx, v, from)
	if v.BarsTemplate(s.Template, v.Templates[s.Template]) {
		v.Shapes = append(v.Shapes, s)
		return false
	}
	for _, h := range from.stored {
		if s.Barred = l.refused[admissionKind{request: h.ID}]; s.Barred {
			v.Shapes = append(v.Shapes, s)
			return false
		}
		if s.Size = from.size; !s.Size.Lasts() || from.generation != generation {
			s.Size = l.sizer.sizeOf(ctx, h)
		}
		if !s.Behind {
			from.size, from.generation = s.Size, generation
			l.addLine(v, &s)
		}
		if v.Shapes = append(v.Shapes, s); !s.Size.HeldUp() {
			return s.Note.Stuck == 0
		}
		s.Heads, s.Behind = s.Heads[1:], true
	}
	return false
}

func (l *leader) addDistant(ctx context.Context, v *view, from *listedShape, generation int64, unsized map[string]int) {
	first := &from.stored[0]
	if (!from.size.Known || from.generation != generation) && unsized[first.Template] < mostUnsized &&
		!v.BarsTemplate(first.Template, v.Templates[first.Template]) {
		if from.size, from.generation = l.sizer.sizeOf(ctx, *first), generation; !from.size.Known {
			unsized[first.Template]++
		}
	}
	// A personal size may have been that of an earlier head, so it is left to the back page. So is one whose volumes would have to be looked up.
	if from.size.Known && from.generation == generation && !from.size.IsPersonal() && len(from.size.Volumes) == 0 &&
		!l.refused[admissionKind{request: first.ID}] {
		s := l.beginShape(ctx, v, from)
		s.Size, s.Distant = from.size, true
		l.addLine(v, &s)
		v.Shapes = append(v.Shapes, s)
	}
}

func (l *leader) beginShape(ctx context.Context, v *view, from *listedShape) cycle.Shape {
	first := &from.stored[0]
	s := cycle.Shape{Key: from.key, ID: first.Shape, Template: first.Template, Note: from.note, Heads: from.heads}
	for i := range from.stored {
		h := &from.stored[i]
		if from.heads[i].Pool == "" {
			from.heads[i].Pool = l.findPool(ctx, v, h)
		}
		if len(l.refused) > 0 && l.refused[admissionKind{h.ID, true}] {
			s.Heads = slices.Clone(s.Heads)
			s.Heads[i].Pool = ""
		}
	}
	return s
}

// findPool is for a request whose inputs were too large to come with the list. It
// reads them only if some pool may be theirs.
func (l *leader) findPool(ctx context.Context, v *view, h *queue.Head) string {
	if !slices.ContainsFunc(v.Pools, func(p cycle.Pool) bool { return p.Spec.Pins == h.Pins && p.Spec.Shape == h.Shape }) {
		return ""
	}
	whole, err := l.queue.Get(ctx, h.ID)
	if err != nil {
		return ""
	}
	return whole.Pool()
}

// addLine gives a shape the requests behind its first, if the first's size is theirs too.
func (l *leader) addLine(v *view, s *cycle.Shape) {
	read, deep := v.lines[s.Key]
	// After a request with volumes the cycle ends, since the next may have to go where this one makes them.
	if !deep || !s.Size.Known || s.Size.IsPersonal() || len(s.Size.Volumes) > 0 || read.Line[0].ID != s.Heads[0].ID {
		return
	}
	for _, h := range read.Line[1:] {
		// Whether large inputs are a pool's is found out only for a head.
		if h.Inputs == "" && len(v.Pools) > 0 || l.refused[admissionKind{h.ID, false}] || l.refused[admissionKind{h.ID, true}] {
			return
		}
		s.Rest = append(s.Rest, headOf(h))
	}
	s.Whole = read.Whole
}

// findHeads gives the requests that a decision names as they were read, by ID.
func (l *leader) findHeads(v *view, d cycle.Decision) map[string]queue.Head {
	found := map[string]queue.Head{}
	for _, a := range d.Admissions {
		found[a.Request] = queue.Head{}
	}
	for _, r := range d.Fail {
		found[r.Request] = queue.Head{}
	}
	for _, a := range d.Approvals {
		found[a.Request] = queue.Head{}
	}
	for _, p := range d.Preemptions {
		found[p.Request] = queue.Head{}
	}
	look := func(heads []queue.Head) {
		for i := range heads {
			if _, named := found[heads[i].ID]; named {
				found[heads[i].ID] = heads[i]
			}
		}
	}
	for i := 0; len(found) > 0 && i < len(l.waiting.sorted); i++ {
		look(l.waiting.sorted[i].stored)
	}
	for _, s := range v.lines {
		look(s.Line)
	}
	return found
}

// backPage is the position of the page that moves through the list beyond its front.
type backPage struct {
	offset int
	moved  time.Time
}

// advance moves on by a page if that is due, and returns the offset to read,
// which is between first and end.
func (p *backPage) advance(first, end int) int {
	if time.Since(p.moved) >= backPageEvery {
		p.offset, p.moved = p.offset+shapesPerPage, time.Now()
	}
	if p.offset < first || p.offset >= end {
		p.offset = first
	}
	return p.offset
}
