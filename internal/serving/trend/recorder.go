// Package trend keeps the last hour of the waiting list's depth and wait, for
// the console's plots.
package trend

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/usherq/usher/internal/base/backstage"
	"github.com/usherq/usher/internal/base/wait"
	"github.com/usherq/usher/queue"
)

const (
	every = 15 * time.Second
	keep  = time.Hour
)

// Sample is the waiting list at one time.
type Sample struct {
	Time        time.Time `json:"time"`
	Depth       int       `json:"depth" doc:"How many requests were on the list."`
	Request     string    `json:"request,omitempty" doc:"The first of them that was due: not held for a time, another request or an approval."`
	WaitSeconds int       `json:"wait_seconds" doc:"How long that one had been due."`
}

// Recorder takes and reads samples. Every replica takes them, and one for the
// same interval replaces another's, so none needs to lead.
type Recorder struct {
	client redis.UniversalClient
	key    string
	list   list
}

// New returns the recorder of an installation.
func New(client redis.UniversalClient, prefix string, q *queue.Queue) *Recorder {
	return &Recorder{client: client, key: samplesKey(prefix), list: backstage.ListOf(q).(list)}
}

// Run takes samples until ctx ends.
func (r *Recorder) Run(ctx context.Context, log *slog.Logger) {
	wait.Every(ctx, every, func() {
		sample, err := r.Now(ctx)
		if err == nil {
			err = r.store(ctx, sample)
		}
		if err != nil {
			log.Debug("no sample of the waiting list was taken", "error", err)
		}
	})
}

func (r *Recorder) store(ctx context.Context, sample Sample) error {
	sample.Time = sample.Time.Truncate(every)
	member, _ := json.Marshal(sample) // numbers, a string and a time
	score := func(t time.Time) string { return strconv.FormatInt(t.Unix(), 10) }
	_, err := r.client.TxPipelined(ctx, func(pipe redis.Pipeliner) error {
		pipe.ZRemRangeByScore(ctx, r.key, "-inf", score(sample.Time.Add(-keep)))
		pipe.ZRemRangeByScore(ctx, r.key, score(sample.Time), "+inf")
		pipe.ZAdd(ctx, r.key, redis.Z{Score: float64(sample.Time.Unix()), Member: member})
		pipe.Expire(ctx, r.key, keep)
		return nil
	})
	return err
}

// Samples returns what is kept, oldest first.
func (r *Recorder) Samples(ctx context.Context) ([]Sample, error) {
	members, err := r.client.ZRange(ctx, r.key, 0, -1).Result()
	if err != nil {
		return nil, fmt.Errorf("read the trend: %w", err)
	}
	samples := make([]Sample, len(members))
	for i, member := range members {
		if err := json.Unmarshal([]byte(member), &samples[i]); err != nil {
			return nil, fmt.Errorf("decode a sample of the trend: %w", err)
		}
	}
	return samples, nil
}
