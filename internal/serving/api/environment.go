package api

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/gin-gonic/gin"

	"github.com/usherq/usher/internal/base/wait"
	"github.com/usherq/usher/internal/serving/limits"
	"github.com/usherq/usher/internal/wire"
	"github.com/usherq/usher/queue"
)

// poolPoll is how often a follower in a warm pool looks for its request.
const poolPoll = 500 * time.Millisecond

// errFollowed ends a stream of flags whose environment is going.
var errFollowed = errors.New("the environment is stopping")

// bearerKey holds the stage that the call's token speaks for.
type bearerKey struct{}

type flagInput struct{ Body wire.NewFlag }

type advanceInput struct{ Body wire.Advance }

type followFlagsInput struct {
	Authorization string `header:"Authorization" hidden:"true"`
	After         string `header:"Last-Event-ID"`
}

func (s *Server) environmentRoutes() {
	handle(s, Route{Method: http.MethodGet, Path: "/environment", Access: Environment,
		ID: "get-environment", Summary: "The token's stage, and the round"}, s.getEnvironment)
	handle(s, Route{Method: http.MethodPost, Path: "/environment/flags", Access: Environment,
		ID: "raise-flag", Summary: "Tell the stage's parents or children that data is ready"}, s.raiseFlag)
	handle(s, Route{Method: http.MethodGet, Path: "/environment/events", Access: Environment,
		ID: "follow-flags", Summary: "The flags for the stage and new rounds, as server-sent events"}, s.followFlags)
	s.documentStream("/environment/events", wire.Flag{})
	handle(s, Route{Method: http.MethodPost, Path: "/environment/round", Access: Environment,
		ID: "advance-round", Summary: "Advance the round, if nobody else has"}, s.advanceRound)
}

// guardEnvironment is the guard of the routes that take a stage's token.
func (s *Server) guardEnvironment(c *gin.Context) {
	ctx := c.Request.Context()
	bearer, err := s.bearer(ctx, c.GetHeader("Authorization"))
	if err == nil {
		err = limits.From(ctx).Open(limits.Environment(bearer.Environment))
	}
	if err != nil {
		s.fail(c, err)
		return
	}
	c.Request = c.Request.WithContext(context.WithValue(ctx, bearerKey{}, bearer))
}

func bearerOf(ctx context.Context) wire.Bearer { return ctx.Value(bearerKey{}).(wire.Bearer) }

func (s *Server) bearer(ctx context.Context, authorization string) (wire.Bearer, error) {
	refused := problem(http.StatusUnauthorized, "this needs the token that Usher gives a stage of a live environment").
		withHeader("WWW-Authenticate", `Bearer realm="usher"`)
	scheme, token, _ := strings.Cut(authorization, " ")
	if !strings.EqualFold(scheme, "Bearer") || !strings.HasPrefix(token, queue.TokenPrefix) {
		return wire.Bearer{}, refused
	}
	bearer, err := s.Queue.Authenticate(ctx, token)
	if errors.Is(err, queue.ErrNotFound) {
		return wire.Bearer{}, refused
	}
	return wire.Bearer(bearer), err
}

func (s *Server) getEnvironment(ctx context.Context, _ *struct{}) (*reply[wire.Bearer], error) {
	return &reply[wire.Bearer]{bearerOf(ctx)}, nil
}

func (s *Server) raiseFlag(ctx context.Context, in *flagInput) (*reply[wire.Bearer], error) {
	bearer := bearerOf(ctx)
	if in.Body.Round != nil {
		bearer.Round = *in.Body.Round
	}
	flag := queue.Flag{Stage: bearer.Stage, To: in.Body.To, Round: bearer.Round, Metadata: in.Body.Metadata}
	return &reply[wire.Bearer]{bearer}, s.Queue.Flag(ctx, bearer.Environment, flag)
}

func (s *Server) advanceRound(ctx context.Context, in *advanceInput) (_ *reply[wire.Bearer], err error) {
	bearer := bearerOf(ctx)
	bearer.Round, err = s.Queue.AdvanceRound(ctx, bearer.Environment, in.Body.From)
	return &reply[wire.Bearer]{bearer}, err
}

// followFlags begins with the flags that were raised earlier in this round, as
// a child usually starts after its parent has had data ready.
func (s *Server) followFlags(ctx context.Context, in *followFlagsInput) (*huma.StreamResponse, error) {
	bearer := bearerOf(ctx)
	return s.stream(func(ctx context.Context, events *eventStream) (err error) {
		for bearer.Request == "" {
			if !wait.For(ctx, poolPoll) {
				return nil
			}
			if bearer, err = s.bearer(ctx, in.Authorization); err != nil {
				return err
			}
		}
		if err := s.sendFlags(ctx, bearer, in.After, events); !errors.Is(err, errFollowed) {
			return err
		}
		return nil
	}), nil
}

func (s *Server) sendFlags(ctx context.Context, bearer wire.Bearer, after string, events *eventStream) error {
	request, err := s.Queue.Get(ctx, bearer.Request)
	if err != nil || request.Environment != bearer.Environment {
		return err
	}
	epoch := request.Epoch
	return s.Queue.FollowRequest(ctx, request.ID, after, func(event queue.Event) error {
		switch {
		case event.Epoch < epoch:
			return nil
		case event.Epoch > epoch || event.Type == queue.Stopping:
			return errFollowed
		case event.Type != queue.EventFlag && event.Type != queue.EventRound || event.Round < bearer.Round:
			return nil
		case event.Type == queue.EventFlag:
			// A change may have rewired the stages since the last flag.
			if request, err = s.Queue.Get(ctx, request.ID); err != nil || !addressed(request, event, bearer.Stage) {
				return err
			}
		}
		return events.send(event.ID, event.Type, wire.Flag{Stage: event.Stage, Round: event.Round, Metadata: event.Metadata})
	})
}

func addressed(request queue.Request, flag queue.Event, stage string) bool {
	if flag.To == "parents" {
		return slices.Contains(request.Stages[flag.Stage].Parents, stage)
	}
	return slices.Contains(request.Stages[stage].Parents, flag.Stage)
}
