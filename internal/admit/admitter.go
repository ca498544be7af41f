package admit

import (
	"context"
	"errors"
	"log/slog"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/redis/go-redis/v9"

	"github.com/usherq/usher/internal/plan"
	"github.com/usherq/usher/internal/wait"
	"github.com/usherq/usher/jobs"
	"github.com/usherq/usher/queue"
	"github.com/usherq/usher/stages"
	"github.com/usherq/usher/templates"
)

// Cluster is the part of jobs.Client that admission uses.
type Cluster interface {
	Cluster() (jobs.Cluster, error)
	OnCapacity(wake func()) (cancel func())
}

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
	// Redis and Prefix say where the pools' windows are kept.
	Redis  redis.UniversalClient
	Prefix string
	Logger *slog.Logger
}

// Admitter admits requests while its replica holds the role, and answers
// questions about capacity on any replica.
type Admitter struct {
	queue     *queue.Queue
	cluster   Cluster
	templates *templates.Store
	planner   Planner
	redis     redis.UniversalClient
	prefix    string
	log       *slog.Logger

	sizer *sizer
	// footprints holds stored needs, decoded; most environments share a few.
	footprints *lru.Cache[footprintKey, footprint]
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
	footprints, err := lru.New[footprintKey, footprint](mostSizes)
	if err != nil {
		return nil, err
	}
	a := &Admitter{
		queue: options.Queue, cluster: options.Cluster, templates: options.Templates, planner: options.Planner,
		redis: options.Redis, prefix: options.Prefix, log: options.Logger, footprints: footprints, wake: wait.NewSignal(),
	}
	a.sizer, err = newSizer(a.measure, a.wake.Send)
	return a, err
}

// Run admits whenever this replica holds the admitter's role, until ctx ends.
func (a *Admitter) Run(ctx context.Context) {
	a.queue.LeadAdmission(ctx, func(ctx context.Context, admission *queue.Admission) {
		defer a.cluster.OnCapacity(a.wake.Send)()
		t := newTerm(a, admission)
		var group sync.WaitGroup
		group.Go(func() { t.keeper.run(ctx) })
		group.Go(func() { t.estimator.run(ctx) })
		t.run(ctx)
		group.Wait()
		a.sizer.wait()
	})
}

// Invalidate forgets every size. Call it when something has changed that a
// module's plan may depend on.
func (a *Admitter) Invalidate() {
	a.sizer.forget()
	a.wake.Send()
}
