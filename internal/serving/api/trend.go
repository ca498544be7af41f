package api

import (
	"context"
	"net/http"

	"github.com/usherq/usher/internal/serving/trend"
)

// Trend is the waiting list over the last hour, oldest first.
type Trend struct {
	Items []trend.Sample `json:"items"`
	Now   trend.Sample   `json:"now" doc:"The list as it stands."`
}

func (s *Server) trendRoutes() {
	handle(s, Route{Method: http.MethodGet, Path: "/queue/trend", Access: Operator,
		ID: "get-trend", Summary: "The depth of the waiting list, and its wait, over the last hour"}, s.trend)
}

func (s *Server) trend(ctx context.Context, _ *struct{}) (*reply[Trend], error) {
	samples, err := s.Trend.Samples(ctx)
	if err != nil {
		return nil, err
	}
	now, err := s.Trend.Now(ctx)
	return &reply[Trend]{Trend{samples, now}}, err
}
