package kinds

import (
	"context"
	"sync"
	"time"

	"github.com/usherq/usher/queue"
	"github.com/usherq/usher/stages"
)

// Summary returns a function for Options.WaitingList, which reads Redis at most
// once a second. While Redis is away, the last counts stand.
func Summary(list *queue.Queue) func(context.Context) stages.WaitingList {
	var (
		mu      sync.Mutex
		summary stages.WaitingList
		counted time.Time
	)
	return func(ctx context.Context) stages.WaitingList {
		mu.Lock()
		defer mu.Unlock()
		if time.Since(counted) < time.Second {
			return summary
		}
		if counts, err := list.Count(ctx); err == nil {
			by := counts.ByState
			summary = stages.WaitingList{Waiting: by[queue.Waiting], Starting: by[queue.Starting] + by[queue.Pending], Claimed: by[queue.Claimed]}
		}
		counted = time.Now()
		return summary
	}
}
