package audit

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

// ErrCursor says that a cursor did not come from List.
var ErrCursor = errors.New(`not a cursor of the audit log; pass the "next" of the page before`)

const (
	defaultLimit = 100
	// scanSize is how much of each stream one filtered call reads.
	scanSize = 2000
	newest   = "new"
)

// A cursor is the last ID read of each stream.
var cursorForm = regexp.MustCompile(`^(new|\d{1,18}-\d{1,18})_(new|\d{1,18}-\d{1,18})$`)

// Query chooses entries. Empty fields match everything.
type Query struct {
	Who, Action string
	// Target matches any entry whose target contains it.
	Target string
	Limit  int
	Cursor string
}

func (q Query) matches(e Entry) bool {
	return (q.Who == "" || q.Who == e.Who) && (q.Action == "" || q.Action == e.Action) && strings.Contains(e.Target, q.Target)
}

// Page is a part of the log, newest first.
type Page struct {
	// Total counts the entries kept, whatever the filter.
	Total int     `json:"total"`
	Items []Entry `json:"items"`
	// Next is set while older entries remain. One call reads a bounded part of
	// the log, so with a filter it can follow a short or empty page.
	Next string `json:"next"`
}

// List returns a page of the log.
func (l *Log) List(ctx context.Context, q Query) (Page, error) {
	cursor := []string{newest, newest}
	if q.Cursor != "" {
		if !cursorForm.MatchString(q.Cursor) {
			return Page{}, ErrCursor
		}
		cursor = strings.Split(q.Cursor, "_")
	}
	if q.Limit <= 0 {
		q.Limit = defaultLimit
	}
	size := q.Limit
	if q.Who != "" || q.Action != "" || q.Target != "" {
		size = max(size, scanSize)
	}
	if err := l.runOnce(ctx); err != nil {
		return Page{}, err
	}
	read, total, err := l.read(ctx, cursor, size+1)
	if err != nil {
		return Page{}, err
	}
	// Past size entries, one stream may have newer ones that were not read.
	page := Page{Total: total, Items: []Entry{}}
	for i, s := range read {
		if i == size || len(page.Items) == q.Limit {
			page.Next = strings.Join(cursor, "_")
			break
		}
		cursor[s.stream] = s.id
		if q.matches(s.Entry) {
			page.Items = append(page.Items, s.Entry)
		}
	}
	return page, nil
}

type stored struct {
	Entry
	stream int
	id     string
}

// read merges up to count entries of each stream, newest first.
func (l *Log) read(ctx context.Context, cursor []string, count int) (merged []stored, total int, err error) {
	var ranges [streamCount]*redis.XMessageSliceCmd
	var lengths [streamCount]*redis.IntCmd
	pipe := l.client.Pipeline()
	for i, key := range l.streams {
		from := "+"
		if cursor[i] != newest {
			from = "(" + cursor[i]
		}
		ranges[i], lengths[i] = pipe.XRevRangeN(ctx, key, from, "-", int64(count)), pipe.XLen(ctx, key)
	}
	if _, err := pipe.Exec(ctx); err != nil {
		return nil, 0, fmt.Errorf("read the audit log: %w", err)
	}
	for i := range l.streams {
		total += int(lengths[i].Val())
		for _, message := range ranges[i].Val() {
			merged = append(merged, stored{Entry: decode(message, i), stream: i, id: message.ID})
		}
	}
	slices.SortStableFunc(merged, func(a, b stored) int { return b.Time.Compare(a.Time) })
	return merged, total, nil
}

func decode(message redis.XMessage, stream int) Entry {
	field := func(name string) string {
		text, _ := message.Values[name].(string)
		return text
	}
	stamp, _, _ := strings.Cut(message.ID, "-")
	millis, _ := strconv.ParseInt(stamp, 10, 64) // Redis made the ID
	return Entry{
		Time: time.UnixMilli(millis).UTC(), Who: field("who"), Action: field("action"),
		Target: field("target"), Detail: field("detail"), From: field("from"), Routine: stream == routine,
	}
}
