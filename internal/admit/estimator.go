package admit

import (
	"context"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/usherq/usher/internal/admit/capacity"
	"github.com/usherq/usher/internal/admit/cycle"
	"github.com/usherq/usher/internal/admit/forecast"
	"github.com/usherq/usher/internal/base/duration"
	"github.com/usherq/usher/internal/base/wait"
	"github.com/usherq/usher/queue"
)

const (
	// forecastDepth is how many positions are played through. The rest are
	// estimated from the pace of those.
	forecastDepth = 200
	// leastForPace is how many estimates it takes to speak of a pace.
	leastForPace = 20
	// While nothing changes, estimates are renewed when one has passed, but within these bounds.
	renewAtMostEvery, renewAtLeastEvery = time.Second, 15 * time.Second
)

// estimator publishes estimated starts, beside the cycle so as never to delay it.
type estimator struct {
	*Admitter
	admission *queue.Admission
	waiting   *waitlist
	outlook   *outlook
	wake      wait.Signal
	// published is set while there are estimates in Redis.
	published atomic.Bool
	// renewIn is how long the last estimates can stand.
	renewIn time.Duration
}

func newEstimator(a *Admitter, admission *queue.Admission, waiting *waitlist, o *outlook) *estimator {
	return &estimator{Admitter: a, admission: admission, waiting: waiting, outlook: o, wake: wait.NewSignal()}
}

// wakeFor says that something has changed, and how many requests wait.
func (e *estimator) wakeFor(waiting int) {
	if waiting > 0 || e.published.Load() {
		e.wake.Send()
	}
}

func (e *estimator) run(ctx context.Context) {
	for ctx.Err() == nil {
		began := time.Now()
		e.renewIn = renewAtLeastEvery
		if err := e.runOnce(ctx); err != nil && ctx.Err() == nil {
			e.log.Debug("estimating starts", "error", err)
			e.renewIn = renewAtMostEvery
		}
		pause := pauseAfter(began, 50*time.Millisecond)
		wait.For(ctx, pause)
		wait.Or(ctx, max(e.renewIn, renewAtMostEvery)-pause, e.wake)
	}
}

func (e *estimator) runOnce(ctx context.Context) error {
	front, err := e.list.Front(ctx, forecastDepth)
	if err != nil || len(front) == 0 && !e.published.Load() {
		return err
	}
	f, err := e.prepare(ctx, front)
	if err != nil {
		return err
	}
	now := f.Now
	estimates := addPace(f.Run(), front)
	for _, at := range estimates.At {
		e.renewIn = min(e.renewIn, at.Sub(now))
	}
	if !e.published.Swap(len(estimates.At) > 0) && len(estimates.At) == 0 {
		return nil
	}
	return e.admission.Estimate(ctx, estimates)
}

// prepare makes a forecast with its own copy of the occupancy.
func (e *estimator) prepare(ctx context.Context, front []queue.Waiter) (*forecast.Forecast, error) {
	overview, err := e.list.Overview(ctx)
	if err != nil {
		return nil, err
	}
	f := &forecast.Forecast{Snapshot: cycle.Snapshot{Clock: overview.Clock, Now: overview.Now, Policy: cycle.PolicyOf(overview.Settings)}, Notes: map[string]cycle.Note{}}
	err = e.survey(ctx, capacity.Footprint{}, func(c *census) {
		f.Waiters = e.waitersOf(ctx, front, c, f.Notes)
		e.pinWaiters(ctx, f)
		var wanted []capacity.Footprint
		for _, w := range f.Waiters {
			wanted = append(wanted, w.Needs)
		}
		if e.learnMounts(ctx, wanted...) != nil { // Those that wait for a volume go without an estimate.
			f.Waiters = slices.DeleteFunc(f.Waiters, func(w forecast.Waiter) bool { return w.Needs.AwaitsVolume() })
		}
		c.foreseeAll(overview.Now)
		f.Occupancy, f.Observed, f.Teams, f.History = c.Occupancy.Clone(), c.observed, c.teams, e.outlook.history
	})
	return f, err
}

// pinWaiters leaves those with volumes without an estimate if it cannot be said where they are.
func (e *estimator) pinWaiters(ctx context.Context, f *forecast.Forecast) {
	claimants := make([]*claimant, len(f.Waiters))
	for i := range f.Waiters {
		w := &f.Waiters[i]
		claimants[i] = &claimant{request: w.ID, owner: w.Owner, template: w.Template, refs: w.Needs.Refs(), needs: &w.Needs}
	}
	if e.pinVolumes(ctx, claimants...) != nil {
		f.Waiters = slices.DeleteFunc(f.Waiters, func(w forecast.Waiter) bool { return len(w.Needs.Refs()) > 0 })
	}
}

// waitersOf leaves out the requests for which room is not the question, and gathers the others' notes.
func (e *estimator) waitersOf(ctx context.Context, front []queue.Waiter, c *census, notes map[string]cycle.Note) []forecast.Waiter {
	admitted := map[string]bool{} // since the front was read
	for _, t := range c.Tenants {
		admitted[t.Request] = t.Timing.State == queue.Starting
	}
	var waiters []forecast.Waiter
	for _, p := range front {
		n := e.waiting.noteOf(keyOf(p.Head))
		if p.Asking || admitted[p.ID] || n.Stuck != 0 {
			continue
		}
		size := e.sizer.roughSizeOf(ctx, p.Head)
		if !size.Known {
			e.renewIn = renewAtMostEvery
		}
		if size.Template == nil || size.Failure != nil || len(size.Tasks) > 0 {
			continue
		}
		terms := capacity.Lease{TTL: p.TTL, Idle: size.Template.Lease.Idle, Max: size.Template.Lease.Max}
		if size.Needs.IsBatch() {
			terms = capacity.Lease{Max: duration.Tighter(p.TimeLimit, size.Template.Lease.TimeLimit)}
		}
		notes[keyOf(p.Head)], waiters = n, append(waiters, forecast.Waiter{
			Head: headOf(p.Head), Template: p.Template, Shape: keyOf(p.Head), Preemptible: size.Preemptible,
			Needs: size.Needs, Definition: size.Template, NotBefore: p.NotBefore,
			Start: c.observed.Start[p.Template], Stay: capacity.ExpectedStay(p.Template, terms, c.observed),
		})
	}
	return waiters
}

// addPace adds the pace at which the list moves beyond the forecast, provided
// that the forecast reached its end.
func addPace(starts map[string]time.Time, front []queue.Waiter) queue.Estimates {
	estimates := queue.Estimates{At: starts}
	if len(front) < forecastDepth || len(starts) < leastForPace {
		return estimates
	}
	if _, reached := starts[front[len(front)-1].ID]; !reached {
		return estimates
	}
	times := slices.SortedFunc(maps.Values(starts), time.Time.Compare)
	first, last := times[0], times[len(times)-1]
	estimates.Position, estimates.Last, estimates.Pace = len(front), last, last.Sub(first)/time.Duration(len(times)-1)
	return estimates
}
