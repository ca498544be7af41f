package api

import (
	"context"
	"net/http"

	"github.com/usherq/usher/internal/engine"
	"github.com/usherq/usher/internal/wire"
)

func (s *Server) orphanRoutes() {
	handle(s, Route{Method: http.MethodGet, Path: "/orphans", Access: Operator,
		ID: "list-orphans", Summary: "List this installation's Nomad jobs that Redis has no record of"}, s.listOrphans)
	handle(s, Route{Method: http.MethodPost, Path: "/orphans/stop", Access: Operator,
		ID: "stop-orphans", Summary: "Stop such jobs"}, s.stopOrphans)
}

// Orphans is the jobs that the sweeper leaves for an operator to decide on.
type Orphans wire.List[engine.Orphan]

func (s *Server) listOrphans(ctx context.Context, _ *struct{}) (*reply[Orphans], error) {
	orphans, err := s.Engine.Orphans(ctx)
	return &reply[Orphans]{Orphans{orphans}}, s.engineError(err)
}

func (s *Server) stopOrphans(ctx context.Context, in *struct{ Body wire.OrphanJobs }) (*reply[wire.OrphanJobs], error) {
	return &reply[wire.OrphanJobs]{in.Body}, s.engineError(s.Engine.StopOrphans(ctx, in.Body.Jobs))
}
