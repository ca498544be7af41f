package trend

import (
	"context"
	"fmt"
	"time"

	"github.com/usherq/usher/internal/base/backstage"
	"github.com/usherq/usher/queue"
)

// frontPlaces is how far down the list a sample looks for a request that is due.
const frontPlaces = 25

type list = backstage.List[queue.Settings, queue.Head, queue.Waiter, queue.Environment, *queue.Admission]

// Now takes a sample, at a cost that does not grow with the list.
func (r *Recorder) Now(ctx context.Context) (Sample, error) {
	overview, err := r.list.Overview(ctx)
	if err != nil {
		return Sample{}, fmt.Errorf("sample the waiting list: %w", err)
	}
	sample := Sample{Time: overview.Now.UTC(), Depth: overview.Waiting}
	if sample.Depth == 0 {
		return sample, nil
	}
	first, err := r.firstDue(ctx, overview.Now)
	if err != nil {
		return Sample{}, fmt.Errorf("sample the waiting list: %w", err)
	}
	if first != nil {
		sample.Request, sample.WaitSeconds = first.ID, int(max(overview.Clock.Sub(first.Since), 0).Seconds())
	}
	return sample, nil
}

// firstDue returns nil if every request is held. Where the first places are all held, it asks for
// the best head of a lane: no lane has a request that is held, but lanes know nothing of teams' turns.
func (r *Recorder) firstDue(ctx context.Context, now time.Time) (*queue.Head, error) {
	front, err := r.list.Front(ctx, frontPlaces)
	if err != nil {
		return nil, err
	}
	for _, waiter := range front {
		if !waiter.Asking && !waiter.NotBefore.After(now) {
			return &waiter.Head, nil
		}
	}
	shapes, err := r.list.FollowShapes(1, 1).Read(ctx)
	if err != nil || len(shapes.Changed) == 0 || len(shapes.Changed[0].Heads) == 0 {
		return nil, err
	}
	return &shapes.Changed[0].Heads[0], nil
}
