// Package workload runs the Nomad groups of an environment's stages: it builds
// them up into jobs, judges their health, repairs them and removes them.
//
// As elsewhere, an error that is not a *failure.Failure means an outage.
package workload

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/jobs"
	"github.com/usherq/usher/stages"
)

// Ledger is the Nomad side of one environment, as plain data for the engine to
// store. Its own methods do no I/O and read no clock. Of a Runner's, only Sync and Offer
// change what is stored of it. It is not safe for concurrent use.
type Ledger struct {
	Environment string `json:"environment"`
	Template    string `json:"template"`
	// Jobs holds every job that the environment has had, in order, after the first Forgotten.
	Jobs      []*Job            `json:"jobs,omitempty"`
	Forgotten int               `json:"forgotten,omitempty"`
	Stages    map[string]*Entry `json:"stages,omitempty"`
}

// Job is one Nomad job of an environment.
type Job struct {
	ID string `json:"id"`
	// Frame is the job without its groups.
	Frame *api.Job `json:"frame,omitempty"`
	// Namespace is fixed by the first Sync, lest a change of the default lose the job.
	Namespace string `json:"namespace,omitempty"`
	// Groups gives the stage of every group that the job has ever had. A name
	// is not used again, because Nomad would take a failed allocation of the
	// old group for the new one's and wait out its reschedule delay.
	Groups map[string]string `json:"groups"`
	// Index is the job's index in Nomad, as last known.
	Index uint64 `json:"index,omitempty"`
	// Dirty means that Sync has something to tell Nomad.
	Dirty bool `json:"dirty,omitempty"`
	// Retired means that the job has emptied and must never run again.
	Retired bool `json:"retired,omitempty"`
	// Emptied means that the tasks of a retired job have exited, so it can be Purged.
	Emptied bool `json:"emptied,omitempty"`
	Purged  bool `json:"purged,omitempty"`
	// Halted means that someone else stopped or purged the job.
	Halted bool `json:"halted,omitempty"`
	// Stuck means that Nomad refused a rewrite that only dropped groups.
	Stuck bool `json:"stuck,omitempty"`
	// Offers counts the times that a batch was about to be sent to Nomad, and
	// OfferedAfter is an index of Nomad's from before any of them can have arrived.
	Offers       int    `json:"offers,omitempty"`
	OfferedAfter uint64 `json:"offered_after,omitempty"`

	offeredAt    time.Time // when this worker made an offer that it has not sent
	liveAt       uint64    // an index of Nomad's at which this worker saw the batch under way
	missingSince time.Time // when this worker found that Nomad does not have the batch
	discarded    bool      // nothing more is wanted of the batch's allocations
}

// Entry is one stage's part of a job.
type Entry struct {
	Job    string           `json:"job"`
	Groups []*api.TaskGroup `json:"groups"`
	// Since is the job's index when Nomad took these groups, and zero until then.
	Since uint64 `json:"since,omitempty"`
	// Updated means that the job may hold allocations of earlier versions, and
	// UpdatedAt is when Nomad took this one.
	Updated   bool      `json:"updated,omitempty"`
	UpdatedAt time.Time `json:"updated_at,omitzero"`
	// Refusal is why Nomad did not take the groups. Accepted, the version that
	// it took before, stays in the job in their place.
	Refusal  *failure.Failure `json:"refusal,omitempty"`
	Accepted []*api.TaskGroup `json:"accepted,omitempty"`
	// Condemned lists the allocations that Sync is to have replaced, and Replaced
	// those that it has dealt with.
	Condemned []string `json:"condemned,omitempty"`
	Replaced  []string `json:"replaced,omitempty"`
	// Nudges counts the versions that were made only to have Nomad replace or judge
	// an allocation, and Evaluate says that it has yet to be asked to after the last.
	Nudges   int  `json:"nudges,omitempty"`
	Evaluate bool `json:"evaluate,omitempty"`
	// Renewals counts, by group, the repairs that format 1 made by changing its meta.
	Renewals map[string]int `json:"renewals,omitempty"`
	// Served has the allocations that have been healthy.
	Served memory `json:"served,omitempty"`
}

