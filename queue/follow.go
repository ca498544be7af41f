package queue

import (
	"context"
	"errors"
	"slices"
	"time"
)

const (
	// longestHistory is how many of a request's newest events can be read.
	longestHistory = 2000
	// lookAgain bounds the delay when a wake-up is lost or Redis is away.
	lookAgain = 5 * time.Second
	// quietHistory is the same for FollowRequest, of which there may be thousands.
	quietHistory = 30 * time.Second
)

var historyScript = newScript("history")

// History returns a request's events after the one with a given ID, or from the
// first if that is empty.
func (q *Queue) History(ctx context.Context, id, after string) ([]Event, error) {
	from, err := parseEventID(after)
	if err != nil {
		return nil, err
	}
	reply, err := q.run(ctx, historyScript, args{"id": id, "after": from.String(), "limit": longestHistory}).Slice()
	if err != nil {
		return nil, err
	}
	events := make([]Event, 0, len(reply))
	for _, part := range slices.Backward(reply) {
		event, err := readEvent(asText(asList(part)[0]), asRecord(asList(part)[1]))
		if err != nil {
			return nil, err
		}
		events = append(events, event)
	}
	return events, nil
}

// FollowRequest calls yield with a request's events after a given one, and then
// with each new one, until yield returns an error or ctx ends. It outlasts an
// outage of Redis.
func (q *Queue) FollowRequest(ctx context.Context, id, after string, yield func(Event) error) error {
	news, cancel := q.feed.followers.listen(id)
	defer cancel()
	for {
		events, err := q.History(ctx, id, after)
		if err != nil && !errors.Is(err, ErrUnavailable) {
			return err
		}
		for _, event := range events {
			if err := yield(event); err != nil {
				return err
			}
			after = event.ID
		}
		rest := quietHistory
		if err != nil {
			rest = lookAgain // the wake-up for what could not be read is spent
		}
		if !pause(ctx, rest, news) {
			return ctx.Err()
		}
	}
}

// Await returns a request as soon as it satisfies done. If ctx ends first, it
// returns the request as last seen, with ctx's error.
func (q *Queue) Await(ctx context.Context, id string, done func(Request) bool) (Request, error) {
	news, cancel := q.feed.followers.listen(id)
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
		if !pause(ctx, lookAgain, news) {
			return last, ctx.Err()
		}
	}
}

// Follow is FollowRequest for all requests that match a filter. An empty after
// means all the events that are kept; see LastEvent.
func (q *Queue) Follow(ctx context.Context, filter Filter, after string, yield func(Event) error) error {
	if filter.State != "" || filter.Name != "" {
		return refusal(ErrInvalid, "events are filtered by owner, template and labels, not by state or name")
	}
	cursor, err := parseEventID(after)
	if err != nil {
		return err
	}
	news, cancel := q.feed.followers.listen(allEvents)
	defer cancel()
	for ctx.Err() == nil {
		entries, next := q.entriesAfter(ctx, cursor)
		for _, e := range entries {
			event, err := e.event()
			if err == nil && filter.matches(&event) {
				err = yield(event)
			}
			if err != nil {
				return err
			}
		}
		if cursor = next; len(entries) < eventBatch {
			pause(ctx, lookAgain, news)
		}
	}
	return ctx.Err()
}

// entriesAfter reads from memory, or from Redis for a follower that is behind,
// and returns the cursor to go on from. While Redis is away it returns nothing.
func (q *Queue) entriesAfter(ctx context.Context, cursor eventID) ([]entry, eventID) {
	entries, ok := q.feed.since(cursor)
	if !ok {
		messages, _ := q.redis.XRangeN(ctx, q.eventsKey(), "("+cursor.String(), "+", eventBatch).Result()
		for _, message := range messages {
			entries = append(entries, newEntry(message))
		}
	}
	if len(entries) == 0 {
		return nil, cursor
	}
	return entries, entries[len(entries)-1].id
}
