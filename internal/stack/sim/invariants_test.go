package sim

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/internal/base/machine"
	"github.com/usherq/usher/internal/engine/decide"
	"github.com/usherq/usher/jobs"
	"github.com/usherq/usher/queue"
	"github.com/usherq/usher/stages"
)

// ledger is the simulation's own account, from Redis's events and from what reaches the model.
type ledger struct {
	requests  []*request
	lastEvent string
	violated  string
	// ownerLive is the limit of that name, or zero.
	ownerLive int

	// owners has the request of each environment that has one.
	owners map[string]*request
	// harmed has the environments that a harmful fault has hit, and cutOff the batch jobs that one or a drain has.
	harmed, cutOff map[string]bool
	// strays are jobs that a replica wrote after it had lost the lease.
	strays map[string]bool
	// orphans are the jobs that the simulation has left in Nomad, and nobody has stopped yet.
	orphans []string
	// runs counts the starts of each batch job.
	runs map[string]int
	// collected and shrunk say that garbage was collected, and that a node was away, at some time.
	collected, shrunk bool
}

type request struct {
	id, template, owner string
	state               string
	// admitted says that it has an environment.
	admitted bool
	stages   map[string]stages.State
	changes  map[string]string
	events   []queue.Event
	// faulty says that its inputs make it fail, and refused that an approval was.
	faulty, refused bool
	batchFacts
	// stopped is when it last began to stop.
	stopped time.Time
	// kept is the environment that it must wake in.
	kept string
	// limit is the time limit that it is held to, if any.
	limit time.Duration
}

func newLedger() *ledger {
	return &ledger{
		lastEvent: "0", owners: map[string]*request{}, runs: map[string]int{},
		harmed: map[string]bool{}, cutOff: map[string]bool{}, strays: map[string]bool{},
	}
}

func (l *ledger) request(id string) *request {
	if i := slices.IndexFunc(l.requests, func(r *request) bool { return r.id == id }); i >= 0 {
		return l.requests[i]
	}
	l.requests = append(l.requests, &request{id: id, stages: map[string]stages.State{}, changes: map[string]string{}})
	return l.requests[len(l.requests)-1]
}

func (r *request) ended() bool { return queue.Request{State: r.state}.Ended() }

func environmentOf(job string) string {
	environment, _ := jobs.EnvironmentOf(job)
	return environment
}

func (l *ledger) noteCutOff(a *alloc) { l.cutOff[a.JobID] = l.cutOff[a.JobID] || a.batch }

func (l *ledger) harm(a *alloc) {
	l.harmed[environmentOf(a.JobID)] = true
	l.noteCutOff(a)
}

// checkInvariants runs after every step.
func (w *world) checkInvariants() {
	if w.violated != "" {
		panic(violation(w.violated)) // The engine recovers from a panic in a module.
	}
	if !w.scripted {
		return
	}
	w.scripted = false
	for _, entry := range must(w.redis.XRange(w.ctx, prefix+"events", "("+w.lastEvent, "+").Result()) {
		text := func(field string) string { return entry.Values[field].(string) }
		e := queue.Event{Type: text("type"), State: text("state")}
		_ = json.Unmarshal([]byte(text("data")), &e.EventData) // An event may have none.
		w.lastEvent = entry.ID
		w.checkMasked(text("data"))
		w.checkEvent(w.request(text("request")), e)
	}
	w.checkNothingIsDoubled()
}

func (w *world) checkEvent(r *request, e queue.Event) {
	r.events = append(r.events, e)
	switch e.Type {
	case queue.EventStage:
		w.say("  %s: stage %s is %s", r.id, e.Stage, e.StageState)
		w.checkStageMove(r, e.Stage, stages.State(e.StageState), e.State)
	case queue.EventChange:
		w.say("  %s: change %s is %s %s", r.id, e.Change.ID, e.Change.State, e.Change.Detail)
		w.checkChangeMove(r, *e.Change)
	default:
		w.say("  %s: %s %s %s", r.id, e.Type, e.Stage, e.Detail)
	}
	if w.book != nil {
		w.checkTeams(r, e)
	}
	if e.State == r.state {
		return
	}
	if r.state != "" && !machine.Request.Allows(machine.RequestState(r.state), machine.RequestState(e.State)) {
		w.violate("%s went from %s to %s, which is not in the table", r.id, r.state, e.State)
	}
	if r.state = e.State; r.state == queue.Stopping {
		r.stopped = time.Now()
	}
	if w.checkBatchMove(r, e.Failure) {
		return
	}
	w.checkSleep(r, e)
	switch r.state {
	case queue.Starting:
		r.admitted = true
		// A pool's member may fail before any module has been told whose it now is.
		if environment := w.get(r).Environment; environment != "" {
			w.owners[environment] = r
		}
		w.checkLimits(r.owner)
	case queue.Waiting, queue.Asleep, queue.Released, queue.Completed, queue.Failed:
		r.admitted = false
		clear(r.stages)
		w.checkVerdict(r, e.Failure)
		w.checkKept(r)
	}
}

