package decide

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/internal/access/sensitive"
	"github.com/usherq/usher/internal/base/backstage"
	"github.com/usherq/usher/internal/workload"
	"github.com/usherq/usher/queue"
	"github.com/usherq/usher/stages"
)

// moment is a time on an environment's own clock, which starts at admission and
// stands still in an outage. No deadline is spent while nothing could be done.
type moment = time.Duration

// Record is all that is remembered of an environment. What has a JSON name is
// stored, through format.go, and is all that a successor has.
type Record struct {
	Clock  moment            `json:"clock"`
	Stages map[string]*Stage `json:"-"`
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
	// SleepRule is of that template too.
	SleepRule backstage.SleepRule `json:"sleep_rule,omitzero"`

	// Asleep says that the environment is being put to sleep, or has been and has not begun to wake.
	Asleep bool `json:"asleep,omitempty"`
	// Parting says that the stages which run on release have been chosen.
	Parting bool `json:"parting,omitempty"`

	// Stopwatch is what the time limit is held against.
	Stopwatch stopwatch `json:"stopwatch,omitzero"`

	// RestartAt is when a request that starts over at the front may do so.
	RestartAt moment `json:"restart_at,omitempty"`

	Degraded bool `json:"degraded,omitempty"`
	// Repairs lists when the recent ones began. Covered names the parts that the
	// last of them has paid for, until the environment has recovered.
	Repairs []moment `json:"repairs,omitempty"`
	Covered []string `json:"covered,omitempty"`
	// Secrets keeps those that are out of use too, since logs may still hold them.
	Secrets sensitive.Secrets `json:"secrets,omitempty"`
	// Collections is what has yet to be kept, and Collected counts all that there have been.
	Collections []Collection `json:"collections,omitempty"`
	Collected   int          `json:"collected,omitempty"`

	member    memberState
	secretsOf queue.Spec // the last whose sensitive inputs were added to Secrets
}

// Stage is where one stage stands. Configs are kept as text, because they are
// compared byte for byte.
type Stage struct {
	Name    string   `json:"name"`
	Kind    string   `json:"kind"`
	Parents []string `json:"parents,omitempty"`
	Phase   Phase    `json:"-"`
	Reason  string   `json:"reason,omitempty"`
	// AppliedAt is when it last began to be applied, and Tries counts its retries since.
	AppliedAt moment `json:"began,omitempty"`
	Tries     int    `json:"tries,omitempty"`
	// Pending is what it is paused for, and Failure what it failed of.
	Pending *failure.Failure `json:"pending,omitempty"`
	Failure *failure.Failure `json:"failure,omitempty"`
	// Overtaken says that what is under way belongs to a change that is being
	// undone, so that its failure no longer matters.
	Overtaken bool `json:"overtaken,omitempty"`
	// Unwanted says that its condition no longer holds, so it is to be removed.
	Unwanted bool `json:"unwanted,omitempty"`

	// Config is being applied, or has been. Previous is the last that was applied in full.
	Config   string `json:"config,omitempty"`
	Masked   string `json:"masked,omitempty"`
	Previous string `json:"previous,omitempty"`
	// Approvals are those that its module demands for the action in hand.
	Approvals []queue.Task               `json:"tasks,omitempty"`
	Decisions map[string]stages.Decision `json:"decisions,omitempty"`

	// ModuleState is what the module has asked to be kept.
	ModuleState json.RawMessage `json:"kept,omitempty"`
	Outputs     map[string]any  `json:"outputs,omitempty"`
	Sensitive   []string        `json:"sensitive,omitempty"`
	// Refresh says that a stage that is done must be applied again now, and
	// RefreshEvery that it must be at intervals.
	Refresh      bool           `json:"refresh,omitempty"`
	RefreshEvery time.Duration  `json:"again,omitempty"`
	Inbox        []stages.Event `json:"inbox,omitempty"`
	Run          *Run           `json:"-"`
	// Follows is as in its kind's description, once that is known.
	Follows *bool `json:"follows,omitempty"`

	// BeforeSleep is set from when its environment goes to sleep until that is claimed again.
	BeforeSleep *beforeSleep `json:"before_sleep,omitempty"`
	// Stands says that the config in hand differs from the one before the sleep only by what waking has moved.
	Stands bool `json:"stands,omitempty"`
	// Outdated says that it was approved while a change was queued, which the approver was not asked about.
	Outdated bool `json:"outdated,omitempty"`
	// Rerun says that it is a batch that has run, and whose data is gone.
	Rerun bool `json:"rerun,omitempty"`
	// Parting says that it has yet to be brought up, although its environment is being removed.
	Parting bool `json:"parting,omitempty"`

	resource  resource
	busy      bool   // a call to the module is in flight
	deferred  bool   // it must know who asked, and the environment is in a pool
	overdue   bool   // it has missed a deadline, as far as Nomad's events tell
	notBefore moment // the next call to the module
	refreshAt moment
	proddedAt moment
	heldUntil time.Time // the next call after an outage, when the clock stands still
	misses    int       // calls in a row that the module did not answer
}

