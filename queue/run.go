package queue

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/usherq/usher/internal/base/wait"
)

const (
	tickEvery = 200 * time.Millisecond
	// leastTick lets the hints of a busy array share a tick.
	leastTick  = 10 * time.Millisecond
	timerBatch = 50
	// measureEvery is how often a replica asks how much memory Redis has free.
	measureEvery = 2 * time.Second
)

// Run follows the events and hints in Redis and fires the timers, until ctx
// ends. Every replica runs it, with an outage that reports whether the replica
// lacks a server that the work needs. max_wait and idle time run while some
// replica has no outage, and stand still once none has for two seconds.
//
// Any other program passes nil. On a list that a replica has ever served, it
// then runs those two clocks only while it also runs workers or admission.
func (q *Queue) Run(ctx context.Context, outage func() bool) {
	var group sync.WaitGroup
	group.Go(func() { q.relayHints(ctx) })
	group.Go(func() { q.fillFeed(ctx) })
	defer group.Wait()

	due, cancel := q.hints.Listen("timers")
	defer cancel()
	var measured time.Time
	for failing := false; ; {
		args := q.describeCaller(outage)
		if time.Since(measured) >= measureEvery {
			args.Free, measured = q.measureFree(ctx), time.Now()
		}
		more, err := q.tick(ctx, args)
		if err != nil && !failing && ctx.Err() == nil {
			q.log.Warn("timers are stopped until Redis is back", "error", err)
		}
		failing = err != nil
		if !more && (!wait.For(ctx, leastTick) || !wait.Or(ctx, tickEvery-leastTick, due)) {
			return
		}
	}
}

// tickArgs says who is ticking, which decides whether the service clock runs.
type tickArgs struct {
	Replica bool `json:"replica"`
	Outage  bool `json:"outage"`
	// Bystander is a program that does none of the list's work.
	Bystander bool   `json:"bystander"`
	Limit     int    `json:"limit"`
	Free      *int64 `json:"free,omitempty"`
}

// measureFree returns what Redis has free, or -1 if it has no maxmemory, or nil if it does
// not say. It counts at most half as free, since an owner could fill all of it between two looks.
func (q *Queue) measureFree(ctx context.Context) *int64 {
	primary, err := q.findPrimary(ctx)
	if err != nil {
		return nil
	}
	info := redis.NewInfoCmd(ctx, "info", "memory")
	if primary.Process(ctx, info) != nil {
		return nil
	}
	most, _ := strconv.ParseInt(info.Item("Memory", "maxmemory"), 10, 64)
	used, _ := strconv.ParseInt(info.Item("Memory", "used_memory"), 10, 64)
	if most == 0 {
		return new(int64(-1))
	}
	return new(max(min(most-used, most/2), 0))
}

func (q *Queue) describeCaller(outage func() bool) tickArgs {
	if outage == nil {
		return tickArgs{Bystander: q.duties.Load() == 0}
	}
	return tickArgs{Replica: true, Outage: outage()}
}

type tickReply struct {
	More         bool     `reply:"more"`
	OverdueTasks []string `reply:"overdue_tasks"`
}

var tickScript = newScript[tickArgs, tickReply]("tick")

// tick fires the timers that are due, and reports whether there may be more.
func (q *Queue) tick(ctx context.Context, caller tickArgs) (more bool, err error) {
	caller.Limit = timerBatch
	reply, err := tickScript.run(ctx, q, caller)
	if err != nil {
		return false, err
	}
	for _, task := range reply.OverdueTasks {
		err = errors.Join(err, q.expireTask(ctx, task))
	}
	return reply.More, err
}

// relayHints passes on what scripts publish. Hints only save time: whoever
// listens for one also looks for itself on a timer.
func (q *Queue) relayHints(ctx context.Context) {
	subscription := q.redis.Subscribe(ctx, q.wakeChannel())
	stop := context.AfterFunc(ctx, func() { _ = subscription.Close() })
	defer stop()
	for message := range subscription.ChannelWithSubscriptions(redis.WithChannelSize(4096)) {
		if hint, ok := message.(*redis.Message); ok {
			q.hints.Wake(hint.Payload)
		} else {
			q.hints.WakeAll() // some may have been lost before this reconnect
		}
	}
}
