package api

import (
	"context"
	"encoding/json"
	"maps"
	"math"
	"net/http"
	"strings"
	"time"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/internal/auth"
	"github.com/usherq/usher/queue"
)

// Request is a request as its clients see it.
type Request struct {
	ID       string            `json:"id"`
	Name     string            `json:"name,omitempty"`
	Owner    string            `json:"owner"`
	Template string            `json:"template"`
	Revision int               `json:"revision"`
	Pins     []string          `json:"pins,omitempty" doc:"The revisions that the template and its imports resolved to, if it has imports."`
	Inputs   json.RawMessage   `json:"inputs,omitempty"`
	Labels   map[string]string `json:"labels,omitempty"`
	Priority int               `json:"priority"`

	State      string           `json:"state" enum:"waiting,starting,pending,claimed,stopping,released,completed,failed"`
	Stage      string           `json:"stage,omitempty" doc:"The stage that the reason is about."`
	Reason     string           `json:"reason,omitempty" doc:"What it is waiting for, or why it ended."`
	Position   int              `json:"position,omitempty" doc:"Its place in the waiting list; 1 is next."`
	ETASeconds *int             `json:"eta_seconds,omitempty" doc:"The estimated time until it starts, if there is a basis for one."`
	Degraded   bool             `json:"degraded,omitempty" doc:"It is claimed, and a stage is being repaired."`
	Failure    *failure.Failure `json:"failure,omitempty"`

	Epoch     int                          `json:"epoch" doc:"How many times it has been admitted."`
	NomadJobs []string                     `json:"nomad_jobs,omitempty"`
	Stages    map[string]queue.StageStatus `json:"stages,omitempty"`
	Outputs   map[string]any               `json:"outputs,omitempty"`

	Change       *queue.ChangeReport `json:"change,omitempty" doc:"The change in hand, or else the last one. In the answer to a change, that change."`
	QueuedChange string              `json:"queued_change,omitempty" doc:"The ID of the change that is next."`

	TTL        string    `json:"ttl,omitempty"`
	MaxWait    string    `json:"max_wait,omitempty"`
	NotBefore  time.Time `json:"not_before,omitzero"`
	CreatedAt  time.Time `json:"created_at"`
	AdmittedAt time.Time `json:"admitted_at,omitzero"`
	ClaimedAt  time.Time `json:"claimed_at,omitzero"`
	ExpiresAt  time.Time `json:"expires_at,omitzero"`
	IdleAt     time.Time `json:"idle_at,omitzero" doc:"When it will be released unless it is used."`
	EndedAt    time.Time `json:"ended_at,omitzero"`
	LastEvent  string    `json:"last_event" doc:"Follow its events after this one to miss nothing."`
}

// view gives a request with its sensitive values masked.
func (s *Server) view(ctx context.Context, r *queue.Request) Request {
	view := Request{
		ID: r.ID, Name: r.Name, Owner: r.Owner, Template: r.Template, Revision: r.Revision,
		Labels: r.Labels, Priority: r.Priority,
		State: r.State, Stage: r.Stage, Reason: r.Reason, Position: r.Position, Degraded: r.Degraded, Failure: r.Failure,
		Epoch: r.Epoch, NomadJobs: r.NomadJobs, Stages: r.Stages, Outputs: r.Outputs, Change: r.Change,
		TTL: formatDuration(r.TTL), MaxWait: formatDuration(r.MaxWait), NotBefore: r.NotBefore,
		CreatedAt: r.CreatedAt, AdmittedAt: r.AdmittedAt, ClaimedAt: r.ClaimedAt,
		ExpiresAt: r.ExpiresAt, IdleAt: r.IdleAt, EndedAt: r.EndedAt, LastEvent: r.LastEvent,
	}
	if strings.Contains(r.Pins, " ") {
		view.Pins = strings.Fields(r.Pins)
	}
	if r.ETA != nil {
		view.ETASeconds = new(int(math.Ceil(r.ETA.Seconds())))
	}
	if r.Queued != nil {
		view.QueuedChange = r.Queued.ID
	}
	// Only the template knows which inputs are sensitive. Without it they are
	// all left out, and the call, which has taken effect, still gets its answer.
	if template, err := s.Templates.Pinned(ctx, r.Pins); err == nil {
		view.Inputs = template.MaskInputs(r.RawInputs())
	}
	return view
}

// answerWith is view for a handler that has just made a call to the queue.
func (s *Server) answerWith(ctx context.Context, r queue.Request, err error) (*reply[Request], error) {
	if err != nil {
		return nil, err
	}
	return &reply[Request]{s.view(ctx, &r)}, nil
}

// reveal unmasks the inputs and outputs.
func (view *Request) reveal(r *queue.Request) {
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
	return caused(http.StatusForbidden, Cause{Field: "reveal", Message: "only a request's owner may see its sensitive values"})
}

// RequestRef names a request in a path. It is exported because huma reads only
// exported fields, embedded ones included.
type RequestRef struct {
	ID    string `path:"id" maxLength:"200" doc:"The request's ID, or its name."`
	Owner string `query:"owner" doc:"Whose name it is, if not the caller's."`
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
		return "", caused(http.StatusForbidden, Cause{Field: "owner", Message: "your token does not let you act for this owner"})
	}
	return named, nil
}
