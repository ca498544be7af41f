package api

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/usherq/usher/internal/wait"
	"github.com/usherq/usher/queue"
)

// poolPoll is how often a follower in a warm pool looks for its request.
const poolPoll = 500 * time.Millisecond

// errFollowed ends a stream of flags whose environment is going.
var errFollowed = errors.New("the environment is stopping")

// Bearer is the stage that an environment's token speaks for.
type Bearer struct {
	Environment string `json:"environment"`
	Stage       string `json:"stage"`
	Request     string `json:"request,omitempty" doc:"Absent in a warm pool."`
	Round       int    `json:"round"`
}

// NewFlag is the body of POST /environment/flags.
type NewFlag struct {
	To       string          `json:"to" enum:"parents,children"`
	Round    *int            `json:"round,omitempty" doc:"The round that the data is for; by default the current one."`
	Metadata json.RawMessage `json:"metadata,omitempty" doc:"Up to 4 KiB, such as where the data is."`
}

// Advance is the body of POST /environment/round.
type Advance struct {
	From int `json:"from" minimum:"0" doc:"The round that the caller has finished."`
}

// StageToken is embedded in the input of each route of an environment. It is
// exported only because huma reads no other embedded struct.
type StageToken struct {
	Authorization string `header:"Authorization" hidden:"true"`
}

type flagInput struct {
	StageToken
	Body NewFlag
}

type advanceInput struct {
	StageToken
	Body Advance
}

type followFlagsInput struct {
	StageToken
	After string `header:"Last-Event-ID"`
}

func (s *Server) environmentRoutes() {
	handle(s, Route{Method: http.MethodGet, Path: "/environment", Access: Environment,
		ID: "get-environment", Summary: "The token's stage, and the round"}, s.getEnvironment)
	handle(s, Route{Method: http.MethodPost, Path: "/environment/flags", Access: Environment,
		ID: "raise-flag", Summary: "Tell the stage's parents or children that data is ready"}, s.raiseFlag)
	handle(s, Route{Method: http.MethodGet, Path: "/environment/events", Access: Environment,
		ID: "follow-flags", Summary: "The flags for the stage and new rounds, as server-sent events"}, s.followFlags)
	handle(s, Route{Method: http.MethodPost, Path: "/environment/round", Access: Environment,
		ID: "advance-round", Summary: "Advance the round, if nobody else has"}, s.advanceRound)
}

func (s *Server) bearer(ctx context.Context, in StageToken) (Bearer, error) {
	refused := problem(http.StatusUnauthorized, "this needs the token that Usher gives a stage of a live environment").
		withHeader("WWW-Authenticate", `Bearer realm="usher"`)
	scheme, token, _ := strings.Cut(in.Authorization, " ")
	if !strings.EqualFold(scheme, "Bearer") || !strings.HasPrefix(token, queue.TokenPrefix) {
		return Bearer{}, refused
	}
	bearer, err := s.Queue.Authenticate(ctx, token)
	if errors.Is(err, queue.ErrNotFound) {
		return Bearer{}, refused
	}
	return Bearer(bearer), err
}

func (s *Server) getEnvironment(ctx context.Context, in *StageToken) (*reply[Bearer], error) {
	bearer, err := s.bearer(ctx, *in)
	return &reply[Bearer]{bearer}, err
}

func (s *Server) raiseFlag(ctx context.Context, in *flagInput) (*reply[Bearer], error) {
	bearer, err := s.bearer(ctx, in.StageToken)
	if err != nil {
		return nil, err
	}
	if in.Body.Round != nil {
		bearer.Round = *in.Body.Round
	}
	flag := queue.Flag{Stage: bearer.Stage, To: in.Body.To, Round: bearer.Round, Metadata: in.Body.Metadata}
	return &reply[Bearer]{bearer}, s.Queue.Flag(ctx, bearer.Environment, flag)
}

func (s *Server) advanceRound(ctx context.Context, in *advanceInput) (*reply[Bearer], error) {
	bearer, err := s.bearer(ctx, in.StageToken)
	if err != nil {
		return nil, err
	}
	bearer.Round, err = s.Queue.AdvanceRound(ctx, bearer.Environment, in.Body.From)
	return &reply[Bearer]{bearer}, err
}

// followFlags begins with the flags that were raised earlier in this round, as
// a child usually starts after its parent has had data ready.
func (s *Server) followFlags(ctx context.Context, in *followFlagsInput) (*huma.StreamResponse, error) {
	bearer, err := s.bearer(ctx, in.StageToken)
	if err != nil {
		return nil, err
	}
	return s.stream(func(ctx context.Context, events *eventStream) error {
		for bearer.Request == "" {
			if !wait.For(ctx, poolPoll) {
				return nil
			}
			if bearer, err = s.bearer(ctx, in.StageToken); err != nil {
				return err
			}
		}
		if err := s.sendFlags(ctx, bearer, in.After, events); !errors.Is(err, errFollowed) {
			return err
		}
		return nil
	}), nil
}

func (s *Server) sendFlags(ctx context.Context, bearer Bearer, after string, events *eventStream) error {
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
		return events.send(event.ID, event.Type, Flag{Stage: event.Stage, Round: event.Round, Metadata: event.Metadata})
	})
}

// Flag is the data of the events "flag" and, with only its round, "round".
type Flag struct {
	Stage    string          `json:"stage,omitempty"`
	Round    int             `json:"round"`
	Metadata json.RawMessage `json:"metadata,omitempty"`
}

func addressed(request queue.Request, flag queue.Event, stage string) bool {
	if flag.To == "parents" {
		return slices.Contains(request.Stages[flag.Stage].Parents, stage)
	}
	return slices.Contains(request.Stages[stage].Parents, flag.Stage)
}
