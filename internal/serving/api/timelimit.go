package api

import (
	"strconv"

	"github.com/usherq/usher/internal/base/backstage"
	"github.com/usherq/usher/internal/base/duration"
	"github.com/usherq/usher/internal/wire"
	"github.com/usherq/usher/queue"
	"github.com/usherq/usher/templates"
)

// applyTimeLimit holds a submission's time limit against its template's. It also makes the limit
// part of the shape, so that a short run is not hidden from admission behind a long one of its size.
func applyTimeLimit(template *templates.Template, s *queue.Submission) error {
	if longest := template.Lease.TimeLimit; longest > 0 && s.TimeLimit > longest {
		return invalid("time_limit", "%s is longer than the %s that template %q allows", s.TimeLimit, longest, template.Name)
	}
	if s.TimeLimit > 0 {
		s.Shape += strconv.FormatInt(s.TimeLimit.Milliseconds(), 10)
	}
	return nil
}

// showTimeLimit adds the limit that holds, or a warning if the request has tried to set one with ttl.
func showTimeLimit(view *wire.Request, r *queue.Request, template *templates.Template) {
	view.TimeLimit = formatDuration(duration.Tighter(r.TimeLimit, template.Lease.TimeLimit))
	if r.TTL > 0 && r.TimeLimit == 0 && backstage.IsBatch(template) {
		view.Warnings = append(view.Warnings, "ttl counts from the claim, and a batch is never claimed; set time_limit (--time-limit) to bound its run")
	}
}
