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
		if err := action(ctx, id); err != nil {
			return queue.Request{}, err
		}
		r, err := s.Queue.Get(ctx, id)
		if err != nil {
			return r, err
		}
		return s.await(ctx, r, wait, done), nil
	})
}

// resubmit changes the live request of a name. That also says that it is wanted now, so it is woken.
func (s *Server) resubmit(ctx context.Context, id string, options queue.ChangeOptions, lease backstage.Lease) (queue.Request, string, error) {
	sleeper := backstage.SleepOf(s.Queue)
	if lease.Renew {
		if err := sleeper.Renew(ctx, id); err != nil && !errors.Is(err, queue.ErrConflict) { // If it has just ended, Change says so.
			return queue.Request{}, "", err
		}
	}
	r, change, err := s.Queue.Change(ctx, id, options)
	if err != nil || backstage.DormancyOf(&r).Environment == "" {
		return r, change, err
	}
	if err = sleeper.Wake(ctx, id, doneBy(ctx, "woken")); err == nil {
		r, err = s.Queue.Get(ctx, id)
	}
	return r, change, err
}
