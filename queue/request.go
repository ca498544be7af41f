package queue

import (
	"context"
	"crypto/sha1"
	"encoding/hex"
	"encoding/json"
	"time"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/internal/base/backstage"
	"github.com/usherq/usher/internal/base/machine"
)

// The states of a request, each of which is its name in lower case.
// stages.RequestMachine has the moves between them.
const (
	Waiting   = machine.Waiting
	Starting  = machine.Starting
	Pending   = machine.Pending
	Claimed   = machine.Claimed
	Stopping  = machine.Stopping
	Asleep    = machine.Asleep
	Released  = machine.Released
	Completed = machine.Completed
	Failed    = machine.Failed
)

// Spec is what a request asks for.
type Spec struct {
	Template string `json:"template"`
	Revision int    `json:"revision"`
	// Pins names the revisions that the template and its imports resolved to.
	Pins string `json:"pins"`
	// Inputs is a JSON object in canonical form. Sensitive values are not masked.
	Inputs string `json:"inputs"`
	// Shape is the same for requests that need the same room. It is made of
	// letters and digits.
	Shape string `json:"shape"`
}

// Request is a request as it stands.
type Request struct {
	ID string
	Spec
	Status
	Owner    string
	Name     string
	Labels   map[string]string
	Priority int

	// After is what it comes after.
	After []Predecessor
	// Members is set for an array, which has no environment of its own.
	Members    *Members
	MaxRunning int
	// Parent is the array of which it is a member, and Index its number there, from 0.
	Parent string
	Index  int

	State string
	// Stage and Reason say what the request is waiting for, or why it ended.
	Stage   string
	Reason  string
	Failure *failure.Failure
	// Outcome is the state that a stopping request is heading for.
	Outcome string
	// Position is set while the request waits; 1 is next.
	Position int
	// ETA is the time until its admission, if there is a basis for one.
	ETA *time.Duration

	// Epoch counts admissions, and Attempts those that a failure ended.
	Epoch       int
	Attempts    int
	Environment string
	// Outputs has its sensitive values masked. Revealed has those values.
	Outputs  map[string]any
	Revealed map[string]any

	// Change reports on the change in hand, or else the last one.
	Change *ChangeReport
	// Changing is being applied, and Queued is next.
	Changing, Queued *Change
	// Changes counts the changes that were asked for.
	Changes int

	TTL, MaxWait, TimeLimit                              time.Duration
	NotBefore, CreatedAt, AdmittedAt, ClaimedAt, EndedAt time.Time
	// ExpiresAt is when the lease ends, and IdleAt when it does without activity.
	ExpiresAt, IdleAt time.Time
	// LastEvent is the ID of the request's newest event.
	LastEvent string

	share    backstage.Share
	dormancy backstage.Dormancy
	occasion string
	askedFor string
}

// Status is what an environment's worker reports of it.
type Status struct {
	Stages    map[string]StageStatus `json:"stages,omitempty"`
	NomadJobs []string               `json:"nomad_jobs,omitempty"`
	// Degraded is set while a claimed environment is being repaired.
	Degraded bool `json:"degraded,omitempty"`
	// Running is set while a batch of a request that is Starting runs, and nothing else is being started.
	Running bool `json:"running,omitempty"`
}

// StageStatus is where one stage stands. Sensitive values are masked.
type StageStatus struct {
	Kind    string           `json:"kind"`
	Parents []string         `json:"parents,omitempty"`
	State   string           `json:"state"`
	Reason  string           `json:"reason,omitempty"`
	Outputs map[string]any   `json:"outputs,omitempty"`
	Failure *failure.Failure `json:"failure,omitempty"`
	// Allocations lists the IDs of its Nomad allocations.
	Allocations []string `json:"allocations,omitempty"`
	// Logs holds the last lines of a batch stage that has finished.
	Logs []string `json:"logs,omitempty"`
}

// Ended reports whether the request is released, completed or failed.
func (r Request) Ended() bool {
	return r.State == Released || r.State == Completed || r.State == Failed
}