// Run is the state of a stage's workload.
type Run struct {
	PlaceTimeout  time.Duration `json:"place_timeout"`
	PullTimeout   time.Duration `json:"pull_timeout"`
	HealthTimeout time.Duration `json:"health_timeout"`
	// ReadyWhenPlaced lets dependants start before it is healthy.
	ReadyWhenPlaced bool `json:"early,omitempty"`
	Batch           bool `json:"batch,omitempty"`
	// Address is the API's, as its tasks were told. It stays the same after a
	// takeover, since a change to a task's variables would replace the task.
	Address string `json:"address"`

	// Awaits is the step that its start is at, and Since when that one's deadline began to run.
	Awaits startStep `json:"awaits,omitempty"`
	Since  moment    `json:"since"`
	// Ready is the most instances that have been healthy at once in this start.
	Ready int `json:"ready,omitempty"`
	// Revived says that failed tasks have been started again in this start.
	Revived bool `json:"revived,omitempty"`

	Serving     bool     `json:"serving,omitempty"`
	Allocations []string `json:"allocations,omitempty"`
	Nodes       []string `json:"nodes,omitempty"`
	Endpoints   []string `json:"endpoints,omitempty"`
	// Restarts is kept for a replica of the first release, which takes any more for a failure.
	Restarts int `json:"restarts,omitempty"`
	// Diverted says that the instances which should get calls are not the ones in
	// the stage's outputs. Traffic then has them, in the form of the output "services".
	Diverted bool           `json:"diverted,omitempty"`
	Traffic  map[string]any `json:"traffic,omitempty"`
	// Ailments is keyed by allocation.
	Ailments map[string]ailment `json:"ailments,omitempty"`
	// Logs holds a finished batch's last lines.
	Logs []string `json:"logs,omitempty"`
	// Harvest is about a batch's last run, and Collected names the outputs that a run has set.
	Harvest   *harvest `json:"harvest,omitempty"`
	Collected []string `json:"collected,omitempty"`
	// Refetches counts the times that it was sent again for want of its files.
	Refetches int `json:"refetches,omitempty"`
}

// clone copies whatever a step changes in place. The rest, such as outputs and
// job groups, is only ever replaced whole, and is shared.
func (r *Record) clone() *Record {
	c := *r
	c.Ledger, c.Stages = r.Ledger.Clone(), make(map[string]*Stage, len(r.Stages))
	c.Repairs, c.Covered, c.Secrets = slices.Clone(r.Repairs), slices.Clone(r.Covered), slices.Clone(r.Secrets)
	c.Collections = slices.Clone(r.Collections)
	if r.Change != nil {
		c.Change = new(*r.Change)
		c.Change.Replace, c.Change.Drifted = slices.Clone(r.Change.Replace), slices.Clone(r.Change.Drifted)
	}
	for name, s := range r.Stages {
		s = new(*s)
		if s.Inbox = slices.Clone(s.Inbox); s.Run != nil {
			s.Run = new(*s.Run)
			s.Run.Allocations = slices.Clone(s.Run.Allocations)
		}
		c.Stages[name] = s
	}
	return &c
}

// Sorted lists the stages by name.
func (r *Record) Sorted() []*Stage {
	return slices.SortedFunc(maps.Values(r.Stages), func(a, b *Stage) int { return strings.Compare(a.Name, b.Name) })
}

func (r *Record) children(parent *Stage) []*Stage {
	return slices.DeleteFunc(r.Sorted(), func(s *Stage) bool { return !slices.Contains(s.Parents, parent.Name) })
}

// descends reports whether a stage depends on another, however indirectly.
func (r *Record) descends(s, ancestor *Stage, seen map[*Stage]bool) bool {
	seen[ancestor] = true
	return slices.ContainsFunc(r.children(ancestor), func(child *Stage) bool {
		return child == s || !seen[child] && r.descends(s, child, seen)
	})
}

// ancestors lists the stages that one depends on, however indirectly.
func (r *Record) ancestors(s *Stage) []*Stage {
	return slices.DeleteFunc(r.Sorted(), func(other *Stage) bool { return !r.descends(s, other, map[*Stage]bool{}) })
}

func (s *Stage) in(phases ...Phase) bool { return slices.Contains(phases, s.Phase) }

// Absent reports whether there is nothing of the stage to remove.
func (s *Stage) Absent() bool { return s.in(absentPhases...) }

func (s *Stage) applying() bool  { return s.in(applyingPhases...) }
func (s *Stage) launching() bool { return s.in(launchingPhases...) }
func (s *Stage) stopping() bool  { return s.in(stoppingPhases...) }

// Batch reports whether the stage's workload runs to an end.
func (s *Stage) Batch() bool { return s.Run != nil && s.Run.Batch }

// Ran reports whether the stage is a batch that has once been run to its end.
func (s *Stage) Ran() bool { return s.Batch() && s.Previous != "" }

// mayExist reports whether the stage's module has to be asked to destroy it.
func (s *Stage) mayExist() bool { return s.resource == uncertain || s.resource == confirmed }

// touched reports whether the module has been given a config since Previous.
func (s *Stage) touched() bool { return s.resource == uncertain || s.resource == abandoned }

func (s *Stage) noteResource(event resourceEvent) { s.resource = resourceTable.Must(s.resource, event) }
