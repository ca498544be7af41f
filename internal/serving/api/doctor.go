package api

import (
	"context"
	"net/http"

	"github.com/usherq/usher/internal/server/doctor"
)

func (s *Server) doctorRoutes() {
	handle(s, Route{Method: http.MethodGet, Path: "/doctor", Access: Operator,
		ID: "get-doctor", Summary: "Whether Redis, Nomad and Consul are set up as Usher needs"}, s.examine)
}

func (s *Server) examine(ctx context.Context, _ *struct{}) (*reply[doctor.Report], error) {
	return &reply[doctor.Report]{doctor.Examine(ctx, s.Doctor)}, nil
}
