package api

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"slices"

	"github.com/usherq/usher/internal/base/spelling"
	"github.com/usherq/usher/internal/wire"
	"github.com/usherq/usher/queue"
	"github.com/usherq/usher/stages"
)

type rotateInput struct {
	RequestRef
	Stage string `query:"stage" doc:"One stage, of any kind. By default, every secret stage."`
}

func (s *Server) rotateRoutes() {
	handle(s, Route{Method: http.MethodPost, Path: "/job/{id}/rotate", Access: AnyCaller, Status: http.StatusAccepted,
		ID: "rotate-secrets", Summary: "Rotate a request's secrets, and update the stages that use them"}, s.rotateSecrets)
}

func (s *Server) rotateSecrets(ctx context.Context, in *rotateInput) (*reply[wire.Rotation], error) {
	r, err := s.find(ctx, in.RequestRef)
	if err != nil {
		return nil, err
	}
	if r.State != queue.Claimed {
		return nil, problem(http.StatusConflict, "request %s is %s; secrets are rotated once it is claimed", r.ID, r.State)
	}
	all := slices.Sorted(maps.Keys(r.Stages))
	if in.Stage != "" && !slices.Contains(all, in.Stage) {
		return nil, invalid("stage", "request %s has no stage %q%s", r.ID, in.Stage, spelling.DidYouMean(in.Stage, all))
	}
	chosen := slices.DeleteFunc(all, func(name string) bool {
		stage := r.Stages[name]
		wanted := name == in.Stage || in.Stage == "" && stage.Kind == "secret"
		return !wanted || stage.State == string(stages.StageSkipped)
	})
	if len(chosen) == 0 {
		return nil, problem(http.StatusConflict, "request %s runs no %s stage", r.ID, cmp.Or(in.Stage, "secret"))
	}
	for _, name := range chosen {
		if err := s.Queue.Tell(ctx, r.Environment, name, stages.EventRotate); err != nil {
			return nil, err
		}
	}
	return &reply[wire.Rotation]{wire.Rotation{Request: r.ID, Stages: chosen}}, nil
}
