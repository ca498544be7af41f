package queue

import (
	"context"
	"errors"
	"hash/crc32"
	"math"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/usherq/usher/internal/base/wait"
)

const (
	// pollEvery bounds the delay when a wake-up is lost or Redis is away.
	pollEvery = 5 * time.Second
	// pollHistoryEvery is longer, since thousands may be in FollowRequest at once.
	pollHistoryEvery = 30 * time.Second
)

// FollowRequest calls yield with a request's events after a given one, and then
// with each new one, until yield returns an error or ctx ends. It outlasts an
// outage of Redis.
func (q *Queue) FollowRequest(ctx context.Context, id, after string, yield func(Event) error) error {
	news, cancel := q.feed.followers.Listen(id)
	defer cancel()
	for {
		var refusal error
		err := q.replay(ctx, id, after, longestHistory, func(event Event) error {
			after, refusal = event.ID, yield(event)
			return refusal
		})
		if refusal != nil || err != nil && !errors.Is(err, ErrUnavailable) {
			return err
		}
		delay := pollHistoryEvery
		if err != nil {
			delay = pollEvery // no second wake-up comes for the events that could not be read
		}
		if !wait.Or(ctx, delay, news) {
			return ctx.Err()
		}
	}
}

// Await returns a request as soon as it satisfies done. If ctx ends first, it
// returns the request as last seen, with ctx's error.
func (q *Queue) Await(ctx context.Context, id string, done func(Request) bool) (Request, error) {
	news, cancel := q.feed.followers.Listen(id)
	defer cancel()
	var last Request
	for {
		request, err := q.Get(ctx, id)
		switch {
		case err == nil && done(request):
			return request, nil
		case err == nil:
			last = request
		case last.ID == "" || !errors.Is(err, ErrUnavailable):
			return last, err
		}
		if !wait.Or(ctx, pollEvery, news) {
			return last, ctx.Err()
		}
	}
}

// Follow is FollowRequest for all requests that match a filter. An empty after
// means all the events that are kept; see LastEvent. It returns nil once there can
// be no more before the filter's Until.
func (q *Queue) Follow(ctx context.Context, filter Filter, after string, yield func(Event) error) error {
	if filter.State != "" || filter.Name != "" {
		return refuse(ErrInvalid, "events are filtered by owner, template, labels and time, not by state or name")
	}
	cursor, err := parseEventID(after)
	if err != nil {
		return err
	}
	if since := toMillis(filter.Since); since > cursor.ms {
		cursor = eventID{since - 1, math.MaxInt64}
	}
	news, cancel := q.feed.followers.Listen(allEvents)
	defer cancel()
	for ctx.Err() == nil {
		entries, next := q.entriesAfter(ctx, cursor, filter.Owner)
		for _, e := range entries {
			if !filter.Until.IsZero() && e.id.ms >= filter.Until.UnixMilli() {
				return nil
			}
			if err := yieldIfWanted(e, filter, yield); err != nil {
				return err
			}
		}
		if cursor = next; len(entries) == eventBatch {
			continue
		}
		if !filter.Until.IsZero() && time.Now().After(filter.Until) && q.isCaughtUp(ctx, cursor) {
			return nil
		}
		wait.Or(ctx, pollEvery, news)
	}
	return ctx.Err()
}

// isCaughtUp tells a follower that has had every event from one that cannot read them just now.
func (q *Queue) isCaughtUp(ctx context.Context, cursor eventID) bool {
	text, err := q.LastEvent(ctx)
	last, _ := parseEventID(text)
	return err == nil && cursor.compare(last) >= 0
}

func yieldIfWanted(e feedEntry, filter Filter, yield func(Event) error) error {
	if filter.Owner != "" && filter.Owner != e.owner {
		return nil // before it is decoded
	}
	event, err := e.event()
	if err != nil || !filter.matches(&event) {
		return err
	}
	return yield(event)
}

// entriesAfter reads from memory, or from Redis for a follower that is behind,
// and returns the cursor to go on from. While Redis is away it returns nothing.
func (q *Queue) entriesAfter(ctx context.Context, cursor eventID, owner string) ([]feedEntry, eventID) {
	entries, ok := q.feed.listAfter(cursor)
	if !ok {
		for _, message := range q.readBehind(ctx, cursor, owner) {
			entries = append(entries, newFeedEntry(message))
		}
	}
	if len(entries) == 0 {
		return nil, cursor
	}
	return entries, entries[len(entries)-1].id
}

// readBehind reads events that are no longer in memory. All owners share the stream, so
// the followers of one owner take turns, and together keep Redis busy a fifth of the time at most.
func (q *Queue) readBehind(ctx context.Context, cursor eventID, owner string) []redis.XMessage {
	if owner != "" {
		turn := q.feed.turns[crc32.ChecksumIEEE([]byte(owner))%uint32(len(q.feed.turns))]
		select {
		case turn <- struct{}{}:
		case <-ctx.Done():
			return nil
		}
		defer func(began time.Time) {
			wait.For(ctx, min(4*time.Since(began), time.Second))
			<-turn
		}(time.Now())
	}
	messages, _ := q.redis.XRangeN(ctx, q.eventsKey(), "("+cursor.String(), "+", eventBatch).Result()
	return messages
}