// NewLedger returns the ledger of an environment that has no job yet.
func NewLedger(environment, template string) Ledger {
	return Ledger{Environment: environment, Template: template}
}

// Clone returns a ledger that can be changed without changing this one. The two
// share their groups and their memory of allocations, which are only ever replaced.
func (l *Ledger) Clone() Ledger {
	clone := Ledger{Environment: l.Environment, Template: l.Template, Forgotten: l.Forgotten, Stages: maps.Clone(l.Stages)}
	for _, job := range l.Jobs {
		job = new(*job)
		job.Groups = maps.Clone(job.Groups)
		clone.Jobs = append(clone.Jobs, job)
	}
	for stage, entry := range l.Stages {
		entry = new(*entry)
		entry.Condemned, entry.Replaced = slices.Clone(entry.Condemned), slices.Clone(entry.Replaced)
		clone.Stages[stage] = entry
	}
	return clone
}

// Put adds or replaces a stage's groups. Env goes into each task that does not
// set the name itself. Putting the same again changes nothing.
func (l *Ledger) Put(stage string, w stages.Workload, env map[string]string) error {
	frame, groups, err := prepare(w, env)
	if err != nil {
		return inStage(err, stage)
	}
	entry, job := l.find(stage)
	if jobs.IsBatch(frame) && env != nil {
		if entry != nil && jobs.SameFrame(job.Frame, frame) && sameGroups(entry.Groups, groups) {
			return nil // The first release sent it without the variables, and adding them would run it again.
		}
		addResultVariables(groups)
	}
	if entry != nil && jobs.SameFrame(job.Frame, frame) {
		if sameGroups(entry.Groups, groups) {
			return nil
		}
		if !jobs.IsBatch(frame) && !job.Retired && job.hasRoomFor(groups, stage) {
			entry.reopen()
			entry.Groups = groups
			job.take(stage, groups)
			return nil
		}
	}
	l.Remove(stage)
	job = l.jobFor(frame, groups)
	job.take(stage, groups)
	if l.Stages == nil {
		l.Stages = map[string]*Entry{}
	}
	l.Stages[stage] = &Entry{Job: job.ID, Groups: groups}
	return nil
}

func prepare(w stages.Workload, env map[string]string) (*api.Job, []*api.TaskGroup, error) {
	job, err := jobs.Decode(w.Job)
	if err != nil {
		return nil, nil, err
	}
	if err := jobs.Supported(job); err != nil {
		return nil, nil, err
	}
	frame, groups := jobs.Split(job)
	for _, group := range groups {
		if jobs.IsBatch(frame) {
			runOnce(group)
		}
		for _, task := range group.Tasks {
			if len(env) > 0 {
				own := task.Env
				task.Env = maps.Clone(env)
				maps.Copy(task.Env, own)
			}
		}
	}
	return frame, groups, nil
}

func sameGroups(a, b []*api.TaskGroup) bool {
	// Both came from JSON, so both can go back.
	left, _ := json.Marshal(a)
	right, _ := json.Marshal(b)
	return bytes.Equal(left, right)
}

// reopen readies the entry for a version that Nomad has yet to take.
func (e *Entry) reopen() {
	if e.Since != 0 {
		e.Accepted = e.Groups
	}
	e.Since, e.Refusal, e.Updated = 0, nil, true
}

func (l *Ledger) jobFor(frame *api.Job, groups []*api.TaskGroup) *Job {
	for _, job := range l.Jobs {
		if !job.Retired && jobs.CanShare(job.Frame, frame) && job.hasRoomFor(groups, "") && !readSecrets(slices.Concat(groups, l.groupsOf(job))) {
			return job
		}
	}
	return l.addJob(frame)
}

