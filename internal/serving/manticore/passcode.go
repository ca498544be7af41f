package manticore

import (
	"context"
	"crypto/rand"
	_ "embed"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/usherq/usher/internal/base/wait"
	"github.com/usherq/usher/queue"
)

const (
	passcodeLength = 16
	sweepEvery     = 10 * time.Second
	sweepBatch     = 200
)

//go:embed passcode.lua
var passcodeSource string

var passcodeScript = redis.NewScript(passcodeSource)

// never stands for the end of a token that has none.
var never = time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)

// passcodeOf also makes the passcode good at least until the caller's token ends.
func (s *Service) passcodeOf(ctx context.Context, id string, until time.Time) (string, error) {
	if until.IsZero() || until.After(never) {
		until = never
	}
	keys := []string{s.keys.passcodes, s.keys.requests, s.keys.ends}
	passcode, err := passcodeScript.Run(ctx, s.options.Redis, keys, id, rand.Text()[:passcodeLength], until.Unix()).Text()
	if err != nil {
		return "", fmt.Errorf("store the passcode: %w", err)
	}
	return passcode, nil
}

// passcodeEnd returns when a request's passcode stops being good. The first release stored no end.
func (s *Service) passcodeEnd(ctx context.Context, id string) (time.Time, error) {
	if s.options.Secret == "" {
		return never, nil
	}
	end, err := s.options.Redis.HGet(ctx, s.keys.ends, id).Int64()
	if errors.Is(err, redis.Nil) {
		return never, nil
	}
	if err != nil {
		return time.Time{}, fmt.Errorf("read the passcode's end: %w", err)
	}
	return time.Unix(end, 0), nil
}

// awaitEnd waits until the passcode is over, and reports false if the context ends first.
// Only Redis can say that a newer token has put the end off, so in an outage it stands.
func (s *Service) awaitEnd(ctx context.Context, id string, end time.Time) bool {
	for wait.For(ctx, time.Until(end)) {
		if end, _ = s.passcodeEnd(ctx, id); !end.After(time.Now()) {
			return ctx.Err() == nil
		}
	}
	return false
}

// requestOf fails with queue.ErrNotFound for a passcode that leads to no request.
func (s *Service) requestOf(ctx context.Context, passcode string) (queue.Request, error) {
	id, err := s.options.Redis.HGet(ctx, s.keys.passcodes, passcode).Result()
	if errors.Is(err, redis.Nil) {
		return queue.Request{}, queue.ErrNotFound
	}
	if err != nil {
		return queue.Request{}, fmt.Errorf("read the passcode: %w", err)
	}
	return s.options.Queue.Get(ctx, id)
}

// Run removes the passcodes of requests that are gone, until the context ends.
func (s *Service) Run(ctx context.Context) {
	wait.Every(ctx, sweepEvery, func() {
		if err := s.runOnce(ctx); err != nil && ctx.Err() == nil {
			s.options.Logger.Warn("could not sweep Manticore passcodes", "error", err)
		}
	})
}

func (s *Service) runOnce(ctx context.Context) error {
	pairs, cursor, err := s.options.Redis.HScan(ctx, s.keys.requests, s.swept, "", sweepBatch).Result()
	if err != nil {
		return fmt.Errorf("list the passcodes: %w", err)
	}
	s.swept = cursor
	gone := s.options.Redis.TxPipeline()
	for pair := range slices.Chunk(pairs, 2) {
		r, err := s.options.Queue.Get(ctx, pair[0])
		if err != nil && !errors.Is(err, queue.ErrNotFound) {
			return err
		}
		if err != nil || r.State == queue.Released {
			gone.HDel(ctx, s.keys.requests, pair[0])
			gone.HDel(ctx, s.keys.ends, pair[0])
			gone.HDel(ctx, s.keys.passcodes, pair[1])
		}
	}
	if _, err := gone.Exec(ctx); err != nil {
		return fmt.Errorf("remove passcodes: %w", err)
	}
	return nil
}
