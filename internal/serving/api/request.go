package api

import (
	"context"
	"encoding/json"
	"maps"
	"math"
	"net/http"
	"strings"

	"github.com/usherq/usher/internal/access/auth"
	"github.com/usherq/usher/internal/admit/quota"
	"github.com/usherq/usher/internal/base/backstage"
	"github.com/usherq/usher/internal/store/kept"
	"github.com/usherq/usher/internal/wire"
	"github.com/usherq/usher/queue"
)

// view gives a request with its sensitive values masked.
func (s *Server) view(ctx context.Context, r *queue.Request) wire.Request {
	view := wire.Request{
		ID: r.ID, Name: r.Name, Owner: r.Owner, Template: r.Template, Revision: r.Revision, AskedFor: backstage.AskedForOf(r),
		Labels: r.Labels, Priority: r.Priority,
		State: r.State, Stage: r.Stage, Reason: r.Reason, Position: r.Position, Degraded: r.Degraded, Failure: r.Failure,
		Running: r.Running && r.State == queue.Starting,
		Epoch:   r.Epoch, NomadJobs: r.NomadJobs, Stages: r.Stages, Outputs: r.Outputs, Change: r.Change,
		TTL: formatDuration(r.TTL), MaxWait: formatDuration(r.MaxWait), NotBefore: r.NotBefore,
		CreatedAt: r.CreatedAt, AdmittedAt: r.AdmittedAt, ClaimedAt: r.ClaimedAt,
		ExpiresAt: r.ExpiresAt, IdleAt: r.IdleAt, EndedAt: r.EndedAt, LastEvent: r.LastEvent,
	}
	dormancy := backstage.DormancyOf(r)
	view.SleepsWhenIdle, view.SleepEndsAt = dormancy.OnIdle, dormancy.EndsAt
	view.Results = kept.ResultsOf(r.Stages)
	if strings.Contains(r.Pins, " ") {
		view.Pins = strings.Fields(r.Pins)
	}
	if r.ETA != nil {
		view.ETASeconds = new(int(math.Ceil(r.ETA.Seconds())))
	}
	showArray(&view, r)
	share := backstage.ShareOf(r)
	if view.Team = quota.TeamOf(share.Line); share.Preemption != "" {
		view.Preemption = &wire.Preemption{At: share.DisplacedAt}
		_ = json.Unmarshal([]byte(share.Preemption), view.Preemption) // A script wrote it.
		if share.DisplacedFor != "" && r.State != queue.Stopping {
			view.Stage, view.Reason = "", "about to be preempted: "+view.Preemption.Reason
		}
	}
	if r.Queued != nil {
		view.QueuedChange = r.Queued.ID
	}
	// Only the template knows which inputs are sensitive. Without it they are
	// all left out, and the call, which has taken effect, still gets its answer.
	if template, err := s.Templates.Pinned(ctx, r.Pins); err == nil {
		view.Inputs = template.MaskInputs(r.RawInputs())
		showTimeLimit(&view, r, template)
	}
	return view
}

// answerWith is view for a handler that has just made a call to the queue.
func (s *Server) answerWith(ctx context.Context, r queue.Request, err error) (*reply[wire.Request], error) {
	if err != nil {
		return nil, err
	}
	return &reply[wire.Request]{s.view(ctx, &r)}, nil
}

// reveal unmasks the inputs and outputs.
func (s *Server) reveal(ctx context.Context, view *wire.Request, r *queue.Request) {
	s.recordReveal(ctx, r.ID)
	view.Inputs = r.RawInputs()
	if len(r.Revealed) > 0 {
		view.Outputs = map[string]any{}
		maps.Copy(view.Outputs, r.Outputs)
		maps.Copy(view.Outputs, r.Revealed)
	}
}

func checkReveal(ctx context.Context, owner string) error {
	if auth.From(ctx).CanReveal(owner) {
		return nil
	}
	return caused(http.StatusForbidden, wire.Cause{Field: "reveal", Message: "only a request's owner may see its sensitive values"})
}

// RequestRef names a request in a path. It is exported because huma reads only
// exported fields, embedded ones included.
type RequestRef struct {
	ID    string `path:"id" maxLength:"200" doc:"The request's ID, or its name."`
	Owner string `query:"owner" doc:"Whose name it is, if not the caller's."`
}

// StateGuard is the parameter that holds an action to the state in which its caller saw the request.
type StateGuard struct {
	IfState string `query:"if_state" enum:"waiting,starting,pending,claimed,stopping,asleep,released,completed,failed" doc:"Do nothing, and answer 409, unless the request is in this state."`
}

func (g StateGuard) guarded(ctx context.Context) context.Context {
	return backstage.WithSeenState(ctx, g.IfState)
}

// find returns the request if the caller may act on it. Someone else's looks
// like one that does not exist.
func (s *Server) find(ctx context.Context, ref RequestRef) (queue.Request, error) {
	caller := auth.From(ctx)
	lookup := queue.Ref{Text: ref.ID, Owner: ref.Owner}
	if ref.Owner == "" {
		lookup.Owner, lookup.AnyOwner = caller.Subject, caller.Is(auth.Operator)
	}
	r, err := s.Queue.Find(ctx, lookup)
	if err == nil && !caller.CanActFor(r.Owner) {
		return queue.Request{}, problem(http.StatusNotFound, `there is no request "%s"`, ref.ID)
	}
	return r, err
}

// ownerFor returns the owner that a call is about: the one that it names, if
// the caller may act for them, or else the caller.
func ownerFor(ctx context.Context, named string) (string, error) {
	caller := auth.From(ctx)
	if named == "" {
		return caller.Subject, nil
	}
	if !caller.CanActFor(named) {
		return "", caused(http.StatusForbidden, wire.Cause{Field: "owner", Message: "your token does not let you act for this owner"})
	}
	return named, nil
}
