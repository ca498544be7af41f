package admit

import (
	"cmp"
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/internal/admit/cycle"
	"github.com/usherq/usher/queue"
)

const (
	// readPoolsEvery is how soon a push or a window takes effect.
	readPoolsEvery = 500 * time.Millisecond
	// A pool grows to the number of requests that came for it in demandSpan.
	demandSpan = 5 * time.Minute
)

// poolKeeper works out how many members each pool should have. Only run and
// runOnce may be called from outside the cycle's goroutine.
type poolKeeper struct {
	*Admitter
	goals atomic.Pointer[[]poolGoal]

	history map[string]*poolHistory
	// warming gives the pool of each member that was started and is not yet warm.
	warming map[string]string
}

// poolGoal is a wanted pool with what its open windows ask for.
type poolGoal struct {
	*wantedPool
	key string
	// windowSize is the sum of the windows' sizes, and heldUntil the pool's
	// count of members given out at which they are used up.
	windowSize, heldUntil int
}

func (g poolGoal) equal(other poolGoal) bool {
	return g.key == other.key && g.size == other.size && g.max == other.max && g.windowSize == other.windowSize && g.heldUntil == other.heldUntil
}

type poolHistory struct {
	// taken is how many members the pool has given out.
	taken int
	// asked has the times of the latest requests, as many as max can use.
	asked []time.Time
	// failures counts the members in a row that never became warm.
	failures  int
	restUntil time.Time
}

func newPoolKeeper(a *Admitter) *poolKeeper {
	return &poolKeeper{Admitter: a, history: map[string]*poolHistory{}, warming: map[string]string{}}
}

func (k *poolKeeper) run(ctx context.Context) {
	k.repeat(ctx, "reading the pools", readPoolsEvery, k.runOnce)
}

func (k *poolKeeper) runOnce(ctx context.Context) error {
	all, now, err := k.wantedPools(ctx)
	if err != nil {
		return err
	}
	goals := make([]poolGoal, len(all))
	for i, w := range all {
		goals[i] = poolGoal{wantedPool: w, key: w.spec.Pool()}
		if err := k.addWindows(ctx, &goals[i], now); err != nil {
			return err
		}
	}
	if old := k.goals.Swap(&goals); old == nil || !slices.EqualFunc(*old, goals, poolGoal.equal) {
		k.wake.Send()
	}
	return nil
}

func (k *poolKeeper) addWindows(ctx context.Context, goal *poolGoal, now time.Time) error {
	for _, w := range goal.windows {
		if w.From.After(now) {
			break
		}
		observed, err := k.queue.Observed(ctx)
		if err != nil {
			return err
		}
		before, err := k.takenAtOpening(ctx, w, goal.key, observed.Taken[goal.key])
		if err != nil {
			return err
		}
		goal.windowSize, goal.heldUntil = goal.windowSize+w.Size, max(goal.heldUntil, before)+w.Size
	}
	return nil
}

// pools gives the cycle its pools, and whether they have been read at all. It needs the census.
func (k *poolKeeper) pools(ctx context.Context, settings queue.Settings) ([]cycle.Pool, bool) {
	goals := k.goals.Load()
	if goals == nil {
		return nil, false
	}
	history := make(map[string]*poolHistory, len(*goals))
	for _, goal := range *goals {
		history[goal.key] = cmp.Or(k.history[goal.key], &poolHistory{taken: k.census.observed.Taken[goal.key]})
	}
	k.history = history
	k.learnFromCensus(k.census)

	pools := make([]cycle.Pool, 0, len(*goals))
	for _, goal := range *goals {
		h := history[goal.key]
		h.asked = slices.DeleteFunc(h.asked[max(len(h.asked)-goal.max, 0):], func(at time.Time) bool { return time.Since(at) > demandSpan })
		p := cycle.Pool{
			Key: goal.key, Spec: goal.spec, Target: max(goal.size, len(h.asked), goal.windowSize),
			Held:    min(max(goal.heldUntil-h.taken, 0), goal.windowSize),
			Resting: time.Now().Before(h.restUntil) || settings.On("paused", goal.spec.Template),
		}
		if p.Held > 0 {
			p.HeldFor = lineOfWindow(goal.windows[0])
		}
		if p.Target > 0 {
			p.Size = k.sizer.sizeOf(ctx, queue.Head{Request: queue.Request{Spec: goal.spec}})
		}
		pools = append(pools, p)
	}
	return pools, true
}

// learnFromCensus learns from the census which members were taken, and which failed.
func (k *poolKeeper) learnFromCensus(c *census) {
	for key, h := range k.history {
		taken := c.observed.Taken[key]
		for ; h.taken < taken; h.taken++ {
			h.asked = append(h.asked, time.Now())
		}
		h.taken = taken
	}
	for id, key := range k.warming {
		e := c.TenantOf(id)
		exists := e != nil
		h := k.history[key]
		switch {
		case h == nil:
		case exists && (e.Warm || e.Request != ""):
			h.failures = 0
		case exists && !e.Stopping:
			continue
		default:
			rest := failure.Backoff(h.failures)
			h.failures, h.restUntil = h.failures+1, time.Now().Add(rest)
			k.log.Warn("a pool's member did not start", "environment", id, "retry_in", rest)
		}
		delete(k.warming, id)
	}
}

// noteStarted watches a new member, to learn whether it becomes warm.
func (k *poolKeeper) noteStarted(environment, pool string) { k.warming[environment] = pool }

// noteDismissed notes that a member is being removed through no fault of its own.
func (k *poolKeeper) noteDismissed(environment string) { delete(k.warming, environment) }

// noteMiss counts a request that found the pool empty.
func (k *poolKeeper) noteMiss(pool string) {
	if h := k.history[pool]; h != nil {
		h.asked = append(h.asked, time.Now())
	}
}
