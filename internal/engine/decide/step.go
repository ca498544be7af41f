// Package decide is the engine's judgement. Step compares what a template asks for
// with what has been applied and observed, and says what to store and what to do.
// Starting, repairing, changing, rolling back, sleeping and removing are all that one step.
//
// The package does no I/O, reads no clock, starts no goroutine, and knows no kind
// of stage by name.
package decide

import (
	"encoding/json"
	"slices"
	"time"

	"github.com/usherq/usher/internal/workload"
	"github.com/usherq/usher/queue"
	"github.com/usherq/usher/stages"
	"github.com/usherq/usher/templates"
)

// never is the Wake of a decision that only news from outside can outdate.
const never = time.Duration(1<<63 - 1)

// Observed is all that a step may know beside the record.
type Observed struct {
	Work queue.Work
	// Elapsed is how far the environment's clock has advanced since the last step.
	Elapsed time.Duration
	// Templates has those that Record.Pins names.
	Templates map[string]Loaded
	// Answer is to one of the calls of an earlier step.
	Answer *Answer

	// Workloads has the stages that are Watched, and Exits those that are Leaving.
	Workloads map[string]Sighting
	Exits     map[string]Exit
	// Exited says, by number, of the collections that are Unexited, whether their allocations have.
	Exited map[int]bool
	// Unsynced is why Nomad has not taken the ledger, and Unpromoted why it has not promoted canaries.
	Unsynced, Unpromoted error
	// AfterOutage says that a server was away so lately that checks may still fail of it.
	AfterOutage bool
	// Follows has, for the kinds of the stages that are Undescribed, that field of their description.
	Follows map[string]bool
	// Sleeps says of each stage's kind whether it is to be told of sleep. It is only needed for GoesToSleep.
	Sleeps map[string]bool

	// Sizes bounds what the step may store.
	Sizes Sizes
	// Address is where modules and tasks reach the API.
	Address string
	// Steer adjusts a job to what admission decided, given the needs that it stored.
	Steer func(needs, job json.RawMessage) (json.RawMessage, error)
}

// Loaded is a template, or the reason that it can never be loaded.
type Loaded struct {
	Template *templates.Template
	Err      error
}

// Sighting is how a stage's workload stands. Err is an outage.
type Sighting struct {
	workload.Observation
	Err error
	// Logs comes with a stage that is Overdue. Confirmed then says that Nomad knows
	// no more than the observation.
	Logs      []string
	Confirmed bool
}

// Exit is how far the tasks of a removed workload are from having exited. Err is an outage.
type Exit struct {
	workload.Exit
	Err error
}

// Decision is the outcome of a step. Nothing in it may be done until Record and
// Progress have been stored. If that is refused, all of it is dropped.
type Decision struct {
	Record *Record
	// Progress has all but its Record.
	Progress queue.Progress

	// The effects are these, and telling Nomad of the record's ledger.
	Calls    []Call
	Canaries map[string]workload.Canaries // by stage, to promote
	// Finish says that nothing is left, so the environment can be forgotten, or shelved if it goes to sleep.
	Finish bool

	// Answered says that the observed answer has been taken.
	Answered bool
	// Reread says that storing the progress changes the Work.
	Reread bool
	// Wake is how long, on the environment's clock, nothing will change by time alone.
	Wake time.Duration
	// AtRest says that everything is as the template wants it.
	AtRest bool
	// Outage says that the environment's clock should stand still until the next step.
	Outage bool
}

// OnlyAsks reports whether a decision does nothing but make one call, so that the step which takes
// the answer could follow with no commit in between.
func (d *Decision) OnlyAsks() bool {
	return len(d.Calls) == 1 && !d.Reread && len(d.Progress.Tasks)+len(d.Canaries) == 0
}

// OnlyFollowsBatches reports whether a decision does nothing, and only batches are under way in it.
func (d *Decision) OnlyFollowsBatches() bool {
	p, launching := &d.Progress, slices.DeleteFunc(d.Record.Sorted(), func(s *Stage) bool { return !s.launching() })
	if len(d.Calls)+len(p.Tasks)+len(d.Canaries) > 0 || d.Reread || d.Answered || d.Record.Ledger.Dirty() || p.State != queue.Starting {
		return false
	}
	return len(launching) > 0 && !slices.ContainsFunc(launching, func(s *Stage) bool { return !s.Batch() || s.collecting() })
}

