package redisconn

import (
	"context"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"
)

// deadline bounds a whole call. The driver's own timeouts bound each step (the
// pool, each Sentinel, the dial, each redirect), and those add up.
type deadline time.Duration

func (d deadline) DialHook(next redis.DialHook) redis.DialHook { return next }

func (d deadline) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, command redis.Cmder) error {
		ctx, cancel := context.WithTimeout(ctx, d.of(command))
		defer cancel()
		return next(ctx, command)
	}
}

func (d deadline) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, commands []redis.Cmder) error {
		ctx, cancel := context.WithTimeout(ctx, d.of(commands...))
		defer cancel()
		return next(ctx, commands)
	}
}

// longestBlock is the most that Usher asks XREAD or WAIT to wait. Left to itself,
// the driver allows them ten seconds more.
const longestBlock = time.Second

func (d deadline) of(commands ...redis.Cmder) time.Duration {
	if slices.ContainsFunc(commands, func(c redis.Cmder) bool { return c.Name() == "xread" || c.Name() == "wait" }) {
		return time.Duration(d) + longestBlock
	}
	return time.Duration(d)
}
