package queue

import (
	"context"
	"crypto/rand"
	"maps"
	mathrand "math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/usherq/usher/internal/base/wait"
)

const (
	// leaseBatch is how many environments a replica takes at a time, so that
	// replicas share a dead one's load.
	leaseBatch = 64
	// usualRenewals is about how many leases a replica renews in each round, however many
	// it has. With more, it stretches them. mostRenewals is how many one script renews.
	usualRenewals, mostRenewals = 16, 256
)

// Lease is the right to advance one environment, which one replica has at a
// time. Once it has run out, each write fails with ErrLeaseLost.
type Lease struct {
	Environment string
	// Wake receives a hint whenever Read would return something new.
	Wake <-chan struct{}

	q     *Queue
	token string

	// Only the worker's goroutine uses these.
	version int64
	commits int
	// keeps says that the environment was to outlast its stop, when it was last read.
	keeps bool
	// read is the news counter as of the worker's last Read.
	read atomic.Value

	// Only the leaseKeeper uses these.
	news    string
	end     context.CancelFunc
	expiry  *time.Timer
	renewAt time.Time
	// stretched is set once Redis may have made it long, so that it lasts only while its holder does.
	stretched bool
}

type leaseArgs struct {
	Held    map[string]string `json:"held,omitempty"`
	Dropped map[string]string `json:"dropped,omitempty"`
	Holder  string            `json:"holder,omitempty"`
	Token   string            `json:"token"`
	TTL     int64             `json:"ttl"`
	Stretch int64             `json:"stretch,omitempty"`
	Limit   int               `json:"limit"`
}

type leaseReply struct {
	Kept  map[string]string `reply:"kept"`
	Taken []string          `reply:"taken"`
	Alive bool              `reply:"alive"`
}

type handOverArgs struct {
	Held map[string]string `json:"held,omitempty"`
}

var (
	leaseScript    = newScript[leaseArgs, leaseReply]("lease")
	handOverScript = newScript[handOverArgs, done]("hand_over")
)

// leaseKeeper takes and renews one replica's leases, in one script call for each round.
type leaseKeeper struct {
	q       *Queue
	holder  string
	advance func(context.Context, *Lease)
	workers sync.WaitGroup
	// lapse fires when other replicas may have come to think this one dead.
	lapse *time.Timer

	mu   sync.Mutex
	held map[string]*Lease
	// dropped has the tokens of long leases whose workers have ended, until Redis knows.
	dropped map[string]string
}

// RunWorkers runs advance, in a goroutine of its own, for each environment that this
// replica can lease, until ctx ends; it then hands them over at once. The
// context given to advance ends when the lease may have run out. If advance
// returns early, the lease runs out and any replica starts again.
func (q *Queue) RunWorkers(ctx context.Context, advance func(context.Context, *Lease)) {
	q.duties.Add(1)
	defer q.duties.Add(-1)
	k := &leaseKeeper{q: q, holder: rand.Text(), advance: advance, held: map[string]*Lease{}, dropped: map[string]string{}}
	k.lapse = time.AfterFunc(q.lease, k.endStretched)
	defer k.lapse.Stop()
	work, cancel := q.hints.Listen("work")
	defer cancel()

	var renewed time.Time
	for behind := false; ; {
		renew := behind || time.Since(renewed) >= k.round()
		if renew {
			renewed = time.Now()
		}
		args := k.prepare(renew)
		taken, err := k.takeLeases(ctx, args)
		if err != nil && ctx.Err() == nil {
			q.log.Debug("renewing leases", "error", err)
		}
		behind = err == nil && max(len(args.Held), len(args.Dropped)) == mostRenewals
		if !behind && taken < leaseBatch && !wait.Or(ctx, q.lease/8, work) {
			break
		}
	}
	k.workers.Wait()
	k.handOver(ctx)
}

// round is the time between two renewals.
func (k *leaseKeeper) round() time.Duration { return k.q.lease / 5 }

