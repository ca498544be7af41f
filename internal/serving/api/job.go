package api

import (
	"context"
	"net/http"
	"time"

	"github.com/usherq/usher/internal/access/auth"
	"github.com/usherq/usher/internal/serving/limits"
	"github.com/usherq/usher/internal/wire"
	"github.com/usherq/usher/queue"
)

// longestWait bounds ?wait; a longer one is cut to this.
const longestWait = 10 * time.Minute

func (s *Server) jobRoutes() {
	handle(s, Route{Method: http.MethodPost, Path: "/job", Access: AnyCaller, Status: http.StatusAccepted,
		MaxBody: maxArrayBody, Bulk: true, ID: "submit-request", Summary: "Ask for an environment"}, s.submit)
	handle(s, Route{Method: http.MethodGet, Path: "/job", Access: AnyCaller,
		ID: "list-requests", Summary: "List requests, newest first"}, s.listRequests)
	handle(s, Route{Method: http.MethodGet, Path: "/job/{id}", Access: AnyCaller,
		ID: "get-request", Summary: "Read a request"}, s.getRequest)
	handle(s, Route{Method: http.MethodDelete, Path: "/job/{id}", Access: AnyCaller,
		ID: "release-request", Summary: "Cancel or release a request, in any state"}, s.release)
	handle(s, Route{Method: http.MethodPost, Path: "/job/{id}/activity", Access: AnyCaller,
		ID: "report-activity", Summary: "Say that a request is still in use"}, s.activity)
	handle(s, Route{Method: http.MethodPost, Path: "/job/{id}/extend", Access: AnyCaller,
		ID: "extend-request", Summary: "Give a request a new ttl, counted from now"}, s.extend)
}

// Patience is the parameter of a long poll.
type Patience struct {
	Wait string `query:"wait" example:"30s" doc:"Hold the answer for up to this long, until there is a result. At most 10m."`
}

func (p Patience) patience() (time.Duration, error) {
	wait, err := parseDuration("wait", p.Wait)
	return min(wait, longestWait), err
}

// waitFor begins a long poll for a request. The context ends after wait, or when the server drains.
func (s *Server) waitFor(ctx context.Context, r *queue.Request, wait time.Duration) (context.Context, context.CancelFunc) {
	limits.From(ctx).Wait(func() int { return sizeOf(r) })
	ctx, undrain := s.untilDrained(ctx)
	ctx, cancel := context.WithTimeout(ctx, wait)
	return ctx, func() { cancel(); undrain() }
}

// await returns the request once it is done, or as last seen when the wait is
// over. It cannot fail: the call that waits has already taken effect.
func (s *Server) await(ctx context.Context, r queue.Request, wait time.Duration, done func(queue.Request) bool) queue.Request {
	if wait <= 0 || done(r) {
		return r
	}
	waiting, cancel := s.waitFor(ctx, &r, wait)
	defer cancel()
	latest, err := s.Queue.Await(waiting, r.ID, done)
	if err != nil && ctx.Err() == nil {
		// A position moves without an event, so what Await saw last may be old.
		if fresh, err := s.Queue.Get(ctx, r.ID); err == nil {
			return fresh
		}
	}
	if latest.ID == "" {
		return r
	}
	return latest
}

func settled(r queue.Request) bool { return wire.Settled(r.State) }

type getRequestInput struct {
	RequestRef
	Patience
	Reveal bool `query:"reveal" doc:"Show sensitive values. For the owner only."`
}

func (s *Server) getRequest(ctx context.Context, in *getRequestInput) (*reply[wire.Request], error) {
	wait, err := in.patience()
	if err != nil {
		return nil, err
	}
	r, err := s.find(ctx, in.RequestRef)
	if err == nil && in.Reveal {
		err = checkReveal(ctx, r.Owner)
	}
	if err != nil {
		return nil, err
	}
	r = s.await(ctx, r, wait, settled)
	view := s.view(ctx, &r)
	if in.Reveal {
		s.reveal(ctx, &view, &r)
	}
	return &reply[wire.Request]{view}, nil
}

type releaseInput struct {
	RequestRef
	Patience
	StateGuard
	Force bool `query:"force" doc:"Release it even though other requests depend on it."`
}

func (s *Server) release(ctx context.Context, in *releaseInput) (*reply[wire.Request], error) {
	wait, err := in.patience()
	if err != nil {
		return nil, err
	}
	r, err := s.find(ctx, in.RequestRef)
	if err != nil {
		return nil, err
	}
	if r, err = s.Queue.Release(ctx, r.ID, queue.ReleaseOptions{Reason: doneBy(ctx, "released"), Force: in.Force, IfState: in.IfState}); err != nil {
		return nil, err
	}
	return s.answerWith(ctx, s.await(ctx, r, wait, queue.Request.Ended), nil)
}

// doneBy tells an owner who did something to their request, when that is known.
func doneBy(ctx context.Context, what string) string {
	if caller := auth.From(ctx); !caller.Unauthenticated {
		return what + " by " + caller.Subject
	}
	return what + " on request"
}

// act finds a request, applies one of the queue's actions to it, and answers with it.
func (s *Server) act(ctx context.Context, ref RequestRef, action func(context.Context, string) (queue.Request, error)) (*reply[wire.Request], error) {
	r, err := s.find(ctx, ref)
	if err == nil {
		r, err = action(ctx, r.ID)
	}
	return s.answerWith(ctx, r, err)
}

func (s *Server) activity(ctx context.Context, in *RequestRef) (*reply[wire.Request], error) {
	return s.act(ctx, *in, s.Queue.Activity)
}

type extendInput struct {
	RequestRef
	Body wire.Extension
}

func (s *Server) extend(ctx context.Context, in *extendInput) (*reply[wire.Request], error) {
	ttl, err := parseDuration("ttl", in.Body.TTL)
	if err != nil {
		return nil, err
	}
	r, err := s.find(ctx, in.RequestRef)
	if err != nil {
		return nil, err
	}
	template, err := s.Templates.Pinned(ctx, r.Pins)
	if err != nil {
		return nil, err
	}
	r, err = s.Queue.Extend(ctx, r.ID, ttl, template.Lease.Max)
	return s.answerWith(ctx, r, inField("ttl", err))
}