// Ending reports whether the request has ended, or is stopping for good.
func (r Request) Ending() bool {
	return r.Ended() || (r.State == Stopping && r.Outcome != Waiting && r.Outcome != Asleep)
}

// Newest is what the request will be once its changes are applied.
func (r Request) Newest() Spec {
	for _, change := range []*Change{r.Queued, r.Changing} {
		if change != nil {
			return change.Spec
		}
	}
	return r.Spec
}

// Pool names the pool that can serve the spec, as pool_of in lua/lib/start.lua does.
func (s Spec) Pool() string {
	sum := sha1.Sum([]byte(s.Pins + "\n" + s.Inputs))
	return hex.EncodeToString(sum[:8])
}

// RawInputs returns Inputs as JSON.
func (s Spec) RawInputs() json.RawMessage { return json.RawMessage(s.Inputs) }

var getScript = newScript[Ref, Request]("get")

// Get returns the request with an ID.
func (q *Queue) Get(ctx context.Context, id string) (Request, error) {
	return q.Find(ctx, Ref{Text: id})
}

// Ref is an ID or a name, as a caller gave it.
type Ref struct {
	Text string `json:"ref"`
	// Owner is whose names are tried.
	Owner string `json:"owner,omitempty"`
	// AnyOwner accepts another owner's name too, if it is not ambiguous.
	AnyOwner bool `json:"any_owner,omitempty"`
}

// Find returns the request with an ID, whoever owns it, or else the last one
// that was given a name.
func (q *Queue) Find(ctx context.Context, ref Ref) (Request, error) {
	return getScript.run(ctx, q, ref)
}

func (r *Request) decodeReply(part any) error {
	return decodeRecord(part, func(view *record) { *r = readRequest(view) })
}

func readSpec(r *record) Spec {
	return Spec{Template: r.text("template"), Revision: r.int("revision"), Pins: r.text("pins"),
		Inputs: r.text("inputs"), Shape: r.text("shape")}
}

func readRequest(r *record) Request {
	request := Request{
		ID: r.text("id"), Spec: readSpec(r), Owner: r.text("owner"), Name: r.text("name"), Priority: r.int("priority"),
		State: r.text("state"), Stage: r.text("stage"), Reason: r.text("reason"), Outcome: r.text("outcome"),
		Position: r.int("position"), Epoch: r.int("epoch"), Attempts: r.int("attempts"),
		Members: readMembers(r), MaxRunning: r.int("max_running"), Parent: r.text("parent"), Index: r.int("index"),
		Environment: r.text("environment"), Changes: r.int("changes"), askedFor: r.text("asked_for"),
		TTL: r.duration("ttl"), MaxWait: r.duration("max_wait"), TimeLimit: r.duration("time_limit"), NotBefore: r.time("not_before"),
		CreatedAt: r.time("created"), AdmittedAt: r.time("admitted"), ClaimedAt: r.time("claimed"), EndedAt: r.time("ended"),
		ExpiresAt: r.time("expires"), IdleAt: r.time("idle_ends"), LastEvent: r.text("last"), share: readShare(r), occasion: r.text("occasion"),
		dormancy: backstage.Dormancy{Environment: r.text("dormant"), EndsAt: r.time("sleep_ends"), OnIdle: r.has("sleeps")},
	}
	if r.has("eta") {
		request.ETA = new(r.duration("eta"))
	}
	if r.has("waits_for") {
		request.Reason += "; " + r.text("waits_for")
	}
	if request.Members != nil {
		request.Running = request.State == Starting && request.Members.Running > 0
	}
	r.decode("after", &request.After)
	r.decode("labels", &request.Labels)
	r.decode("status", &request.Status)
	r.decode("failure", &request.Failure)
	r.decode("outputs", &request.Outputs)
	r.decode("revealed", &request.Revealed)
	r.decode("change", &request.Change)
	r.decode("changing", &request.Changing)
	r.decode("queued", &request.Queued)
	return request
}
