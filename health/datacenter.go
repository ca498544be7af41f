package health

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/usherq/usher/internal/base/wait"
)

const (
	// firstReplyWait is how long Check waits for a datacenter that it has just
	// begun to follow, before it says that the answer is not known.
	firstReplyWait = time.Second
	reviewEvery    = time.Second
)

// datacenter is what one blocking query has told of one Consul datacenter.
// The Watcher's lock guards it.
type datacenter struct {
	// name is empty for the datacenter of the agent itself.
	name  string
	added time.Time
	// replied is closed once the first query has been answered or has failed.
	replied chan struct{}
	// stop ends the query, and is nil until that has begun.
	stop context.CancelFunc

	// stale is why checks cannot be trusted, if they cannot, and back is when
	// the datacenter last returned from an outage.
	stale  error
	back   time.Time
	checks map[string][]check // by allocation
}

// needDatacenter returns the datacenter of this name, and has it followed.
func (w *Watcher) needDatacenter(name string) *datacenter {
	if w.datacenters[name] == nil {
		w.datacenters[name] = &datacenter{name: name, added: time.Now(), replied: make(chan struct{}), stale: errNotSynced}
		w.needed.Send()
	}
	return w.datacenters[name]
}

// followDatacenters keeps a query open on each datacenter that has a subject, and on no other.
func (w *Watcher) followDatacenters(ctx context.Context) {
	var queries sync.WaitGroup
	defer queries.Wait()
	for {
		w.mu.Lock()
		for name, dc := range w.datacenters {
			if dc.stop == nil {
				followed, stop := context.WithCancel(ctx)
				dc.stop = stop
				queries.Go(func() { w.followConsul(followed, dc) })
			}
			if !w.hasSubjectIn(dc) {
				dc.stop()
				delete(w.datacenters, name)
			}
		}
		w.mu.Unlock()
		if !wait.Or(ctx, reviewEvery, w.needed) {
			return
		}
	}
}

func (w *Watcher) hasSubjectIn(dc *datacenter) bool {
	for _, subjects := range w.subjects {
		for _, s := range subjects {
			if s.datacenter == dc {
				return true
			}
		}
	}
	return false
}

// keysWithNews returns each key that has an allocation in the datacenter with news.
func (w *Watcher) keysWithNews(dc *datacenter, hasNews func(allocID string) bool) (keys []string) {
	for key, subjects := range w.subjects {
		for id, s := range subjects {
			if s.datacenter == dc && hasNews(id) {
				keys = append(keys, key)
				break
			}
		}
	}
	return keys
}

func (dc *datacenter) awaitFirstReply(ctx context.Context) {
	wait.Or(ctx, firstReplyWait-time.Since(dc.added), dc.replied)
}

// setStale records the outcome of a query: why it failed, or nil.
func (dc *datacenter) setStale(err error) {
	if errors.Is(dc.stale, errNotSynced) {
		close(dc.replied)
	}
	dc.stale = err
}

func (dc *datacenter) String() string {
	if dc.name == "" {
		return "Consul"
	}
	return fmt.Sprintf("Consul in datacenter %q", dc.name)
}
