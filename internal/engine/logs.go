package engine

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/usherq/usher/internal/workload"
	"github.com/usherq/usher/queue"
)

// secretsInterval is how old a log follower's list of secrets may be.
const secretsInterval = time.Second

// Logs yields what a request's tasks have written, with secrets masked. Once
// its jobs are gone, only the last lines of a failed or a batch stage are left.
func (e *Engine) Logs(ctx context.Context, request queue.Request, options workload.LogOptions, yield func(workload.Line) error) error {
	if request.Environment == "" {
		return keptLogs(request, options, yield)
	}
	r, err := e.inspect(ctx, request.Environment)
	if errors.Is(err, queue.ErrNotFound) {
		return keptLogs(request, options, yield)
	}
	if err != nil {
		return err
	}
	masker, read := r.Secrets.Masker(), time.Now()
	return e.Workloads.Logs(ctx, &r.Ledger, options, func(line workload.Line) error {
		if time.Since(read) > secretsInterval {
			if now, err := e.inspect(ctx, request.Environment); err == nil {
				masker = now.Secrets.Masker()
			}
			read = time.Now()
		}
		line.Text = masker.Replace(line.Text)
		return yield(line)
	})
}

func (e *Engine) inspect(ctx context.Context, environment string) (*record, error) {
	work, err := e.Queue.Inspect(ctx, environment)
	if err != nil {
		return nil, err
	}
	return readRecord(environment, work)
}

func keptLogs(request queue.Request, options workload.LogOptions, yield func(workload.Line) error) error {
	for _, name := range slices.Sorted(maps.Keys(request.Stages)) {
		if options.Stage != "" && options.Stage != name {
			continue
		}
		lines := request.Stages[name].Logs
		if f := request.Stages[name].Failure; f != nil {
			lines = f.Logs
		}
		if options.Tail > 0 {
			lines = lines[max(len(lines)-options.Tail, 0):]
		}
		for _, text := range lines {
			if err := yield(workload.Line{Stage: name, Text: text}); err != nil {
				return err
			}
		}
	}
	return nil
}
