package queue

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/usherq/usher/internal/base/wait"
)

const (
	recentEvents = 4096
	recentBytes  = 8 << 20
	streamBatch  = 128
	// eventBatch is the most that one follower holds, however long it takes over them.
	eventBatch = 64
	// streamBlock is short so that Run ends promptly: a blocked read cannot be cancelled.
	streamBlock = 250 * time.Millisecond
	// allEvents is the topic of followers of every request. It is no request's ID.
	allEvents = "*"
)

// feed is a replica's one reader of the event stream. It only keeps the recent
// events and wakes followers, who each read at their own pace, so a slow one
// holds nobody up and costs no memory.
type feed struct {
	followers wait.Registry // by request ID
	// turns are for followers that are behind. Owners are spread over them.
	turns [256]chan struct{}

	mu     sync.RWMutex
	live   bool    // the stream is being read
	from   eventID // recent holds every event after this one
	recent []feedEntry
	bytes  int // of recent
}

type feedEntry struct {
	id    eventID
	owner string
	bytes int
	event func() (Event, error) // decoded only if someone follows
}

func newFeedEntry(message redis.XMessage) feedEntry {
	id, _ := parseEventID(message.ID)
	stored := record{fields: message.Values}
	bytes := len(stored.text("labels")) + len(stored.text("data"))
	return feedEntry{id, stored.text("owner"), bytes, sync.OnceValues(func() (Event, error) { return readEvent(message.ID, message.Values) })}
}

func (f *feed) restart(from eventID, live bool) {
	f.mu.Lock()
	f.live, f.from, f.recent, f.bytes = live, from, nil, 0
	f.mu.Unlock()
	f.followers.WakeAll()
}

func (f *feed) add(messages []redis.XMessage) {
	f.mu.Lock()
	for _, message := range messages {
		entry := newFeedEntry(message)
		f.recent, f.bytes = append(f.recent, entry), f.bytes+entry.bytes
	}
	for len(f.recent) > recentEvents || f.bytes > recentBytes {
		f.from, f.bytes = f.recent[0].id, f.bytes-f.recent[0].bytes
		f.recent[0], f.recent = feedEntry{}, f.recent[1:]
	}
	f.mu.Unlock()
	for _, message := range messages {
		if request, ok := message.Values["request"].(string); ok {
			f.followers.Wake(request)
		}
	}
	f.followers.Wake(allEvents)
}

// listAfter returns the events after one, or false if it does not hold them all.
func (f *feed) listAfter(after eventID) ([]feedEntry, bool) {
	f.mu.RLock()
	defer f.mu.RUnlock()
	if !f.live || after.compare(f.from) < 0 {
		return nil, false
	}
	i, found := slices.BinarySearchFunc(f.recent, after, func(e feedEntry, id eventID) int { return e.id.compare(id) })
	if found {
		i++
	}
	return slices.Clone(f.recent[i:min(i+eventBatch, len(f.recent))]), true
}

// fillFeed keeps the feed filled until ctx ends.
func (q *Queue) fillFeed(ctx context.Context) {
	for {
		err := q.readStream(ctx)
		q.feed.restart(eventID{}, false)
		if !wait.For(ctx, streamBlock) {
			return
		}
		q.log.Debug("reading the event stream again", "error", err)
	}
}

// readStream reads from the end of the stream until a read fails.
func (q *Queue) readStream(ctx context.Context) error {
	last, err := q.LastEvent(ctx)
	if err != nil {
		return err
	}
	from, _ := parseEventID(last)
	q.feed.restart(from, true)
	for ctx.Err() == nil {
		streams, err := q.redis.XRead(ctx, &redis.XReadArgs{
			Streams: []string{q.eventsKey(), last}, Count: streamBatch, Block: streamBlock,
		}).Result()
		if errors.Is(err, redis.Nil) {
			continue
		}
		if err != nil {
			return classifyError(err)
		}
		messages := streams[0].Messages
		q.feed.add(messages)
		last = messages[len(messages)-1].ID
	}
	return ctx.Err()
}

// LastEvent returns the ID of the newest event, from which to follow what comes.
func (q *Queue) LastEvent(ctx context.Context) (string, error) {
	messages, err := q.redis.XRevRangeN(ctx, q.eventsKey(), "+", "-", 1).Result()
	if err != nil || len(messages) == 0 {
		return eventID{}.String(), classifyError(err)
	}
	return messages[0].ID, nil
}
