package api

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/usherq/usher/internal/access/auth"
	"github.com/usherq/usher/internal/base/spelling"
	"github.com/usherq/usher/internal/wire"
	"github.com/usherq/usher/queue"
	"github.com/usherq/usher/templates"
)

const longestValue = 1024

type decisionInput struct {
	RequestRef
	Body *wire.Decision
}

// ballot is a vote that is ready to be cast on a task.
type ballot struct {
	task queue.Task
	vote queue.Vote
}

func (s *Server) decide(approve bool) func(context.Context, *decisionInput) (*reply[wire.Approvals], error) {
	return func(ctx context.Context, in *decisionInput) (*reply[wire.Approvals], error) {
		request, tasks, err := s.visibleTasks(ctx, in.RequestRef)
		if err != nil {
			return nil, err
		}
		ballots, err := ballotsOf(*cmp.Or(in.Body, &wire.Decision{}), auth.From(ctx), request, tasks, approve)
		if err != nil {
			return nil, err
		}
		var decided []queue.Task
		for _, b := range ballots {
			task, err := s.Queue.Decide(ctx, request.ID, b.task.ID, b.vote)
			if err != nil {
				return nil, err
			}
			if task.State == queue.TaskOpen {
				task.AskedAt, task.ExpiresAt = b.task.AskedAt, b.task.ExpiresAt
			}
			decided = append(decided, task)
			if !approve && !task.Optional {
				break // That may have ended the request, and closed its other tasks.
			}
		}
		return s.approvals(ctx, request, decided), nil
	}
}

// ballotsOf checks the whole decision before any of it is recorded.
func ballotsOf(d wire.Decision, caller auth.Principal, request queue.Request, tasks []queue.Task, approve bool) ([]ballot, error) {
	open := slices.DeleteFunc(tasks, func(task queue.Task) bool {
		return !awaitsDecision(task) || d.Task != "" && d.Task != task.ID && d.Task != task.Stage
	})
	if len(open) == 0 {
		return nil, problem(http.StatusConflict, "request %s is %s and has no open task%s; usher approvals %[1]s shows its tasks",
			request.ID, request.State, strings.TrimSuffix(" "+d.Task, " "))
	}
	var ballots []ballot
	var fields []string
	for _, task := range open {
		groups := speaksFor(caller, request.Owner, task.Undecided())
		if len(d.Groups) > 0 {
			groups = slices.DeleteFunc(groups, func(group string) bool { return !slices.Contains(d.Groups, group) })
		}
		if len(groups) == 0 {
			continue
		}
		values := maps.Clone(d.Values)
		maps.DeleteFunc(values, func(name, _ string) bool { return !slices.Contains(task.Fields, name) })
		fields = append(fields, task.Fields...)
		ballots = append(ballots, ballot{task, queue.Vote{By: caller.Subject, Groups: groups, Approve: approve, Comment: d.Comment, Values: values}})
	}
	if len(ballots) == 0 {
		return nil, cannotDecide(caller, request, open)
	}
	return ballots, checkValues(d.Values, fields)
}

func cannotDecide(caller auth.Principal, request queue.Request, open []queue.Task) error {
	if !caller.Unauthenticated && caller.Subject == request.Owner {
		return problem(http.StatusForbidden, "nobody decides on their own request; it is %s", queue.Awaiting(open))
	}
	return problem(http.StatusForbidden, "request %s is %s, for whom %s cannot decide it", request.ID, queue.Awaiting(open), caller.Subject)
}

// checkValues treats values as it would inputs, since they reach jobs too.
func checkValues(values map[string]string, fields []string) error {
	for _, name := range slices.Sorted(maps.Keys(values)) {
		field, value := "values."+name, values[name]
		if !slices.Contains(fields, name) {
			return invalid(field, "the task has no such field%s", cmp.Or(spelling.DidYouMean(name, fields), "; it has "+cmp.Or(strings.Join(fields, ", "), "none")))
		}
		if len(value) > longestValue {
			return invalid(field, "a value may take %d bytes, not %d", longestValue, len(value))
		}
		if err := templates.CheckText(field, value); err != nil {
			return invalid(field, "%v", err)
		}
	}
	return nil
}
