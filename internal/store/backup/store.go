package backup

import (
	"context"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	batch = 500
	// pauseFor is renewed while a backup runs, and so bounds how long one that is
	// killed keeps Redis from writing.
	pauseFor = 10 * time.Second
)

// Options names an installation's keys.
type Options struct {
	Redis                redis.UniversalClient
	Installation, Prefix string
	// Format is the newest stored format that this release reads.
	Format int
}

// scan passes the keys to do in batches, each key once.
func (o Options) scan(ctx context.Context, server redis.UniversalClient, do func(keys []string) error) error {
	seen := map[string]bool{}
	for cursor := uint64(0); ; {
		found, next, err := server.Scan(ctx, cursor, o.Prefix+"*", batch).Result()
		if err != nil {
			return fmt.Errorf("list the keys: %w", err)
		}
		var keys []string
		for _, key := range found {
			if !seen[key] {
				seen[key], keys = true, append(keys, key)
			}
		}
		if len(keys) > 0 {
			if err := do(keys); err != nil {
				return err
			}
		}
		if cursor = next; cursor == 0 {
			return nil
		}
	}
}

// pause keeps a server from writing, so that many reads see one instant.
type pause struct {
	server  redis.UniversalClient
	renewed time.Time
}

// hold begins the pause or renews it. It fails if the pause may have lapsed.
func (p *pause) hold(ctx context.Context) error {
	since := time.Since(p.renewed)
	switch {
	case p.server == nil || since < pauseFor/4:
		return nil
	case !p.renewed.IsZero() && since > pauseFor:
		return fmt.Errorf("the backup stalled for %s, so Redis may have changed under it; try again", since.Round(time.Second))
	}
	p.renewed = time.Now()
	if err := p.server.Do(ctx, "CLIENT", "PAUSE", pauseFor.Milliseconds(), "WRITE").Err(); err != nil {
		return fmt.Errorf("pause writes: %w; allow CLIENT PAUSE, or stop every replica and use --no-pause", err)
	}
	return nil
}

func (p *pause) end(ctx context.Context) {
	if p.server != nil {
		p.server.Do(context.WithoutCancel(ctx), "CLIENT", "UNPAUSE") // if this fails, the pause lapses
	}
}

// processOf names the process that answers. It is empty if INFO is not allowed.
func processOf(ctx context.Context, server redis.UniversalClient) string {
	return server.InfoMap(ctx, "server").Item("Server", "run_id")
}
