package api

import (
	"context"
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

// resubmitted does what else a submission means to the live request of its name: that it is wanted now.
func (s *Server) resubmitted(ctx context.Context, r queue.Request, lease backstage.Lease) (queue.Request, error) {
	sleeper, dormant := backstage.SleepOf(s.Queue), backstage.DormancyOf(&r).Environment != ""
	if !lease.Renew && !dormant {
		return r, nil
	}
	var err error
	if lease.Renew {
		err = sleeper.Renew(ctx, r.ID)
	}
	if err == nil && dormant {
		err = sleeper.Wake(ctx, r.ID, doneBy(ctx, "woken"))
	}
	if err != nil {
		return r, err
	}
	now, err := s.Queue.Get(ctx, r.ID)
	now.LastEvent, now.Change = r.LastEvent, r.Change // Whoever follows the change from here must miss none of it.
	return now, err
}
