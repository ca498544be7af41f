package workload

import (
	"context"
	"slices"
	"time"

	"github.com/usherq/usher/internal/base/wait"
	"github.com/usherq/usher/jobs"
	"github.com/usherq/usher/stages"
)

const (
	// EvidenceLines is how many of a stage's last lines its status has.
	EvidenceLines   = 20
	evidenceWidth   = 500
	evidenceTimeout = 3 * time.Second
	// LogFlush is how far a task's last words may trail its exit, since Nomad buffers them.
	LogFlush       = 300 * time.Millisecond
	followInterval = 250 * time.Millisecond
)

// LogOptions chooses what Logs reads.
type LogOptions struct {
	// Stage and Task, when set, leave out the others.
	Stage, Task string
	// Neither Stderr nor Stdout means both.
	Stderr, Stdout bool
	// Follow goes on until the context ends or every task has exited.
	Follow bool
	// Tail, when set, is how many of each stream's last lines to begin with.
	Tail int
	// Skip lists allocations to leave out.
	Skip []string
}

// Line is one line that a task wrote.
type Line struct {
	Stage  string `json:"stage"`
	Task   string `json:"task"`
	Stream string `json:"stream"`
	Text   string `json:"text"`
	// Change is set on a line that was kept from the run which failed that
	// change. One of a stage's last lines has no task and no stream.
	Change string `json:"change,omitempty"`
}

// Logs emits what the environment's tasks have written. A follower also gets
// the allocations that join the ledger's jobs later.
func (r *Runner) Logs(ctx context.Context, l *Ledger, opts LogOptions, emit func(Line) error) error {
	reading := &logReading{runner: r, ledger: l, opts: opts, emit: emit, readers: map[string]LogReader{}, ended: map[string]bool{}}
	for _, id := range opts.Skip {
		reading.ended[id] = true
	}
	for {
		live, err := reading.runOnce(ctx)
		if err != nil || !opts.Follow || !live {
			return err
		}
		reading.opts.Tail = 0
		if !wait.For(ctx, followInterval) {
			return ctx.Err()
		}
	}
}

type logReading struct {
	runner  *Runner
	ledger  *Ledger
	opts    LogOptions
	emit    func(Line) error
	readers map[string]LogReader // by allocation
	ended   map[string]bool
}

// runOnce reads what is new, and reports whether more may come.
func (lr *logReading) runOnce(ctx context.Context) (live bool, err error) {
	for _, job := range lr.ledger.Jobs {
		if job.Purged {
			continue
		}
		snapshot, err := lr.runner.jobs.Known(job.ID)
		if err != nil {
			return false, err
		}
		live = live || snapshot.Live && (!jobs.IsBatch(job.Frame) || len(snapshot.Allocations) == 0)
		for _, alloc := range snapshot.Allocations {
			stage := job.Groups[alloc.TaskGroup]
			if lr.ended[alloc.ID] || isLoss(alloc) || isDisconnected(alloc) || lr.opts.Stage != "" && lr.opts.Stage != stage {
				continue
			}
			if err := lr.read(ctx, stage, alloc); err != nil {
				return false, err
			}
			live = live || !alloc.Exited()
		}
	}
	return live, nil
}

func (lr *logReading) read(ctx context.Context, stage string, alloc *jobs.Allocation) error {
	if lr.readers[alloc.ID] == nil {
		opts := jobs.LogOptions{Task: lr.opts.Task, Tail: lr.opts.Tail}
		if lr.opts.Stdout && !lr.opts.Stderr {
			opts.Stream = "stdout"
		} else if lr.opts.Stderr && !lr.opts.Stdout {
			opts.Stream = "stderr"
		}
		lr.readers[alloc.ID] = lr.runner.jobs.Logs(alloc, opts)
	}
	lr.ended[alloc.ID] = alloc.Exited()
	return lr.readers[alloc.ID].Read(ctx, alloc.Exited() || !lr.opts.Follow, func(line jobs.LogLine) error {
		return lr.emit(Line{Stage: stage, Task: line.Task, Stream: line.Stream, Text: line.Text})
	})
}

// Evidence returns the last lines that a stage wrote, from an allocation that
// is not healthy if there is one. It returns nothing if they cannot be had.
func (r *Runner) Evidence(ctx context.Context, l *Ledger, stage string) []string {
	_, job := l.find(stage)
	if job == nil {
		return nil
	}
	snapshot, err := r.jobs.Known(job.ID)
	if err != nil {
		return nil
	}
	groups, err := r.survey(ctx, l, stage, snapshot)
	if err != nil {
		return nil
	}
	var instances []*instance
	for _, g := range groups {
		instances = append(instances, g.instances...)
	}
	if len(instances) == 0 {
		return nil
	}
	worst := instances[max(slices.IndexFunc(instances, func(in *instance) bool { return in.state != stages.StageHealthy }), 0)]
	return r.lastLines(ctx, worst.Allocation, worst.task)
}

func (r *Runner) lastLines(ctx context.Context, alloc *jobs.Allocation, task string) []string {
	ctx, cancel := context.WithTimeout(ctx, evidenceTimeout)
	defer cancel()
	var last int64
	for name, state := range alloc.TaskStates {
		if events := state.Events; len(events) > 0 && (task == "" || name == task) {
			last = max(last, events[len(events)-1].Time)
		}
	}
	time.Sleep(min(time.Until(time.Unix(0, last).Add(LogFlush)), LogFlush))
	var streams [][]string
	var current jobs.LogLine
	// A failure is reported with whatever lines could be read.
	_ = r.jobs.Logs(alloc, jobs.LogOptions{Task: task, Tail: EvidenceLines}).Read(ctx, true, func(line jobs.LogLine) error {
		if line.Task != current.Task || line.Stream != current.Stream {
			streams, current = append(streams, nil), line
		}
		streams[len(streams)-1] = append(streams[len(streams)-1], line.Text)
		return nil
	})
	return LastLines(streams)
}
