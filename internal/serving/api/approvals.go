package api

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/usherq/usher/internal/access/auth"
	"github.com/usherq/usher/internal/wire"
	"github.com/usherq/usher/queue"
)

const (
	inboxBatch = 500
	// inboxScan bounds how many open tasks one call looks through.
	inboxScan = 10 * inboxBatch
)

type inboxInput struct {
	Limit  int    `query:"limit" default:"50" minimum:"1" maximum:"500"`
	Cursor string `query:"cursor"`
}

func (s *Server) approvalRoutes() {
	handle(s, Route{Method: http.MethodGet, Path: "/approvals", Access: AnyCaller,
		ID: "list-approvals", Summary: "The open tasks of the caller's groups, oldest first"}, s.inbox)
	handle(s, Route{Method: http.MethodGet, Path: "/approvals/{id}", Access: AnyCaller,
		ID: "get-approvals", Summary: "A request's tasks, and who decided them"}, s.approvalsOf)
	handle(s, Route{Method: http.MethodPost, Path: "/approvals/{id}/approve", Access: AnyCaller,
		ID: "approve", Summary: "Approve a request's open tasks for the caller's groups"}, s.decide(true))
	handle(s, Route{Method: http.MethodPost, Path: "/approvals/{id}/reject", Access: AnyCaller,
		ID: "reject", Summary: "Reject a request's open tasks"}, s.decide(false))
}

func (s *Server) inbox(ctx context.Context, in *inboxInput) (*reply[wire.Approvals], error) {
	start := 0
	if in.Cursor != "" {
		var err error
		if start, err = strconv.Atoi(in.Cursor); err != nil || start < 0 {
			return nil, invalid("cursor", `%q is not a cursor; use the "next" of the page before`, in.Cursor)
		}
	}
	tasks, end, total, err := s.scanInbox(ctx, start, in.Limit)
	if err != nil {
		return nil, err
	}
	page := wire.Approvals{Items: []wire.Approval{}}
	for _, task := range tasks {
		request, err := s.Queue.Get(ctx, task.Request)
		if errors.Is(err, queue.ErrNotFound) {
			continue
		}
		if err != nil {
			return nil, err
		}
		page.Items = append(page.Items, s.approval(ctx, request, task))
	}
	if end < total {
		page.Next = strconv.Itoa(end)
	}
	switch {
	case start == 0 && page.Next == "":
		page.Total = len(page.Items)
	case auth.From(ctx).Is(auth.Operator):
		page.Total = total
	default:
		err = s.countInbox(ctx, &page)
	}
	return &reply[wire.Approvals]{page}, err
}

// countInbox counts the tasks of the caller's groups, and offers no next page after the last of them.
func (s *Server) countInbox(ctx context.Context, page *wire.Approvals) error {
	own, end, total, err := s.scanInbox(ctx, 0, inboxScan)
	unread := max(total-end, 0)
	page.Total, page.Approximate = len(own)+unread, unread > 0
	isLast := func(a wire.Approval) bool { return a.Request == own[len(own)-1].Request && a.ID == own[len(own)-1].ID }
	if !page.Approximate && (len(own) == 0 || slices.ContainsFunc(page.Items, isLast)) {
		page.Next = ""
	}
	return err
}

// scanInbox returns the tasks that await the caller's groups (for an operator,
// anyone), where it stopped, and how many tasks are open in all.
func (s *Server) scanInbox(ctx context.Context, start, limit int) (found []queue.Task, end, total int, err error) {
	caller := auth.From(ctx)
	for end = start; end-start < inboxScan; {
		var batch []queue.Task
		if batch, total, err = s.Queue.OpenTasks(ctx, end, inboxBatch); err != nil {
			return nil, 0, 0, err
		}
		for _, task := range batch {
			end++
			if caller.Is(auth.Operator) || memberOf(caller, task.Undecided()) {
				found = append(found, task)
			}
			if len(found) == limit {
				return found, end, total, nil
			}
		}
		if len(batch) < inboxBatch {
			break
		}
	}
	return found, end, total, nil
}

func (s *Server) approvalsOf(ctx context.Context, in *RequestRef) (*reply[wire.Approvals], error) {
	request, tasks, err := s.visibleTasks(ctx, *in)
	if err != nil {
		return nil, err
	}
	return s.approvals(ctx, request, tasks), nil
}

