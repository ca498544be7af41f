package stages

import (
	"encoding/json"

	"github.com/usherq/usher/failure"
)

// Status says how far Apply or Destroy has come.
type Status string

// The statuses of a Result.
const (
	Done    Status = "done"
	Working Status = "working"
	Failed  Status = "failed"
)

// Result is the answer to Apply and Destroy.
type Result struct {
	Status Status `json:"status"`
	// Reason tells the client what a Working stage is doing.
	Reason string `json:"reason,omitempty"`
	// Outputs is what later stages can refer to. Usher itself sets "services"
	// and "exit_codes" from the workload.
	Outputs map[string]any `json:"outputs,omitempty"`
	// Sensitive names outputs to mask, beside those that are described so.
	Sensitive []string `json:"sensitive,omitempty"`
	// State is kept for the next call. Nil keeps what is there.
	State json.RawMessage `json:"state,omitempty"`
	// Workload is run by Usher once the module is Done.
	Workload *Workload `json:"workload,omitempty"`
	// Failure goes with the status Failed.
	Failure *failure.Failure `json:"failure,omitempty"`
	// Again is when to call again. For a Working or pending stage it defaults
	// to a second. A stage that is Done is applied again only if it is set.
	Again Duration `json:"again,omitempty"`
	// Notice is published as an event of the request.
	Notice string `json:"notice,omitempty"`
}

// Workload is a set of Nomad groups that Usher adds to the request's job,
// watches, repairs and removes.
type Workload struct {
	// Job is a Nomad job in the JSON form of Nomad's API. Its ID is ignored.
	Job json.RawMessage `json:"job"`
	// Each deadline has a default, used when it is zero.
	PlaceTimeout  Duration `json:"place_timeout,omitempty"`
	PullTimeout   Duration `json:"pull_timeout,omitempty"`
	HealthTimeout Duration `json:"health_timeout,omitempty"`
	// ReadyWhenPlaced lets dependants start as soon as the address is known.
	ReadyWhenPlaced bool `json:"ready_when_placed,omitempty"`
}

// Plan is what a module needs before it acts.
type Plan struct {
	// Replace says that an update cannot be made in place: the stage is
	// destroyed and created again.
	Replace bool `json:"replace,omitempty"`
	// Workload declares the groups that Apply will return, so that admission
	// can count them.
	Workload *Workload `json:"workload,omitempty"`
	// Tasks must all be approved before the action is taken.
	Tasks []Task `json:"tasks,omitempty"`
	// Failure says that the action cannot be taken; with the class pending,
	// that it cannot be taken now.
	Failure *failure.Failure `json:"failure,omitempty"`
	// Warnings are shown to whoever pushes the template.
	Warnings []string `json:"warnings,omitempty"`
}

// Task is an approval, or a piece of manual work, that a plan demands.
type Task struct {
	// Key tells the task from the others in its plan.
	Key   string `json:"key"`
	Title string `json:"title"`
	// Each of the Groups must approve.
	Groups []string `json:"groups"`
	// Distinct demands a different person for each group.
	Distinct bool `json:"distinct,omitempty"`
	// Fields names the values that an approver may enter.
	Fields []string `json:"fields,omitempty"`
	// Timeout rejects the task if it is still open. Zero waits for ever.
	Timeout Duration `json:"timeout,omitempty"`
}

// Decision is how a task was approved.
type Decision struct {
	// By names the approver for each group.
	By     map[string]string `json:"by"`
	Values map[string]string `json:"values,omitempty"`
}

// Reading is the answer to Read.
type Reading struct {
	// Missing says that the resource is gone.
	Missing bool `json:"missing,omitempty"`
	// Config holds the real value of any config field that the module can
	// check. One that differs from what was applied shows in a plan as drift.
	Config map[string]any `json:"config,omitempty"`
}

// Event is news for a stage.
type Event struct {
	Type string `json:"type"`
	// From is the stage that the news is about, and Relation whether that is a
	// "parent" or a "child" of the stage being told.
	From     string `json:"from,omitempty"`
	Relation string `json:"relation,omitempty"`
	Detail   string `json:"detail,omitempty"`
	// Round and Metadata come with EventFlag.
	Round    int             `json:"round"`
	Metadata json.RawMessage `json:"metadata,omitempty"`
}

// The types of Event. A module ignores those that it does not know.
const (
	EventFailed    = "failed"    // a neighbour's allocation failed, moved or is unhealthy
	EventRestarted = "restarted" // it is healthy again
	EventChanged   = "changed"   // its outputs changed
	EventFlag      = "flag"      // it has data ready
	EventRotate    = "rotate"    // someone asked this stage to rotate its secret
	EventAsleep    = "asleep"    // its environment is going to sleep; see Description.Sleeps
)

// Reaction is the answer to Notify.
type Reaction struct {
	// State is kept for the next call. Nil keeps what is there.
	State json.RawMessage `json:"state,omitempty"`
	// Apply asks for the stage to be applied again.
	Apply bool `json:"apply,omitempty"`
}
