package api

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/usherq/usher/internal/access/auth"
	"github.com/usherq/usher/internal/schedule"
	"github.com/usherq/usher/internal/schedule/timetable"
	"github.com/usherq/usher/internal/wire"
	"github.com/usherq/usher/queue"
	"github.com/usherq/usher/templates"
)

const schedulePage = 100

func (s *Server) scheduleRoutes() {
	handle(s, Route{Method: http.MethodGet, Path: "/schedules", Access: AnyCaller,
		ID: "list-schedules", Summary: "List schedules, by owner and name"}, s.listSchedules)
	handle(s, Route{Method: http.MethodGet, Path: "/schedules/{name}", Access: AnyCaller,
		ID: "get-schedule", Summary: "Read a schedule"}, s.getSchedule)
	handle(s, Route{Method: http.MethodPut, Path: "/schedules/{name}", Access: AnyCaller,
		ID: "put-schedule", Summary: "Add a schedule, or change one"}, s.putSchedule)
	handle(s, Route{Method: http.MethodDelete, Path: "/schedules/{name}", Access: AnyCaller,
		ID: "delete-schedule", Summary: "Remove a schedule, and leave its requests alone"}, s.deleteSchedule)
	handle(s, Route{Method: http.MethodPost, Path: "/schedules/{name}/on", Access: AnyCaller,
		ID: "turn-schedule-on", Summary: "Have a schedule make requests, from its next time"}, s.turnScheduleOn)
	handle(s, Route{Method: http.MethodPost, Path: "/schedules/{name}/off", Access: AnyCaller,
		ID: "turn-schedule-off", Summary: "Have a schedule make no more requests"}, s.turnScheduleOff)
}

// ScheduleName is the part of a path that names a schedule. Any template's name fits.
type ScheduleName struct {
	Name string `path:"name" maxLength:"128" pattern:"^[A-Za-z0-9][A-Za-z0-9._-]*$" patternDescription:"letters, digits, dots, dashes and underscores"`
}

// ScheduleRef names a schedule that exists.
type ScheduleRef struct {
	ScheduleName
	Owner string `query:"owner" maxLength:"255" doc:"Whose name it is, if not the caller's."`
}

// SeenSchedule names a schedule that is to be changed only if it is as the caller saw it.
type SeenSchedule struct {
	ScheduleRef
	IfEdition string `query:"if_edition" maxLength:"64" doc:"Do nothing, and answer 412, unless the schedule has this edition."`
}

func (seen SeenSchedule) check(now *schedule.Schedule) error {
	if seen.IfEdition == "" || now == nil || seen.IfEdition == now.Edition() {
		return nil
	}
	return problem(http.StatusPreconditionFailed, "the schedule %q has been replaced, and now submits %s at %s; look at it again",
		now.Name, now.Template, strings.Join(now.Crons, ", "))
}

type listSchedulesInput struct {
	Owner  string `query:"owner" maxLength:"255" doc:"By default the caller, or for an operator everyone."`
	Cursor string `query:"cursor" maxLength:"1000"`
}

type putScheduleInput struct {
	ScheduleName
	Body wire.Recurrence
}

type turnOnInput struct {
	SeenSchedule
	Body *wire.Activation
}

func (s *Server) listSchedules(ctx context.Context, in *listSchedulesInput) (*reply[wire.SchedulePage], error) {
	cursor, err := decodeCursor(in.Cursor)
	if err != nil {
		return nil, err
	}
	var after schedule.Key
	after.Owner, after.Name, _ = strings.Cut(cursor, "\n")
	owner, err := ownerFor(ctx, in.Owner)
	if err != nil {
		return nil, err
	}
	caller, owners := auth.From(ctx), []*string{&owner}
	if in.Owner == "" && caller.Is(auth.Operator) {
		owners = []*string{nil}
	} else if in.Owner == "" && caller.Is(auth.Author) {
		owners = []*string{new(""), &owner} // those of periodic jobs, too
	}
	page := wire.SchedulePage{Items: []wire.Schedule{}}
	for i := 0; i < len(owners) && page.Next == ""; i++ {
		found, err := s.Schedules.List(ctx, owners[i], after, schedulePage)
		if err != nil {
			return nil, err
		}
		for _, one := range found {
			if !one.Periodic() || caller.CanAuthor(one.Name) {
				page.Items = append(page.Items, viewSchedule(one))
			}
		}
		if len(found) == schedulePage {
			last := found[schedulePage-1]
			page.Next = encodeCursor(last.Owner + "\n" + last.Name)
		}
	}
	return &reply[wire.SchedulePage]{page}, nil
}

