// Package stages holds the contract between Usher and a stage module, and the
// state machines of requests and stages. It is all that a module's author
// imports, beside package failure.
package stages

import (
	"context"
	"encoding/json"
)

// Module implements one kind of stage. Usher may repeat any call, from any
// replica, so every method must be idempotent.
//
// An error means that the module could not answer: the request is pending and
// the call is made again. To fail a stage, answer with a failure instead.
type Module interface {
	// Describe says what the kind takes and gives.
	Describe(ctx context.Context) (Description, error)
	// Read reports the resource as it really is. It changes nothing.
	Read(ctx context.Context, call Call) (Reading, error)
	// Plan says what Apply or Destroy would need. It changes nothing.
	Plan(ctx context.Context, call Call) (Plan, error)
	// Apply makes the resource match call.Config.
	Apply(ctx context.Context, call Call) (Result, error)
	// Destroy removes the resource, which may never have been made.
	Destroy(ctx context.Context, call Call) (Result, error)
	// Notify tells the stage of something that happened next to it.
	Notify(ctx context.Context, call Call, event Event) (Reaction, error)
}

// Base gives a module that embeds it every method but Describe and Apply,
// each doing nothing.
type Base struct{}

// Read reports no drift.
func (Base) Read(context.Context, Call) (Reading, error) { return Reading{}, nil }

// Plan asks for nothing.
func (Base) Plan(context.Context, Call) (Plan, error) { return Plan{}, nil }

// Destroy has nothing to remove.
func (Base) Destroy(context.Context, Call) (Result, error) { return Result{Status: Done}, nil }

// Notify ignores the event.
func (Base) Notify(context.Context, Call, Event) (Reaction, error) { return Reaction{}, nil }

// Action is what a plan does to one stage.
type Action string

// The actions of a plan.
const (
	Keep    Action = "keep"
	Create  Action = "create"
	Update  Action = "update"
	Replace Action = "replace"
	Destroy Action = "destroy"
)

// Call is what every method but Describe is told.
type Call struct {
	Request Request `json:"request"`
	// Environment and Stage together name the resource. Environment is empty
	// in a plan made before admission.
	Environment string `json:"environment,omitempty"`
	Stage       string `json:"stage"`
	// Epoch rises each time the request starts over.
	Epoch int `json:"epoch"`
	// Action is Create, Update or Destroy.
	Action Action `json:"action"`
	// Config is the stage's block as a JSON object, its expressions evaluated.
	Config json.RawMessage `json:"config"`
	// Provisional is set in a plan made before the stage's parents have run:
	// Config then holds placeholders for their outputs.
	Provisional bool `json:"provisional,omitempty"`
	// Previous is the config that was last applied, if any.
	Previous json.RawMessage `json:"previous,omitempty"`
	// State is whatever the module last asked Usher to keep.
	State json.RawMessage `json:"state,omitempty"`
	// Decisions answers the tasks that the plan demanded, by their keys.
	Decisions map[string]Decision `json:"decisions,omitempty"`
	// Endpoints lists the addresses of the environment's own allocations: their
	// ports, and what their services registered.
	Endpoints []string `json:"endpoints,omitempty"`
	// Nodes lists the Nomad nodes on which the stage's workload runs.
	Nodes []string `json:"nodes,omitempty"`
	// Usher and Token are the API's address and a token with which the module
	// can flag data as this stage.
	Usher string `json:"usher,omitempty"`
	Token string `json:"token,omitempty"`
	// WaitingList is at most a second old, while Redis answers.
	WaitingList WaitingList `json:"waiting_list"`
}

// Request says for whom a stage runs. In a warm pool, nobody has asked yet,
// and only Template and Revision are set.
type Request struct {
	ID       string            `json:"id,omitempty"`
	Owner    string            `json:"owner,omitempty"`
	Name     string            `json:"name,omitempty"`
	Template string            `json:"template"`
	Revision int               `json:"revision"`
	Labels   map[string]string `json:"labels,omitempty"`
}

// WaitingList counts the installation's requests.
type WaitingList struct {
	Waiting  int `json:"waiting"`
	Starting int `json:"starting"`
	Claimed  int `json:"claimed"`
}
