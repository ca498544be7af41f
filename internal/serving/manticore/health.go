package manticore

import (
	"context"
	"net/http"
	"time"

	"github.com/usherq/usher/internal/base/duration"
	"github.com/usherq/usher/queue"
)

const (
	// stuckAfter is how long the list may stand still.
	stuckAfter = 5 * time.Minute
	// failureCounts is how long a failure speaks for the present. A monitor that
	// sends no users to an unhealthy server must not keep it so for ever.
	failureCounts = 10 * time.Minute
	recent        = 20
)

type health struct {
	IsHealthy    bool `json:"isHealthy"`
	StuckWaiting bool `json:"stuckWaiting"`
}

// Health is GET /health. Anyone may call it, so it reads Redis once a second at most.
func (s *Service) Health(w http.ResponseWriter, r *http.Request) {
	_ = s.allowOrigin(w, r) // for its headers; the answer is no secret
	s.healthMu.Lock()
	if time.Since(s.healthAt) > time.Second {
		s.health, s.healthAt = s.assess(context.WithoutCancel(r.Context()), time.Now()), time.Now()
	}
	answer := s.health
	s.healthMu.Unlock()
	respond(w, http.StatusOK, answer)
}

// assess goes by the template's recent requests. It is healthy unless the last
// one to finish starting failed, and stuck if one has long been waiting while
// none was admitted.
func (s *Service) assess(ctx context.Context, now time.Time) health {
	template, err := s.options.Templates.Resolve(ctx, s.options.Template)
	if err != nil {
		return health{}
	}
	var requests []queue.Request
	for _, state := range []string{queue.Waiting, queue.Starting, queue.Pending, queue.Claimed, queue.Released, queue.Failed} {
		page, err := s.options.Queue.List(ctx, queue.Filter{Template: template.Name, State: state}, "", recent)
		if err != nil {
			return health{}
		}
		requests = append(requests, page.Items...)
	}
	return judge(requests, now)
}

func judge(requests []queue.Request, now time.Time) health {
	var claimed, failed, admitted time.Time
	waitedLong := false
	for _, r := range requests {
		claimed, admitted = duration.Later(claimed, r.ClaimedAt), duration.Later(admitted, r.AdmittedAt)
		switch r.State {
		case queue.Failed:
			failed = duration.Later(failed, r.EndedAt)
		case queue.Waiting, queue.Pending:
			waitedLong = waitedLong || now.Sub(r.CreatedAt) > stuckAfter
		}
	}
	return health{
		IsHealthy:    claimed.After(failed) || now.Sub(failed) > failureCounts,
		StuckWaiting: waitedLong && now.Sub(admitted) > stuckAfter,
	}
}
