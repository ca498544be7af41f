package api

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/usherq/usher/internal/access/auth"
	"github.com/usherq/usher/internal/base/backstage"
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
		decision := *cmp.Or(in.Body, &wire.Decision{})
		ballots, err := ballotsOf(decision, auth.From(ctx), request, tasks, approve)
		if err == nil {
			err = s.checkBallots(ctx, request, ballots, decision.Seen)
		}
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

// checkBallots refuses all of a decision if a task is not as its approver saw it, or would refuse its vote.
func (s *Server) checkBallots(ctx context.Context, request queue.Request, ballots []ballot, seen []string) error {
	for _, b := range ballots {
		if len(seen) > 0 && !slices.Contains(seen, s.approval(ctx, request, b.task).Seen) {
			return problem(http.StatusConflict, "nothing was decided, because %q is not as you saw it: the request has changed, or another approver "+
				"has entered values. Read it again, here or with usher approvals %s", b.task.Title, request.ID)
		}
		if err := backstage.CheckVote(b.task, b.vote); err != nil {
			return err
		}
	}
	return nil
}

// voterOf names who votes. Without authentication the one caller stands for everybody.
func voterOf(caller auth.Principal, task queue.Task, groups []string) string {
	if caller.Unauthenticated && task.Distinct {
		return caller.Subject + " of " + groups[0]
	}
	return caller.Subject
}

// ballotsOf checks the whole decision before any of it is recorded.
func ballotsOf(d wire.Decision, caller auth.Principal, request queue.Request, tasks []queue.Task, approve bool) ([]ballot, error) {
	open := slices.DeleteFunc(tasks, func(task queue.Task) bool {
		return !awaitsDecision(task) || d.Task != "" && d.Task != task.ID && d.Task != task.Stage
	})
	if len(open) == 0 {
		return nil, problem(http.StatusConflict, "request %s is %s and has no open task%s; a change of its inputs makes new ones, and usher approvals %[1]s shows its tasks",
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
		ballots = append(ballots, ballot{task, queue.Vote{By: voterOf(caller, task, groups), Groups: groups, Approve: approve, Comment: d.Comment, Values: values}})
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
