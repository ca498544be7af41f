package admit

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"sync"
	"time"

	"github.com/hashicorp/nomad/api"
	"golang.org/x/sync/errgroup"

	"github.com/usherq/usher/internal/admit/capacity"
	"github.com/usherq/usher/internal/admit/cycle"
	"github.com/usherq/usher/jobs"
)

const (
	mountReaders = 4
	// mountsTimeout bounds how long one cycle waits for Nomad. What has been read
	// by then is remembered, so the next cycle carries on from there.
	mountsTimeout = 2 * time.Second
)

// mountReader finds out which volumes allocations hold. Nomad's lists and events
// do not say, so it reads each allocation, once: its volumes never change. That
// takes no right beyond read-job, and nothing is read while no volume is wanted.
type mountReader struct {
	read func(context.Context, jobs.Holding) (*api.Allocation, error)

	mu    sync.Mutex
	known capacity.MountsByAllocation
}

// find returns the mounts of every allocation that could be in the way of these
// needs. With an error, it returns those that are known.
func (r *mountReader) find(ctx context.Context, cluster jobs.Cluster, needs ...capacity.Footprint) (capacity.MountsByAllocation, error) {
	wanted := map[capacity.Mount]bool{}
	for _, f := range needs {
		for _, m := range f.Awaited() {
			wanted[m] = true
		}
	}
	if len(wanted) == 0 {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, mountsTimeout)
	defer cancel()
	reads, ctx := errgroup.WithContext(ctx)
	reads.SetLimit(mountReaders)

	// Each caller has a map of its own, as another's view of the cluster may be newer.
	found, unread := r.recall(possibleHolders(cluster, wanted))
	for _, h := range unread {
		reads.Go(func() error {
			alloc, err := r.read(ctx, h)
			if err != nil {
				return fmt.Errorf("read allocation %s to learn its volumes: %w", h.AllocID, err)
			}
			r.mu.Lock()
			defer r.mu.Unlock()
			found[h.AllocID] = capacity.MountsOfAllocation(alloc)
			r.known[h.AllocID] = found[h.AllocID]
			return nil
		})
	}
	err := reads.Wait()
	r.forgetEnded(cluster.Holdings)
	return found, err
}

func (r *mountReader) recall(holdings []jobs.Holding) (found capacity.MountsByAllocation, unread []jobs.Holding) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.known == nil {
		r.known = capacity.MountsByAllocation{}
	}
	found = capacity.MountsByAllocation{}
	for _, h := range holdings {
		if mounts, known := r.known[h.AllocID]; known {
			found[h.AllocID] = mounts
		} else {
			unread = append(unread, h)
		}
	}
	return found, unread
}

// forgetEnded waits until at least half of what is known is of no more use.
func (r *mountReader) forgetEnded(holdings []jobs.Holding) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.known) <= 2*len(holdings) {
		return
	}
	live := make(map[string]bool, len(holdings))
	for _, h := range holdings {
		live[h.AllocID] = true
	}
	maps.DeleteFunc(r.known, func(id string, _ []capacity.Mount) bool { return !live[id] })
}

// possibleHolders returns the allocations that are in the namespace of a wanted
// volume, on a node that could mount it.
func possibleHolders(cluster jobs.Cluster, wanted map[capacity.Mount]bool) []jobs.Holding {
	type place struct{ node, namespace string }
	places := map[place]bool{}
	for _, n := range cluster.Nodes {
		for m := range wanted {
			if m.MayBeOn(n) {
				places[place{n.ID, m.Namespace}] = true
			}
		}
	}
	var holders []jobs.Holding
	for _, h := range cluster.Holdings {
		if places[place{h.NodeID, h.Namespace}] {
			holders = append(holders, h)
		}
	}
	return holders
}

func (a *Admitter) readAllocation(ctx context.Context, h jobs.Holding) (*api.Allocation, error) {
	alloc, _, err := a.cluster.API().Allocations().Info(h.AllocID, (&api.QueryOptions{Namespace: h.Namespace}).WithContext(ctx))
	reply, _ := errors.AsType[api.UnexpectedResponseError](err)
	switch reply.StatusCode() {
	case http.StatusForbidden:
		a.log.Warn("the volumes of an allocation are not counted; give the token read-job on its namespace",
			"allocation", h.AllocID, "namespace", h.Namespace)
		return nil, nil
	case http.StatusNotFound:
		return nil, nil
	}
	return alloc, err
}

// readMounts finds out who holds the volumes that a snapshot has a use for. If
// Nomad does not say, only those that need such a volume are held up.
func (a *Admitter) readMounts(ctx context.Context, s *cycle.Snapshot) {
	var sizes []*cycle.Size
	var needs []capacity.Footprint
	add := func(size *cycle.Size) {
		if size.Needs.AwaitsVolume() {
			sizes, needs = append(sizes, size), append(needs, size.Needs)
		}
	}
	for i := range s.Shapes {
		add(&s.Shapes[i].Size)
	}
	for i := range s.Pools {
		add(&s.Pools[i].Size)
	}
	if err := a.learnMounts(ctx, needs...); err != nil {
		a.log.Debug("finding out who holds volumes", "error", err)
		for _, size := range sizes {
			size.Outage = fmt.Sprintf("Nomad has not yet said who holds volume %q", size.Needs.Awaited()[0].Source)
		}
	}
}