func (w *world) checkLimits(owner string) {
	live := slices.DeleteFunc(slices.Clone(w.requests), func(r *request) bool { return !r.admitted || r.owner != owner })
	if w.ownerLive > 0 && len(live) > w.ownerLive {
		w.violate("%s has %d admitted requests, over the limit of %d", owner, len(live), w.ownerLive)
	}
}

var stageEvents = strings.Fields("skip apply submit place run pass finish degrade recover fail stop remove sleep")

func (w *world) checkStageMove(r *request, stage string, to stages.State, requestState string) {
	// What a stage did in a pool is no event of its request.
	if from, known := r.stages[stage]; known && !slices.ContainsFunc(stageEvents, func(event string) bool {
		next, err := stageMachine.Next(from, event)
		return err == nil && next == to
	}) {
		w.violate("stage %s of %s went from %s to %s, which is not in the table", stage, r.id, from, to)
	}
	r.stages[stage] = to
	if to != stages.StageStopping || requestState != queue.Stopping {
		return
	}
	gone := []stages.State{"", stages.StageStopped, stages.StageSkipped}
	if now := w.get(r); isDormant(&now) {
		gone = append(gone, stages.StageAsleep, stages.StageDone, stages.StageFailed)
	}
	for _, child := range w.loaded[r.template].Stages {
		if state := r.stages[child.Name]; slices.Contains(child.Parents, stage) && !slices.Contains(gone, state) {
			w.violate("stage %s of %s is stopping while its child %s is %s", stage, r.id, child.Name, state)
		}
	}
}

var stageMachine = stages.StageMachine()

var changeMoves = map[string][]string{
	"":                      {queue.ChangeQueued, queue.ChangeApplied},
	queue.ChangeQueued:      {queue.ChangeApplying, queue.ChangeSuperseded, queue.ChangeApplied, queue.ChangeFailed},
	queue.ChangeApplying:    {queue.ChangeApplied, queue.ChangeRollingBack, queue.ChangeFailed},
	queue.ChangeRollingBack: {queue.ChangeRolledBack, queue.ChangeFailed},
}

func (w *world) checkChangeMove(r *request, change queue.ChangeReport) {
	if from := r.changes[change.ID]; !slices.Contains(changeMoves[from], change.State) {
		w.violate("change %s of %s went from %q to %s", change.ID, r.id, from, change.State)
	}
	r.changes[change.ID] = change.State
}

// checkVerdict wants a cause for every failure, and a run behind every success.
func (w *world) checkVerdict(r *request, f *failure.Failure) {
	var harmed, ran bool
	for environment, owner := range w.owners {
		harmed = harmed || owner == r && w.harmed[environment]
	}
	for _, job := range w.cluster.succeeded {
		ran = ran || w.owners[environmentOf(job)] == r
	}
	if r.state == queue.Completed && !ran {
		w.violate("%s is completed, but no batch of it has run to its end", r.id)
	}
	if r.state != queue.Failed && (r.state != queue.Asleep || f == nil) {
		return
	}
	switch {
	case f.Reason == failure.BatchFailed && r.template == "batch" && ran:
		w.violate("%s failed as %s, though its batch succeeded", r.id, f.Reason)
	case f.Reason == dependencyFailed: // checkBatchMove has seen to it.
	case r.faulty || r.refused || harmed:
	case f.Reason == failure.TimeLimit && r.limit > 0 && r.limit < time.Hour:
	case f.Reason == failure.ResultUnknown && w.cannotKnow(r):
	case f.Reason == failure.StageTimeout && r.template == "fallback": // It has five seconds.
	case w.shrunk && (!r.claimedOnce() || r.state == queue.Asleep) && (f.Reason == failure.PlaceTimeout || f.Reason == failure.BudgetSpent):
	default:
		w.violate("%s was healthy, and failed as %s: %s", r.id, f.Reason, f.Detail)
	}
}

// cannotKnow reports whether a request has a job of which Nomad has no trace, and whose events a replica missed.
// One that was collected then looks just like one that was never registered.
func (w *world) cannotKnow(r *request) bool {
	for job, unheard := range w.cluster.unheard {
		if unheard && w.owners[environmentOf(job)] == r && w.cluster.fates[job] != registered {
			return true
		}
	}
	return false
}

