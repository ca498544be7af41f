package jobs

import (
	"context"
	"errors"
	"maps"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/internal/base/wait"
)

var errNotSynced = errors.New("still connecting to Nomad")

// capacityKey is the topic of those who watch capacity. No environment is empty.
const capacityKey = ""

// view is what this replica knows of Nomad. Only Run's goroutine writes it.
type view struct {
	watchers wait.Registry // by environment, or capacityKey

	mu       sync.RWMutex
	stale    error // why the rest cannot be trusted, if it cannot
	nodes    map[string]*api.Node
	holdings map[string]Holding         // by allocation, of every job
	heldBy   map[string]map[string]bool // the IDs of each job's holdings
	jobs     map[string]*jobView        // by ID, of Usher's jobs only
	touched  map[string]bool            // the watchers that the present change concerns
	history  history
	// sorted is the nodes by ID, or nil until that is asked for.
	sorted  atomic.Pointer[[]*api.Node]
	journal journal
}

type jobView struct {
	live       bool // false also when it is merely not known to be
	allocs     map[string]*Allocation
	ended      map[string]endedAllocation // those that Nomad no longer lists, or lists as stopped
	evaluation *api.Evaluation            // the scheduler's last word
}

func newView() *view {
	return &view{
		stale:    errNotSynced,
		nodes:    map[string]*api.Node{},
		holdings: map[string]Holding{},
		heldBy:   map[string]map[string]bool{},
		jobs:     map[string]*jobView{},
	}
}

// change runs edit under the lock, then wakes whoever it concerns.
func (v *view) change(edit func()) {
	v.mu.Lock()
	wasStale := v.stale != nil
	touched := map[string]bool{}
	v.touched = touched
	edit()
	everyone := wasStale != (v.stale != nil)
	v.mu.Unlock()
	if everyone {
		v.watchers.WakeAll()
	} else {
		v.watchers.Wake(slices.Collect(maps.Keys(touched))...)
	}
}

// touch returns a job's entry for changing, or nil if the job is not Usher's.
func (v *view) touch(jobID string) *jobView {
	environment, ours := EnvironmentOf(jobID)
	if !ours {
		return nil
	}
	v.touched[environment] = true
	if v.jobs[jobID] == nil {
		v.jobs[jobID] = &jobView{allocs: map[string]*Allocation{}}
	}
	return v.jobs[jobID]
}

func (v *view) putAllocation(alloc *Allocation) {
	v.putHolding(alloc)
	if known := v.jobs[alloc.JobID]; known != nil && known.allocs[alloc.ID] != nil {
		before := known.allocs[alloc.ID]
		if before.ModifyIndex == alloc.ModifyIndex {
			return
		}
		if before.Restarts() == alloc.Restarts() && before.ClientStatus == alloc.ClientStatus {
			alloc.RunningSince = before.RunningSince
		}
	}
	job := v.touch(alloc.JobID)
	if job == nil {
		return
	}
	if alloc.ClientStatus == api.AllocClientStatusRunning && alloc.RunningSince.IsZero() {
		alloc.RunningSince = time.Now()
	}
	job.allocs[alloc.ID] = alloc
	delete(job.ended, alloc.ID)
	if alloc.DesiredStatus == api.AllocDesiredStatusStop && alloc.ClientStatus == api.AllocClientStatusComplete {
		job.keepEnded(alloc) // It ended as it was told to, and listings leave it out.
	}
}

func (v *view) putHolding(alloc *Allocation) {
	if !alloc.Exited() {
		v.setHolding(holdingOf(alloc))
	} else if _, held := v.holdings[alloc.ID]; held {
		v.dropHolding(alloc.ID)
	}
}

func (v *view) setHolding(h Holding) {
	if reflect.DeepEqual(v.holdings[h.AllocID], h) {
		return
	}
	v.holdings[h.AllocID], v.touched[capacityKey] = h, true
	v.journal.note(h.AllocID)
	if v.heldBy[h.JobID] == nil {
		v.heldBy[h.JobID] = map[string]bool{}
	}
	v.heldBy[h.JobID][h.AllocID] = true
}

func (v *view) dropHolding(id string) {
	job := v.holdings[id].JobID
	if delete(v.heldBy[job], id); len(v.heldBy[job]) == 0 {
		delete(v.heldBy, job)
	}
	delete(v.holdings, id)
	v.touched[capacityKey] = true
	v.journal.note(id)
}

// noteNodes says that the nodes have changed.
func (v *view) noteNodes() {
	v.touched[capacityKey] = true
	v.sorted.Store(nil)
}

func (v *view) putEvaluation(eval *api.Evaluation) {
	if eval.Status != api.EvalStatusComplete && len(eval.FailedTGAllocs) == 0 {
		return
	}
	if known := v.jobs[eval.JobID]; known != nil && known.evaluation != nil && known.evaluation.ModifyIndex >= eval.ModifyIndex {
		return
	}
	if job := v.touch(eval.JobID); job != nil {
		job.evaluation = eval
	}
}

// Snapshot is one of Usher's jobs at one moment.
type Snapshot struct {
	// Live is false for a job that was stopped, purged or never registered.
	Live bool
	// Allocations, oldest first, leaves out those that stopped cleanly when told to.
	Allocations []*Allocation
	// Ended holds, for ten minutes, those that stopped cleanly and those that Nomad
	// has collected. Each is as it was last heard of, which may be before its end.
	Ended []*Allocation
	// Evaluation is the last that the scheduler finished, if one is known.
	Evaluation *api.Evaluation
}

// Snapshot answers from memory, with an error while that may be out of date.
// Only a job that is not known to be live is looked up in Nomad, because it
// may have been registered a moment ago.
func (c *Client) Snapshot(ctx context.Context, namespace, id string) (Snapshot, error) {
	snapshot, err := c.Known(id)
	if err != nil || snapshot.Live {
		return snapshot, err
	}
	standing, err := c.Lookup(ctx, namespace, id)
	snapshot.Live = standing.Live
	return snapshot, err
}

// Known is Snapshot without the look-up: Live may be false of a new job.
func (c *Client) Known(id string) (Snapshot, error) {
	v := c.view
	v.mu.RLock()
	defer v.mu.RUnlock()
	job := deref(v.jobs[id])
	return Snapshot{
		Live:        job.live,
		Allocations: slices.SortedFunc(maps.Values(job.allocs), oldestFirst),
		Ended:       job.listEnded(),
		Evaluation:  job.evaluation,
	}, v.stale
}

// Watch calls wake, which must not block, whenever something may have changed
// in the environment's jobs, and when Nomad goes away or comes back.
func (c *Client) Watch(environment string, wake func()) (cancel func()) {
	return c.view.watchers.Watch(environment, wake)
}
