package admit

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/hashicorp/nomad/api"
	"github.com/redis/go-redis/v9"

	"github.com/usherq/usher/internal/admit/capacity"
	"github.com/usherq/usher/internal/authoring/plan"
	"github.com/usherq/usher/internal/base/backstage"
	"github.com/usherq/usher/internal/base/wait"
	"github.com/usherq/usher/internal/kinds/volume"
	"github.com/usherq/usher/jobs"
	"github.com/usherq/usher/queue"
	"github.com/usherq/usher/stages"
	"github.com/usherq/usher/templates"
)

// Cluster is what admission uses of Nomad.
type Cluster interface {
	// ReadCluster is called by one goroutine at a time.
	ReadCluster() (capacity.ClusterUpdate, error)
	OnCapacity(wake func()) (cancel func())
	API() *api.Client
	Namespace() string
}

// Connect gives a client the interface of a Cluster.
func Connect(client *jobs.Client) Cluster {
	return connected{client, backstage.FollowCluster(client).(func() (capacity.ClusterUpdate, error))}
}

type connected struct {
	*jobs.Client
	read func() (capacity.ClusterUpdate, error)
}

func (c connected) ReadCluster() (capacity.ClusterUpdate, error) { return c.read() }

// list is the waiting list as only admission may read it.
type list = backstage.List[queue.Settings, queue.Head, queue.Waiter, queue.Environment, *queue.Admission]

// Planner is the part of plan.Planner that admission uses.
type Planner interface {
	Size(context.Context, *templates.Template, templates.Scope, stages.Request) (plan.Size, error)
}

// Options configures an Admitter. All but Logger are required.
type Options struct {
	Queue     *queue.Queue
	Cluster   Cluster
	Templates *templates.Store
	Planner   Planner
	// Redis and Prefix say where the pools' windows and the volumes' records are kept.
	Redis  redis.UniversalClient
	Prefix string
	Logger *slog.Logger
}

// Admitter admits requests while its replica holds the role, and answers
// questions about capacity on any replica.
type Admitter struct {
	queue     *queue.Queue
	list      list
	teams     backstage.Teams
	cluster   Cluster
	templates *templates.Store
	planner   Planner
	redis     redis.UniversalClient
	prefix    string
	log       *slog.Logger

	census  *census
	sizer   *sizer
	mounts  *mountReader
	volumes *volume.Store
	// footprints holds stored needs, decoded; most environments share a few.
	footprints *lru.Cache[footprintKey, capacity.Footprint]
	wake       wait.Signal
}

// New returns an Admitter without calling anything.
func New(options Options) (*Admitter, error) {
	if options.Queue == nil || options.Cluster == nil || options.Templates == nil || options.Planner == nil || options.Redis == nil {
		return nil, errors.New("the admitter needs a queue, a cluster, templates, a planner and Redis")
	}
	if options.Logger == nil {
		options.Logger = slog.New(slog.DiscardHandler)
	}
	footprints, err := lru.New[footprintKey, capacity.Footprint](mostSizes)
	if err != nil {
		return nil, err
	}
	a := &Admitter{
		queue: options.Queue, cluster: options.Cluster, templates: options.Templates, planner: options.Planner,
		redis: options.Redis, prefix: options.Prefix, log: options.Logger, footprints: footprints, wake: wait.NewSignal(),
	}
	a.list, a.teams = backstage.ListOf(a.queue).(list), backstage.TeamsOf(a.queue)
	a.census = &census{Model: capacity.NewModel(), environments: a.list.FollowEnvironments(), outdated: true}
	a.volumes = volume.NewStore(a.redis, a.prefix)
	a.mounts = &mountReader{read: a.readAllocation}
	a.sizer, err = newSizer(a.measure, a.wake.Send)
	return a, err
}

// Run admits whenever this replica holds the admitter's role, until ctx ends.
func (a *Admitter) Run(ctx context.Context) {
	a.queue.LeadAdmission(ctx, func(ctx context.Context, admission *queue.Admission) {
		l := newLeader(a, admission)
		defer a.cluster.OnCapacity(l.capacityChanged.Send)()
		var group sync.WaitGroup
		group.Go(func() { l.poolKeeper.run(ctx) })
		group.Go(func() { l.estimator.run(ctx) })
		group.Go(func() { l.reporter.run(ctx) })
		group.Go(func() { l.keepReportingDemand(ctx) })
		l.run(ctx)
		group.Wait()
		a.sizer.awaitWorkers()
	})
}

// Invalidate forgets every size. Call it when something has changed that a
// module's plan may depend on.
func (a *Admitter) Invalidate() {
	a.sizer.forgetAll()
	a.wake.Send()
}

// Turn is a time as the leader in which the caller, not a timer, says when to
// act. The simulation uses it in place of Run.
type Turn struct{ leader *leader }

// BeginTurn takes an admission from Queue.LeadAdmission.
func (a *Admitter) BeginTurn(admission *queue.Admission) Turn { return Turn{newLeader(a, admission)} }

// ReadPools learns which pools are wanted.
func (t Turn) ReadPools(ctx context.Context) error { return t.leader.poolKeeper.runOnce(ctx) }

// Report publishes how the teams stand.
func (t Turn) Report(ctx context.Context) error { return t.leader.reporter.runOnce(ctx) }

// Cycle runs one cycle, and returns how long the next can wait.
func (t Turn) Cycle(ctx context.Context) (time.Duration, error) {
	pause, err := t.leader.runOnce(ctx)
	if pause > 0 {
		clear(t.leader.refused)
	}
	return pause, err
}

// repeat does some work until ctx ends, and pauses in between for at least so long.
func (a *Admitter) repeat(ctx context.Context, what string, least time.Duration, work func(context.Context) error) {
	for ctx.Err() == nil {
		began := time.Now()
		if err := work(ctx); err != nil && ctx.Err() == nil {
			a.log.Debug(what, "error", err)
		}
		wait.For(ctx, pauseAfter(began, least))
	}
}