func (r *request) claimedOnce() bool {
	return slices.ContainsFunc(r.events, func(e queue.Event) bool { return e.State == queue.Claimed })
}

func (w *world) checkNothingIsDoubled() {
	running := map[*request]string{}
	for _, id := range slices.Sorted(maps.Keys(w.cluster.jobs)) {
		environment := environmentOf(id)
		if r := w.owners[environment]; r != nil && !w.cluster.jobs[id].stopped && !w.strays[id] {
			if other := cmp.Or(running[r], environment); other != environment || !r.admitted && r.state != queue.Stopping {
				w.violate("%s is %s, with job %s and environment %s", r.id, r.state, id, other)
			}
			running[r] = environment
		}
	}
}

// checkStart is told of every task's start.
func (w *world) checkStart(a *alloc) {
	if w.checkMount(a); !a.batch {
		return
	}
	w.say("%s runs %s", a.ID, a.Name)
	if w.runs[a.JobID]++; w.runs[a.JobID] > 1 && !w.cutOff[a.JobID] {
		w.violate("the batch %s runs a second time", a.JobID)
	}
}

func (w *world) stale(k *worker) bool { return k != nil && w.holders[k.lease.Environment] != k }

// checkFence is told of every commit that Redis takes.
func (w *world) checkFence() {
	if w.stale(w.acting) {
		w.violate("a replica committed to %s after another had taken it", w.acting.lease.Environment)
	}
}

// noteWrite is told of every change that a replica makes in Nomad.
func (w *world) noteWrite(r *replica, what, job string) error {
	w.say("%s %s %s", r.name, what, job)
	switch {
	case what != "registers":
	case w.acting.leased.Err() != nil:
		w.strays[job] = true
	case must(w.queue.JobRecords(w.ctx, []string{job}))[job] == queue.JobUnknown:
		w.violate("job %s is registered before Redis knows of it", job)
	}
	if w.losesReply("Nomad") {
		return errReplyLost
	}
	return nil
}

func (w *world) noteOwner(call stages.Call) {
	if call.Request.ID != "" {
		w.owners[call.Environment] = w.request(call.Request.ID)
	}
}

// checkApply is told whenever a module that may make something is asked to apply.
func (w *world) checkApply(call stages.Call) {
	w.noteOwner(call)
	if call.Action != stages.Create || w.made[keyOf(call)] != nil {
		return
	}
	var stored struct {
		Stages map[string]struct{ Begun bool }
	}
	_ = json.Unmarshal(must(w.queue.Inspect(w.ctx, call.Environment)).Record, &stored)
	if !stored.Stages[call.Stage].Begun {
		w.violate("%s is applied before Redis knows of it", keyOf(call))
	}
}

// checkDestroy wants no task of a child to be running when its environment's parent goes.
func (w *world) checkDestroy(call stages.Call) {
	work := must(w.queue.Inspect(w.ctx, call.Environment))
	record := must(decide.Decode(call.Environment, work))
	if decide.GoesToSleep(work) && w.stoppedForGood(call) {
		w.violate("%s is destroyed, though it only goes to sleep", keyOf(call))
	}
	for _, a := range w.cluster.allocs {
		child := record.Stages[a.TaskGroup]
		if work.Stopping && environmentOf(a.JobID) == call.Environment && a.runs() && !w.strays[a.JobID] &&
			slices.Contains(child.Parents, call.Stage) && w.stoppedForGood(call) {
			w.violate("%s is destroyed while its child %s runs", keyOf(call), a.Name)
		}
	}
}

// stoppedForGood reports whether a stage began to stop only after its request had, and not for a change.
func (w *world) stoppedForGood(call stages.Call) bool {
	r := w.owners[call.Environment]
	if r == nil {
		return true
	}
	for _, e := range slices.Backward(r.events) {
		if e.Stage == call.Stage && e.StageState == string(stages.StageStopping) {
			return e.State == queue.Stopping
		}
	}
	return false
}

func (w *world) checkTargets(call stages.Call, targets []string) {
	for _, target := range targets {
		if !slices.Contains(call.Endpoints, target) && string(call.Config) != string(call.Previous) {
			w.violate("route %s is sent to %s, which is not among its environment's %v", keyOf(call), target, call.Endpoints)
		}
	}
}

func (w *world) checkMasked(text string) {
	if strings.Contains(text, "key-of-") {
		w.violate("a secret shows in %s", text)
	}
}
