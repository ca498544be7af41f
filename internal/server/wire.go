package server

import (
	"cmp"
	"context"

	"github.com/usherq/usher/health"
	"github.com/usherq/usher/internal/access/keyring"
	"github.com/usherq/usher/internal/admit"
	"github.com/usherq/usher/internal/authoring/plan"
	"github.com/usherq/usher/internal/base/backstage"
	"github.com/usherq/usher/internal/engine"
	"github.com/usherq/usher/internal/engine/collect"
	"github.com/usherq/usher/internal/kinds"
	"github.com/usherq/usher/internal/kinds/volume"
	"github.com/usherq/usher/internal/registry"
	"github.com/usherq/usher/internal/registry/mirror"
	"github.com/usherq/usher/internal/rollout"
	"github.com/usherq/usher/internal/schedule"
	"github.com/usherq/usher/internal/server/doctor"
	"github.com/usherq/usher/internal/serving/api"
	"github.com/usherq/usher/internal/serving/gateway"
	"github.com/usherq/usher/internal/serving/metrics"
	"github.com/usherq/usher/internal/serving/trend"
	"github.com/usherq/usher/internal/serving/webhook"
	"github.com/usherq/usher/internal/workload"
	"github.com/usherq/usher/jobs"
	"github.com/usherq/usher/queue"
	"github.com/usherq/usher/stages"
	"github.com/usherq/usher/templates"
)

// parts holds what one step of the wiring makes for the next.
type parts struct {
	queue     *queue.Queue
	templates *templates.Store
	registry  *registry.Store
	nodes     *registry.Nodes
	ring      *keyring.Ring

	jobs    *jobs.Client
	health  *health.Watcher
	outages *outages
	memory  *memoryWatch
	duties  *duties

	gateway  *gateway.Gateway
	kinds    *kinds.Catalog
	planner  *plan.Planner
	admitter *admit.Admitter
	engine   *engine.Engine
	api      api.Options
}

func (s *Server) run(services ...func(context.Context)) { s.services = append(s.services, services...) }

// wireStores makes what lives in Redis.
func (s *Server) wireStores(context.Context) (err error) {
	s.queue, err = queue.New(queue.Options{
		Redis: s.redis, Prefix: s.prefix, Lease: s.options.Lease, Replicas: s.options.RedisReplicas, Logger: s.log,
	})
	s.templates = templates.NewStore(s.redis, s.prefix)
	s.ring = keyring.New(s.redis, s.prefix)
	s.registry = registry.NewStore(s.redis, s.prefix)
	s.nodes = registry.NewNodes(s.registry)
	s.outages = newOutages(s.log)
	s.duties = newDuties(s.redis, s.prefix, s.outages, s.log)
	s.api.Doctor = doctor.Options{Redis: s.redis, Prefix: s.prefix, Replicas: s.options.RedisReplicas}
	s.memory = &memoryWatch{redis: s.api.Doctor, log: s.log}
	s.run(
		s.duties.run, s.memory.run,
		func(ctx context.Context) { s.queue.Run(ctx, s.outages.Away) },
		func(ctx context.Context) { s.registry.Run(ctx, s.log) },
	)
	return err
}

// wireCluster makes the shared watches on Nomad and Consul.
func (s *Server) wireCluster(context.Context) (err error) {
	if s.jobs, err = jobs.New(jobs.Options{Logger: s.log}); err != nil {
		return err
	}
	if s.health, err = health.New(health.Options{Nomad: s.jobs.API(), Logger: s.log}); err != nil {
		return err
	}
	s.run(s.jobs.Run, s.health.Run)
	s.api.Nomad = backstage.NomadOf(s.jobs)
	s.duties.add(func(ctx context.Context) {
		mirror.Run(ctx, mirror.Options{Store: s.registry, Queue: s.queue, Nomad: s.jobs, Logger: s.log})
	})
	s.api.Dependencies = []api.Dependency{
		{Name: redisServer, Ping: s.queue.Ping, Warning: s.memory.warning},
		{Name: nomadServer, Ping: s.jobs.Ping, Optional: true},
		{Name: consulServer, Ping: s.health.Ping, Optional: true},
	}
	for _, server := range s.api.Dependencies {
		s.run(func(ctx context.Context) { s.outages.probe(ctx, server) })
	}
	return nil
}

