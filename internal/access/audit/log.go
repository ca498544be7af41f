// Package audit records who changed what, and when.
package audit

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/usherq/usher/internal/base/wait"
)

// DefaultKeep is how many entries of each sort are kept unless set otherwise.
const DefaultKeep = 100_000

const (
	flushEvery   = 100 * time.Millisecond
	flushTimeout = 5 * time.Second
	maxUnwritten = 50_000
	// longestBatch bounds what one round trip writes, and so what is wasted on a Redis that refuses.
	longestBatch = 500
	// maxText keeps a caller from filling Redis through a long name or path.
	maxText = 1024
)

// Entry is one change.
type Entry struct {
	// Time is when Redis took the entry.
	Time time.Time `json:"time"`
	Who  string    `json:"who"`
	// Action names the operation, and Target what it was done to.
	Action string `json:"action"`
	Target string `json:"target"`
	Detail string `json:"detail,omitempty"`
	// From is the address from which the call came.
	From string `json:"from,omitempty"`
	// Routine marks a client's change to a request.
	Routine bool `json:"-"`
}

// Options configures a Log.
type Options struct {
	// Keep is roughly how many routine entries, and how many others, are kept.
	Keep int
	// Logger gets every entry that is not routine, and any that Redis cannot take.
	Logger *slog.Logger
}

// Log is an installation's audit log, in Redis.
type Log struct {
	client  redis.UniversalClient
	streams [streamCount]string
	options Options

	flushing  sync.Mutex // keeps batches in order
	mu        sync.Mutex
	unwritten []Entry
}

// New returns the log. Run must be running for routine entries to be written.
func New(client redis.UniversalClient, prefix string, options Options) *Log {
	if options.Keep <= 0 {
		options.Keep = DefaultKeep
	}
	if options.Logger == nil {
		options.Logger = slog.New(slog.DiscardHandler)
	}
	return &Log{client: client, streams: streamKeys(prefix), options: options}
}

// Record adds an entry. A routine one joins the next batch, so that it costs
// its caller no round trip; any other is written at once. The change has been
// made by now, so a failure is not the caller's: the write is tried again.
func (l *Log) Record(ctx context.Context, entry Entry) {
	l.mu.Lock()
	full := len(l.unwritten) >= maxUnwritten
	if !full {
		l.unwritten = append(l.unwritten, entry)
	}
	l.mu.Unlock()
	if full || !entry.Routine {
		l.print(entry)
	}
	if !entry.Routine {
		_ = l.runOnce(ctx)
	}
}

// Run writes batches until the context ends.
func (l *Log) Run(ctx context.Context) {
	wait.Every(ctx, flushEvery, func() { _ = l.runOnce(ctx) }) // after an error, the entries are kept for the next turn
}

// Close writes what is left, to the logger if Redis does not take it.
func (l *Log) Close() {
	if l.runOnce(context.Background()) != nil {
		for _, entry := range l.take() {
			l.print(entry)
		}
	}
}

func (l *Log) runOnce(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), flushTimeout)
	defer cancel()
	l.flushing.Lock()
	defer l.flushing.Unlock()
	for rest := l.take(); len(rest) > 0; {
		batch := rest[:min(len(rest), longestBatch)]
		rest = rest[len(batch):]
		if failed, err := l.write(ctx, batch); err != nil {
			l.putBack(slices.Concat(failed, rest))
			return fmt.Errorf("write the audit log: %w", err)
		}
	}
	return nil
}

// write returns the entries that Redis did not take.
func (l *Log) write(ctx context.Context, batch []Entry) (failed []Entry, _ error) {
	pipe := l.client.Pipeline()
	writes := make([]*redis.StringCmd, len(batch))
	for i, entry := range batch {
		writes[i] = pipe.XAdd(ctx, l.addition(entry))
	}
	_, err := pipe.Exec(ctx)
	for i, write := range writes {
		if write.Val() == "" {
			failed = append(failed, batch[i])
		}
	}
	return failed, err
}

func (l *Log) putBack(entries []Entry) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.unwritten = append(entries, l.unwritten...)
}

func (l *Log) take() []Entry {
	l.mu.Lock()
	defer l.mu.Unlock()
	batch := l.unwritten
	l.unwritten = nil
	return batch
}

func (l *Log) addition(e Entry) *redis.XAddArgs {
	stream := l.streams[rare]
	if e.Routine {
		stream = l.streams[routine]
	}
	return &redis.XAddArgs{Stream: stream, MaxLen: int64(l.options.Keep), Approx: true, Values: []string{
		"who", clip(e.Who), "action", e.Action, "target", clip(e.Target), "detail", clip(e.Detail), "from", e.From,
	}}
}

func (l *Log) print(e Entry) {
	l.options.Logger.Info("audit", "who", e.Who, "action", e.Action, "target", e.Target, "detail", clip(e.Detail), "from", e.From)
}

func clip(text string) string {
	if len(text) <= maxText {
		return text
	}
	return text[:maxText] + "…"
}
