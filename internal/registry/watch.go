package registry

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/usherq/usher/internal/registry/query"
)

// The types of Change.
const (
	ChangeReady   = "ready"   // a stream has begun
	ChangeSet     = "set"     // a new entry, or a new value
	ChangeRenewed = "renewed" // the same value was written again
	ChangeRemoved = "removed"
	ChangeExpired = "expired"
	ChangeReset   = "reset" // changes were missed: query again
)

const watchBatch = 500

// Change is one thing that happened to an entry.
type Change struct {
	// ID numbers the registry's changes from 1.
	ID   int64  `json:"id"`
	Type string `json:"type" enum:"ready,set,renewed,removed,expired,reset"`
	// Entry is the entry as written, or as it last was. Ready and reset have none.
	Entry *Entry `json:"entry,omitempty"`
}

// WatchOptions choose the changes that a Watch returns.
type WatchOptions struct {
	View View
	// Prefix and Key may each be empty.
	Prefix, Key string
	// After resumes after that change. Nil starts from now.
	After *int64
}

// Watch follows the changes under a prefix. It holds no connection and no
// buffer, so it needs no closing, and a slow reader delays nobody else.
type Watch struct {
	store   *Store
	options WatchOptions
	after   int64
}

// Watch starts a watch. It misses no change made after it returns.
func (s *Store) Watch(ctx context.Context, options WatchOptions) (*Watch, error) {
	var err error
	if options.Prefix, err = checkPrefix(options.Prefix); err != nil {
		return nil, err
	}
	if options.After != nil {
		return &Watch{store: s, options: options, after: max(*options.After, 0)}, nil
	}
	latest, err := s.latestChange(ctx)
	return &Watch{store: s, options: options, after: latest}, err
}

// Position is the last change that the watch has passed, wanted or not.
func (w *Watch) Position() int64 { return w.after }

// Next waits for changes and returns them in order. After an error it may be
// called again.
func (w *Watch) Next(ctx context.Context) ([]Change, error) {
	for {
		// Taken before the read, so that a change during the read is not slept through.
		changed := w.store.nextChange()
		from := w.after
		changes, err := w.read(ctx)
		if err != nil || len(changes) > 0 {
			return changes, err
		}
		if w.after-from == watchBatch {
			continue
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-changed:
		}
	}
}

func (w *Watch) read(ctx context.Context) ([]Change, error) {
	latest, err := w.store.latestChange(ctx)
	if err != nil || latest == w.after {
		return nil, err
	}
	var messages []redis.XMessage
	if latest > w.after {
		messages, err = w.store.client.XRangeN(ctx, w.store.keys.changes, fmt.Sprintf("0-%d", w.after+1), "+", watchBatch).Result()
		if err != nil {
			return nil, fmt.Errorf("reading the registry's changes: %w", err)
		}
	}
	if len(messages) == 0 || changeID(messages[0]) != w.after+1 {
		// The stream was trimmed past the watch, or Redis lost it.
		w.after = latest
		return []Change{{ID: latest, Type: ChangeReset}}, nil
	}
	var changes []Change
	for _, message := range messages {
		entry, err := decodeEntry(fmt.Sprint(message.Values["id"]), fmt.Sprint(message.Values["record"]))
		if err != nil {
			return nil, err
		}
		if w.wants(entry) {
			changes = append(changes, Change{ID: changeID(message), Type: fmt.Sprint(message.Values["type"]), Entry: &entry})
		}
	}
	w.after += int64(len(messages))
	return changes, nil
}

func (w *Watch) wants(e Entry) bool {
	o := w.options
	return o.View.holds(e.Subject) && query.Under(e.Path, o.Prefix) && (o.Key == "" || o.Key == e.Key)
}

func changeID(message redis.XMessage) int64 {
	id, _ := strconv.ParseInt(strings.TrimPrefix(message.ID, "0-"), 10, 64)
	return id
}

func (s *Store) latestChange(ctx context.Context) (int64, error) {
	last, err := s.client.XRevRangeN(ctx, s.keys.changes, "+", "-", 1).Result()
	if err != nil {
		return 0, fmt.Errorf("reading the registry's changes: %w", err)
	}
	if len(last) == 0 {
		return 0, nil
	}
	return changeID(last[0]), nil
}

// nextChange returns a channel that is closed when there may be more changes.
func (s *Store) nextChange() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.changed
}

func (s *Store) sawChange(latest int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if latest != s.latest {
		s.latest = latest
		close(s.changed)
		s.changed = make(chan struct{})
	}
}
