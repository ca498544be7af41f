package queue

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	recentEvents = 4096
	tailBatch    = 512
	// eventBatch is the most that one follower holds, however long it takes over them.
	eventBatch = 64
	// tailBlock is short so that Run ends promptly: a blocked read cannot be cancelled.
	tailBlock = 250 * time.Millisecond
	// allEvents is the topic of followers of every request. It is no request's ID.
	allEvents = "*"
)

// feed is a replica's one reader of the event stream. It only keeps the recent
// events and wakes followers, who each read at their own pace, so a slow one
// holds nobody up and costs no memory.
type feed struct {
	followers *signals // by request ID

	mu     sync.RWMutex
	live   bool
	from   eventID // recent holds every event after this one
	recent []entry
}

type entry struct {
	id    eventID
	event func() (Event, error) // decoded only if someone follows
}

func newFeed() *feed { return &feed{followers: newSignals()} }

func newEntry(message redis.XMessage) entry {
	id, _ := parseEventID(message.ID)
	return entry{id, sync.OnceValues(func() (Event, error) {
		r := &record{fields: make(map[string]string, len(message.Values))}
		for name, value := range message.Values {
			r.fields[name] = asText(value)
		}
		return readEvent(message.ID, r)
	})}
}

func (f *feed) restart(from eventID, live bool) {
	f.mu.Lock()
	f.live, f.from, f.recent = live, from, nil
	f.mu.Unlock()
	f.followers.sendAll()
}

func (f *feed) add(messages []redis.XMessage) {
	f.mu.Lock()
	for _, message := range messages {
		f.recent = append(f.recent, newEntry(message))
	}
	if extra := len(f.recent) - recentEvents; extra > 0 {
		f.from, f.recent = f.recent[extra-1].id, f.recent[extra:]
	}
	f.mu.Unlock()
	for _, message := range messages {
		f.followers.send(asText(message.Values["request"]))
	}
	f.followers.send(allEvents)
}

// since returns the events after one, or false if it does not hold them all.
func (f *feed) since(after eventID) ([]entry, bool) {
	f.mu.RLock()
	defer f.mu.RUnlock()
	if !f.live || after.compare(f.from) < 0 {
		return nil, false
	}
	i, found := slices.BinarySearchFunc(f.recent, after, func(e entry, id eventID) int { return e.id.compare(id) })
	if found {
		i++
	}
	return slices.Clone(f.recent[i:min(i+eventBatch, len(f.recent))]), true
}

// tail keeps the feed filled until ctx ends.
func (q *Queue) tail(ctx context.Context) {
	for {
		err := q.tailOnce(ctx)
		q.feed.restart(eventID{}, false)
		if !pause(ctx, tailBlock, nil) {
			return
		}
		q.log.Debug("reading the event stream again", "error", err)
	}
}

// tailOnce reads from the end of the stream until a read fails.
func (q *Queue) tailOnce(ctx context.Context) error {
	last, err := q.LastEvent(ctx)
	if err != nil {
		return err
	}
	from, _ := parseEventID(last)
	q.feed.restart(from, true)
	for ctx.Err() == nil {
		streams, err := q.redis.XRead(ctx, &redis.XReadArgs{
			Streams: []string{q.eventsKey(), last}, Count: tailBatch, Block: tailBlock,
		}).Result()
		if errors.Is(err, redis.Nil) {
			continue
		}
		if err != nil {
			return classify(err)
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
		return eventID{}.String(), classify(err)
	}
	return messages[0].ID, nil
}