func (s *Server) wireKinds(ctx context.Context) error {
	allowed, err := kinds.ParseHosts(s.options.HTTPAllow)
	if err != nil {
		return err
	}
	s.api.Volumes = volume.New(volume.Options{
		Store: volume.NewStore(s.redis, s.prefix), Queue: s.queue, Nomad: volume.Connect(s.jobs), Logger: s.log,
	})
	s.kinds, err = kinds.New(ctx, kinds.Options{
		Redis: s.redis, Prefix: s.prefix,
		BuiltIn: []stages.Module{
			kinds.Job{Jobs: s.jobs, Nodes: s.nodes},
			kinds.Approval{},
			kinds.HTTP{Allow: allowed},
			s.gateway.Kind(),
			kinds.Secret{},
			kinds.Shared{Queue: s.queue},
			s.api.Volumes,
		},
		KeyID: func(ctx context.Context) (string, error) {
			key, err := s.ring.Current(ctx)
			return key.ID, err
		},
		WaitingList: kinds.Summary(s.queue),
	})
	s.planner = plan.New(plan.Options{Kinds: s.kinds, Jobs: s.jobs, Files: s.jobs})
	return err
}

func (s *Server) wireEngine(context.Context) (err error) {
	s.admitter, err = admit.New(admit.Options{
		Queue: s.queue, Cluster: admit.Connect(s.jobs), Templates: s.templates, Planner: s.planner,
		Redis: s.redis, Prefix: s.prefix, Logger: s.log,
	})
	if err != nil {
		return err
	}
	s.api.Volumes.Planner = s.admitter
	s.engine = engine.New(engine.Options{
		Queue: s.queue, Templates: s.templates, Kinds: s.api.Volumes.Guard(s.kinds), Jobs: s.jobs,
		Workloads: workload.New(workload.Options{Jobs: workload.Connect(s.jobs), Health: s.health, Installation: s.options.Installation}),
		Room:      s.admitter, Steer: admit.Steer, ReadOnly: kinds.ReadOnly, Outages: s.outages,
		Store: s.api.Store, Collector: collect.New(collect.Connect(s.jobs.API()), s.api.Store, s.options.Kept),
		Installation: s.options.Installation, Address: cmp.Or(s.options.Advertise, s.URL()),
		Sizes: s.options.Sizes, SweepEvery: s.options.SweepEvery, Logger: s.log,
	})
	s.duties.add(s.admitter.Run, s.engine.Run, s.api.Volumes.Run)
	s.run(func(ctx context.Context) { s.nodes.Run(ctx, s.admitter.Invalidate) })
	return nil
}

func (s *Server) wireAPI(context.Context) error {
	hooks := webhook.New(webhook.Options{Redis: s.redis, Prefix: s.prefix, Queue: s.queue, Logger: s.log})
	figures := metrics.New(metrics.Options{Queue: s.queue, Templates: s.templates.Names, Logger: s.log})
	figures.Registry.MustRegister(s.outages, s.memory, storeGauge(s.api.Store))
	s.api.Schedules = schedule.NewStore(s.queue)
	s.api.Rollouts = rollout.NewStore(s.queue)
	s.api.Trend = trend.New(s.redis, s.prefix, s.queue)
	s.run(hooks.Run, figures.Run, func(ctx context.Context) { s.api.Trend.Run(ctx, s.log) })

	s.api.Logger, s.api.Version, s.api.Planner = s.log, s.options.Version, s.planner
	s.api.Queue, s.api.Templates, s.api.Kinds, s.api.Registry = s.queue, s.templates, s.kinds, s.registry
	s.api.Webhooks, s.api.Metrics, s.api.Ring, s.api.Admitter = hooks, figures.Registry, s.ring, s.admitter
	s.api.Engine, s.api.StoodDown = s.engine, s.duties.stoodDown.Load
	return nil
}
