package api

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"time"

	"github.com/usherq/usher/internal/access/audit"
	"github.com/usherq/usher/internal/access/auth"
	"github.com/usherq/usher/internal/base/backstage"
	"github.com/usherq/usher/internal/schedule"
	"github.com/usherq/usher/internal/wire"
	"github.com/usherq/usher/queue"
	"github.com/usherq/usher/templates"
)

// The labels of a request that a schedule has made.
const scheduleLabel, timeLabel = "schedule", "scheduled_for"

// RunSchedules makes the schedules' requests until ctx ends.
func (s *Server) RunSchedules(ctx context.Context) { s.scheduleRunner().Run(ctx) }

func (s *Server) scheduleRunner() schedule.Runner {
	return schedule.Runner{Store: s.Schedules, Logger: s.Logger, Submit: func(ctx context.Context, order schedule.Order) error {
		err := s.submitOrder(ctx, order)
		if err == nil {
			return nil
		}
		p := s.explain("run-schedule", err)
		if p.Status == http.StatusTooManyRequests || p.Status >= statusCallerLeft || errors.Is(err, queue.ErrStale) {
			return p
		}
		return schedule.Refuse(p)
	}}
}

// submitOrder is POST /job, called by whoever set the schedule up.
func (s *Server) submitOrder(ctx context.Context, order schedule.Order) error {
	ctx = auth.With(ctx, order.By)
	_, submission, err := s.prepareOrder(ctx, order)
	if err == nil {
		err = s.clearSubmission(ctx, &submission)
	}
	if err == nil {
		err = order.MakeWay()
	}
	if err != nil {
		return err
	}
	submission.After = append(submission.After, order.After...)
	r, _, err := s.Queue.Submit(ctx, submission)
	if err == nil && s.Audit != nil {
		s.Audit.Record(ctx, audit.Entry{
			Who: order.By.Subject, Action: "run-schedule", Target: "/job/" + r.ID, Routine: true,
			Detail: fmt.Sprintf("schedule=%s template=%s owner=%s", order.Name, r.Pins, r.Owner),
		})
	}
	return err
}

func (s *Server) prepareOrder(ctx context.Context, order schedule.Order) (*templates.Template, queue.Submission, error) {
	var body wire.Submission
	if err := json.Unmarshal(order.Body, &body); err != nil {
		return nil, queue.Submission{}, fmt.Errorf("read the request of schedule %q: %w", order.Name, err)
	}
	at := order.For.Format(time.RFC3339)
	body.Labels = with(with(body.Labels, scheduleLabel, order.Name), timeLabel, at)
	if order.TimeInput != "" {
		body.Inputs = with(body.Inputs, order.TimeInput, json.RawMessage(`"`+at+`"`))
	}
	submission, err := checkSubmission(ctx, &body)
	if err != nil {
		return nil, submission, err
	}
	template, err := s.prepare(ctx, &body, &submission)
	return template, submission, err
}

func with[T any](others map[string]T, name string, value T) map[string]T {
	all := map[string]T{name: value}
	maps.Copy(all, others)
	return all
}

// adoptSubmission has a schedule submit a body as the caller, and returns its
// requests' owner. It refuses what POST /job would refuse now.
func (s *Server) adoptSubmission(ctx context.Context, one *schedule.Schedule, body wire.Submission) (owner string, err error) {
	for _, name := range []string{scheduleLabel, timeLabel} {
		if _, given := body.Labels[name]; given {
			return "", invalid("labels."+name, "a schedule sets this label itself; choose another name")
		}
	}
	one.By, one.Template, one.Sensitive = auth.From(ctx), body.Template, nil
	one.By.Groups = nil // They may be many.
	if one.Body, err = json.Marshal(body); err != nil {
		return "", err
	}
	template, submission, err := s.prepareOrder(ctx, schedule.Order{Schedule: one, For: time.Now().UTC()})
	if err != nil {
		return "", err
	}
	for _, input := range template.Inputs {
		if input.Sensitive {
			one.Sensitive = append(one.Sensitive, input.Name)
		}
	}
	if submission.Each != nil {
		for _, err := range submission.Each {
			if err != nil {
				return "", err
			}
		}
	}
	// Its requests come with no token, and must find their team all the same.
	return submission.Owner, backstage.TeamsOf(s.Queue).RememberGroups(withGroups(ctx, submission.Owner), submission.Owner)
}
