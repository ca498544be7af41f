// Package queue is the waiting list in Redis: requests and their order,
// environments and their leases, timers and events. Redis is its only memory,
// and each transition is one Lua script, so a caller can die at any moment.
//
// Some words have a meaning of their own here. A request is claimed once its
// environment is ready for use. A shape is the room that a request needs, a lane is
// one owner's waiting requests of one shape, and a head is the first of a lane. A
// Task is an approval or a piece of manual work, and not one of Nomad's tasks.
package queue

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/usherq/usher/internal/base/wait"
)

// Format is the newest version of what Usher stores in Redis. An installation stays
// at 1, which the first release can share, until it has an array or a request with After.
const Format = 2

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
	hints    wait.Registry // by the topic that a script publishes
	feed     feed
	// duties counts the calls of RunWorkers and LeadAdmission that are running.
	duties atomic.Int32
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
	q := &Queue{
		redis:    options.Redis,
		prefix:   options.Prefix,
		lease:    options.Lease,
		replicas: options.Replicas,
		log:      options.Logger,
	}
	for i := range q.feed.turns {
		q.feed.turns[i] = make(chan struct{}, 1)
	}
	return q, nil
}

var pingScript = newScript[noArgs, done]("ping")

// Ping checks that Redis answers, and that this release can read what it holds.
func (q *Queue) Ping(ctx context.Context) error { return pingScript.do(ctx, q, noArgs{}) }

// findPrimary returns a client of the one server that holds the installation's keys.
func (q *Queue) findPrimary(ctx context.Context) (redis.UniversalClient, error) {
	if cluster, ok := q.redis.(*redis.ClusterClient); ok {
		return cluster.MasterForKey(ctx, q.prefix)
	}
	return q.redis, nil
}

// newID returns 60 random bits as 12 lower-case letters and digits.
func newID() string { return strings.ToLower(rand.Text()[:12]) }