// findSchedule gives the key of the owner's schedule, or if the caller has none of that name
// and may author such a template, that of its periodic block. The schedule need not exist.
func (s *Server) findSchedule(ctx context.Context, ref ScheduleRef) (schedule.Key, error) {
	owner, err := ownerFor(ctx, ref.Owner)
	key := schedule.Key{Owner: owner, Name: ref.Name}
	if err != nil || ref.Owner != "" || !auth.From(ctx).CanAuthor(ref.Name) {
		return key, err
	}
	own, err := s.Schedules.Get(ctx, key)
	if own == nil {
		key.Owner = ""
	}
	return key, err
}

func noSchedule(name string) error {
	return problem(http.StatusNotFound, "there is no schedule %q; for another owner's give the owner, "+
		"and that of a periodic job is for its template's authors and operators", name)
}

func (s *Server) getSchedule(ctx context.Context, in *ScheduleRef) (*reply[wire.Schedule], error) {
	key, err := s.findSchedule(ctx, *in)
	if err != nil {
		return nil, err
	}
	found, err := s.Schedules.Get(ctx, key)
	if err == nil && found == nil {
		err = noSchedule(in.Name)
	}
	return answerWithSchedule(found, err)
}

func (s *Server) putSchedule(ctx context.Context, in *putScheduleInput) (*reply[wire.Schedule], error) {
	wanted, err := s.checkRecurrence(ctx, in.Name, &in.Body)
	if err != nil {
		return nil, err
	}
	stored, err := s.Schedules.Change(ctx, wanted.Key, func(was *schedule.Schedule) (*schedule.Schedule, error) {
		if was == nil {
			if err := s.refuseToHidePeriodic(ctx, in.Name); err != nil {
				return nil, err
			}
			was = &schedule.Schedule{On: true}
		}
		was.Timing, was.Ask, was.On, was.Error = wanted.Timing, wanted.Ask, *cmp.Or(in.Body.Enabled, &was.On), ""
		return was, nil
	})
	if errors.Is(err, queue.ErrLimit) { // Waiting would not help.
		err = problem(http.StatusConflict, "%v", err)
	}
	if err == nil {
		s.changed(ctx, "/schedules/"+in.Name, fmt.Sprintf("template=%s owner=%s crons=%q time_zone=%s enabled=%t",
			stored.Template, stored.Owner, stored.Crons, stored.Zone, stored.On))
	}
	return answerWithSchedule(stored, err)
}

// checkRecurrence makes a schedule of a body, if the caller could submit its request now.
func (s *Server) checkRecurrence(ctx context.Context, name string, body *wire.Recurrence) (*schedule.Schedule, error) {
	wanted := &schedule.Schedule{Timing: schedule.Timing{
		Crons: body.Crons, Zone: cmp.Or(body.TimeZone, "UTC"),
		Overlap: cmp.Or(timetable.Overlap(body.Overlap), timetable.Allow), Missed: cmp.Or(timetable.Missed(body.Missed), timetable.Last),
	}}
	if body.Cron != "" {
		wanted.Crons = []string{body.Cron}
	}
	_, err := wanted.Rules()
	switch {
	case body.Cron != "" && len(body.Crons) > 0:
		return nil, invalid("crons", "give cron or crons, not both")
	case errors.Is(err, schedule.ErrZone):
		return nil, invalid("time_zone", "%v", err)
	case err != nil:
		return nil, invalid("cron", "%v", err)
	case !body.NotBefore.IsZero():
		return nil, invalid("not_before", "a schedule says itself when its requests start; leave it out")
	case body.Name != "" && wanted.Overlap != timetable.Skip && wanted.Overlap != timetable.Replace:
		return nil, invalid("name", "no two live requests can have one name; leave it out, or set overlap to skip or replace")
	case body.TimeInput != "" && body.Inputs[body.TimeInput] != nil:
		return nil, invalid("time_input", "the input %q is given a value already", body.TimeInput)
	}
	wanted.Name, wanted.TimeInput = name, body.TimeInput
	wanted.Owner, err = s.adoptSubmission(ctx, wanted, body.Submission)
	return wanted, err
}

