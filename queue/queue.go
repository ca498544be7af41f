// Package queue is the waiting list in Redis: requests and their order,
// environments and their leases, timers and events. Redis is its only memory,
// and each transition is one Lua script, so a caller can die at any moment.
package queue

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

// Format is the version of all that Usher stores in Redis.
const Format = 1

// Options configures a Queue.
type Options struct {
	Redis redis.UniversalClient
	// Prefix begins every key. It must hold a hash tag, as "{usher}:" does.
	Prefix string
	// Lease is how long a dead replica keeps its environments and roles. The
	// default is 4 seconds.
	Lease time.Duration
	// Replicas is how many Redis replicas must have a request before Submit
	// acknowledges it.
	Replicas int
	Logger   *slog.Logger
}

// Queue is one installation's waiting list. It is safe for concurrent use.
type Queue struct {
	redis    redis.UniversalClient
	prefix   string
	lease    time.Duration
	replicas int
	log      *slog.Logger
	hints    *signals // by topic
	feed     *feed
}

// New returns a Queue without calling Redis. Events, hints and timers need Run.
func New(options Options) (*Queue, error) {
	if !strings.HasPrefix(options.Prefix, "{") || strings.Index(options.Prefix, "}") < 2 {
		return nil, fmt.Errorf("the key prefix %q must begin with a hash tag, such as {usher}", options.Prefix)
	}
	if options.Lease == 0 {
		options.Lease = 4 * time.Second
	}
	if options.Lease < 100*time.Millisecond {
		return nil, fmt.Errorf("a lease of %s is too short to renew", options.Lease)
	}
	if options.Logger == nil {
		options.Logger = slog.New(slog.DiscardHandler)
	}
	return &Queue{
		redis:    options.Redis,
		prefix:   options.Prefix,
		lease:    options.Lease,
		replicas: options.Replicas,
		log:      options.Logger,
		hints:    newSignals(),
		feed:     newFeed(),
	}, nil
}

var pingScript = newScript("ping")

// Ping checks that Redis answers, and that this release can read what it holds.
func (q *Queue) Ping(ctx context.Context) error { return q.run(ctx, pingScript, args{}).Err() }

// newID returns 60 random bits as 12 lower-case letters and digits.
func newID() string { return strings.ToLower(rand.Text()[:12]) }

// pause waits for a while, or for a hint, and reports whether ctx is still live.
func pause(ctx context.Context, d time.Duration, hint <-chan struct{}) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-ctx.Done():
	case <-timer.C:
	case <-hint:
	}
	return ctx.Err() == nil
}
