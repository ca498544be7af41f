package wire

import (
	"encoding/json"
	"time"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/queue"
)

// Request is a request as its clients see it.
type Request struct {
	ID       string            `json:"id"`
	Name     string            `json:"name,omitempty"`
	Owner    string            `json:"owner"`
	Team     string            `json:"team,omitempty" doc:"Its owner's, while teams are defined."`
	Template string            `json:"template"`
	Revision int               `json:"revision"`
	AskedFor string            `json:"asked_for,omitempty" doc:"The tag or revision that followed the template's name, if any did. After a change to another revision, that revision."`
	Pins     []string          `json:"pins,omitempty" doc:"The revisions that the template and its imports resolved to, if it has imports."`
	Inputs   json.RawMessage   `json:"inputs,omitempty"`
	Labels   map[string]string `json:"labels,omitempty"`
	Priority int               `json:"priority"`

	After      []After        `json:"after,omitempty" doc:"The requests that it comes after, by ID."`
	Members    *queue.Members `json:"members,omitempty" doc:"For an array, how its members stand."`
	MaxRunning int            `json:"max_running,omitempty"`
	Parent     string         `json:"parent,omitempty" doc:"The array of which it is a member."`
	Index      *int           `json:"index,omitempty" doc:"Its number in that array, from 0."`

	State      string           `json:"state" enum:"waiting,starting,pending,claimed,stopping,asleep,released,completed,failed"`
	Stage      string           `json:"stage,omitempty" doc:"The stage that the reason is about."`
	Reason     string           `json:"reason,omitempty" doc:"What it is waiting for, or why it ended."`
	Position   int              `json:"position,omitempty" doc:"Its place in the waiting list; 1 is next."`
	ETASeconds *int             `json:"eta_seconds,omitempty" doc:"The estimated time until it starts, if there is a basis for one."`
	Degraded   bool             `json:"degraded,omitempty" doc:"It is claimed, and a stage is being repaired."`
	Running    bool             `json:"running,omitempty" doc:"It is starting, and its batch runs."`
	Warnings   []string         `json:"warnings,omitempty" doc:"What it asked for that has no effect."`
	Failure    *failure.Failure `json:"failure,omitempty"`
	Preemption *Preemption      `json:"preemption,omitempty" doc:"Who it has to give up its room to, or last had to."`

	Epoch     int                          `json:"epoch" doc:"How many times it has been admitted."`
	NomadJobs []string                     `json:"nomad_jobs,omitempty"`
	Stages    map[string]queue.StageStatus `json:"stages,omitempty"`
	Outputs   map[string]any               `json:"outputs,omitempty"`
	Results   map[string]any               `json:"results,omitempty" doc:"By stage, what its batch wrote to $USHER_RESULT."`

	Change       *queue.ChangeReport `json:"change,omitempty" doc:"The change in hand, or else the last one. In the answer to a change, that change."`
	QueuedChange string              `json:"queued_change,omitempty" doc:"The ID of the change that is next."`

	TTL        string    `json:"ttl,omitempty"`
	MaxWait    string    `json:"max_wait,omitempty"`
	TimeLimit  string    `json:"time_limit,omitempty" doc:"The longest that its batch stages may run: its own limit, or else its template's."`
	NotBefore  time.Time `json:"not_before,omitzero"`
	CreatedAt  time.Time `json:"created_at"`
	AdmittedAt time.Time `json:"admitted_at,omitzero"`
	ClaimedAt  time.Time `json:"claimed_at,omitzero"`
	ExpiresAt  time.Time `json:"expires_at,omitzero"`
	IdleAt     time.Time `json:"idle_at,omitzero" doc:"When it will be released, or put to sleep, unless it is used."`
	EndedAt    time.Time `json:"ended_at,omitzero"`
	LastEvent  string    `json:"last_event" doc:"Follow its events after this one to miss nothing."`

	SleepsWhenIdle bool      `json:"sleeps_when_idle,omitempty" doc:"Idleness puts it to sleep, and does not release it."`
	SleepEndsAt    time.Time `json:"sleep_ends_at,omitzero" doc:"When it will be released unless it is woken."`
}

// Settled reports whether a request in this state stays so until something is done to it.
func Settled(state string) bool {
	return state == queue.Claimed || state == queue.Asleep || queue.Request{State: state}.Ended()
}

