package engine

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/usherq/usher/internal/base/backstage"
	"github.com/usherq/usher/internal/store/kept"
	"github.com/usherq/usher/internal/workload"
	"github.com/usherq/usher/queue"
)

// storeAway stands in a log for those that cannot be read.
var storeAway = workload.Line{Stage: "usher", Text: "the store cannot be read, so the logs of jobs that have ended are missing or cut short"}

// storedLogs lists the logs in the store that the options may ask for, oldest first.
func (e *Engine) storedLogs(ctx context.Context, request queue.Request, options workload.LogOptions) ([]kept.Log, error) {
	holders := []string{request.ID}
	if environment := cmp.Or(request.Environment, backstage.DormancyOf(&request).Environment); environment != "" {
		holders = []string{kept.PoolHolder(environment), request.ID}
	}
	var all []kept.Log
	for _, holder := range holders {
		logs, err := e.Store.Logs(ctx, holder)
		if err != nil {
			return nil, err
		}
		for _, log := range logs {
			same := func(other kept.Log) bool { return other.Allocation == log.Allocation && other.Part == log.Part }
			if (options.Stage == "" || options.Stage == log.Stage) && !slices.ContainsFunc(all, same) {
				all = append(all, log)
			}
		}
	}
	return all, nil
}

func (e *Engine) yieldStored(ctx context.Context, logs []kept.Log, options workload.LogOptions, yield func(workload.Line) error) error {
	for _, log := range logs {
		wanted := func() bool {
			return (options.Task == "" || options.Task == log.Task) && (options.Stdout == options.Stderr || options.Stdout == (log.Stream == "stdout"))
		}
		var tail []workload.Line
		err := e.Store.ReadLog(ctx, &log, wanted, func(text string) error {
			line := workload.Line{Stage: log.Stage, Task: log.Task, Stream: log.Stream, Text: text, Change: log.Change}
			if options.Tail == 0 {
				return yield(line)
			}
			tail = append(tail[max(len(tail)+1-options.Tail, 0):], line)
			return nil
		})
		if errors.Is(err, kept.ErrStore) {
			return yield(storeAway)
		}
		if err == nil {
			err = yieldAll(tail, yield)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
