package admit

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/usherq/usher/internal/admit/cycle"
	"github.com/usherq/usher/internal/base/backstage"
	"github.com/usherq/usher/internal/base/volumeref"
	"github.com/usherq/usher/queue"
)

const (
	// mostShapes is how many shapes, from the front, the leader knows of.
	mostShapes    = 20_000
	headsPerShape = 2
	mostHeads     = 16 // of a shape whose first heads are all held up
	// ownEnvironment stands for the pool of a request that wakes, which no member would suit.
	ownEnvironment = "own"
)

type storedShape = backstage.Shape[queue.Head]

// waitlist is the leader's copy of the list's shapes. Outside the cycle's goroutine, its
// shapes may be read under the census's lock, and their notes under its own.
type waitlist struct {
	follower backstage.Follower[storedShape]
	// sorted is in the order of their first heads.
	sorted []*listedShape
	// doubted names the shapes to read again, whether or not they are logged as changed.
	doubted []string

	mu    sync.Mutex // for changing byKey and notes
	byKey map[string]*listedShape
}

type listedShape struct {
	key    string
	stored []queue.Head
	heads  []cycle.Head
	note   cycle.Note
	// size is the last that was known, in the sizer's generation.
	size       cycle.Size
	generation int64
	// hasAllHeads is set if it was read with mostHeads.
	hasAllHeads bool
}

func newWaitlist(l list) *waitlist {
	return &waitlist{follower: l.FollowShapes(mostShapes, headsPerShape), byKey: map[string]*listedShape{}}
}

// update reads what has changed, and reports whether anything has.
func (w *waitlist) update(ctx context.Context) (bool, error) {
	update, err := w.follower.Read(ctx, w.doubted...)
	if err != nil {
		return false, fmt.Errorf("read the waiting list: %w", err)
	}
	w.doubted = nil
	w.put(update.Changed, update.Gone)
	return len(update.Changed)+len(update.Gone) > 0, nil
}

func (w *waitlist) put(changed []storedShape, gone []string) {
	if len(changed)+len(gone) == 0 {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, key := range gone {
		if s := w.byKey[key]; s != nil {
			s.heads = nil
			delete(w.byKey, key)
		}
	}
	var moved []*listedShape
	for _, from := range changed {
		s := &listedShape{key: from.Key, stored: from.Heads, note: cycle.DecodeNote(queue.Note{Reason: from.Reason, Memo: from.Memo})}
		if before := w.byKey[from.Key]; before != nil {
			s.size, s.generation, before.heads = before.size, before.generation, nil
		}
		for _, h := range from.Heads {
			s.heads = append(s.heads, headOf(h))
		}
		w.byKey[s.key], moved = s, append(moved, s)
	}
	w.sorted = slices.DeleteFunc(w.sorted, func(s *listedShape) bool { return s.heads == nil })
	inOrder := func(a, b *listedShape) int { return a.heads[0].Compare(b.heads[0]) }
	slices.SortFunc(moved, inOrder)
	for _, s := range moved {
		at, _ := slices.BinarySearchFunc(w.sorted, s, inOrder)
		w.sorted = slices.Insert(w.sorted, at, s)
	}
}

// setNotes takes in the notes that Redis has been given.
func (w *waitlist) setNotes(notes map[string]cycle.Note) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for key, n := range notes {
		if s := w.byKey[key]; s != nil {
			s.note = n
		}
	}
}

func (w *waitlist) noteOf(key string) cycle.Note {
	w.mu.Lock()
	defer w.mu.Unlock()
	if s := w.byKey[key]; s != nil {
		return s.note
	}
	return cycle.Note{}
}

func headOf(h queue.Head) cycle.Head {
	converted := cycle.Head{ID: h.ID, Owner: h.Owner, Order: h.Order.Score, Arrival: h.Order.Arrival, Since: h.Since, TimeLimit: h.TimeLimit}
	share := backstage.ShareOf(&h.Request)
	if converted.Line, converted.Priority = share.Line, share.Priority; share.Room != "" {
		converted.Room = &cycle.Reservation{}
		_ = json.Unmarshal([]byte(share.Room), converted.Room) // The admitter wrote it.
	}
	if backstage.DormancyOf(&h.Request).Environment != "" {
		converted.Pool = ownEnvironment
	} else if h.Inputs != "" {
		converted.Pool = h.Pool()
	}
	return converted
}

// keyOf names the shape that a request waits in, as shape_of in queue/lua/lib/lanes.lua does.
func keyOf(h queue.Head) string {
	key, share := h.Shape, backstage.ShareOf(&h.Request)
	if h.Approved {
		key += "!"
	}
	if share.Line != "" {
		key += "@" + share.Line
	}
	if share.Room != "" || strings.HasPrefix(h.Shape, volumeref.ShapeMark) {
		key += "^" + h.ID
	}
	return key
}

// listInTurns puts the shapes of preemptors first, and then takes one from each line in turn, so
// that no team's are all distant. It also counts the shapes that are first in that way.
func (w *waitlist) listInTurns() (_ []*listedShape, firsts int) {
	if !slices.ContainsFunc(w.sorted, func(s *listedShape) bool { return s.heads[0].Line != "" || s.heads[0].Room != nil }) {
		return w.sorted, 0
	}
	rounds, next := [][]*listedShape{nil, nil}, map[string]int{}
	for _, s := range w.sorted {
		round := 0
		if h := &s.heads[0]; h.Room == nil {
			next[h.Line]++
			round = next[h.Line]
		}
		if round == len(rounds) {
			rounds = append(rounds, nil)
		}
		rounds[round] = append(rounds[round], s)
	}
	return slices.Concat(rounds...), len(rounds[0]) + len(rounds[1])
}
