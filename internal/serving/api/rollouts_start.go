package api

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/usherq/usher/internal/access/audit"
	"github.com/usherq/usher/internal/access/auth"
	"github.com/usherq/usher/internal/base/spelling"
	"github.com/usherq/usher/internal/rollout"
	"github.com/usherq/usher/internal/rollout/course"
	"github.com/usherq/usher/internal/wire"
	"github.com/usherq/usher/queue"
	"github.com/usherq/usher/templates"
)

var defaultRolloutRules = course.Rules{BatchSize: 5, MaxRollbacks: 1, Timeout: 15 * time.Minute}

// RunRollouts moves the rollouts on until ctx ends.
func (s *Server) RunRollouts(ctx context.Context) { s.rolloutRunner().Run(ctx) }

func (s *Server) mover() rollout.Mover {
	return rollout.Mover{Templates: s.Templates, Respecify: s.changedSpec}
}

func (s *Server) rolloutRunner() rollout.Runner {
	sent := func(ctx context.Context, r *rollout.Rollout, request *queue.Request, to queue.Spec) {
		if s.Audit != nil {
			s.Audit.Record(ctx, audit.Entry{
				Who: r.By, Action: "run-rollout", Target: "/job/" + request.ID, Routine: true,
				Detail: fmt.Sprintf("rollout=%s undo=%t template=%s owner=%s", r.ID, r.Back, to.Pins, request.Owner),
			})
		}
	}
	return rollout.Runner{Store: s.Rollouts, Mover: s.mover(), Sent: sent, Logger: s.Logger}
}

type planRolloutInput struct {
	Cursor string `query:"cursor" maxLength:"100" doc:"The next of the page before."`
	Body   wire.RolloutOrder
}

type startRolloutInput struct{ Body wire.RolloutOrder }

type startedRollout struct {
	Location string `header:"Location"`
	Body     wire.Rollout
}

func (s *Server) planRollout(ctx context.Context, in *planRolloutInput) (*reply[rollout.PlanPage], error) {
	order, _, err := s.checkRollout(ctx, &in.Body)
	if err != nil {
		return nil, err
	}
	page, err := s.mover().Plans(ctx, s.Engine, order, in.Cursor)
	return &reply[rollout.PlanPage]{page}, s.engineError(inField("cursor", err))
}

func (s *Server) startRollout(ctx context.Context, in *startRolloutInput) (*startedRollout, error) {
	order, rules, err := s.checkRollout(ctx, &in.Body)
	if err != nil {
		return nil, err
	}
	r, err := s.Rollouts.Start(ctx, order, rules)
	if err != nil {
		return nil, err
	}
	s.changed(ctx, "/rollouts/"+r.ID, fmt.Sprintf("template=%s from=%s owner=%q labels=%q inputs=%q batch_size=%d max_rollbacks=%d",
		r.Pins, r.Filter.Template, r.Filter.Owner, r.Filter.Labels, r.InputNames, r.BatchSize, r.MaxRollbacks))
	return &startedRollout{"/rollouts/" + r.ID, viewRollout(r)}, nil
}

// checkRollout refuses what would be wrong whatever the request.
func (s *Server) checkRollout(ctx context.Context, body *wire.RolloutOrder) (order rollout.Order, rules course.Rules, err error) {
	rules = defaultRolloutRules
	rules.BatchSize, rules.MaxRollbacks = cmp.Or(body.BatchSize, rules.BatchSize), cmp.Or(body.MaxRollbacks, rules.MaxRollbacks)
	if body.BatchTimeout != "" {
		if rules.Timeout, err = parsePositive("batch_timeout", body.BatchTimeout); err != nil {
			return order, rules, err
		}
	}
	template, err := s.resolve(ctx, body.Template)
	if err != nil {
		return order, rules, err
	}
	if body.Pins != "" && body.Pins != template.Pins {
		return order, rules, problem(http.StatusConflict, "%s is now %s, and no longer what the plans were made for; plan again", body.Template, template.Pins)
	}
	order = rollout.Order{
		Pins: template.Pins, Inputs: body.Inputs, By: auth.From(ctx).Subject,
		Filter: queue.Filter{Template: cmp.Or(body.From, template.Name), Owner: body.Owner, Labels: body.Labels},
	}
	return order, rules, cmp.Or(checkInputNames(template, body), checkLabels(body.Labels), s.checkFrom(ctx, body.From))
}

func checkInputNames(template *templates.Template, body *wire.RolloutOrder) error {
	var known []string
	for _, input := range template.Inputs {
		known = append(known, input.Name)
	}
	for _, name := range slices.Sorted(maps.Keys(body.Inputs)) {
		if !slices.Contains(known, name) {
			return invalid("inputs", "%s has no input %.70q%s", rollout.Revision(template.Pins), name, spelling.DidYouMean(name, known))
		}
	}
	return nil
}

// checkFrom refuses what would select nothing in silence.
func (s *Server) checkFrom(ctx context.Context, from string) error {
	if from == "" {
		return nil
	}
	err := checkTemplateFilter(from)
	if err == nil {
		_, err = s.Templates.Revision(ctx, from)
	}
	if err == nil {
		return nil
	}
	if p := problemFor(err); p.Status < http.StatusInternalServerError {
		if len(p.Errors) > 0 {
			return invalid("from", "%s", p.Errors[0].Message)
		}
		return invalid("from", "%s", p.Detail)
	}
	return err
}
