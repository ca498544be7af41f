package queue

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	tickEvery  = 200 * time.Millisecond
	timerBatch = 200
)

// Run follows the events and hints in Redis and fires the timers, until ctx
// ends. Every replica runs it. While outage, which may be nil, reports true,
// max_wait and idle time stand still.
func (q *Queue) Run(ctx context.Context, outage func() bool) {
	var group sync.WaitGroup
	group.Go(func() { q.relayHints(ctx) })
	group.Go(func() { q.tail(ctx) })
	defer group.Wait()

	for failing := false; ; {
		more, err := q.tick(ctx, outage != nil && outage())
		if err != nil && !failing && ctx.Err() == nil {
			q.log.Warn("timers are stopped until Redis is back", "error", err)
		}
		failing = err != nil
		if !more && !pause(ctx, tickEvery, nil) {
			return
		}
	}
}

var tickScript = newScript("tick")

// tick fires the timers that are due, and reports whether there may be more.
func (q *Queue) tick(ctx context.Context, outage bool) (more bool, err error) {
	reply, err := q.run(ctx, tickScript, args{"outage": outage, "limit": timerBatch}).Slice()
	if err != nil {
		return false, err
	}
	for _, task := range asList(reply[1]) {
		err = errors.Join(err, q.expireTask(ctx, asText(task)))
	}
	return asInt(reply[0]) >= timerBatch, err
}

// relayHints passes on what scripts publish. Hints only save time: whoever
// listens for one also looks for itself on a timer.
func (q *Queue) relayHints(ctx context.Context) {
	subscription := q.redis.Subscribe(ctx, q.wakeChannel())
	stop := context.AfterFunc(ctx, func() { _ = subscription.Close() })
	defer stop()
	for message := range subscription.ChannelWithSubscriptions(redis.WithChannelSize(4096)) {
		if hint, ok := message.(*redis.Message); ok {
			q.hints.send(hint.Payload)
		} else {
			q.hints.sendAll() // some may have been lost before this reconnect
		}
	}
}
