package api

import (
	"context"
	"encoding/json"
	"net/http"
	"strings"

	"github.com/usherq/usher/internal/wire"
)

func (s *Server) capacityRoutes() {
	handle(s, Route{Method: http.MethodGet, Path: "/queue/capacity", Access: Operator,
		ID: "get-capacity", Summary: "How full the cluster is, and how many of a template fit"}, s.capacity)
}

type capacityInput struct {
	Template string   `query:"template" maxLength:"300" doc:"name, name:revision or name:tag."`
	Inputs   []string `query:"input,explode" doc:"NAME=VALUE; may be repeated."`
}

func (s *Server) capacity(ctx context.Context, in *capacityInput) (*reply[wire.Room], error) {
	var room wire.Room
	var err error
	if in.Template != "" || len(in.Inputs) > 0 {
		room.Fit, err = s.fit(ctx, in)
	}
	if err == nil {
		room.Capacity, err = s.Admitter.Capacity(ctx)
	}
	return &reply[wire.Room]{room}, err
}

func (s *Server) fit(ctx context.Context, in *capacityInput) (*wire.Fit, error) {
	if in.Template == "" {
		return nil, invalid("template", "say which template the inputs are for")
	}
	given := map[string]json.RawMessage{}
	for _, pair := range in.Inputs {
		name, value, found := strings.Cut(pair, "=")
		if !found {
			return nil, invalid("input", "expected NAME=VALUE, not %.70q", pair)
		}
		given[name], _ = json.Marshal(value) // any string encodes
	}
	template, err := s.resolve(ctx, in.Template)
	if err != nil {
		return nil, err
	}
	inputs, err := template.Bind(given)
	if err != nil {
		return nil, err
	}
	fit, err := s.Admitter.Fit(ctx, template, inputs)
	return &fit, err
}