func (s *Server) deleteSchedule(ctx context.Context, in *SeenSchedule) (*struct{}, error) {
	_, err := s.changeSchedule(ctx, *in, func(*schedule.Schedule) *schedule.Schedule { return nil })
	return nil, err
}

func (s *Server) turnScheduleOff(ctx context.Context, in *SeenSchedule) (*reply[wire.Schedule], error) {
	return answerWithSchedule(s.changeSchedule(ctx, *in, switchTo(false)))
}

func (s *Server) turnScheduleOn(ctx context.Context, in *turnOnInput) (*reply[wire.Schedule], error) {
	key, err := s.findSchedule(ctx, in.ScheduleRef)
	switch inputs := cmp.Or(in.Body, &wire.Activation{}).Inputs; {
	case err != nil:
		return nil, err
	case key.Periodic():
		return answerWithSchedule(s.turnPeriodicOn(ctx, key, in.SeenSchedule, inputs))
	case len(inputs) > 0:
		return nil, invalid("inputs", "these are for a periodic job's schedule; to change another's, add it again")
	}
	return answerWithSchedule(s.changeSchedule(ctx, in.SeenSchedule, switchTo(true)))
}

func switchTo(on bool) func(*schedule.Schedule) *schedule.Schedule {
	return func(was *schedule.Schedule) *schedule.Schedule {
		was.On = on
		return was
	}
}

// changeSchedule edits a schedule that must exist.
func (s *Server) changeSchedule(ctx context.Context, ref SeenSchedule, edit func(*schedule.Schedule) *schedule.Schedule) (*schedule.Schedule, error) {
	key, err := s.findSchedule(ctx, ref.ScheduleRef)
	if err != nil {
		return nil, err
	}
	return s.Schedules.Change(ctx, key, func(was *schedule.Schedule) (*schedule.Schedule, error) {
		if was == nil {
			return nil, noSchedule(ref.Name)
		}
		if err := ref.check(was); err != nil {
			return nil, err
		}
		return edit(was), nil
	})
}

func answerWithSchedule(one *schedule.Schedule, err error) (*reply[wire.Schedule], error) {
	if errors.Is(err, schedule.ErrOver) {
		err = invalid("cron", "%v", err)
	}
	if err != nil {
		return nil, err
	}
	view := viewSchedule(one)
	if json.Unmarshal(one.Body, &view.Request) == nil && len(one.Sensitive) > 0 {
		view.Request.Each = nil // It may hold any input.
		for name := range view.Request.Inputs {
			if slices.Contains(one.Sensitive, name) {
				view.Request.Inputs[name], _ = json.Marshal(templates.Mask)
			}
		}
	}
	return &reply[wire.Schedule]{view}, nil
}

func viewSchedule(one *schedule.Schedule) wire.Schedule {
	view := wire.Schedule{
		Name: one.Name, Owner: cmp.Or(one.Owner, one.By.Subject), Template: one.Template, Periodic: one.Periodic(), Enabled: one.On,
		Crons: one.Crons, TimeZone: one.Zone, Overlap: string(one.Overlap), Missed: string(one.Missed), TimeInput: one.TimeInput,
		NextAt: one.Next, LastSkipped: one.Skipped, Edition: one.Edition(),
	}
	if one.Request != "" {
		view.LastRequest = &wire.ScheduledRequest{ID: one.Request, For: one.RequestFor, State: one.RequestState}
	}
	if one.Error != "" {
		view.LastError = &wire.ScheduleError{For: one.ErrorFor, Detail: one.Error}
	}
	return view
}
