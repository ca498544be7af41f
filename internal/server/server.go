// Package server joins Usher's parts into one replica, and runs it.
package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/usherq/usher/internal/base/wait"
	"github.com/usherq/usher/internal/server/doctor"
	"github.com/usherq/usher/internal/serving/api"
	"github.com/usherq/usher/internal/serving/limits"
	"github.com/usherq/usher/internal/store/redisconn"
	"github.com/usherq/usher/queue"
)

const (
	// listingTimeout is how long a new replica's first calls wait for it to know the cluster.
	listingTimeout = 5 * time.Second
	// shutdownTimeout is how long calls in flight get to finish.
	shutdownTimeout = 5 * time.Second
)

// Server is one replica. It keeps nothing that another would need.
type Server struct {
	options  Options
	log      *slog.Logger
	prefix   string
	redis    redis.UniversalClient
	limiter  *limits.Limiter
	listener net.Listener

	parts
	// services run from the start of Run until its end.
	services []func(context.Context)
}

// New listens, and makes every part. It needs no other server to be up.
func New(ctx context.Context, options Options) (_ *Server, err error) {
	s := &Server{options: options, log: options.Logger}
	if s.prefix, err = Prefix(options.Installation); err != nil {
		return nil, err
	}
	redisconn.LogTo(s.log)
	if s.redis, err = redisconn.Open(options.Redis); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			s.close()
		}
	}()
	if s.listener, err = s.listen(ctx); err != nil {
		return nil, err
	}
	for _, wire := range []func(context.Context) error{
		s.wireStores, s.wireKept, s.wireAccess, s.wireCluster, s.wireGateway, s.wireKinds, s.wireEngine, s.wireManticore, s.wireAPI,
	} {
		if err := wire(ctx); err != nil {
			return nil, err
		}
	}
	return s, nil
}

// Run serves until ctx ends, then hands its work over and lets calls finish.
func (s *Server) Run(ctx context.Context) error {
	defer s.close()
	if err := s.queue.Ping(ctx); errors.Is(err, queue.ErrFormat) {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	var services sync.WaitGroup
	defer services.Wait()
	defer cancel()
	for _, service := range s.services {
		services.Go(func() { service(ctx) })
	}
	services.Go(func() { s.examineRedis(ctx) })
	s.awaitCluster(ctx)

	handler := api.New(s.api)
	services.Go(func() { handler.RunSchedules(ctx) })
	services.Go(func() { handler.RunRollouts(ctx) })
	web := s.limiter.Server(s.withConsole(handler))
	web.ErrorLog = slog.NewLogLogger(s.log.Handler(), slog.LevelDebug)
	web.RegisterOnShutdown(handler.Drain)
	failed := make(chan error, 1)
	go func() { failed <- web.Serve(s.listener) }()
	s.log.Info("serving", "url", s.URL(), "installation", s.options.Installation, "redis", redisconn.Redact(s.options.Redis), "version", s.options.Version)

	select {
	case err := <-failed:
		return fmt.Errorf("serve the API: %w", err)
	case <-ctx.Done():
	}
	s.log.Info("handing over")
	parting, stop := context.WithTimeout(context.WithoutCancel(ctx), shutdownTimeout)
	defer stop()
	if web.Shutdown(parting) != nil {
		return web.Close()
	}
	return nil
}

// awaitCluster waits for the first listing of a Nomad that answers. Without it, a replica that has
// just joined a load balancer would refuse logs, exec and capacity as it does in an outage.
func (s *Server) awaitCluster(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, listingTimeout)
	defer cancel()
	changed := wait.NewSignal()
	defer s.jobs.OnCapacity(changed.Send)()
	if s.jobs.Ping(ctx) != nil {
		return
	}
	for {
		if _, err := s.jobs.Cluster(); err == nil || !wait.Or(ctx, listingTimeout, changed) {
			return
		}
	}
}

// examineRedis warns of settings under which Redis can lose what it acknowledged.
func (s *Server) examineRedis(ctx context.Context) {
	for _, finding := range doctor.ExamineRedis(ctx, s.api.Doctor) {
		if finding.Level != doctor.OK && ctx.Err() == nil {
			s.log.Warn(finding.Detail, "check", finding.Check, "advice", finding.Advice)
		}
	}
}

func (s *Server) close() {
	if s.listener != nil {
		_ = s.listener.Close() // Serve may have closed it already
	}
	if s.gateway != nil {
		s.gateway.Close()
	}
	if s.api.Audit != nil {
		s.api.Audit.Close()
	}
	_ = s.redis.Close()
}
