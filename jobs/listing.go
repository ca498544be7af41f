package jobs

import (
	"context"
	"fmt"
	"maps"
	"time"

	"github.com/hashicorp/nomad/api"
	"golang.org/x/sync/errgroup"
)

const (
	listTimeout        = time.Minute
	nodeReaders        = 4
	allocationsPerPage = 1000
)

// Listed is a job that some installation of Usher registered.
type Listed struct {
	ID        string
	Namespace string
	Meta      map[string]string
	Stopped   bool
}

// List returns the jobs whose IDs begin with Prefix, in every namespace that
// the token can read.
func (c *Client) List(ctx context.Context) ([]Listed, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	listed, _, err := c.list(ctx)
	return listed, err
}

func (c *Client) list(ctx context.Context) ([]Listed, uint64, error) {
	q := c.query(ctx, api.AllNamespacesNamespace)
	q.Params = map[string]string{"meta": "true"}
	q.Filter = `ID matches "^` + idPrefix + `"`
	stubs, meta, err := c.nomad.Jobs().List(q)
	if err != nil {
		return nil, 0, fmt.Errorf("list jobs: %w", err)
	}
	var listed []Listed
	for _, stub := range stubs {
		listed = append(listed, Listed{ID: stub.ID, Namespace: stub.Namespace, Meta: stub.Meta, Stopped: stub.Stop})
	}
	return listed, meta.LastIndex, nil
}

// listing is everything that the view holds, read afresh. Each part has the
// index up to which it makes events redundant.
type listing struct {
	nodes  map[string]*api.Node
	allocs []*Allocation
	// others is all that is kept of the allocations that run, and are not Usher's.
	others      []Holding
	evaluations []*api.Evaluation
	jobs        []Listed

	nodesIndex, allocsIndex, jobsIndex uint64
	// namespace is the only one that events come from, if the token allows no more.
	namespace string
}

func (c *Client) listAll(ctx context.Context) (*listing, error) {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	l := &listing{}
	reads, ctx := errgroup.WithContext(ctx)
	reads.Go(func() error { return c.listNodes(ctx, l) })
	reads.Go(func() error { return c.listAllocations(ctx, l) })
	reads.Go(func() (err error) {
		l.jobs, l.jobsIndex, err = c.list(ctx)
		return err
	})
	reads.Go(func() (err error) {
		q := c.query(ctx, api.AllNamespacesNamespace)
		q.Filter = `JobID matches "^` + idPrefix + `" and FailedTGAllocs is not empty`
		if l.evaluations, _, err = c.nomad.Evaluations().List(q); err != nil {
			return fmt.Errorf("list evaluations: %w", err)
		}
		return nil
	})
	return l, reads.Wait()
}

// listAllocations reads one page and, if there are more, goes through the IDs by their first byte. Without a
// prefix, Nomad before 1.10.1 compares the indexes in its page tokens as text, and so repeats pages
// for ever or leaves some out. Events make up for whatever happens after the first call.
func (c *Client) listAllocations(ctx context.Context, l *listing) error {
	page, meta, err := c.readAllocations(ctx, "", "")
	if err != nil {
		return err
	}
	if l.allocsIndex = meta.LastIndex; meta.NextToken == "" {
		l.addAllocations(page)
		return nil
	}
	for first, token := 0, ""; first <= 0xff; {
		if page, meta, err = c.readAllocations(ctx, fmt.Sprintf("%02x", first), token); err != nil {
			return err
		}
		l.addAllocations(page)
		if token = meta.NextToken; token == "" {
			first++
		}
	}
	return nil
}

func (c *Client) readAllocations(ctx context.Context, prefix, token string) (page []*Allocation, meta *api.QueryMeta, err error) {
	q := c.query(ctx, api.AllNamespacesNamespace)
	q.Params, q.PerPage, q.Prefix, q.NextToken = map[string]string{"resources": "true"}, allocationsPerPage, prefix, token
	q.Filter = `DesiredStatus != "stop" or ClientStatus != "complete"`
	if meta, err = c.nomad.Raw().Query("/v1/allocations", &page, q); err != nil {
		return nil, nil, fmt.Errorf("list allocations: %w", err)
	}
	return page, meta, nil
}

func (l *listing) addAllocations(page []*Allocation) {
	for _, alloc := range page {
		if _, ours := EnvironmentOf(alloc.JobID); ours || !alloc.Wanted() {
			l.allocs = append(l.allocs, alloc)
		} else if !alloc.Exited() {
			l.others = append(l.others, holdingOf(alloc))
		}
	}
}

// listNodes reads in full the nodes that changed, as the list lacks their meta.
func (c *Client) listNodes(ctx context.Context, l *listing) error {
	stubs, meta, err := c.nomad.Nodes().List(c.query(ctx, ""))
	if err != nil {
		return fmt.Errorf("list nodes: %w", err)
	}
	nodes := make([]*api.Node, len(stubs))
	var reads errgroup.Group
	reads.SetLimit(nodeReaders)
	for i, stub := range stubs {
		if nodes[i] = c.Node(stub.ID); nodes[i] != nil && nodes[i].ModifyIndex == stub.ModifyIndex {
			continue
		}
		reads.Go(func() (err error) {
			if nodes[i], _, err = c.nomad.Nodes().Info(stub.ID, c.query(ctx, "")); err != nil && !notFound(err) {
				return fmt.Errorf("read node %s: %w", stub.Name, err)
			}
			return nil
		})
	}
	err = reads.Wait()
	l.nodes, l.nodesIndex = map[string]*api.Node{}, meta.LastIndex
	for _, node := range nodes {
		if node != nil {
			l.nodes[node.ID] = node
		}
	}
	return err
}

// replace makes the view equal to a listing, and trusted again.
func (v *view) replace(l *listing) {
	if v.stale != nil {
		// Nomad may have come back with older indexes.
		for _, job := range v.jobs {
			job.evaluation = nil
		}
	}
	v.stale = nil
	if !maps.Equal(v.nodes, l.nodes) {
		v.noteNodes()
	}
	v.nodes = l.nodes
	v.history.resume(l)
	v.forgetEnded()
	v.replaceAllocations(l.allocs, l.others)
	for _, eval := range l.evaluations {
		v.putEvaluation(eval)
	}
	v.replaceJobs(l.jobs)
}

func (v *view) replaceAllocations(allocs []*Allocation, others []Holding) {
	listed := make(map[string]bool, len(allocs)+len(others))
	for _, h := range others {
		listed[h.AllocID] = true
		v.setHolding(h)
	}
	for _, alloc := range allocs {
		listed[alloc.ID] = true
		v.putAllocation(alloc)
	}
	for id := range v.holdings {
		if !listed[id] {
			v.dropHolding(id)
		}
	}
	for jobID, job := range v.jobs {
		for id, alloc := range job.allocs {
			if !listed[id] {
				v.touch(jobID).keepEnded(alloc)
			}
		}
	}
}

func (v *view) replaceJobs(jobs []Listed) {
	live := make(map[string]bool, len(jobs))
	for _, listed := range jobs {
		live[listed.ID] = !listed.Stopped
		if !listed.Stopped && !deref(v.jobs[listed.ID]).live {
			if job := v.touch(listed.ID); job != nil {
				job.live = true
			}
		}
	}
	for id, job := range v.jobs {
		if job.live && !live[id] {
			v.touch(id).live = false
		}
		if _, listed := live[id]; !listed && len(job.allocs)+len(job.ended) == 0 {
			delete(v.jobs, id)
		}
	}
}
