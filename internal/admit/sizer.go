package admit

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/usherq/usher/internal/admit/cycle"
	"github.com/usherq/usher/queue"
)

const (
	mostSizes = 4096
	// One template cannot use all the slots, so a module that hangs slows only
	// the templates that use it.
	mostSizing, mostSizingPerTemplate = 32, 4

	sizingTimeout = 30 * time.Second
	// sizingAwaited is how long a shape that is being sized is not passed.
	sizingAwaited = time.Second
	// A size that may change is worked out again, in the background, when it is this old.
	sizeLasts, refusalLasts = 30 * time.Second, time.Second
)

// sizer works out the sizes of shapes away from the cycle, and caches them. A
// personal size has an entry of its own, beside that of its shape.
type sizer struct {
	measure func(context.Context, queue.Request) cycle.Size
	done    func()
	workers sync.WaitGroup
	// generation rises whenever all sizes are forgotten.
	generation atomic.Int64
	// turnedAway is set when a sizing finds no free slot. The leader clears it.
	turnedAway atomic.Bool

	mu      sync.Mutex
	entries *lru.Cache[string, *sizeEntry]
	running map[string]int // by template
	total   int
}

type sizeEntry struct {
	key             string
	size            cycle.Size
	asked, measured time.Time
	running         bool
}

func newSizer(measure func(context.Context, queue.Request) cycle.Size, done func()) (*sizer, error) {
	entries, err := lru.New[string, *sizeEntry](mostSizes)
	return &sizer{measure: measure, done: done, entries: entries, running: map[string]int{}}, err
}

// sizeOf answers at once with what is known, and has the rest worked out.
func (s *sizer) sizeOf(ctx context.Context, head queue.Head) cycle.Size {
	s.mu.Lock()
	defer s.mu.Unlock()
	e, ok := s.entries.Get(ownKey(head))
	if !ok {
		e = s.entry(shapeKey(head))
		if !e.size.Known || e.size.IsPersonal() {
			e = s.entry(ownKey(head))
		}
	}
	if e.stale() {
		s.startSizing(ctx, e, head)
	}
	answer := e.size
	answer.Awaited = !answer.Known && time.Since(e.asked) < sizingAwaited
	return answer
}

func (e *sizeEntry) stale() bool {
	age := time.Since(e.measured)
	return !e.size.Known || !e.size.Lasts() && age > sizeLasts || e.size.HeldUp() && age > refusalLasts
}

// mayGo reports whether the request is not known to be held up. It starts no sizing.
func (s *sizer) mayGo(head queue.Head) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	e, ok := s.entries.Peek(ownKey(head))
	return !ok || !e.size.HeldUp()
}

// roughSizeOf is like sizeOf, but takes any request's size for that of its shape.
func (s *sizer) roughSizeOf(ctx context.Context, head queue.Head) cycle.Size {
	s.mu.Lock()
	defer s.mu.Unlock()
	e := s.entry(shapeKey(head))
	if !e.size.Known {
		s.startSizing(ctx, e, head)
	}
	return e.size
}

func shapeKey(head queue.Head) string {
	key := head.Pins + "\n" + head.Shape
	switch {
	case head.Approved:
		key += "!"
	case head.ID == "": // a pool, which is planned without an owner
		key += "\n" + head.Inputs
	}
	return key
}

// ownKey names one stay of a request on the list, so that a retry is planned anew.
func ownKey(head queue.Head) string {
	return fmt.Sprintf("%s\n%s\n%d\n%d", shapeKey(head), head.ID, head.Since.UnixMilli(), head.Changes)
}

func (s *sizer) entry(key string) *sizeEntry {
	e, ok := s.entries.Get(key)
	if !ok {
		e = &sizeEntry{key: key, asked: time.Now()}
		s.entries.Add(key, e)
	}
	return e
}

// store keeps a size under its shape, or under its request if it is personal. A
// personal one also goes under its shape, for roughSizeOf, unless the shape has a
// size that is recent and not personal.
func (s *sizer) store(head queue.Head, measured cycle.Size) {
	if shared := s.entry(shapeKey(head)); !measured.IsPersonal() || shared.size.IsPersonal() || shared.stale() {
		shared.size, shared.measured = measured, time.Now()
	}
	if !measured.IsPersonal() {
		s.entries.Remove(ownKey(head))
		return
	}
	own := s.entry(ownKey(head))
	own.size, own.measured = measured, time.Now()
}

// startSizing sizes a request in the background. It does nothing if no slot is free:
// the cycle asks again when one is.
func (s *sizer) startSizing(ctx context.Context, e *sizeEntry, head queue.Head) {
	if e.running {
		return
	}
	if s.total >= mostSizing || s.running[head.Template] >= mostSizingPerTemplate {
		s.turnedAway.Store(true)
		return
	}
	e.running = true
	s.total++
	s.running[head.Template]++
	s.workers.Go(func() {
		defer s.done()
		limited, cancel := context.WithTimeout(ctx, sizingTimeout)
		defer cancel()
		measured := s.measure(limited, head.Request)
		if head.Approved {
			measured.Tasks = nil
		}

		s.mu.Lock()
		defer s.mu.Unlock()
		// What was begun before its entry was forgotten may be out of date.
		if current, _ := s.entries.Peek(e.key); current == e && ctx.Err() == nil {
			s.store(head, measured)
		}
		e.running = false
		s.total--
		s.running[head.Template]--
		if s.running[head.Template] == 0 {
			delete(s.running, head.Template)
		}
	})
}

func (s *sizer) forgetAll() {
	s.entries.Purge()
	s.generation.Add(1)
}

func (s *sizer) awaitWorkers() { s.workers.Wait() }
