package sim

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing/synctest"
	"time"

	"github.com/usherq/usher/internal/admit"
	"github.com/usherq/usher/internal/authoring/plan"
	"github.com/usherq/usher/internal/base/backstage"
	"github.com/usherq/usher/internal/engine"
	"github.com/usherq/usher/internal/engine/collect"
	"github.com/usherq/usher/internal/engine/decide"
	"github.com/usherq/usher/internal/kinds/volume"
	"github.com/usherq/usher/internal/workload"
	"github.com/usherq/usher/queue"
	"github.com/usherq/usher/stages"
	"github.com/usherq/usher/templates"
)

const leaseTime = 8 * time.Second

// replica is one Usher. It takes and renews its leases in goroutines of its own, as a
// real one does, but at instants at which nothing else happens.
type replica struct {
	name string
	w    *world
	ctx  context.Context // for the steps that the simulation takes for it
	end  context.CancelFunc

	view      *view
	queue     *queue.Queue
	workloads *workload.Runner
	admitter  *admit.Admitter
	engine    *engine.Engine
	volumes   *volume.Keeper

	noRedis  atomic.Bool
	frozen   bool
	deaf     bool // Nomad's events are held back
	lastAway time.Time

	mu       sync.Mutex
	taken    []*worker // since the simulation last looked
	turn     *admit.Turn
	turnOver context.Context
	sizing   []sizing // the admitter's plans, each waiting for its turn

	workers []*worker
	cycleAt time.Time
}

// worker is the simulation's hold on a runner.
type worker struct {
	*engine.Runner
	lease  *queue.Lease
	leased context.Context
	woken  atomic.Bool
	due    time.Time
	// decided is set between a commit and its effects.
	decided bool
	calls   []decide.Call
	answers []decide.Answer
	// lastRound lets a runner that was frozen go on once, before it notices that its lease is gone.
	lastRound bool
}

func (w *world) startReplica() *replica {
	w.started++
	r := &replica{name: fmt.Sprint("replica", w.started), w: w, view: newView(w.cluster)}
	ctx, end := context.WithCancel(context.Background())
	r.ctx, r.end = context.WithValue(ctx, callerKey{}, caller{r, true}), end
	r.view.write = func(what, job string) error { return w.noteWrite(r, what, job) }
	r.queue = must(queue.New(queue.Options{Redis: w.redis, Prefix: prefix, Lease: leaseTime}))
	r.workloads = workload.New(workload.Options{Jobs: r.view, Health: checks{r.view}, Installation: "sim"})
	r.admitter = must(admit.New(admit.Options{
		Queue: r.queue, Cluster: r.view, Templates: w.templates, Redis: w.redis, Prefix: prefix,
		Planner: gatedPlanner{r, plan.New(plan.Options{Kinds: w.kinds, Jobs: r.view})},
	}))
	r.volumes = r.newKeeper()
	store := w.store()
	r.engine = engine.New(engine.Options{
		Queue: r.queue, Templates: w.templates, Kinds: r.volumes.Guard(w.kinds), Workloads: r.workloads, Jobs: r.view,
		Room: r.admitter, Outages: r, Steer: admit.Steer, Installation: "sim", Address: "http://" + r.name,
		ReadOnly: func(kind string) bool { return kind == "app" && w.appOnlyReads },
		Store:    store, Collector: collect.New(disks{r.view}, store, collect.Defaults),
	})

	own := context.WithValue(ctx, callerKey{}, caller{r, false})
	for i, keep := range []func(){func() { r.queue.RunWorkers(own, r.hold) }, func() { r.queue.LeadAdmission(own, r.lead) }} {
		offset := time.Duration(2*w.started+i) * time.Microsecond
		w.goroutines.Go(func() {
			time.Sleep(offset)
			keep()
		})
	}
	w.replicas = append(w.replicas, r)
	return r
}

func (r *replica) hold(ctx context.Context, lease *queue.Lease) {
	r.mu.Lock()
	r.taken = append(r.taken, &worker{lease: lease, leased: ctx})
	r.mu.Unlock()
	<-ctx.Done()
}

func (r *replica) lead(ctx context.Context, admission *queue.Admission) {
	r.mu.Lock()
	r.turn, r.turnOver = new(r.admitter.BeginTurn(admission)), ctx
	r.mu.Unlock()
	<-ctx.Done()
}

func (r *replica) leads() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.turn != nil && r.turnOver.Err() == nil
}

// stop ends the replica. One that crashes cannot hand anything over.
func (r *replica) stop(crash bool) {
	r.noRedis.Store(crash || r.noRedis.Load())
	r.end()
	synctest.Wait()
	r.w.replicas = slices.DeleteFunc(r.w.replicas, func(other *replica) bool { return other == r })
}

func (r *replica) Away() bool       { return r.view.cut || r.noRedis.Load() }
func (r *replica) ConsulAway() bool { return r.view.consulDown }

func (r *replica) LastAway() time.Time {
	if r.Away() || r.ConsulAway() {
		r.lastAway = time.Now()
	}
	return r.lastAway
}

// gatedPlanner holds each plan that the admitter makes in the background until the
// simulation takes it as a step.
type gatedPlanner struct {
	r *replica
	*plan.Planner
}

