package queue

import (
	"context"
	"slices"
)

const (
	// longestHistory is how many of a request's newest events can be read.
	longestHistory = 2000
	// A script reads a page of so many events, or of about 100 KB if that is less.
	historyPage = 200
	// mostHistoryPages bounds the memory that one call of History takes.
	mostHistoryPages = 40
)

type historyArgs struct {
	ID    string `json:"id"`
	After string `json:"after"`
	From  string `json:"from,omitempty"`
	Limit int    `json:"limit"`
}

type historyReply struct {
	Events []eventReply `reply:"events"`
	Next   string       `reply:"next"`
}

type eventReply struct {
	ID   string `reply:"id"`
	Hash record `reply:"fields"`
}

var historyScript = newScript[historyArgs, historyReply]("history")

// History returns a request's events after the one with a given ID, or from the
// first if that is empty: the newest 2,000 at most, and fewer if they are large.
func (q *Queue) History(ctx context.Context, id, after string) ([]Event, error) {
	events := []Event{}
	err := q.replay(ctx, id, after, mostHistoryPages, func(event Event) error {
		events = append(events, event)
		return nil
	})
	if err != nil {
		return nil, err
	}
	return events, nil
}

// replay yields the events of so many pages, oldest first, and holds one page at a
// time. Each event names only the one before it, so it first walks back to the oldest page.
func (q *Queue) replay(ctx context.Context, id, after string, mostPages int, yield func(Event) error) error {
	from, err := parseEventID(after)
	if err != nil {
		return err
	}
	args := historyArgs{ID: id, After: from.String(), Limit: historyPage}
	var newer []string
	page, err := historyScript.run(ctx, q, args)
	for read := len(page.Events); page.Next != "" && read < longestHistory && len(newer)+1 < mostPages; read += len(page.Events) {
		newer, args.From = append(newer, page.Events[0].ID), page.Next
		page, err = historyScript.run(ctx, q, args)
	}
	for err == nil {
		if err = page.each(yield); err != nil || len(newer) == 0 {
			break
		}
		args.From, newer = newer[len(newer)-1], newer[:len(newer)-1]
		page, err = historyScript.run(ctx, q, args)
	}
	return err
}

func (page historyReply) each(yield func(Event) error) error {
	for _, stored := range slices.Backward(page.Events) {
		event, err := readEvent(stored.ID, stored.Hash.fields)
		if err == nil {
			err = yield(event)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
