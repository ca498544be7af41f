package rollout

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/usherq/usher/internal/base/backstage"
	"github.com/usherq/usher/internal/base/wait"
	"github.com/usherq/usher/internal/rollout/course"
	"github.com/usherq/usher/queue"
)

// Runner takes the turns of the rollouts that are due. Every replica has one.
type Runner struct {
	*Store
	Mover
	// Sent is told of each change that has been stored.
	Sent   func(ctx context.Context, r *Rollout, request *queue.Request, to queue.Spec)
	Logger *slog.Logger
}

// Run works until ctx ends.
func (r Runner) Run(ctx context.Context) {
	due, cancel := r.stored.Listen("")
	defer cancel()
	wait.TakeTurns(ctx, r.Take, due, func(err error) {
		if !errors.Is(err, queue.ErrUnavailable) { // An outage of Redis is logged elsewhere.
			r.Logger.Error("a rollout could not go on", "error", err)
		}
	})
}

// Take returns the turn of a rollout that is due, or else how long to rest. A turn may
// be taken however late, and beside another replica's.
func (r Runner) Take(ctx context.Context) (do func(context.Context) error, rest time.Duration, err error) {
	reading, err := r.stored.Take(ctx, wait.RetryAfter)
	switch {
	case err != nil:
		return nil, wait.OutageRest, err
	case reading.Rollout == nil:
		return nil, wait.RestUntil(reading.Next, reading.Now), nil
	}
	t, err := r.newTurn(reading)
	if err != nil {
		return nil, 0, err
	}
	return func(ctx context.Context) error {
		// A turn that is stale has been overtaken by another, or by an operator.
		if err := t.take(ctx); err != nil && !errors.Is(err, queue.ErrStale) {
			return fmt.Errorf("rollout %s: %w", t.rollout.ID, err)
		}
		return nil
	}, 0, nil
}

func (r Runner) newTurn(reading backstage.RolloutReading) (t *turn, err error) {
	t = &turn{
		Runner: r, at: course.Time{Now: reading.Now, Clock: reading.Clock},
		reports: map[string][]queue.ChangeReport{}, heard: len(reading.Reports),
	}
	if t.rollout, err = decode(*reading.Rollout); err != nil {
		return nil, err
	}
	err = json.Unmarshal([]byte(reading.Inputs), &t.rollout.Inputs)
	for _, text := range reading.Reports {
		var report struct {
			Request string
			Change  queue.ChangeReport
		}
		err = errors.Join(err, json.Unmarshal([]byte(text), &report))
		t.reports[report.Request] = append(t.reports[report.Request], report.Change)
	}
	if err != nil {
		return nil, fmt.Errorf("read rollout %s: %w", t.rollout.ID, err)
	}
	return t, nil
}
