package engine

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/internal/exact"
	"github.com/usherq/usher/internal/sensitive"
	"github.com/usherq/usher/internal/workload"
	"github.com/usherq/usher/queue"
	"github.com/usherq/usher/stages"
)

// moment is a time on an environment's own clock, which starts at admission and
// stands still in an outage. No deadline is spent while nothing could be done.
type moment = time.Duration

// record is all that a worker remembers, and so all that its successor has.
type record struct {
	Clock  moment            `json:"clock"`
	Stages map[string]*stage `json:"stages"`
	Ledger workload.Ledger   `json:"ledger"`
	// Admitted is the needs that admission stored, which a change replaces.
	Admitted json.RawMessage `json:"admitted,omitempty"`
	Change   *change         `json:"change,omitempty"`
	// Outputs and Revealed are as in queue.Request.
	Outputs  map[string]any `json:"outputs,omitempty"`
	Revealed map[string]any `json:"revealed,omitempty"`
	// Idle, Warn and Max are the lease of the last template that was applied in full.
	Idle time.Duration `json:"idle,omitempty"`
	Warn time.Duration `json:"warn,omitempty"`
	Max  time.Duration `json:"max,omitempty"`

	// RestartAt is when a request that starts over at the front may do so.
	RestartAt moment `json:"restart_at,omitempty"`

	Degraded bool `json:"degraded,omitempty"`
	// Repairs lists when the recent ones began.
	Repairs []moment `json:"repairs,omitempty"`
	// Secrets keeps those that are out of use too, since logs may still hold them.
	Secrets sensitive.Secrets `json:"secrets,omitempty"`
}

// stage is where one stage stands. Configs are kept as text, because they are
// compared byte for byte.
type stage struct {
	Name    string       `json:"name"`
	Kind    string       `json:"kind"`
	Parents []string     `json:"parents,omitempty"`
	State   stages.State `json:"state"`
	Reason  string       `json:"reason,omitempty"`
	// Began is when it last began to be applied, and Tries counts its retries since.
	Began moment `json:"began,omitempty"`
	Tries int    `json:"tries,omitempty"`
	// Pending is what it is paused for, and Failure what it failed of. A failure
	// is Handled if the template falls back to another stage.
	Pending *failure.Failure `json:"pending,omitempty"`
	Failure *failure.Failure `json:"failure,omitempty"`
	Handled bool             `json:"handled,omitempty"`
	// Overtaken says that what is under way belongs to a change that is being
	// undone, so that its failure no longer matters.
	Overtaken bool `json:"overtaken,omitempty"`
	// Unwanted says that its condition no longer holds, so it is to be removed.
	Unwanted bool `json:"unwanted,omitempty"`

	// Config is being applied, or has been. Previous is the last that was applied
	// in full, and Touched says that the module has been given another since.
	Config   string `json:"config,omitempty"`
	Masked   string `json:"masked,omitempty"`
	Previous string `json:"previous,omitempty"`
	Touched  bool   `json:"touched,omitempty"`
	// Begun is stored before the module is first asked to apply, so that it is
	// always asked to destroy.
	Begun bool `json:"begun,omitempty"`
	// Planned says that the module has planned the action in hand, and demands Tasks.
	Planned   bool                       `json:"planned,omitempty"`
	Tasks     []queue.Task               `json:"tasks,omitempty"`
	Decisions map[string]stages.Decision `json:"decisions,omitempty"`

	// Kept is the module's own state.
	Kept      json.RawMessage `json:"kept,omitempty"`
	Outputs   map[string]any  `json:"outputs,omitempty"`
	Sensitive []string        `json:"sensitive,omitempty"`
	// Refresh says that a stage that is done must be applied again now, and
	// Again that it must be at intervals.
	Refresh bool           `json:"refresh,omitempty"`
	Again   time.Duration  `json:"again,omitempty"`
	Inbox   []stages.Event `json:"inbox,omitempty"`
	Run     *run           `json:"run,omitempty"`

	busy      bool   // a call to the module is in flight
	deferred  bool   // it must know who asked, and the environment is in a pool
	notBefore moment // the next call to the module
	refreshAt moment
	held      time.Time // the next call after an outage, when the clock stands still
	misses    int       // calls in a row that the module did not answer
}

// run is the state of a stage's workload.
type run struct {
	PlaceTimeout  time.Duration `json:"place_timeout"`
	PullTimeout   time.Duration `json:"pull_timeout"`
	HealthTimeout time.Duration `json:"health_timeout"`
	Early         bool          `json:"early,omitempty"`
	Batch         bool          `json:"batch,omitempty"`
	// Address is the API's, as its tasks were told. It stays the same after a
	// takeover, since a change to a task's variables would replace the task.
	Address string `json:"address"`
	// Since is when the deadline in force began to run.
	Since   moment `json:"since"`
	Pulling bool   `json:"pulling,omitempty"`

	Serving     bool     `json:"serving,omitempty"`
	Allocations []string `json:"allocations,omitempty"`
	Nodes       []string `json:"nodes,omitempty"`
	Endpoints   []string `json:"endpoints,omitempty"`
	Restarts    int      `json:"restarts,omitempty"`
	// Sick says that a stage that is done has been unhealthy since Since.
	Sick bool `json:"sick,omitempty"`
	// Logs holds a finished batch's last lines.
	Logs []string `json:"logs,omitempty"`
}

func readRecord(environment string, work queue.Work) (*record, error) {
	r := &record{Stages: map[string]*stage{}, Ledger: workload.NewLedger(environment, work.Template), Admitted: work.Needs}
	if len(work.Record) == 0 {
		return r, nil
	}
	r.Admitted = nil // or decoding would write into work.Needs
	if err := exact.Unmarshal(work.Record, r); err != nil {
		return nil, fmt.Errorf("read the record of environment %s: %w", environment, err)
	}
	return r, nil
}

// convert copies a value through JSON, so that it is as it will be when stored.
func convert(from, into any) error {
	text, err := json.Marshal(from)
	if err != nil || string(text) == "null" {
		return err
	}
	return exact.Unmarshal(text, into)
}

// sorted lists the stages by name.
func (r *record) sorted() []*stage {
	return slices.SortedFunc(maps.Values(r.Stages), func(a, b *stage) int { return strings.Compare(a.Name, b.Name) })
}

func (r *record) children(parent *stage) []*stage {
	return slices.DeleteFunc(r.sorted(), func(s *stage) bool { return !slices.Contains(s.Parents, parent.Name) })
}

func (s *stage) in(states ...stages.State) bool { return slices.Contains(states, s.State) }

// absent reports whether there is nothing of the stage to remove.
func (s *stage) absent() bool {
	return s.in(stages.StageWaiting, stages.StageSkipped, stages.StageStopped)
}

// launching reports whether the stage's workload is on its way to healthy.
func (s *stage) launching() bool {
	return s.in(stages.StageSubmitted, stages.StagePlaced, stages.StageRunning, stages.StageHealthy)
}

func (s *stage) batch() bool { return s.Run != nil && s.Run.Batch }

// ran reports whether the stage is a batch that has once been run to its end.
func (s *stage) ran() bool { return s.batch() && s.Previous != "" }
