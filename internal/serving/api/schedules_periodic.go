package api

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"

	"github.com/usherq/usher/internal/access/auth"
	"github.com/usherq/usher/internal/schedule"
	"github.com/usherq/usher/internal/wire"
	"github.com/usherq/usher/templates"
)

// followPeriodic brings a template's own schedule in line with its newest revision. The
// template has been changed already, so what goes wrong here is a warning.
func (s *Server) followPeriodic(ctx context.Context, name string) (view *wire.Schedule, warnings []string) {
	if s.Schedules == nil {
		return nil, nil
	}
	stored, err := s.Schedules.Change(ctx, schedule.Key{Name: name}, func(was *schedule.Schedule) (*schedule.Schedule, error) {
		return s.readPeriodic(ctx, name, was, inputsOf(was))
	})
	switch {
	case errors.Is(err, templates.ErrRetracted):
	case err != nil:
		warnings = []string{fmt.Sprintf("if %q has a periodic job, its schedule is as it was until the next push or usher schedule on: %s", name, problemFor(err).Detail)}
	case stored != nil:
		view = new(viewSchedule(stored))
	}
	return view, warnings
}

// readPeriodic returns the schedule that the template's periodic block makes of an earlier one, or nil.
func (s *Server) readPeriodic(ctx context.Context, name string, was *schedule.Schedule, inputs map[string]json.RawMessage) (*schedule.Schedule, error) {
	template, err := s.Templates.Resolve(ctx, name)
	if err != nil {
		return nil, err
	}
	periodic, err := s.Planner.Periodic(ctx, template, bindLoosely(template, inputs))
	if periodic == nil {
		return nil, err
	}
	if was == nil {
		was = &schedule.Schedule{Ask: schedule.Ask{Template: name}}
	}
	was.Timing, was.Disabled = periodic.Timing, !periodic.Enabled
	if _, err := was.Rules(); err != nil || was.Disabled {
		was.On = false
	}
	return was, nil
}

// bindLoosely lays inputs over the samples, and falls back on those if the inputs do not fit.
func bindLoosely(template *templates.Template, given map[string]json.RawMessage) json.RawMessage {
	var inputs map[string]json.RawMessage
	_ = json.Unmarshal(template.SampleInputs(), &inputs) // They are an object.
	maps.Copy(inputs, given)
	if bound, err := template.Bind(inputs); err == nil {
		return bound
	}
	return template.SampleInputs()
}

func inputsOf(one *schedule.Schedule) map[string]json.RawMessage {
	var body wire.Submission
	if one != nil {
		_ = json.Unmarshal(one.Body, &body) // It has none until it is first turned on.
	}
	return body.Inputs
}

// turnPeriodicOn makes the caller the owner of the requests.
func (s *Server) turnPeriodicOn(ctx context.Context, key schedule.Key, seen SeenSchedule, given map[string]json.RawMessage) (*schedule.Schedule, error) {
	return s.Schedules.Change(ctx, key, func(was *schedule.Schedule) (*schedule.Schedule, error) {
		if err := seen.check(was); err != nil {
			return nil, err
		}
		inputs := given
		if len(inputs) == 0 && was != nil && was.By.Subject == auth.From(ctx).Subject { // An owner may reveal them.
			inputs = inputsOf(was)
		}
		one, err := s.readPeriodic(ctx, key.Name, was, inputs)
		switch {
		case errors.Is(err, templates.ErrNotFound) || one == nil && err == nil:
			return nil, noSchedule(key.Name)
		case err != nil:
			return nil, err
		case one.Disabled:
			return nil, problem(http.StatusConflict, "the periodic block of %q has enabled = false; push it without that first", key.Name)
		}
		one.Key, one.On, one.Error = key, true, ""
		if _, err := s.adoptSubmission(ctx, one, wire.Submission{Template: key.Name, Inputs: inputs}); err != nil {
			return nil, err
		}
		if _, err := one.Rules(); err != nil {
			return nil, problem(http.StatusUnprocessableEntity, "the periodic block of %q: %v", key.Name, err)
		}
		return one, nil
	})
}

// refuseToHidePeriodic is for a new schedule, which its owner would find in place of a template's.
func (s *Server) refuseToHidePeriodic(ctx context.Context, name string) error {
	if !auth.From(ctx).CanAuthor(name) {
		return nil
	}
	periodic, err := s.Schedules.Get(ctx, schedule.Key{Name: name})
	if periodic != nil {
		return problem(http.StatusConflict, "the schedule %q is that of a periodic job; change its periodic block, or choose another name", name)
	}
	return err
}