func (p gatedPlanner) Size(ctx context.Context, template *templates.Template, scope templates.Scope, request stages.Request) (plan.Size, error) {
	if ctx.Value(ungatedKey{}) != nil {
		return p.Planner.Size(ctx, template, scope, request)
	}
	gate := sizing{key: fmt.Sprint(request.ID, template.Name, string(scope.Inputs)), open: make(chan struct{})}
	p.r.mu.Lock()
	p.r.sizing = append(p.r.sizing, gate)
	p.r.mu.Unlock()
	select {
	case <-gate.open:
		return p.Planner.Size(ctx, template, scope, request)
	case <-ctx.Done():
		return plan.Size{}, ctx.Err()
	}
}

type sizing struct {
	key  string
	open chan struct{}
}

// steps lists what the replica could do now.
func (r *replica) steps() (steps []func()) {
	if r.frozen {
		return nil
	}
	r.adoptLeases()
	if r.view.behind() && !r.deaf {
		steps = append(steps, r.view.hear)
	}
	if r.leads() && !time.Now().Before(r.cycleAt) {
		steps = append(steps, r.cycle)
	}
	r.mu.Lock()
	if len(r.sizing) > 0 {
		steps = append(steps, r.size)
	}
	r.mu.Unlock()
	for _, k := range r.workers {
		steps = append(steps, r.stepsOf(k)...)
	}
	return steps
}

func (r *replica) adoptLeases() {
	r.mu.Lock()
	taken := r.taken
	r.taken = nil
	r.mu.Unlock()
	r.workers = slices.DeleteFunc(r.workers, func(k *worker) bool { return k.Runner == nil || k.leased.Err() != nil && !k.lastRound })
	slices.SortFunc(taken, func(a, b *worker) int { return strings.Compare(a.lease.Environment, b.lease.Environment) })
	for _, k := range taken {
		if k.leased.Err() != nil {
			continue
		}
		r.w.say("%s takes environment %s", r.name, k.lease.Environment)
		k.Runner, r.w.holders[k.lease.Environment] = r.engine.NewRunner(k.lease), k
		r.workloads.Watch(k.lease.Environment, func() { k.woken.Store(true) })
		r.workers = append(r.workers, k)
	}
}

func (r *replica) stepsOf(k *worker) (steps []func()) {
	if len(k.calls) > 0 && !k.lastRound {
		steps = append(steps, func() {
			call := k.calls[0]
			k.calls = k.calls[1:]
			r.w.acting = k
			k.answers = append(k.answers, r.engine.Call(r.ctx, k.lease.Environment, call))
		})
	}
	switch {
	case k.decided:
		steps = append(steps, func() { r.act(k) })
	case k.woken.Load() || len(k.answers) > 0 || len(k.lease.Wake) > 0 || !time.Now().Before(k.due):
		steps = append(steps, func() { r.decide(k) })
	}
	return steps
}

func (r *replica) decide(k *worker) {
	k.woken.Store(false)
	for _, answer := range k.answers {
		k.Deliver(answer)
	}
	if k.answers = nil; len(k.lease.Wake) > 0 {
		<-k.lease.Wake
		k.Reread()
	}
	r.w.acting, k.decided = k, true
	r.retireOn(k.DecideAndCommit(r.ctx), k)
}

func (r *replica) act(k *worker) {
	r.w.acting = k
	err := k.Act(r.ctx, func(call decide.Call) { k.calls = append(k.calls, call) })
	k.decided, k.lastRound, k.due = false, false, time.Now().Add(k.Rest())
	r.retireOn(err, k)
}

func (r *replica) retireOn(err error, k *worker) {
	if err == nil {
		return
	}
	if k.Runner = nil; !errors.Is(err, engine.ErrGone) && !errors.Is(err, queue.ErrLeaseLost) && !errors.Is(err, queue.ErrNotFound) {
		r.w.violate("the runner of %s stopped: %v", k.lease.Environment, err)
	}
}

func (r *replica) cycle() {
	rest, err := r.turn.Cycle(r.ctx)
	if r.cycleAt = time.Now(); rest > 0 || err != nil {
		r.cycleAt = r.cycleAt.Add(2 * time.Second)
	}
	synctest.Wait()
}

// size lets one of the admitter's plans be made.
func (r *replica) size() {
	r.mu.Lock()
	slices.SortFunc(r.sizing, func(a, b sizing) int { return strings.Compare(a.key, b.key) })
	close(r.sizing[0].open)
	r.sizing, r.cycleAt = r.sizing[1:], time.Now()
	r.mu.Unlock()
	synctest.Wait()
}

// tick is what a replica does on timers, each second.
func (r *replica) tick(second int) {
	if r.frozen {
		return
	}
	_ = backstage.Tick(r.ctx, r.queue, r.Away()) // A tick that is lost is made up for by the next.
	r.tendVolumes()
	if second%30 == 0 && !r.view.cut && !r.view.behind() {
		r.view.list()
	}
	if !r.leads() {
		return
	}
	_ = r.turn.Report(r.ctx)
	if r.w.pooled && second%5 == 0 {
		_ = r.turn.ReadPools(r.ctx)
	}
	if second%10 == 0 {
		r.w.acting = nil
		_, _ = r.engine.Sweep(r.ctx)
	}
}
