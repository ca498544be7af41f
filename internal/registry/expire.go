package registry

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/usherq/usher/internal/base/wait"
)

const (
	// tick bounds how late a watch hears of an expiry or of another replica's write.
	tick        = 250 * time.Millisecond
	expireBatch = 500
)

// Run removes expired entries and wakes this replica's watches until ctx ends.
// Every replica runs it. Queries are right without it.
func (s *Store) Run(ctx context.Context, logger *slog.Logger) {
	failing := false
	wait.Every(ctx, tick, func() {
		err := s.runOnce(ctx)
		if err != nil && !failing && ctx.Err() == nil {
			logger.WarnContext(ctx, "registry watches are delayed", "error", err)
		}
		failing = err != nil
	})
}

func (s *Store) runOnce(ctx context.Context) error {
	for {
		reply, err := expireScript.Run(ctx, s.client, s.keys.all(), expireBatch).Int64Slice()
		if err != nil {
			return fmt.Errorf("expiring registry entries: %w", err)
		}
		s.sawChange(reply[1])
		if reply[0] < expireBatch {
			return nil
		}
	}
}
