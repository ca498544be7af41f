package rollout

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/usherq/usher/internal/base/backstage"
	"github.com/usherq/usher/internal/rollout/course"
	"github.com/usherq/usher/queue"
)

const (
	// mostAttempts bounds how often an edit is made again. A rollout over waiting requests writes all the time.
	mostAttempts = 100
	listPage     = 100
)

// Store is an installation's rollouts.
type Store struct {
	queue  *queue.Queue
	stored backstage.Rollouts
}

// NewStore returns the rollouts that are kept with a waiting list.
func NewStore(q *queue.Queue) *Store { return &Store{q, backstage.RolloutsOf(q)} }

func newID() string { return strings.ToLower(rand.Text()[:12]) }

// Start stores a rollout, which any replica then runs. It fails with queue.ErrConflict
// while another is moving requests of the same template.
func (s *Store) Start(ctx context.Context, order Order, rules course.Rules) (*Rollout, error) {
	r := &Rollout{ID: newID(), Order: order, Course: course.New(rules)}
	reading, err := s.stored.Read(ctx, r.ID)
	if err != nil {
		return nil, err
	}
	r.Began, r.InputNames = reading.Now, slices.Sorted(maps.Keys(order.Inputs))
	write := r.encode(reading.Now)
	write.Inputs, r.Version = encodeJSON(order.Inputs), write.Version
	return r, s.stored.Write(ctx, write)
}

// Find returns the rollout with an ID, or else the newest one to a template of that name.
func (s *Store) Find(ctx context.Context, ref string) (*Rollout, error) {
	r, _, err := s.read(ctx, ref)
	if !errors.Is(err, queue.ErrNotFound) {
		return r, err
	}
	for after := ""; ; {
		page, next, listErr := s.List(ctx, after)
		if listErr != nil {
			return nil, listErr
		}
		if i := slices.IndexFunc(page, func(r *Rollout) bool { return nameOf(r.Pins) == ref }); i >= 0 {
			return page[i], nil
		}
		if after = next; after == "" {
			return nil, err
		}
	}
}

func (s *Store) read(ctx context.Context, id string) (*Rollout, time.Time, error) {
	reading, err := s.stored.Read(ctx, id)
	if err == nil && reading.Rollout == nil {
		err = fmt.Errorf("%w: there is no rollout %q, and none to a template of that name", queue.ErrNotFound, id)
	}
	if err != nil {
		return nil, reading.Now, err
	}
	r, err := decode(*reading.Rollout)
	return r, reading.Now, err
}

// Await returns a rollout once its version is another, or as last seen when ctx ends.
func (s *Store) Await(ctx context.Context, r *Rollout) *Rollout {
	written, cancel := s.stored.Listen(r.ID)
	defer cancel()
	for {
		if now, _, err := s.read(ctx, r.ID); err == nil && now.Version != r.Version {
			return now
		}
		select {
		case <-written:
		case <-ctx.Done():
			return r
		}
	}
}

// List returns a page of rollouts, newest first, and the cursor of the next.
func (s *Store) List(ctx context.Context, cursor string) (page []*Rollout, next string, _ error) {
	stored, err := s.stored.List(ctx, cursor, listPage)
	page = make([]*Rollout, len(stored))
	for i := 0; i < len(stored) && err == nil; i++ {
		page[i], err = decode(stored[i])
	}
	if len(stored) == listPage {
		next = stored[listPage-1].ID
	}
	return page, next, err
}

// Edit stores what edit makes of a rollout, which is called again if that moves on meanwhile.
// A turn that was taken before then changes no more requests.
func (s *Store) Edit(ctx context.Context, id string, edit func(r *Rollout, now time.Time) error) (*Rollout, error) {
	for attempt := 1; ; attempt++ {
		r, now, err := s.read(ctx, id)
		if err == nil {
			err = edit(r, now)
		}
		if err != nil {
			return nil, err
		}
		write := r.encode(now)
		r.Version = write.Version
		if err := s.stored.Write(ctx, write); !errors.Is(err, queue.ErrStale) || attempt == mostAttempts {
			return r, err
		}
	}
}

// Items returns a page of a rollout's requests, in one state or by state, and the cursor of the next.
func (s *Store) Items(ctx context.Context, id string, state course.ItemState, cursor string, limit int) (page []course.Item, next string, err error) {
	before := ""
	if state != "" {
		cursor, before = max(cursor, string(state)+" "), string(state)+"!"
	}
	page, err = decodeItems(s.stored.ItemsBetween(ctx, id, cursor, before, limit))
	if len(page) == limit {
		next = placeOf(page[limit-1])
	}
	return page, next, err
}

// ItemsOf returns what a rollout knows of some requests.
func (s *Store) ItemsOf(ctx context.Context, id string, requests []string) ([]course.Item, error) {
	return decodeItems(s.stored.Items(ctx, id, requests))
}

func placeOf(item course.Item) string {
	return string(item.State) + " " + item.Order + " " + item.Request
}

// encode gives the write that stores r. One with a time when it is due ends the turn.
func (r *Rollout) encode(due time.Time) backstage.RolloutWrite {
	write := backstage.RolloutWrite{
		ID: r.ID, Was: r.Version, Version: newID(), Record: encodeJSON(r), Template: nameOf(r.Filter.Template), Moving: r.Moving(),
	}
	if !due.IsZero() {
		write.Due = due.UnixMilli()
	}
	return write
}

// encodeJSON is for values that came from JSON, or have no field that can fail.
func encodeJSON(value any) string {
	text, _ := json.Marshal(value)
	return string(text)
}

func decode(stored backstage.Rollout) (*Rollout, error) {
	r := &Rollout{ID: stored.ID, Version: stored.Version}
	if err := json.Unmarshal([]byte(stored.Record), r); err != nil {
		return nil, fmt.Errorf("read rollout %s: %w", r.ID, err)
	}
	return r, nil
}

func decodeItems(records []string, err error) ([]course.Item, error) {
	items := make([]course.Item, len(records))
	for i := 0; i < len(records) && err == nil; i++ {
		err = json.Unmarshal([]byte(records[i]), &items[i])
	}
	return items, err
}
