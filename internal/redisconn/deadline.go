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
		if blocks(command) {
			return next(ctx, command)
		}
		ctx, cancel := context.WithTimeout(ctx, time.Duration(d))
		defer cancel()
		return next(ctx, command)
	}
}

func (d deadline) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, commands []redis.Cmder) error {
		if slices.ContainsFunc(commands, blocks) {
			return next(ctx, commands)
		}
		ctx, cancel := context.WithTimeout(ctx, time.Duration(d))
		defer cancel()
		return next(ctx, commands)
	}
}

// blocks tells the commands that wait on purpose, and carry a timeout of their own.
func blocks(command redis.Cmder) bool {
	switch command.Name() {
	case "xread", "xreadgroup", "wait", "waitaof", "blpop", "brpop", "blmove", "bzpopmin", "bzpopmax":
		return true
	}
	return false
}
