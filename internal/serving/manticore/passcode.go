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

func (s *Service) passcodeOf(ctx context.Context, id string) (string, error) {
	keys := []string{s.keys.passcodes, s.keys.requests}
	passcode, err := passcodeScript.Run(ctx, s.options.Redis, keys, id, rand.Text()[:passcodeLength]).Text()
	if err != nil {
		return "", fmt.Errorf("store the passcode: %w", err)
	}
	return passcode, nil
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
			gone.HDel(ctx, s.keys.passcodes, pair[1])
		}
	}
	if _, err := gone.Exec(ctx); err != nil {
		return fmt.Errorf("remove passcodes: %w", err)
	}
	return nil
}
