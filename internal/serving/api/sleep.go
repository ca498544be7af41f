package api

import (
	"context"
	"errors"
	"net/http"

	"github.com/usherq/usher/internal/base/backstage"
	"github.com/usherq/usher/internal/wire"
	"github.com/usherq/usher/queue"
)

func (s *Server) sleepRoutes() {
	handle(s, Route{Method: http.MethodPost, Path: "/job/{id}/sleep", Access: AnyCaller,
		ID: "sleep-request", Summary: "Stop a request's jobs, and keep all else of it"}, s.sleep)
	handle(s, Route{Method: http.MethodPost, Path: "/job/{id}/wake", Access: AnyCaller,
		ID: "wake-request", Summary: "Put a request that is asleep on the waiting list"}, s.wake)
}

type sleepInput struct {
	RequestRef
	Patience
	StateGuard
}

func (s *Server) sleep(ctx context.Context, in *sleepInput) (*reply[wire.Request], error) {
	isOver := func(r queue.Request) bool { return r.State != queue.Stopping }
	return s.actAndAwait(ctx, in, isOver, func(ctx context.Context, id string) error {
		return backstage.SleepOf(s.Queue).Sleep(ctx, id, doneBy(ctx, "put to sleep"))
	})
}

func (s *Server) wake(ctx context.Context, in *sleepInput) (*reply[wire.Request], error) {
	return s.actAndAwait(ctx, in, settled, func(ctx context.Context, id string) error {
		return backstage.SleepOf(s.Queue).Wake(ctx, id, doneBy(ctx, "woken"))
	})
}

func (s *Server) actAndAwait(ctx context.Context, in *sleepInput, done func(queue.Request) bool, action func(context.Context, string) error) (*reply[wire.Request], error) {
	wait, err := in.patience()
	if err != nil {
		return nil, err
	}
	return s.act(ctx, in.RequestRef, func(ctx context.Context, id string) (queue.Request, error) {
		if err := action(in.guarded(ctx), id); err != nil {
			return queue.Request{}, err
		}
		r, err := s.Queue.Get(ctx, id)
		if err != nil {
			return r, err
		}
		return s.await(ctx, r, wait, done), nil
	})
}

// resubmit changes the live request of a name. That also says that it is wanted now, so it is woken: first, so that
// the change can be rolled back, unless it has failed to wake as it is.
func (s *Server) resubmit(ctx context.Context, r *queue.Request, options queue.ChangeOptions, lease backstage.Lease) (queue.Request, string, error) {
	sleeper, dormant := backstage.SleepOf(s.Queue), backstage.DormancyOf(r).Environment != ""
	wake := func() error { return sleeper.Wake(ctx, r.ID, doneBy(ctx, "woken")) }
	var err error
	if lease.Renew {
		err = sleeper.Renew(ctx, r.ID)
	}
	if err == nil && dormant && r.Failure == nil {
		err = wake()
	}
	if err != nil && !errors.Is(err, queue.ErrConflict) { // If it has just ended, Change says so.
		return *r, "", err
	}
	changed, id, err := s.Queue.Change(ctx, r.ID, options)
	if err != nil || backstage.DormancyOf(&changed).Environment == "" {
		return changed, id, err
	}
	if err = wake(); err == nil {
		changed, err = s.Queue.Get(ctx, r.ID)
	}
	return changed, id, err
}
