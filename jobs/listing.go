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
	listTimeout = time.Minute
	nodeReaders = 4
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
	nodes       map[string]*api.Node
	allocs      []*Allocation
	evaluations []*api.Evaluation
	jobs        []Listed

	nodesIndex, allocsIndex, jobsIndex uint64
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

func (c *Client) listAllocations(ctx context.Context, l *listing) error {
	q := c.query(ctx, api.AllNamespacesNamespace)
	q.Params = map[string]string{"resources": "true"}
	q.Filter = `DesiredStatus != "stop" or ClientStatus != "complete"`
	meta, err := c.nomad.Raw().Query("/v1/allocations", &l.allocs, q)
	if err != nil {
		return fmt.Errorf("list allocations: %w", err)
	}
	l.allocsIndex = meta.LastIndex
	return nil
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
		v.touched[capacityKey] = true
	}
	v.nodes = l.nodes
	v.replaceAllocations(l.allocs)
	for _, eval := range l.evaluations {
		v.putEvaluation(eval)
	}
	v.replaceJobs(l.jobs)
}

func (v *view) replaceAllocations(allocs []*Allocation) {
	listed := make(map[string]bool, len(allocs))
	for _, alloc := range allocs {
		listed[alloc.ID] = true
		v.putAllocation(alloc)
	}
	for id := range v.holdings {
		if !listed[id] {
			delete(v.holdings, id)
			v.touched[capacityKey] = true
		}
	}
	for jobID, job := range v.jobs {
		for id := range job.allocs {
			if !listed[id] {
				delete(v.touch(jobID).allocs, id)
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
		if _, listed := live[id]; !listed && len(job.allocs) == 0 {
			delete(v.jobs, id)
		}
	}
}
