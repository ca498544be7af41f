package schedule

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/usherq/usher/internal/base/backstage"
	"github.com/usherq/usher/queue"
)

// mostAttempts bounds how often a change is made again because the schedule had moved on.
const mostAttempts = 5

// ErrOver is the error for turning on a schedule whose times have all passed.
var ErrOver = errors.New("all of its times have passed; note that a sixth field is the year, and only seven begin with seconds")

// Store is an installation's schedules.
type Store struct {
	queue  *queue.Queue
	stored backstage.Schedules
}

// NewStore returns the schedules that are kept with a waiting list.
func NewStore(q *queue.Queue) *Store { return &Store{q, backstage.SchedulesOf(q)} }

func (k Key) id() string { return k.Owner + "\n" + k.Name }

// Get returns a schedule, or nil.
func (s *Store) Get(ctx context.Context, key Key) (*Schedule, error) {
	reading, err := s.stored.Read(ctx, key.id())
	if err != nil {
		return nil, err
	}
	return decode(reading.Schedule)
}

// List returns the first schedules after a key, by owner and name: one owner's, or with nil everyone's.
func (s *Store) List(ctx context.Context, owner *string, after Key, limit int) ([]*Schedule, error) {
	from, before := after.id(), ""
	if owner != nil {
		from, before = max(from, *owner+"\n"), *owner+"\v"
	}
	stored, err := s.stored.List(ctx, from, before, limit)
	all := make([]*Schedule, len(stored))
	for i := 0; i < len(stored) && err == nil; i++ {
		all[i], err = decode(&stored[i])
	}
	return all, err
}

// Change stores what edit makes of a schedule. Nil stands for none, on either side.
// Edit is called again if the schedule changes meanwhile.
func (s *Store) Change(ctx context.Context, key Key, edit func(*Schedule) (*Schedule, error)) (changed *Schedule, err error) {
	for range mostAttempts {
		if changed, err = s.change(ctx, key, edit); !errors.Is(err, queue.ErrStale) {
			break
		}
	}
	return changed, err
}

func (s *Store) change(ctx context.Context, key Key, edit func(*Schedule) (*Schedule, error)) (*Schedule, error) {
	reading, err := s.stored.Read(ctx, key.id())
	if err != nil {
		return nil, err
	}
	found, err := decode(reading.Schedule)
	if err != nil {
		return nil, err
	}
	var was Schedule
	if found != nil {
		was = *found
	}
	changed, err := edit(found)
	switch {
	case err != nil || changed == nil && found == nil:
		return nil, err
	case changed == nil:
		return nil, s.stored.Write(ctx, backstage.ScheduleWrite{ID: key.id(), Was: was.version, Version: rand.Text()}, "")
	}
	changed.Key, changed.version = key, was.version
	if err := changed.findNext(was, reading.Now); err != nil {
		return nil, err
	}
	body := changed.Body
	if bytes.Equal(body, was.Body) {
		body, changed.BodyID = nil, was.BodyID
	} else {
		changed.BodyID = rand.Text()
	}
	return changed, s.stored.Write(ctx, changed.encode(changed.Next), string(body))
}

// findNext lets a schedule that was off, or had other times, begin now. Any other keeps a time that is due.
func (s *Schedule) findNext(was Schedule, now time.Time) error {
	if s.Next = (time.Time{}); !s.On {
		return nil
	}
	rules, err := s.Rules()
	if err != nil {
		return err
	}
	begins := !was.On || !was.sameTimes(s.Timing)
	if begins && now.After(s.Cursor) {
		s.Cursor = now
	}
	if s.Next = rules.Times.Next(s.Cursor); s.Next.IsZero() && begins && (!was.On || !s.Periodic()) {
		return ErrOver
	}
	return nil
}

func (s *Schedule) encode(due time.Time) backstage.ScheduleWrite {
	record, _ := json.Marshal(s) // no field can fail
	write := backstage.ScheduleWrite{ID: s.id(), Was: s.version, Version: rand.Text(), Record: string(record)}
	if !due.IsZero() {
		write.Due = due.UnixMilli()
	}
	return write
}

func decode(stored *backstage.Schedule) (*Schedule, error) {
	if stored == nil {
		return nil, nil
	}
	s := &Schedule{Ask: Ask{Body: []byte(stored.Body)}, Request: stored.Request, RequestState: stored.RequestState, version: stored.Version}
	s.Owner, s.Name, _ = strings.Cut(stored.ID, "\n")
	if err := json.Unmarshal([]byte(stored.Record), s); err != nil {
		return nil, fmt.Errorf("read the schedule %q: %w", s.Name, err)
	}
	return s, nil
}
