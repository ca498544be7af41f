package api

import (
	"context"
	"errors"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"github.com/usherq/usher/internal/access/auth"
	"github.com/usherq/usher/internal/base/spelling"
	"github.com/usherq/usher/internal/kinds"
	"github.com/usherq/usher/internal/wire"
	"github.com/usherq/usher/stages"
)

type kindInput struct {
	Kind string `path:"kind"`
}

func (s *Server) moduleRoutes() {
	handle(s, Route{Method: http.MethodGet, Path: "/modules", Access: Author,
		ID: "list-modules", Summary: "Every kind of stage"}, s.listModules)
	handle(s, Route{Method: http.MethodGet, Path: "/modules/{kind}", Access: Author,
		ID: "get-module", Summary: "What a kind takes and gives"}, s.getModule)
	handle(s, Route{Method: http.MethodPost, Path: "/modules", Access: Operator,
		ID: "add-module", Summary: "Register a module, or read its description again"}, s.addModule)
	handle(s, Route{Method: http.MethodDelete, Path: "/modules/{kind}", Access: Operator,
		ID: "remove-module", Summary: "Forget a module, or with dry_run name the live requests that use it"}, s.removeModule)
	s.huma.OpenAPI().Paths["/modules/{kind}"].Delete.Responses["204"] = &huma.Response{Description: "Removed"}
}

func (s *Server) listModules(ctx context.Context, _ *struct{}) (*reply[wire.Modules], error) {
	descriptions, err := s.Kinds.List(ctx)
	if err != nil {
		return nil, err
	}
	registrations, err := s.Kinds.Registrations(ctx)
	if err != nil {
		return nil, err
	}
	registered := map[string]kinds.Registration{}
	for _, r := range registrations {
		registered[r.Description.Kind] = r
	}
	list := wire.Modules{Total: len(descriptions), Items: make([]wire.Module, len(descriptions))}
	for i, description := range descriptions {
		r, outside := registered[description.Kind]
		list.Items[i] = wire.Module{Description: description, BuiltIn: !outside}
		if auth.From(ctx).Is(auth.Operator) {
			list.Items[i].URL, list.Items[i].By = r.URL, r.By
		}
	}
	return &reply[wire.Modules]{list}, nil
}

func (s *Server) getModule(ctx context.Context, in *kindInput) (*reply[wire.Module], error) {
	list, err := s.listModules(ctx, nil)
	if err != nil {
		return nil, err
	}
	var known []string
	for _, module := range list.Body.Items {
		if module.Kind == in.Kind {
			return &reply[wire.Module]{module}, nil
		}
		known = append(known, module.Kind)
	}
	return nil, problem(http.StatusNotFound, "there is no kind %q%s", in.Kind, spelling.DidYouMean(in.Kind, known))
}

func (s *Server) addModule(ctx context.Context, in *struct{ Body wire.NewModule }) (*reply[wire.Module], error) {
	r := kinds.Registration{URL: in.Body.URL, Secret: in.Body.Secret, By: auth.From(ctx).Subject}
	if in.Body.Timeout != "" {
		timeout, err := parsePositive("timeout", in.Body.Timeout)
		if err != nil {
			return nil, err
		}
		r.Timeout = stages.Duration(timeout)
	}
	r, err := s.Kinds.Register(ctx, r, in.Body.Replace)
	if err != nil {
		return nil, moduleProblem(err)
	}
	return &reply[wire.Module]{wire.Module{Description: r.Description, URL: r.URL, By: r.By}}, nil
}

type removeModuleInput struct {
	Kind   string `path:"kind"`
	DryRun bool   `query:"dry_run" doc:"Remove nothing, and answer with the requests that use it."`
}

type removedModule struct {
	Status int
	Body   wire.ModuleUsers
}

func (s *Server) removeModule(ctx context.Context, in *removeModuleInput) (*removedModule, error) {
	if _, err := s.getModule(ctx, &kindInput{in.Kind}); err != nil {
		return nil, err
	}
	if in.DryRun {
		users, err := s.usersOf(ctx, in.Kind)
		return &removedModule{http.StatusOK, users}, err
	}
	return &removedModule{Status: http.StatusNoContent}, moduleProblem(s.Kinds.Remove(ctx, in.Kind))
}

func moduleProblem(err error) error {
	if errors.Is(err, kinds.ErrUnknown) {
		return problem(http.StatusNotFound, "%v", err)
	}
	refused, ok := errors.AsType[*kinds.RefusedError](err)
	if !ok {
		return err
	}
	status := http.StatusUnprocessableEntity
	if refused.Conflict {
		status = http.StatusConflict
	}
	return caused(status, wire.Cause{Field: refused.Field, Message: refused.Message})
}