// Then joins a decision that OnlyAsks and the one that has taken its answer.
func (d *Decision) Then(next Decision) Decision {
	next.Progress.Events = slices.Concat(d.Progress.Events, next.Progress.Events)
	next.Answered, next.Outage = d.Answered, d.Outage || next.Outage
	return next
}

// pass is the scratch work of one step, on its own copy of the record.
type pass struct {
	*Record
	in   Observed
	work queue.Work
	now  time.Time
	out  Decision

	spec     queue.Spec          // what the environment is to be
	template *templates.Template // of spec; nil if it is not loaded
	// outcomes has the stages that are as the template wants them.
	outcomes map[string]templates.Outcome
	// resubmitted has the stages whose sighting this step has outdated.
	resubmitted map[string]bool
	converged   bool // nothing is left to do
}

// Step changes none of its arguments.
func Step(record *Record, observed Observed, now time.Time) Decision {
	p := &pass{
		Record: record.clone(), in: observed, work: observed.Work, now: now, out: Decision{Wake: never, Canaries: map[string]workload.Canaries{}},
		outcomes: map[string]templates.Outcome{}, resubmitted: map[string]bool{},
	}
	p.Clock += observed.Elapsed
	p.chooseTemplate()
	if observed.Answer != nil {
		p.takeAnswer(*observed.Answer)
		p.out.Answered = true
	}
	switch {
	case GoesToSleep(p.work):
		p.putToSleep()
	case p.work.Stopping:
		p.tearDown()
	default:
		p.reconcile()
	}
	if p.collect(record); p.ending() {
		p.dropCalls() // Nothing more is started.
	}
	p.timeBatches()
	p.reportProgress()
	p.holdJobs()
	p.out.Record, p.out.AtRest = p.Record, p.converged && p.Change == nil
	return p.out
}

// Pins names the templates that the next step may need.
func (r *Record) Pins(work queue.Work) []string {
	if r.Change != nil {
		return []string{work.Pins, r.Change.Pins}
	}
	return []string{work.Pins}
}

// Watched reports whether the next step needs a sighting of the stage's workload.
func (s *Stage) Watched() bool {
	return !s.Unwanted && !s.collecting() && (s.launching() || s.in(donePhases...) && s.isService())
}

// Overdue reports whether that sighting will decide on a missed deadline.
func (s *Stage) Overdue() bool { return s.overdue }

// Leaving reports whether the next step needs to know if the stage's tasks have exited.
func (r *Record) Leaving(s *Stage) bool {
	return (s.in(Draining, Suspending) || r.Asleep && s.in(Done, FellBack)) && !r.Ledger.Has(s.Name) && r.Ledger.MayRun(s.Name)
}

// Undescribed reports whether the stage was applied by a release that did not note if its kind follows.
func (s *Stage) Undescribed() bool { return s.Follows == nil && s.Previous != "" }

// due reports whether a moment has come, and if not, asks for a step then.
func (p *pass) due(at moment) bool {
	if at > p.Clock {
		p.out.Wake = min(p.out.Wake, at-p.Clock)
	}
	return at <= p.Clock
}

// fire moves a stage through its table, and announces what clients can see of that.
func (p *pass) fire(s *Stage, event stageEvent) {
	before := s.Phase
	s.Phase = stageTable.Must(before, event)
	state := s.Phase.State()
	if state == before.State() {
		return
	}
	data := queue.EventData{Stage: s.Name, StageState: string(state)}
	if event == finish {
		data.TookMS = (p.Clock - s.AppliedAt).Milliseconds()
	}
	if state == stages.StageFailed {
		data.Failure = s.Failure
	}
	s.Reason, s.Pending = "", nil
	p.emit(queue.EventStage, data)
}

func (p *pass) emit(eventType string, data queue.EventData) {
	p.out.Progress.Events = append(p.out.Progress.Events, queue.Event{Type: eventType, EventData: data})
}

func (p *pass) claimed() bool { return p.work.Request != nil && p.work.Request.State == queue.Claimed }
func (p *pass) inPool() bool  { return p.work.Request == nil }
