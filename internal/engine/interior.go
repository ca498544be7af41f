package engine

import (
	"context"

	"github.com/usherq/usher/internal/engine/decide"
	"github.com/usherq/usher/internal/workload"
	"github.com/usherq/usher/queue"
)

// Interior is what runs in a request's environment.
type Interior struct {
	// Request is as it was at the moment when the tasks were so.
	Request *queue.Request
	Tasks   []workload.Task
	// Mask hides the environment's secrets in a text.
	Mask func(string) string
}

// Interior has no tasks if the environment is not the request's any more, or is being removed.
func (e *Engine) Interior(ctx context.Context, request *queue.Request) (Interior, error) {
	work, err := e.Queue.Inspect(ctx, request.Environment)
	if err != nil || work.Request == nil || work.Request.ID != request.ID || work.Stopping {
		return Interior{}, err
	}
	record, err := decide.Decode(request.Environment, work)
	if err != nil {
		return Interior{}, err
	}
	tasks, err := e.Workloads.Running(&record.Ledger)
	return Interior{Request: work.Request, Tasks: tasks, Mask: record.Secrets.Masker().Replace}, err
}
