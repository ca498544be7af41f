package admit

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"
	"github.com/redis/go-redis/v9"

	"github.com/usherq/usher/internal/admit/capacity"
	"github.com/usherq/usher/internal/admit/capacity/capacitytest"
	"github.com/usherq/usher/internal/admit/cycle"
	"github.com/usherq/usher/internal/authoring/plan"
	"github.com/usherq/usher/jobs"
	"github.com/usherq/usher/queue"
	"github.com/usherq/usher/stages"
	"github.com/usherq/usher/templates"
)

const patience = 30 * time.Second

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// rig is an Admitter on real Redis. Nomad, the planner and the engine are
// stood in for, so that thousands of admissions take a moment; the black-box
// tests have the real ones.
type rig struct {
	*Admitter
	t      testing.TB
	ctx    context.Context
	group  sync.WaitGroup
	leader *leader
	stop   func()

	mu      sync.Mutex
	cluster jobs.Cluster
	// told is set while the admitter has heard of every change to the cluster.
	told   atomic.Bool
	woken  func()
	leases map[string]*queue.Lease
	// plan, if set, can change a size or take its time.
	plan func(context.Context, stages.Request, *plan.Size)
}

func newRig(t testing.TB, client redis.UniversalClient, nodeMB ...int) *rig {
	ctx, cancel := context.WithCancel(context.Background())
	r := &rig{t: t, ctx: ctx, cluster: jobs.Cluster{Nodes: capacitytest.TestNodes(nodeMB...)}, leases: map[string]*queue.Lease{}, woken: func() {}}
	r.stop = func() { cancel(); r.group.Wait() }
	t.Cleanup(r.stop)
	prefix := "{" + rand.Text() + "}:"
	r.Admitter = must(New(Options{
		Queue: must(queue.New(queue.Options{Redis: client, Prefix: prefix, Lease: time.Minute})), Cluster: r, Planner: r,
		Templates: templates.NewStore(client, prefix), Redis: client, Prefix: prefix,
	}))
	r.group.Go(func() { r.queue.Run(ctx, nil) })
	r.group.Go(func() {
		r.queue.RunWorkers(ctx, func(ctx context.Context, lease *queue.Lease) {
			r.mu.Lock()
			r.leases[lease.Environment] = lease
			r.mu.Unlock()
			<-ctx.Done()
		})
	})
	r.push("app", "")
	return r
}

func (r *rig) push(name, blocks string) {
	must(r.templates.Push(r.ctx, templates.Source{Name: name, Files: map[string][]byte{"usher.hcl": fmt.Appendf(nil, `
		template %q {}
		input "memory" {
		  type    = number
		  default = 100
		}
		stage "box" "main" { memory = input.memory }
		%s`, name, blocks)}}, templates.PushOptions{}))
}

func (r *rig) Cluster() (jobs.Cluster, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return jobs.Cluster{Nodes: r.cluster.Nodes, Holdings: slices.Clone(r.cluster.Holdings)}, nil
}

func (r *rig) ReadCluster() (capacity.ClusterUpdate, error) {
	if r.told.Swap(true) {
		r.mu.Lock()
		defer r.mu.Unlock()
		return capacity.ClusterUpdate{Nodes: r.cluster.Nodes}, nil
	}
	cluster := must(r.Cluster())
	for i, h := range cluster.Holdings {
		cluster.Holdings[i].AllocID = cmp.Or(h.AllocID, h.JobID+h.NodeID)
	}
	return capacity.ClusterUpdate{Nodes: cluster.Nodes, Holdings: cluster.Holdings, Whole: true}, nil
}

func (r *rig) Namespace() string { return api.DefaultNamespace }

// API is never called, since the rig's nodes have no volumes.
func (r *rig) API() *api.Client { return nil }

func (r *rig) OnCapacity(wake func()) func() {
	r.change(func() { r.woken = wake })
	return func() {}
}

func (r *rig) change(edit func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	edit()
	r.told.Store(false)
	r.woken()
}

func memoryOf(inputs string) int {
	var bound struct{ Memory int }
	check(json.Unmarshal([]byte(inputs), &bound))
	return bound.Memory
}

func (r *rig) Size(ctx context.Context, _ *templates.Template, scope templates.Scope, request stages.Request) (plan.Size, error) {
	size := plan.Size{Stages: map[string][]jobs.Demand{"main": {{Group: "main", Count: 1, MemoryMB: memoryOf(string(scope.Inputs))}}}}
	if r.plan != nil {
		r.plan(ctx, request, &size)
	}
	return size, nil
}

func (r *rig) submit(template, owner string, memoryMB, priority int) string {
	resolved := must(r.templates.Resolve(r.ctx, template))
	inputs := must(resolved.Bind(map[string]json.RawMessage{"memory": fmt.Append(nil, memoryMB)}))
	request, _, err := r.queue.Submit(r.ctx, queue.Submission{Spec: specOf(resolved, inputs), Owner: owner, Priority: priority})
	check(err)
	return request.ID
}