// RequestPage is part of a list of requests.
type RequestPage struct {
	Total       int       `json:"total" doc:"How many match, on all pages."`
	Approximate bool      `json:"approximate,omitempty" doc:"Counting would take a long scan: total is an upper bound, and a page may be short."`
	Items       []Request `json:"items"`
	Next        string    `json:"next" doc:"The cursor of the next page; empty on the last."`
}

// Submission is the body of POST /job.
type Submission struct {
	Template  string                     `json:"template" minLength:"1" maxLength:"300" doc:"name, name:revision or name:tag." example:"guestbook"`
	Inputs    map[string]json.RawMessage `json:"inputs,omitempty"`
	Owner     string                     `json:"owner,omitempty" doc:"By default, the caller."`
	Priority  Scalar                     `json:"priority,omitempty" doc:"From 1 to 100, higher first. By default, 50."`
	Name      string                     `json:"name,omitempty" doc:"Unique among the owner's live requests; works wherever an ID does."`
	Labels    map[string]string          `json:"labels,omitempty"`
	TTL       Scalar                     `json:"ttl,omitempty" doc:"How long it lives once claimed, such as 2h."`
	MaxWait   Scalar                     `json:"max_wait,omitempty" doc:"It fails if it has not started after this long."`
	TimeLimit Scalar                     `json:"time_limit,omitempty" doc:"It fails if its batch stages run for longer than this."`
	NotBefore time.Time                  `json:"not_before,omitzero" doc:"It does not start before this."`

	After      []After `json:"after,omitempty" maxItems:"100" doc:"It does not start before these requests have completed, or ended as each item says."`
	Each       Each    `json:"each,omitempty" doc:"Makes it an array: a list of inputs, one item for each member, or each input's values, as a list or a range with from and to, for every combination."`
	MaxRunning int     `json:"max_running,omitempty" minimum:"0" maximum:"100000" doc:"How many members of the array may be admitted at once."`
}

// Change is the body of PATCH /job/{id}.
type Change struct {
	Template string                     `json:"template,omitempty" maxLength:"300" doc:"By default it keeps its revisions, even if their tags have moved."`
	Inputs   map[string]json.RawMessage `json:"inputs,omitempty" doc:"Those left out keep their values; null is the default."`
	Replace  []string                   `json:"replace,omitempty" maxItems:"100" doc:"Stages to destroy and create again even if they are the same."`
	Labels   map[string]*string         `json:"labels,omitempty" doc:"Edited at once, and with no change to any stage. Those left out stay; null removes one."`
	Plan     string                     `json:"plan,omitempty" maxLength:"100" doc:"The ID of a plan to apply, in place of the other fields."`
}

// Declaration is the body of PUT /job/{name}. If the request is live, an input that is
// left out gets its default, a label that is left out stays, and what cannot be applied is a warning.
type Declaration struct {
	Submission
	Replace []string `json:"replace,omitempty" maxItems:"100" doc:"If it is live, stages to destroy and create again."`
}

// Extension is the body of POST /job/{id}/extend.
type Extension struct {
	TTL Scalar `json:"ttl" doc:"How long it lives from now, or from its claim if that is still to come."`
}

// Rotation names the stages that were told to rotate.
type Rotation struct {
	Request string   `json:"request"`
	Stages  []string `json:"stages"`
}

// Position is the data of the event of that name. It is not stored, so the event has no ID.
type Position struct {
	Position   int    `json:"position"`
	Reason     string `json:"reason"`
	ETASeconds *int   `json:"eta_seconds,omitempty"`
}

// Timeline is a request's events, oldest first.
type Timeline struct {
	Items []queue.Event `json:"items"`
}

// Graph says which requests use which others' outputs.
type Graph struct {
	Nodes []GraphNode        `json:"nodes"`
	Edges []queue.Dependency `json:"edges" doc:"A stage of request depends on the request in on."`
}

// GraphNode is a request at either end of an edge.
type GraphNode struct {
	ID       string `json:"id"`
	Name     string `json:"name,omitempty"`
	Owner    string `json:"owner"`
	Template string `json:"template"`
	State    string `json:"state"`
}

// Chart is a template's stages, drawn.
type Chart struct {
	Mermaid string `json:"mermaid"`
}