// handOver gives up every lease. If that fails, they run out.
func (k *leaseKeeper) handOver(ctx context.Context) {
	for id, lease := range k.held {
		k.dropped[id] = lease.token
	}
	for ids := range slices.Chunk(slices.Collect(maps.Keys(k.dropped)), mostRenewals) {
		args := handOverArgs{Held: map[string]string{}}
		for _, id := range ids {
			args.Held[id] = k.dropped[id]
		}
		parting, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		err := handOverScript.do(parting, k.q, args)
		if cancel(); err != nil {
			return
		}
	}
}

// prepare makes a call that takes environments with no worker. With renew, it also
// renews the leases that are due, and shows that their holder is alive.
func (k *leaseKeeper) prepare(renew bool) leaseArgs {
	args := leaseArgs{Token: rand.Text(), TTL: k.q.lease.Milliseconds(), Limit: leaseBatch}
	if !renew {
		return args
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	args.Holder, args.Held, args.Dropped = k.holder, map[string]string{}, map[string]string{}
	args.Stretch = int64((len(k.held)-1)/usualRenewals) * k.round().Milliseconds()
	now := time.Now()
	for id, lease := range k.held {
		if len(args.Held) < mostRenewals && !now.Before(lease.renewAt) {
			args.Held[id], lease.stretched = lease.token, lease.stretched || args.Stretch > 0
		}
	}
	for id, token := range k.dropped {
		if len(args.Dropped) < mostRenewals {
			args.Dropped[id] = token
		}
	}
	return args
}

// takeLeases makes the call, and returns how many environments it took.
func (k *leaseKeeper) takeLeases(ctx context.Context, args leaseArgs) (int, error) {
	until := time.Now().Add(k.q.lease)
	reply, err := leaseScript.run(ctx, k.q, args)
	if err != nil {
		return 0, err
	}

	k.mu.Lock()
	defer k.mu.Unlock()
	if args.Holder != "" {
		k.lapse.Reset(time.Until(until))
	}
	for id, token := range args.Dropped {
		if k.dropped[id] == token {
			delete(k.dropped, id)
		}
	}
	for id := range args.Held {
		if lease := k.held[id]; lease != nil {
			lease.noteRenewal(reply.Kept[id], until, time.Duration(args.Stretch)*time.Millisecond)
		}
	}
	if args.Holder != "" && !reply.Alive {
		for id, lease := range k.held {
			if lease.stretched && reply.Kept[id] == "" {
				lease.end() // Another replica may have ended it.
			}
		}
	}
	for _, id := range reply.Taken {
		k.startWorker(ctx, id, args.Token, until)
	}
	return len(reply.Taken), nil
}

func (k *leaseKeeper) endStretched() {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, lease := range k.held {
		if lease.stretched {
			lease.end()
		}
	}
}

// noteRenewal takes the environment's news counter, which rises whenever its worker
// should read again, or "" if the lease is lost.
func (l *Lease) noteRenewal(news string, until time.Time, stretch time.Duration) {
	if news == "" {
		l.end()
		return
	}
	l.expiry.Reset(time.Until(until) + stretch)
	// Leases that were taken together are not to fall due together.
	l.renewAt = time.Now().Add(stretch - mathrand.N(stretch/2+1))
	if news != l.news && news != l.read.Load() {
		l.q.hints.Wake("environment:" + l.Environment)
	}
	l.news = news
}

func (k *leaseKeeper) startWorker(ctx context.Context, id, token string, until time.Time) {
	if old := k.held[id]; old != nil {
		old.end()
	}
	held, end := context.WithCancel(ctx)
	wake, stopListening := k.q.hints.Listen("environment:" + id)
	lease := &Lease{
		Environment: id, Wake: wake, q: k.q, token: token,
		end: end, expiry: time.AfterFunc(time.Until(until), end),
	}
	k.held[id] = lease
	k.workers.Go(func() {
		defer end()
		defer lease.expiry.Stop()
		defer stopListening()
		k.advance(held, lease)

		k.mu.Lock()
		defer k.mu.Unlock()
		if k.held[id] == lease && ctx.Err() == nil { // on shutdown, it stays to be handed over
			delete(k.held, id)
		}
		if lease.stretched {
			k.dropped[id] = token
		}
	})
}
