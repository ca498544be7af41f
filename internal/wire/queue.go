package wire

import (
	"time"

	"github.com/usherq/usher/queue"
)

// WaitingList is a page of the waiting list.
type WaitingList struct {
	RequestPage
	Paused          bool           `json:"paused,omitempty"`
	PausedTemplates []string       `json:"paused_templates,omitempty"`
	Counts          map[string]int `json:"counts,omitempty" doc:"All requests by state, whatever the filter. For operators."`
}

// NewPriority is the body of POST /job/{id}/priority.
type NewPriority struct {
	Priority Scalar `json:"priority" doc:"From 1 to 100, higher first."`
}

// Cancellation is the body of POST /queue/cancel.
type Cancellation struct {
	Owner    string            `json:"owner,omitempty" doc:"By default the caller, or everyone for an operator."`
	Template string            `json:"template,omitempty" doc:"name, or name:7 for one revision."`
	Labels   map[string]string `json:"labels,omitempty"`
	Since    time.Time         `json:"since,omitzero" doc:"Only those made at this time or later."`
	Until    time.Time         `json:"until,omitzero" doc:"Only those made before this time."`
	State    string            `json:"state,omitempty" enum:"waiting,starting,pending,claimed,asleep" doc:"By default, waiting."`
	All      bool              `json:"all,omitempty" doc:"Needed when no owner, template, label or time is given."`
	Force    bool              `json:"force,omitempty" doc:"Also those that other requests depend on."`
	Cursor   string            `json:"cursor,omitempty" doc:"The next of the call before."`
}

// Cancelled says what one call to POST /queue/cancel did.
type Cancelled struct {
	Cancelled []string `json:"cancelled" doc:"Their IDs."`
	Kept      []string `json:"kept,omitempty" doc:"The IDs of those that other requests depend on."`
	Next      string   `json:"next" doc:"If this is not empty there may be more: call again with it as the cursor."`
}

// Settings is every rule of the waiting list.
type Settings struct {
	Items []queue.Setting `json:"items"`
}

// SettingValue is the body of PUT /queue/settings/{name}.
type SettingValue struct {
	Value Scalar `json:"value"`
}

// Pause is the body of POST /queue/pause and /queue/resume, which may be left out.
type Pause struct {
	Template string `json:"template,omitempty" doc:"By default, the whole list."`
}

// OrphanJobs is the body of POST /orphans/stop, and its answer.
type OrphanJobs struct {
	Jobs []string `json:"jobs" minItems:"1" nullable:"false" doc:"If one of these is not an orphan, none is stopped."`
}