func (r *rig) get(id string) queue.Request { return must(r.queue.Get(r.ctx, id)) }

func (r *rig) await(what string, condition func() bool) {
	r.t.Helper()
	for deadline := time.Now().Add(patience); !condition(); <-time.After(time.Millisecond) {
		if time.Now().After(deadline) {
			r.t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func (r *rig) awaitState(id, state string) {
	r.t.Helper()
	r.await("the request is "+state, func() bool { return r.get(id).State == state })
}

// run lets the Admitter run by itself. The other way is to call settle.
func (r *rig) run() { r.group.Go(func() { r.Run(r.ctx) }) }

// step runs one cycle with every size known, and reports whether it did anything.
func (r *rig) step() bool {
	if r.leader == nil {
		began := make(chan *queue.Admission)
		r.group.Go(func() {
			r.queue.LeadAdmission(r.ctx, func(ctx context.Context, admission *queue.Admission) {
				began <- admission
				<-ctx.Done()
			})
		})
		r.leader = newLeader(r.Admitter, <-began)
	}
	for sized := false; !sized; {
		r.census.Lock()
		v := must(r.leader.readView(r.ctx))
		r.census.Unlock()
		sized = !slices.ContainsFunc(v.Shapes, func(s cycle.Shape) bool {
			return !s.Barred && !v.BarsTemplate(s.Template, v.Templates[s.Template]) && !s.Size.Known
		})
		r.sizer.awaitWorkers()
	}
	return must(r.leader.runOnce(r.ctx)) == 0
}

// settle runs cycles, and does the engine's work, until nothing more happens.
// It returns the requests that were admitted, in order.
func (r *rig) settle() []string {
	var admitted []string
	for {
		acted := r.step()
		started, worked := r.work()
		admitted = append(admitted, started...)
		if !acted && !worked {
			return admitted
		}
	}
}

// work finishes the environments that are starting or stopping.
func (r *rig) work() (started []string, worked bool) {
	for _, e := range must(r.queue.Environments(r.ctx)) {
		if e.State == queue.Stopping {
			r.remove(e.ID)
		} else if e.Building {
			r.build(e)
			started = append(started, e.Request)
		} else {
			continue
		}
		worked = true
	}
	return started, worked
}

func (r *rig) lease(environment string) (lease *queue.Lease) {
	r.await("the environment is leased", func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		lease = r.leases[environment]
		return lease != nil
	})
	must(lease.Read(r.ctx))
	return lease
}

// free gives each node's free memory.
func (r *rig) free() map[string]int {
	cluster, free := must(r.Cluster()), map[string]int{}
	for _, n := range cluster.Nodes {
		free[n.ID] = int(n.NodeResources.Memory.MemoryMB)
	}
	for _, h := range cluster.Holdings {
		free[h.NodeID] -= h.MemoryMB
	}
	return free
}

// build places an environment on the fullest node that it is not steered from.
func (r *rig) build(e queue.Environment) {
	_, avoid, err := capacity.DecodeNeeds(e.Needs)
	check(err)
	best, least, need, free := "", 0, memoryOf(e.Inputs), r.free()
	for _, n := range r.cluster.Nodes {
		cost := free[n.ID]
		if slices.Contains(avoid, n.ID) {
			cost += 1 << 20
		}
		if free[n.ID] >= need && (best == "" || cost < least) {
			best, least = n.ID, cost
		}
	}
	if best == "" {
		r.t.Fatalf("admitted %d MB with only %v free", need, free)
	}
	r.change(func() {
		r.cluster.Holdings = append(r.cluster.Holdings, jobs.Holding{JobID: capacitytest.JobOf(e.ID), Group: "main", NodeID: best, MemoryMB: need})
	})
	// The admitter may dismiss a member between the read and the commit. The engine then reads again too.
	for err = queue.ErrStale; errors.Is(err, queue.ErrStale); {
		err = r.lease(e.ID).Commit(r.ctx, queue.Progress{State: queue.Claimed, Warm: e.Request == "", Complete: true, Max: time.Hour})
	}
	check(err)
}

func (r *rig) remove(environment string) {
	r.change(func() {
		r.cluster.Holdings = slices.DeleteFunc(r.cluster.Holdings, func(h jobs.Holding) bool { return h.JobID == capacitytest.JobOf(environment) })
	})
	check(r.lease(environment).Finish(r.ctx))
}

func (r *rig) release(id string) {
	if environment := must(r.queue.Release(r.ctx, id, queue.ReleaseOptions{})).Environment; environment != "" {
		r.remove(environment)
	}
}
