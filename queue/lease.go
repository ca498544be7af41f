package queue

import (
	"context"
	"crypto/rand"
	"sync"
	"time"
)

// leaseBatch is how many environments a replica takes at a time, so that
// replicas share a dead one's load.
const leaseBatch = 64

// Lease is the right to advance one environment, which one replica has at a
// time. Once it has run out, each write fails with ErrLeaseLost.
type Lease struct {
	Environment string
	// Wake receives a hint whenever Read would return something new.
	Wake <-chan struct{}

	q     *Queue
	token string

	// The worker's own.
	version int64
	commits int

	// The keeper's own.
	news   string
	end    context.CancelFunc
	expiry *time.Timer
}

var (
	leaseScript    = newScript("lease")
	handOverScript = newScript("hand_over")
)

// keeper takes and renews one replica's leases, all in one script call.
type keeper struct {
	q       *Queue
	advance func(context.Context, *Lease)
	workers sync.WaitGroup

	mu   sync.Mutex
	held map[string]*Lease
}

// RunWorkers runs advance, in a goroutine of its own, for each environment that this
// replica can lease, until ctx ends; it then hands them over at once. The
// context given to advance ends when the lease may have run out. If advance
// returns early, the lease runs out and any replica starts again.
func (q *Queue) RunWorkers(ctx context.Context, advance func(context.Context, *Lease)) {
	k := &keeper{q: q, advance: advance, held: map[string]*Lease{}}
	work, cancel := q.hints.listen("work")
	defer cancel()

	var renewed time.Time
	for {
		renew := time.Since(renewed) >= q.lease/5
		if renew {
			renewed = time.Now()
		}
		taken, err := k.runOnce(ctx, renew)
		if err != nil && ctx.Err() == nil {
			q.log.Debug("renewing leases", "error", err)
		}
		if taken < leaseBatch && !pause(ctx, q.lease/8, work) {
			break
		}
	}

	held := k.tokens()
	k.workers.Wait()
	parting, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	q.run(parting, handOverScript, args{"held": held}) // if this fails, the leases run out
}

func (k *keeper) tokens() map[string]string {
	k.mu.Lock()
	defer k.mu.Unlock()
	tokens := make(map[string]string, len(k.held))
	for id, lease := range k.held {
		tokens[id] = lease.token
	}
	return tokens
}

// runOnce takes environments that have no worker, and returns how many.
func (k *keeper) runOnce(ctx context.Context, renew bool) (int, error) {
	held := map[string]string{}
	if renew {
		held = k.tokens()
	}
	token, until := rand.Text(), time.Now().Add(k.q.lease)
	reply, err := k.q.run(ctx, leaseScript, args{
		"held": held, "token": token, "ttl": k.q.lease.Milliseconds(), "limit": leaseBatch,
	}).Slice()
	if err != nil {
		return 0, err
	}

	k.mu.Lock()
	defer k.mu.Unlock()
	kept := asRecord(reply[0]).fields
	for id := range held {
		if lease := k.held[id]; lease != nil {
			lease.renewed(kept[id], until)
		}
	}
	for _, id := range asList(reply[1]) {
		k.start(ctx, asText(id), token, until)
	}
	return len(asList(reply[1])), nil
}

// renewed takes the environment's news counter, or nothing if the lease is lost.
func (l *Lease) renewed(news string, until time.Time) {
	if news == "" {
		l.end()
		return
	}
	l.expiry.Reset(time.Until(until))
	if news != l.news {
		l.news = news
		l.q.hints.send("environment:" + l.Environment)
	}
}

func (k *keeper) start(ctx context.Context, id, token string, until time.Time) {
	if old := k.held[id]; old != nil {
		old.end()
	}
	term, end := context.WithCancel(ctx)
	wake, stopListening := k.q.hints.listen("environment:" + id)
	lease := &Lease{
		Environment: id, Wake: wake, q: k.q, token: token,
		end: end, expiry: time.AfterFunc(time.Until(until), end),
	}
	k.held[id] = lease
	k.workers.Go(func() {
		defer end()
		defer lease.expiry.Stop()
		defer stopListening()
		k.advance(term, lease)

		k.mu.Lock()
		defer k.mu.Unlock()
		if k.held[id] == lease && ctx.Err() == nil { // on shutdown, it stays to be handed over
			delete(k.held, id)
		}
	})
}
