package jobs

import (
	"slices"
	"time"
)

// endedFor is how long the view remembers an allocation that Nomad may have forgotten.
const endedFor = 10 * time.Minute

type endedAllocation struct {
	*Allocation
	keptSince time.Time
}

// history says, in Nomad's indexes, for what stretch the view has missed no
// event. Nomad's garbage collection leaves no trace of a job, so only this can
// show that a job which does not exist never ran, or never ended.
type history struct {
	from, last uint64
	// forgotten is the latest index of an ended allocation that the view has dropped.
	forgotten uint64
	// resumed is the stretch before the present subscription. Nomad replays its
	// latest events, and the first of them shows whether the two connect.
	resumed *history
	// namespace is the only one that events come from, if the token allows no more.
	namespace string
}

// resume begins a new stretch at a listing. Until Nomad has replayed anything,
// only what follows the listing is sure to be heard.
func (h *history) resume(l *listing) {
	before := history{from: h.from, last: h.last}
	*h = history{from: l.jobsIndex, forgotten: h.forgotten, resumed: &before, namespace: l.namespace}
}

// hear notes the index of an event.
func (h *history) hear(index uint64) {
	if index == 0 {
		return // It is a heartbeat.
	}
	if before := h.resumed; before != nil {
		h.from, h.resumed = min(h.from, index), nil
		if index <= before.last {
			h.from = min(h.from, before.from)
		}
	}
	h.last = max(h.last, index)
}

// Index returns the latest of Nomad's indexes that the client has heard of.
func (c *Client) Index() (uint64, error) {
	c.view.mu.RLock()
	defer c.view.mu.RUnlock()
	return max(c.view.history.from, c.view.history.last), c.view.stale
}

// HeardAll reports whether a job's Snapshot holds all that has happened to its
// allocations since an index. It cannot speak for events that are still on their way.
func (c *Client) HeardAll(namespace, id string, since uint64) (bool, error) {
	v := c.view
	v.mu.RLock()
	defer v.mu.RUnlock()
	job := deref(v.jobs[id])
	heard := v.history.from <= since && (v.history.namespace == "" || v.history.namespace == namespace)
	return heard && (v.history.forgotten <= since || len(job.allocs)+len(job.ended) > 0), v.stale
}

func (j *jobView) keepEnded(alloc *Allocation) {
	if j.ended == nil {
		j.ended = map[string]endedAllocation{}
	}
	delete(j.allocs, alloc.ID)
	j.ended[alloc.ID] = endedAllocation{alloc, time.Now()}
}

func (j jobView) listEnded() []*Allocation {
	var allocs []*Allocation
	for _, ended := range j.ended {
		allocs = append(allocs, ended.Allocation)
	}
	slices.SortFunc(allocs, oldestFirst)
	return allocs
}

// recoverEnded takes from a replayed event what the listing could not say: how an
// allocation ended that Nomad has collected since.
func (v *view) recoverEnded(alloc *Allocation) {
	known := deref(v.jobs[alloc.JobID])
	if ended, kept := known.ended[alloc.ID]; known.allocs[alloc.ID] != nil || kept && ended.ModifyIndex >= alloc.ModifyIndex {
		return
	}
	if job := v.touch(alloc.JobID); job != nil {
		job.keepEnded(alloc)
	}
}

func (v *view) forgetEnded() {
	for _, job := range v.jobs {
		for id, ended := range job.ended {
			if time.Since(ended.keptSince) > endedFor {
				delete(job.ended, id)
				v.history.forgotten = max(v.history.forgotten, ended.ModifyIndex)
			}
		}
	}
}
