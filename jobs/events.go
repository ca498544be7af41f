package jobs

import (
	"context"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"
)

const (
	exitInterval = 250 * time.Millisecond
	exitReads    = 4
)

// batch is one line of the event stream. A heartbeat is an empty one.
type batch struct {
	Index  uint64
	Events []struct {
		Type    string
		Payload struct {
			Allocation *Allocation
			Evaluation *api.Evaluation
			Node       *api.Node
		}
	}
}

type jobKey struct{ namespace, id string }

// cursor says which events the view has yet to see.
type cursor struct {
	last, nodes, allocs, jobs uint64
	// stopped holds the jobs that were deregistered and may still hold room,
	// each with when it was last asked about.
	stopped map[jobKey]time.Time
}

func newCursor(l *listing) *cursor {
	at := &cursor{nodes: l.nodesIndex, allocs: l.allocsIndex, jobs: l.jobsIndex, stopped: map[jobKey]time.Time{}}
	for _, alloc := range l.allocs {
		if !alloc.Wanted() && !alloc.Exited() {
			at.stopped[jobKey{alloc.Namespace, alloc.JobID}] = time.Now()
		}
	}
	return at
}

// apply ignores what is older than the view. An event carries its whole
// object, so applying the newest a second time changes nothing.
func (at *cursor) apply(v *view, b batch) {
	if b.Index >= at.last {
		v.history.hear(b.Index)
	}
	at.applyEvents(v, b)
}

// applyEvents leaves the history alone, which a new subscription joins only with its listing.
func (at *cursor) applyEvents(v *view, b batch) {
	if b.Index < at.last {
		return
	}
	at.last = b.Index
	for _, event := range b.Events {
		switch p := event.Payload; {
		case p.Allocation != nil && b.Index > at.allocs:
			v.putUnlessOlder(p.Allocation)
		case p.Allocation != nil:
			v.recoverEnded(p.Allocation)
		case p.Evaluation != nil:
			at.noteRegistration(v, p.Evaluation)
			v.putEvaluation(p.Evaluation)
		case p.Node != nil && b.Index > at.nodes:
			v.noteNodes()
			v.nodes[p.Node.ID] = p.Node
			if event.Type == "NodeDeregistration" {
				delete(v.nodes, p.Node.ID)
			}
		}
	}
}

// putUnlessOlder is for an event, which can be older than a later page of the listing.
func (v *view) putUnlessOlder(alloc *Allocation) {
	if known := deref(v.jobs[alloc.JobID]).allocs[alloc.ID]; known == nil || known.ModifyIndex <= alloc.ModifyIndex {
		v.putAllocation(alloc)
	}
}

// noteRegistration follows jobs by the evaluations that writing them creates.
// Job events are far larger, and older versions send none for a purge.
func (at *cursor) noteRegistration(v *view, eval *api.Evaluation) {
	stopped := eval.TriggeredBy == "job-deregister"
	if eval.CreateIndex != eval.ModifyIndex || (!stopped && eval.TriggeredBy != "job-register") {
		return
	}
	if job := (jobKey{eval.Namespace, eval.JobID}); stopped {
		at.stopped[job] = time.Now()
	} else {
		delete(at.stopped, job)
	}
	if eval.CreateIndex <= at.jobs {
		return
	}
	if job := v.touch(eval.JobID); job != nil {
		job.live = !stopped
	}
}

// findExits asks after a few stopped jobs that still hold room, since Nomad
// sends no final event for the allocations of one that was purged.
func (c *Client) findExits(ctx context.Context, at *cursor) error {
	for _, job := range at.overdue(c.view) {
		allocs, err := c.Allocations(ctx, job.namespace, job.id)
		if permissionDenied(err) { // before 1.9.6 the stream names jobs that the token may not read
			delete(at.stopped, job)
			continue
		}
		if err != nil {
			return err
		}
		at.stopped[job] = time.Now()
		c.view.change(func() { c.view.putExits(job, allocs) })
	}
	return nil
}

// putExits takes in what Nomad lists of a stopped job. Newer versions delete the
// allocations of one that is purged.
func (v *view) putExits(job jobKey, listed []*Allocation) {
	for id := range v.heldBy[job.id] {
		if v.holdings[id].Namespace != job.namespace {
			continue
		}
		if i := slices.IndexFunc(listed, func(a *Allocation) bool { return a.ID == id }); i >= 0 {
			if listed[i].Exited() {
				v.putAllocation(listed[i])
			}
			continue
		}
		v.dropHolding(id)
		if known := v.touch(job.id); known != nil && known.allocs[id] != nil {
			known.keepEnded(known.allocs[id])
		}
	}
}

// overdue forgets the stopped jobs that hold nothing, and picks from the rest.
func (at *cursor) overdue(v *view) []jobKey {
	var due []jobKey
	for job, asked := range at.stopped {
		switch {
		case len(v.heldBy[job.id]) == 0: // Only this goroutine writes them.
			delete(at.stopped, job)
		case len(due) < exitReads && time.Since(asked) >= exitInterval:
			due = append(due, job)
		}
	}
	return due
}