// visibleTasks shows a request's tasks to its owner, and to anyone else only
// those of their groups. An approver may know another owner's request by name.
func (s *Server) visibleTasks(ctx context.Context, ref RequestRef) (queue.Request, []queue.Task, error) {
	caller := auth.From(ctx)
	missing := problem(http.StatusNotFound, "there is no request %q of yours, or with a task for your groups; usher approvals lists the IDs", ref.ID)
	request, err := s.Queue.Find(ctx, queue.Ref{Text: ref.ID, Owner: cmp.Or(ref.Owner, caller.Subject), AnyOwner: ref.Owner == ""})
	if errors.Is(err, queue.ErrConflict) && !caller.Is(auth.Operator) {
		return request, nil, cmp.Or(s.ambiguity(ctx, ref.ID), error(missing))
	}
	if errors.Is(err, queue.ErrNotFound) {
		return request, nil, missing
	}
	if err != nil {
		return request, nil, err
	}
	tasks, err := s.Queue.Tasks(ctx, request.ID)
	if err != nil || caller.CanActFor(request.Owner) {
		return request, tasks, err
	}
	tasks = slices.DeleteFunc(tasks, func(task queue.Task) bool { return !memberOf(caller, task.Groups) })
	if len(tasks) == 0 {
		return request, nil, missing
	}
	return request, tasks, nil
}

// ambiguity refuses a name that several owners have, if a request of that name awaits the
// caller's groups. Anyone else is not to learn that the name is in use.
func (s *Server) ambiguity(ctx context.Context, name string) error {
	tasks, _, _, err := s.scanInbox(ctx, 0, inboxBatch)
	if err != nil {
		return err
	}
	var choices []string
	for _, task := range tasks {
		request, err := s.Queue.Get(ctx, task.Request)
		if err != nil && !errors.Is(err, queue.ErrNotFound) {
			return err
		}
		if choice := request.ID + " of " + request.Owner; request.Name == name && !slices.Contains(choices, choice) {
			choices = append(choices, choice)
		}
	}
	if len(choices) == 0 {
		return nil
	}
	return problem(http.StatusConflict, "the name %q is ambiguous, since several owners have it; give an ID, or --owner. Awaiting your groups: %s",
		name, strings.Join(choices, ", "))
}

func (s *Server) approvals(ctx context.Context, request queue.Request, tasks []queue.Task) *reply[wire.Approvals] {
	page := wire.Approvals{Total: len(tasks), Items: make([]wire.Approval, len(tasks))}
	for i, task := range tasks {
		page.Items[i] = s.approval(ctx, request, task)
	}
	return &reply[wire.Approvals]{page}
}

func (s *Server) approval(ctx context.Context, request queue.Request, task queue.Task) wire.Approval {
	// A task asked during a change is about what the request would become.
	spec := request.Spec
	if request.Changing != nil && awaitsDecision(task) {
		spec = request.Changing.Spec
	}
	approval := wire.Approval{Task: task, Owner: request.Owner, Name: request.Name, Template: spec.Template, Revision: spec.Revision}
	// Without the template nothing says which inputs are sensitive, so none is shown.
	if template, err := s.Templates.Pinned(ctx, spec.Pins); err == nil {
		approval.Inputs = template.MaskInputs(spec.RawInputs())
	}
	approval.Entered = map[string]string{}
	for _, vote := range task.Votes {
		maps.Copy(approval.Entered, vote.Values)
	}
	maps.DeleteFunc(approval.Entered, func(_, value string) bool { return value == "" })
	if awaitsDecision(task) {
		caller := auth.From(ctx)
		approval.Awaiting, approval.Seen = task.Undecided(), seenOf(approval)
		if !task.Distinct || !slices.ContainsFunc(task.Votes, func(vote queue.Vote) bool { return vote.By == caller.Subject }) {
			approval.SpeaksFor = speaksFor(caller, request.Owner, approval.Awaiting)
		}
		approval.CanDecide = len(approval.SpeaksFor) > 0
	}
	return approval
}

// seenOf is a digest of what an approver is shown. It gives no sensitive input away: a change to one makes another task.
func seenOf(a wire.Approval) string {
	shown, _ := json.Marshal([]any{a.Request, a.ID, a.Template, a.Revision, a.Inputs, a.Entered}) // All of it came from JSON.
	sum := sha256.Sum256(shown)
	return hex.EncodeToString(sum[:8])
}

func awaitsDecision(task queue.Task) bool {
	return task.State == queue.TaskOpen && !task.AskedAt.IsZero()
}

func memberOf(caller auth.Principal, groups []string) bool {
	return slices.ContainsFunc(groups, func(group string) bool { return slices.Contains(caller.Groups, group) })
}

// speaksFor returns those of the groups for which the caller may decide.
func speaksFor(caller auth.Principal, owner string, groups []string) []string {
	return slices.DeleteFunc(slices.Clone(groups), func(group string) bool { return !caller.CanApprove(group, owner) })
}
