package admit

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/usherq/usher/internal/wait"
	"github.com/usherq/usher/queue"
)

const (
	// forecastDepth is how many positions are played through. The rest are
	// estimated from the pace of those.
	forecastDepth = 200
	// leastForPace is how many estimates it takes to speak of a pace.
	leastForPace = 20
	// estimateEvery renews estimates while no head is in sight, as when all are held.
	estimateEvery = time.Second
)

// estimator publishes estimated starts, beside the cycle so as never to delay it.
type estimator struct {
	*Admitter
	admission *queue.Admission
	wake      wait.Signal
	matcher   *matcher
	published bool
}

func newEstimator(a *Admitter, admission *queue.Admission) *estimator {
	return &estimator{Admitter: a, admission: admission, wake: wait.NewSignal()}
}

func (e *estimator) run(ctx context.Context) {
	for ctx.Err() == nil {
		began := time.Now()
		if err := e.runOnce(ctx); err != nil && ctx.Err() == nil {
			e.log.Debug("estimating starts", "error", err)
		}
		wait.For(ctx, restAfter(began, 50*time.Millisecond))
		wait.Or(ctx, estimateEvery, e.wake)
	}
}

func (e *estimator) runOnce(ctx context.Context) error {
	front, err := e.queue.Front(ctx, forecastDepth)
	if err != nil || len(front) == 0 && !e.published {
		return err
	}
	list, err := e.queue.Snapshot(ctx, queue.Range{Shapes: shapesPerPage})
	if err != nil {
		return err
	}
	counted, err := e.takeCensus(ctx)
	if err != nil {
		return err
	}
	cluster, err := e.cluster.Cluster()
	if err != nil {
		return err
	}
	e.matcher = e.matcher.forNodes(cluster.Nodes)
	f := forecast{
		policy: policyOf(list.Settings), now: list.Now,
		ownerLimit:    func(name string) int { return list.Settings.Int("owner_live", name) },
		templateLimit: func(name string) int { return list.Settings.Int("template_live", name) },
	}
	f.room, f.tenants = occupy(e.matcher, cluster.Holdings, e.environmentsOf(ctx, counted, list.Now))
	if err := e.markSpares(ctx, f.tenants); err != nil {
		return err
	}
	f.waiters = e.waitersOf(ctx, front, list, counted)
	for _, t := range f.tenants {
		if t.disputed() { // there is no telling when Nomad will place it, or its like
			f.waiters = slices.DeleteFunc(f.waiters, func(w waiter) bool { return w.shape == t.shape })
		}
	}
	estimates := paced(f.run(), front)
	e.published = len(estimates.At) > 0
	return e.admission.Estimate(ctx, estimates)
}

// waitersOf leaves out the requests for which room is not the question.
func (e *estimator) waitersOf(ctx context.Context, front []queue.Waiter, list queue.Snapshot, counted *census) []waiter {
	notes, admitted := map[string]note{}, map[string]bool{}
	for _, s := range list.Shapes {
		notes[s.Heads[0].Shape] = decodeNote(s.Note)
	}
	for _, environment := range counted.byID {
		admitted[environment.Request] = true // since the front was read
	}
	var waiters []waiter
	for _, p := range front {
		if p.Asking || admitted[p.ID] || list.Settings.On("paused", p.Template) || notes[p.Shape].Stuck != 0 {
			continue
		}
		size := e.sizer.roughly(ctx, p.Head)
		if size.template == nil || size.failure != nil || len(size.tasks) > 0 {
			continue
		}
		w := waiter{
			id: p.ID, owner: p.Owner, template: p.Template, shape: p.Shape, needs: size.needs, notBefore: p.NotBefore,
			stay: expectedStay(p.Template, lease{p.TTL, size.template.Lease.Idle, size.template.Lease.Max}, counted.observed),
		}
		if since, passed := notes[p.Shape].passedSince(headOf(p.Head)); passed {
			w.passed = since.Add(list.Now.Sub(list.Clock))
		}
		waiters = append(waiters, w)
	}
	return waiters
}

// paced adds the pace at which the list moves beyond the forecast, provided
// that the forecast reached its end.
func paced(starts map[string]time.Time, front []queue.Waiter) queue.Estimates {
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