// readSecrets reports whether a task has a secret block, for which Nomad constrains
// every group of its job to the nodes that have the provider.
func readSecrets(groups []*api.TaskGroup) bool {
	return slices.ContainsFunc(groups, func(group *api.TaskGroup) bool {
		return slices.ContainsFunc(group.Tasks, func(task *api.Task) bool { return len(task.Secrets) > 0 })
	})
}

func (l *Ledger) addJob(frame *api.Job) *Job {
	job := &Job{ID: jobs.ID(l.Environment, l.Forgotten+len(l.Jobs)+1), Frame: frame, Groups: map[string]string{}}
	if frame.Namespace != nil {
		job.Namespace = *frame.Namespace
	}
	l.Jobs = append(l.Jobs, job)
	return job
}

// hasRoomFor reports whether the groups' names are new to the job, or were
// only ever those of the stage being updated.
func (j *Job) hasRoomFor(groups []*api.TaskGroup, updating string) bool {
	return !slices.ContainsFunc(groups, func(group *api.TaskGroup) bool {
		owner, taken := j.Groups[*group.Name]
		return taken && owner != updating
	})
}

func (j *Job) take(stage string, groups []*api.TaskGroup) {
	j.Dirty = true
	for _, group := range groups {
		j.Groups[*group.Name] = stage
	}
}

// Remove drops a stage's groups. A later Put makes new allocations.
func (l *Ledger) Remove(stage string) {
	_, job := l.find(stage)
	if job == nil {
		return
	}
	delete(l.Stages, stage)
	job.Dirty = true
	job.Retired = job.Retired || len(l.groupsOf(job)) == 0
}

// Force makes the next Sync write a stage's groups again, undoing any drift.
// Nomad replaces only the allocations that differ.
func (l *Ledger) Force(stage string) {
	if entry, job := l.find(stage); entry != nil && !job.Retired && !jobs.IsBatch(job.Frame) {
		entry.reopen()
		job.Dirty = true
	}
}

// Has reports whether the stage has groups.
func (l *Ledger) Has(stage string) bool { return l.Stages[stage] != nil }

// Batch reports whether the stage's groups run to completion.
func (l *Ledger) Batch(stage string) bool {
	_, job := l.find(stage)
	return job != nil && jobs.IsBatch(job.Frame)
}

// Mounts reports whether one of the stage's groups has a volume.
func (l *Ledger) Mounts(stage string) bool {
	return l.Has(stage) && slices.ContainsFunc(l.Stages[stage].Groups, func(group *api.TaskGroup) bool { return len(group.Volumes) > 0 })
}

// LiveIDs returns the IDs of the jobs that should be in Nomad.
func (l *Ledger) LiveIDs() []string { return l.ids(false) }

// RetiredIDs returns the IDs of the jobs that must never run again.
func (l *Ledger) RetiredIDs() []string { return l.ids(true) }

func (l *Ledger) ids(retired bool) []string {
	var ids []string
	for _, job := range l.Jobs {
		if job.Retired == retired {
			ids = append(ids, job.ID)
		}
	}
	return ids
}

func (l *Ledger) find(stage string) (*Entry, *Job) {
	entry := l.Stages[stage]
	if entry == nil {
		return nil, nil
	}
	return entry, l.Jobs[slices.IndexFunc(l.Jobs, func(job *Job) bool { return job.ID == entry.Job })]
}

func (l *Ledger) mustFind(stage string) (*Entry, *Job, error) {
	entry, job := l.find(stage)
	if entry == nil {
		return nil, nil, fmt.Errorf("stage %q has no workload", stage)
	}
	return entry, job, nil
}

// Dirty reports whether Sync has anything to tell Nomad.
func (l *Ledger) Dirty() bool {
	return slices.ContainsFunc(l.Jobs, func(job *Job) bool { return job.Dirty }) ||
		slices.ContainsFunc(slices.Collect(maps.Values(l.Stages)), func(e *Entry) bool { return e.Evaluate || len(e.Condemned) > 0 })
}

// Written reports whether Nomad has taken the stage's groups as they are now.
func (l *Ledger) Written(stage string) bool { return l.Has(stage) && l.Stages[stage].Since != 0 }
