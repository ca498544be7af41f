package schedule

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/usherq/usher/internal/base/backstage"
	"github.com/usherq/usher/internal/base/wait"
	"github.com/usherq/usher/internal/schedule/timetable"
	"github.com/usherq/usher/queue"
)

// Order is one request that a schedule is to make.
type Order struct {
	*Schedule
	// For is its time, and After what it must wait for besides what its body says.
	For   time.Time
	After []queue.Predecessor
	// MakeWay is to be called once the request has passed its checks, and before it is submitted.
	MakeWay func() error
}

// refusal is an error of Runner.Submit that trying again would not mend.
type refusal struct{ error }

// Refuse marks an error as a refusal.
func Refuse(err error) error { return refusal{err} }

// Runner makes the requests of the schedules that are due. Every replica has one.
type Runner struct {
	*Store
	// Submit must pass its context on to Queue.Submit, which then also moves the
	// schedule on. The text of its error is shown to the schedule's owner.
	Submit func(context.Context, Order) error
	Logger *slog.Logger
}

// Run works until ctx ends.
func (r Runner) Run(ctx context.Context) {
	changed, cancel := r.stored.Listen()
	defer cancel()
	wait.TakeTurns(ctx, r.Take, changed, func(err error) {
		if !errors.Is(err, queue.ErrUnavailable) { // An outage of Redis is logged elsewhere.
			r.Logger.Error("a schedule could not be run", "error", err)
		}
	})
}

// Take returns the turn of a schedule that is due, or else how long to rest. A turn may
// be taken however late, and beside another replica's for the same time.
func (r Runner) Take(ctx context.Context) (turn func(context.Context) error, rest time.Duration, err error) {
	reading, err := r.stored.Take(ctx, wait.RetryAfter)
	if err != nil {
		return nil, wait.OutageRest, err
	}
	s, err := decode(reading.Schedule)
	switch {
	case err != nil:
		return nil, 0, err
	case s != nil:
		return func(ctx context.Context) error { return r.advance(ctx, s, reading.Now) }, 0, nil
	}
	return nil, wait.RestUntil(reading.Next, reading.Now), nil
}

func (r Runner) advance(ctx context.Context, s *Schedule, now time.Time) error {
	rules, err := s.Rules()
	if err != nil {
		return fmt.Errorf("schedule %q: %w", s.Name, err)
	}
	open, err := r.findOpen(ctx, s.Request)
	if err != nil {
		return err
	}
	d := rules.Decide(s.Cursor, now, len(open) > 0)
	if s.Cursor, s.Next = d.Cursor, d.Next; d.Skipped != "" {
		s.Skipped = d.Skipped
	}
	due := d.Next
	if !d.Due.IsZero() {
		err := r.submit(ctx, *s, d, open)
		if err == nil {
			return nil
		}
		// If the request was made after all, the write below is stale.
		s.Error, s.ErrorFor = err.Error(), d.Due
		if !errors.As(err, new(refusal)) {
			s.Cursor, s.Next, due = d.Due.Add(-time.Millisecond), d.Due, now.Add(wait.RetryAfter)
		}
	}
	if err := r.stored.Write(ctx, s.encode(due), ""); !errors.Is(err, queue.ErrStale) {
		return err
	}
	return nil
}

// findOpen gives a schedule's last request, and the oldest of those that it was to follow, unless
// they have ended. One that is released while it waits must not let the next overlap those before it.
func (r Runner) findOpen(ctx context.Context, last string) (open []queue.Predecessor, _ error) {
	const mostInherited = 8
	if last == "" {
		return nil, nil
	}
	request, err := r.queue.Get(ctx, last)
	if errors.Is(err, queue.ErrNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	for _, p := range request.After {
		if p.On != "ended" || len(open) == mostInherited {
			continue
		}
		earlier, err := r.queue.Get(ctx, p.Request)
		if err != nil && !errors.Is(err, queue.ErrNotFound) {
			return nil, err
		}
		if err == nil && !earlier.Ended() {
			open = append(open, p)
		}
	}
	if !request.Ended() {
		open = append(open, queue.Predecessor{Request: last, On: "ended"})
	}
	return open, nil
}

func (r Runner) submit(ctx context.Context, s Schedule, d timetable.Decision, open []queue.Predecessor) error {
	order := Order{Schedule: &s, For: d.Due, MakeWay: func() error { return nil }}
	if d.Follow {
		order.After = open
	}
	if d.Release {
		order.MakeWay = func() error { return r.releaseLast(ctx, &s) }
	}
	s.RequestFor = d.Due
	return r.Submit(backstage.WithScheduleWrite(ctx, s.encode(d.Next)), order)
}

// releaseLast looks first whether the turn still stands, since a release is not fenced.
func (r Runner) releaseLast(ctx context.Context, s *Schedule) error {
	switch now, err := r.Get(ctx, s.Key); {
	case err != nil:
		return err
	case now == nil || now.version != s.version:
		return queue.ErrStale
	}
	_, err := r.queue.Release(ctx, s.Request, queue.ReleaseOptions{Reason: fmt.Sprintf("replaced by its schedule %q", s.Name)})
	if errors.Is(err, queue.ErrNotFound) {
		return nil
	}
	return err
}
