package admit

import (
	"context"
	"fmt"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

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
	// A size is worked out again, in the background, when it is this old.
	sizeLasts, refusalLasts = 30 * time.Second, time.Second
)

// sizer works out the sizes of shapes away from the cycle, and caches them. A
// personal size has an entry of its own, beside that of its shape.
type sizer struct {
	measure func(context.Context, queue.Request) size
	done    func()
	workers sync.WaitGroup

	mu      sync.Mutex
	entries *lru.Cache[string, *sizeEntry]
	running map[string]int // by template
	total   int
}

type sizeEntry struct {
	key             string
	size            size
	asked, measured time.Time
	running         bool
}

func newSizer(measure func(context.Context, queue.Request) size, done func()) (*sizer, error) {
	entries, err := lru.New[string, *sizeEntry](mostSizes)
	return &sizer{measure: measure, done: done, entries: entries, running: map[string]int{}}, err
}

// of answers at once with what is known, and has the rest worked out.
func (s *sizer) of(ctx context.Context, head queue.Head) size {
	s.mu.Lock()
	defer s.mu.Unlock()
	e, ok := s.entries.Get(ownKey(head))
	if !ok {
		if e = s.entry(shapeKey(head)); !e.size.known || e.size.personal() {
			e = s.entry(ownKey(head))
		}
	}
	if e.stale() {
		s.start(ctx, e, head)
	}
	answer := e.size
	answer.awaited = !answer.known && time.Since(e.asked) < sizingAwaited
	return answer
}

func (e *sizeEntry) stale() bool {
	age := time.Since(e.measured)
	return !e.size.known || age > sizeLasts || e.size.heldUp() && age > refusalLasts
}

// heldUp reports whether the request is known to be, and has nothing worked out.
func (s *sizer) heldUp(head queue.Head) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	e, ok := s.entries.Peek(ownKey(head))
	return ok && e.size.heldUp()
}

// roughly is like of, but takes any request's size for that of its shape.
func (s *sizer) roughly(ctx context.Context, head queue.Head) size {
	s.mu.Lock()
	defer s.mu.Unlock()
	e := s.entry(shapeKey(head))
	if !e.size.known {
		s.start(ctx, e, head)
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

// ownKey names one spell of a request on the list, so that a retry is planned anew.
func ownKey(head queue.Head) string {
	return fmt.Sprintf("%s\n%s\n%d\n%s", shapeKey(head), head.ID, head.Since.UnixMilli(), head.Inputs)
}

func (s *sizer) entry(key string) *sizeEntry {
	e, ok := s.entries.Get(key)
	if !ok {
		e = &sizeEntry{key: key, asked: time.Now()}
		s.entries.Add(key, e)
	}
	return e
}

// store keeps a size for whom it holds. A personal one goes in the shape's entry
// too, for roughly, unless that has a better.
func (s *sizer) store(head queue.Head, measured size) {
	if shared := s.entry(shapeKey(head)); !measured.personal() || shared.size.personal() || shared.stale() {
		shared.size, shared.measured = measured, time.Now()
	}
	if !measured.personal() {
		s.entries.Remove(ownKey(head))
		return
	}
	own := s.entry(ownKey(head))
	own.size, own.measured = measured, time.Now()
}

// start does nothing if no slot is free: the cycle asks again when one is.
func (s *sizer) start(ctx context.Context, e *sizeEntry, head queue.Head) {
	if e.running || s.total >= mostSizing || s.running[head.Template] >= mostSizingPerTemplate {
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
			measured.tasks = nil
		}

		s.mu.Lock()
		defer s.mu.Unlock()
		// What was begun before its entry was forgotten may be out of date.
		if current, _ := s.entries.Peek(e.key); current == e && ctx.Err() == nil {
			s.store(head, measured)
		}
		e.running = false
		s.total--
		if s.running[head.Template]--; s.running[head.Template] == 0 {
			delete(s.running, head.Template)
		}
	})
}

func (s *sizer) forget() { s.entries.Purge() }
func (s *sizer) wait()   { s.workers.Wait() }
