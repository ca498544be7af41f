package engine

import (
	"context"
	"errors"

	"github.com/usherq/usher/internal/engine/decide"
	"github.com/usherq/usher/internal/wire"
	"github.com/usherq/usher/queue"
)

// Warmth says how far a ready member of a pool has got. It is nil if the member has left the pool.
func (e *Engine) Warmth(ctx context.Context, environment string) (*wire.Warmth, error) {
	work, err := e.Queue.Inspect(ctx, environment)
	if errors.Is(err, queue.ErrNotFound) || err == nil && (work.Request != nil || work.Stopping) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	record, err := decide.Decode(environment, work)
	if err != nil {
		return nil, err
	}
	warmth := &wire.Warmth{Running: []string{}, Done: []string{}, Deferred: []string{}}
	for _, s := range record.Sorted() {
		switch {
		case s.Phase == decide.Skipped || s.Phase == decide.FellBack:
		case s.Absent(): // In a member that is ready, nothing else is still to start.
			warmth.Deferred = append(warmth.Deferred, s.Name)
		case s.Run != nil && !s.Batch():
			warmth.Running = append(warmth.Running, s.Name)
		default:
			warmth.Done = append(warmth.Done, s.Name)
		}
	}
	return warmth, nil
}
