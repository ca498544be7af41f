package engine

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/usherq/usher/internal/engine/decide"
)

// clockInterval is how often the clock is stored when nothing else changes, and
// so how much of a deadline a takeover can give back.
const clockInterval = 5 * time.Second

// Clients may learn late that a batch has been placed, or runs: by progressInterval, or by busyProgressInterval
// once a replica stores such news at more than progressRate a second. Until they do, the batch counts against
// max_starting, so a replica that has too much to tell also has less admitted.
const (
	progressInterval     = time.Second
	busyProgressInterval = 4 * time.Second
	progressRate         = 10
	progressBurst        = 100
)

// committed is what Redis was last given. A replica has thousands, so they keep only digests.
type committed struct {
	record, timeless, summary digest
	clock                     time.Duration
}

type digest = [sha256.Size]byte

// putOff adopts a decision without storing it, if it only follows a batch and the last commit is recent. A short
// run is then stored in one commit, and not one for each state. A successor would see all of it again in Nomad.
func (r *Runner) putOff(d *decide.Decision) bool {
	hasNews, since := len(d.Progress.Events) > 0, time.Since(r.storedAt)
	if d.Progress.Events = slices.Concat(r.unreported, d.Progress.Events); since >= busyProgressInterval || !d.OnlyFollowsBatches() {
		return false
	}
	left := progressInterval - since
	if left <= 0 {
		if len(d.Progress.Events) == 0 || r.engine.progress.Allow() {
			return false
		}
		left = busyProgressInterval - since
	}
	r.adopt(d, hasNews)
	r.unreported, r.effects, r.rest = d.Progress.Events, nil, min(r.rest, left)
	return true
}

// commit stores a decision, if there is anything new in it, and reports whether there was.
func (r *Runner) commit(ctx context.Context, d *decide.Decision) (bool, error) {
	progress, lasting := d.Progress, d.Progress
	lasting.Events, lasting.Read, lasting.Change, lasting.Needs = nil, 0, nil, nil
	summary, err := json.Marshal(lasting)
	if err != nil {
		return false, fmt.Errorf("encode the progress: %w", err)
	}
	if progress.Record, err = d.Record.Encode(); err != nil {
		return false, fmt.Errorf("encode the record: %w", err)
	}
	next := committed{sha256.Sum256(progress.Record), sha256.Sum256(decide.WithoutClock(progress.Record)), sha256.Sum256(summary), d.Record.Clock}
	if !r.hasNews(d, next) {
		return false, nil
	}
	if err := r.lease.Commit(ctx, progress); err != nil {
		return false, err
	}
	r.committed, r.storedAt = next, time.Now()
	return true, nil
}

// hasNews reports whether a decision has something to append, or differs from the last
// commit. The summary is its progress without what is appended.
func (r *Runner) hasNews(d *decide.Decision, next committed) bool {
	p := d.Progress
	return len(p.Events) > 0 || p.Read > 0 || p.Change != nil || p.Needs != nil ||
		next.summary != r.committed.summary || next.timeless != r.committed.timeless ||
		!d.AtRest && next.clock-r.committed.clock > clockInterval
}
