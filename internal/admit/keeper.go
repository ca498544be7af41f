package admit

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/internal/wait"
	"github.com/usherq/usher/queue"
)

const (
	// readPoolsEvery is how soon a push or a window takes effect.
	readPoolsEvery = 500 * time.Millisecond
	// A pool grows to the number of requests that came for it in demandSpan.
	demandSpan = 5 * time.Minute
)

// keeper works out how many members each pool should have. Only run and
// runOnce may be called from outside the cycle's goroutine.
type keeper struct {
	*Admitter
	orders atomic.Pointer[[]order]

	history map[string]*poolHistory
	// warming gives the pool of each member that was started and is not yet warm.
	warming map[string]string
}

// order is a wanted pool with what its open windows ask for.
type order struct {
	*wanted
	key string
	// windowSize is the sum of the windows' sizes, and heldUntil the pool's
	// count of members given out at which they are used up.
	windowSize, heldUntil int
}

type poolHistory struct {
	// taken is how many members the pool has given out; -1 until that is read.
	taken int
	// asked has the times of the latest requests, as many as max can use.
	asked []time.Time
	// failures counts the members in a row that never became warm.
	failures  int
	restUntil time.Time
}

func newKeeper(a *Admitter) *keeper {
	return &keeper{Admitter: a, history: map[string]*poolHistory{}, warming: map[string]string{}}
}

func (k *keeper) run(ctx context.Context) {
	for ctx.Err() == nil {
		began := time.Now()
		if err := k.runOnce(ctx); err != nil && ctx.Err() == nil {
			k.log.Debug("reading the pools", "error", err)
		}
		wait.For(ctx, restAfter(began, readPoolsEvery))
	}
}

func (k *keeper) runOnce(ctx context.Context) error {
	all, now, err := k.wantedPools(ctx)
	if err != nil {
		return err
	}
	orders := make([]order, len(all))
	for i, w := range all {
		orders[i] = order{wanted: w, key: w.spec.Pool()}
		if err := k.addWindows(ctx, &orders[i], now); err != nil {
			return err
		}
	}
	if old := k.orders.Swap(&orders); old == nil || len(*old)+len(orders) > 0 {
		k.wake.Send()
	}
	return nil
}

func (k *keeper) addWindows(ctx context.Context, o *order, now time.Time) error {
	for _, w := range o.windows {
		if w.From.After(now) {
			break
		}
		observed, err := k.queue.Observed(ctx)
		if err != nil {
			return err
		}
		before, err := k.takenAtOpening(ctx, w, o.key, observed.Taken[o.key])
		if err != nil {
			return err
		}
		o.windowSize, o.heldUntil = o.windowSize+w.Size, max(o.heldUntil, before)+w.Size
	}
	return nil
}

// pools gives the cycle its pools, and whether they have been read at all.
func (k *keeper) pools(ctx context.Context, list queue.Snapshot) ([]pool, bool) {
	orders := k.orders.Load()
	if orders == nil {
		return nil, false
	}
	pools := make([]pool, 0, len(*orders))
	history := make(map[string]*poolHistory, len(*orders))
	for _, o := range *orders {
		h := k.history[o.key]
		if h == nil {
			h = &poolHistory{taken: -1}
		}
		history[o.key] = h
		h.asked = slices.DeleteFunc(h.asked[max(len(h.asked)-o.max, 0):], func(at time.Time) bool { return time.Since(at) > demandSpan })
		p := pool{
			key: o.key, spec: o.spec, target: max(o.size, len(h.asked), o.windowSize),
			held:    min(max(o.heldUntil-h.taken, 0), o.windowSize),
			resting: h.taken < 0 || time.Now().Before(h.restUntil) || list.Settings.On("paused", o.spec.Template),
		}
		if p.target > 0 {
			p.size = k.sizer.of(ctx, queue.Head{Request: queue.Request{Spec: o.spec}})
		}
		pools = append(pools, p)
	}
	k.history = history
	return pools, true
}

// review learns from a new census which members were taken, and which failed.
func (k *keeper) review(c *census) {
	for key, h := range k.history {
		taken := c.observed.Taken[key]
		for ; h.taken >= 0 && h.taken < taken; h.taken++ {
			h.asked = append(h.asked, time.Now())
		}
		h.taken = taken
	}
	for id, key := range k.warming {
		e, exists := c.byID[id]
		h := k.history[key]
		switch {
		case h == nil:
		case e.Warm || e.Request != "":
			h.failures = 0
		case exists && e.State != queue.Stopping:
			continue
		default:
			rest := failure.Backoff(h.failures)
			h.failures, h.restUntil = h.failures+1, time.Now().Add(rest)
			k.log.Warn("a pool's member did not start", "environment", id, "retry_in", rest)
		}
		delete(k.warming, id)
	}
}

func (k *keeper) started(environment, pool string) { k.warming[environment] = pool }

// dismiss notes that a member is being removed through no fault of its own.
func (k *keeper) dismiss(environment string) { delete(k.warming, environment) }

// missed counts a request that found the pool empty.
func (k *keeper) missed(pool string) {
	if h := k.history[pool]; h != nil {
		h.asked = append(h.asked, time.Now())
	}
}
