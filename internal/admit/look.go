package admit

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/usherq/usher/queue"
)

// A cycle's cost does not grow with the list. It reads pages of shapes from
// the front until it has a page's worth that could start, and then one more
// page that roves through the rest, so that nothing that fits is left for good.
// Roving would break a strict order, which reads on to the first open shape instead.
const (
	shapesPerPage = 32
	mostPages     = 8
	headsPerShape = 2
	mostHeads     = 16 // of a shape whose first heads are all held up
	roveEvery     = 100 * time.Millisecond
)

// view is a snapshot in the making, with what is needed to act on it.
type view struct {
	snapshot
	first queue.Snapshot
	heads map[string]queue.Head
	// beyond is set if there are more shapes than it holds, and fresh if the
	// census was taken for it.
	beyond, fresh bool
}

// idle reports whether there is nothing to decide.
func (v *view) idle() bool {
	stalled := func(e queue.Environment) bool { return e.Pending != "" || e.Request == "" || e.State == queue.Claimed }
	return len(v.shapes)+len(v.pools)+v.first.Warm == 0 && !slices.ContainsFunc(v.first.Building, stalled)
}

// wantsWarm reports whether a head could be served by a pool.
func (v *view) wantsWarm() bool {
	return slices.ContainsFunc(v.shapes, func(s shape) bool {
		return slices.ContainsFunc(v.pools, func(p pool) bool { return p.spec.Template == s.template })
	})
}

// wantsPage reports whether to read on at offset, with so many open shapes seen.
func (v *view) wantsPage(offset, open int) bool {
	return offset < v.first.AllShapes && open < shapesPerPage && (offset < mostPages*shapesPerPage || v.strict && open == 0)
}

func (t *term) look(ctx context.Context) (*view, error) {
	v := &view{heads: map[string]queue.Head{}}
	offset := 0
	for open := 0; offset == 0 || v.wantsPage(offset, open); offset += shapesPerPage {
		page, err := t.readPage(ctx, v, offset)
		if err != nil {
			return nil, err
		}
		for _, s := range page {
			if !s.barred && s.note.Stuck == 0 && !s.size.heldUp() {
				open++
			}
		}
	}
	if v.beyond = offset < v.first.AllShapes; v.beyond && !v.strict {
		page, err := t.readPage(ctx, v, t.rover.at(offset, v.first.AllShapes))
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(page, func(s shape) bool { return s.size.awaited }) {
			t.rover.stay()
		}
	}
	v.pools, v.poolsKnown = t.keeper.pools(ctx, v.first)
	return v, nil
}

// readPage adds a page of shapes to the view, and returns them.
func (t *term) readPage(ctx context.Context, v *view, offset int) ([]shape, error) {
	window := queue.Range{Shapes: shapesPerPage, Offset: offset, Heads: headsPerShape}
	page, err := t.queue.Snapshot(ctx, window)
	if err == nil && slices.ContainsFunc(page.Shapes, t.hidesLanes) {
		window.Heads = mostHeads
		page, err = t.queue.Snapshot(ctx, window)
	}
	if err != nil {
		return nil, fmt.Errorf("read the waiting list: %w", err)
	}
	if offset == 0 {
		v.first, v.clock, v.policy = page, page.Clock, policyOf(page.Settings)
		if limit := page.Settings.Int("max_starting", ""); limit > 0 && page.Starting >= limit {
			v.busy = fmt.Sprintf("%d of %d requests are starting", page.Starting, limit)
		}
	}
	before := len(v.shapes)
	for _, from := range page.Shapes {
		// The list moves between pages, so a shape can turn up on two.
		if _, seen := v.heads[from.Heads[0].ID]; !seen {
			v.shapes = append(v.shapes, t.shapesOf(ctx, v, from, page)...)
		}
	}
	// Parking an owner's lanes can put a shape behind others of its page.
	slices.SortStableFunc(v.shapes[before:], func(a, b shape) int {
		return v.heads[a.heads[0].id].Order.Compare(v.heads[b.heads[0].id].Order)
	})
	return v.shapes[before:], nil
}

// hidesLanes reports whether a shape may have more heads, and all those read are held up.
func (t *term) hidesLanes(s queue.Shape) bool {
	return len(s.Heads) == headsPerShape && !slices.ContainsFunc(s.Heads, func(h queue.Head) bool { return !t.sizer.heldUp(h) })
}

// shapesOf lists a shape once, and once more behind each head that is held up.
func (t *term) shapesOf(ctx context.Context, v *view, from queue.Shape, page queue.Snapshot) []shape {
	first := from.Heads[0]
	limit := page.Settings.Int("template_live", first.Template)
	s := shape{
		key: from.Key, id: first.Shape, template: first.Template, note: decodeNote(from.Note),
		barred: page.Settings.On("paused", first.Template) || limit > 0 && page.Live[first.Template] >= limit,
	}
	for _, h := range from.Heads {
		v.heads[h.ID] = h
		s.heads = append(s.heads, headOf(h))
		if t.refused[admissionKind{h.ID, true}] {
			s.heads[len(s.heads)-1].pool = ""
		}
	}
	if s.barred {
		return []shape{s}
	}
	var shapes []shape
	for _, h := range from.Heads {
		if s.barred = t.refused[admissionKind{request: h.ID}]; s.barred {
			return append(shapes, s)
		}
		s.size = t.sizer.of(ctx, h)
		if shapes = append(shapes, s); !s.size.heldUp() {
			break
		}
		s.heads, s.behind = s.heads[1:], true
	}
	return shapes
}

func headOf(h queue.Head) head {
	return head{id: h.ID, order: h.Order.Score, since: h.Since, pool: h.Pool()}
}

func policyOf(settings queue.Settings) policy {
	return policy{
		strict: settings.On("strict", ""), passFor: settings.Duration("pass_for"),
		giveUpAfter: settings.Duration("unplaceable_after"),
	}
}

// rover is the position of the page that roves beyond the front.
type rover struct {
	offset int
	moved  time.Time
}

// at returns the offset to read, between first and end.
func (r *rover) at(first, end int) int {
	if time.Since(r.moved) >= roveEvery {
		r.offset, r.moved = r.offset+shapesPerPage, time.Now()
	}
	if r.offset < first || r.offset >= end {
		r.offset = first
	}
	return r.offset
}

// stay keeps the rover on a page that still has something to offer.
func (r *rover) stay() { r.moved = time.Now() }
