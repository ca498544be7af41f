package engine

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/usherq/usher/internal/engine/decide"
	"github.com/usherq/usher/internal/store/kept"
	"github.com/usherq/usher/internal/workload"
	"github.com/usherq/usher/queue"
)

// secretsInterval is how old a log follower's list of secrets may be.
const secretsInterval = time.Second

// Logs yields what a request's tasks have written, with secrets masked: first what the store has
// of those that have ended. The lines of a run that failed its latest change come at the end.
// A follower, for whom there is no end, gets them before what is still being written.
func (e *Engine) Logs(ctx context.Context, request queue.Request, options workload.LogOptions, yield func(workload.Line) error) error {
	// The record is read first, so whatever it no longer has to collect is whole in the store.
	live, err := e.readLive(ctx, request)
	if err != nil {
		return err
	}
	stored, err := e.storedLogs(ctx, request, options)
	if err != nil {
		if err := yield(storeAway); err != nil {
			return err
		}
	}
	var earlier, undone []kept.Log
	failed, inStore := failedChangeLogs(request.Change, options), map[string]bool{}
	for _, log := range slices.DeleteFunc(stored, live.isBeingStored) {
		options.Skip, inStore[log.Stage] = append(options.Skip, log.Allocation), true
		if change := request.Change; change == nil || change.Failure == nil || log.Change != change.ID || log.Stage != change.Failure.Stage {
			log.Change = ""
			earlier = append(earlier, log)
		} else {
			undone, failed = append(undone, log), nil
		}
	}
	if err := e.yieldStored(ctx, earlier, options, yield); err != nil {
		return err
	}
	yieldFailed := func() error { return cmp.Or(e.yieldStored(ctx, undone, options, yield), yieldAll(failed, yield)) }
	if options.Follow {
		if err := yieldFailed(); err != nil {
			return err
		}
		return e.stageLogs(ctx, request, live, options, inStore, yield)
	}
	unseen := slices.Clone(failed)
	err = e.stageLogs(ctx, request, live, options, inStore, func(line workload.Line) error {
		unseen = slices.DeleteFunc(unseen, func(last workload.Line) bool { return last.Stage == line.Stage && last.Text == line.Text })
		return yield(line)
	})
	if err != nil || len(unseen)+len(undone) == 0 {
		return err
	}
	return yieldFailed()
}

// liveRecord is an environment's record, or nil if there is none, and when it was read.
type liveRecord struct {
	record *decide.Record
	read   time.Time
}

func (e *Engine) readLive(ctx context.Context, request queue.Request) (liveRecord, error) {
	if request.Environment == "" {
		return liveRecord{}, nil
	}
	record, err := e.inspect(ctx, request.Environment)
	if errors.Is(err, queue.ErrNotFound) {
		return liveRecord{}, nil
	}
	return liveRecord{record, time.Now()}, err
}

// isBeingStored reports whether the store may still lack another stream of the log's allocation.
func (l liveRecord) isBeingStored(log kept.Log) bool {
	return l.record != nil && slices.ContainsFunc(l.record.Collections, func(c decide.Collection) bool {
		return slices.Contains(c.Allocations, log.Allocation)
	})
}

// stageLogs reads from Nomad. Once the request's jobs are gone, it has only the last
// lines of the failed and the batch stages of which the store has nothing.
func (e *Engine) stageLogs(ctx context.Context, request queue.Request, live liveRecord, options workload.LogOptions, inStore map[string]bool, yield func(workload.Line) error) error {
	if live.record == nil {
		return lastLines(request, options, inStore, yield)
	}
	masker, read := live.record.Secrets.Masker(), live.read
	return e.Workloads.Logs(ctx, &live.record.Ledger, options, func(line workload.Line) error {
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

func (e *Engine) inspect(ctx context.Context, environment string) (*decide.Record, error) {
	work, err := e.Queue.Inspect(ctx, environment)
	if err != nil {
		return nil, err
	}
	return decide.Decode(environment, work)
}

func lastLines(request queue.Request, options workload.LogOptions, inStore map[string]bool, yield func(workload.Line) error) error {
	var lines []workload.Line
	for _, name := range slices.Sorted(maps.Keys(request.Stages)) {
		texts := request.Stages[name].Logs
		if f := request.Stages[name].Failure; f != nil {
			texts = f.Logs
		}
		if !inStore[name] {
			lines = append(lines, chooseLines(workload.Line{Stage: name}, texts, options)...)
		}
	}
	return yieldAll(lines, yield)
}

func failedChangeLogs(change *queue.ChangeReport, options workload.LogOptions) []workload.Line {
	if change == nil || change.Failure == nil {
		return nil
	}
	return chooseLines(workload.Line{Stage: change.Failure.Stage, Change: change.ID}, change.Failure.Logs, options)
}

// chooseLines makes a line like the given one of each kept text that the options ask for.
func chooseLines(line workload.Line, texts []string, options workload.LogOptions) (lines []workload.Line) {
	if options.Stage != "" && options.Stage != line.Stage {
		return nil
	}
	if options.Tail > 0 {
		texts = texts[max(len(texts)-options.Tail, 0):]
	}
	for _, line.Text = range texts {
		lines = append(lines, line)
	}
	return lines
}

func yieldAll(lines []workload.Line, yield func(workload.Line) error) error {
	for _, line := range lines {
		if err := yield(line); err != nil {
			return err
		}
	}
	return nil
}
