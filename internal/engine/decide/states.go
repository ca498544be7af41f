package decide

import (
	"slices"

	"github.com/usherq/usher/internal/base/machine"
	"github.com/usherq/usher/queue"
	"github.com/usherq/usher/stages"
)

// Phase is where a stage is in its life. Clients see the coarser stages.State.
type Phase string

// The phases of a stage.
const (
	Waiting Phase = "waiting" // for its parents
	Skipped Phase = "skipped" // because its condition does not hold

	Planning  Phase = "planning"  // its module is asked what applying would need
	Approving Phase = "approving" // the approvals that the plan demands are open
	Applying  Phase = "applying"  // its module is asked to apply

	Submitted Phase = "submitted" // its workload is on its way to a node
	Placed    Phase = "placed"
	Running   Phase = "running"
	Healthy   Phase = "healthy"

	Done     Phase = "done"
	Ailing   Phase = "ailing"   // it was done, and has a hiccup that nobody need hear of
	Degraded Phase = "degraded" // it was done, and is being moved or repaired

	Failed   Phase = "failed"
	FellBack Phase = "fell_back" // it failed, and the template goes on with another stage

	PlanningRemoval  Phase = "planning_removal"
	ApprovingRemoval Phase = "approving_removal"
	Draining         Phase = "draining"   // its tasks have yet to exit
	Destroying       Phase = "destroying" // its module is asked to destroy
	Stopped          Phase = "stopped"

	Suspending Phase = "suspending" // its module is told of the sleep, and its tasks have yet to exit
	Asleep     Phase = "asleep"     // what its module made is kept, and it is applied again on waking
)

type stageEvent string

const (
	skip          stageEvent = "skip"
	begin         stageEvent = "begin"
	askApproval   stageEvent = "ask_approval"
	approve       stageEvent = "approve" // also of a plan that demands nothing
	reopen        stageEvent = "reopen"
	submit        stageEvent = "submit"
	place         stageEvent = "place"
	run           stageEvent = "run"
	passChecks    stageEvent = "pass"
	finish        stageEvent = "finish"
	ail           stageEvent = "ail"
	degrade       stageEvent = "degrade"
	recoverHealth stageEvent = "recover"
	fail          stageEvent = "fail"
	fallBack      stageEvent = "fall_back"
	stop          stageEvent = "stop"
	drain         stageEvent = "drain"
	remove        stageEvent = "remove"
	suspend       stageEvent = "suspend"
	sleep         stageEvent = "sleep"
)

var (
	absentPhases    = []Phase{Waiting, Skipped, Stopped}
	applyingPhases  = []Phase{Planning, Approving, Applying}
	launchingPhases = []Phase{Submitted, Placed, Running, Healthy}
	donePhases      = []Phase{Done, Ailing, Degraded}
	failedPhases    = []Phase{Failed, FellBack}
	stoppingPhases  = []Phase{PlanningRemoval, ApprovingRemoval, Draining, Destroying}
	begunPhases     = slices.Concat(applyingPhases, launchingPhases, donePhases, failedPhases)
)

var stageTable = machine.New([]machine.Move[Phase, stageEvent]{
	{On: skip, From: absentPhases, To: Skipped},
	{On: begin, From: slices.Concat(absentPhases, begunPhases, []Phase{Asleep}), To: Planning},
	{On: askApproval, From: []Phase{Planning}, To: Approving},
	{On: approve, From: []Phase{Planning, Approving}, To: Applying},
	{On: reopen, From: slices.Concat(launchingPhases, donePhases), To: Applying},
	{On: submit, From: []Phase{Applying}, To: Submitted},
	{On: place, From: []Phase{Submitted}, To: Placed},
	{On: run, From: []Phase{Placed}, To: Running},
	{On: passChecks, From: []Phase{Running}, To: Healthy},
	{On: finish, From: []Phase{Planning, Applying, Healthy}, To: Done},
	{On: ail, From: []Phase{Done, Ailing}, To: Ailing},
	{On: ail, From: []Phase{Degraded}, To: Degraded},
	{On: degrade, From: donePhases, To: Degraded},
	{On: recoverHealth, From: donePhases, To: Done},
	{On: fail, From: slices.Concat(applyingPhases, launchingPhases, donePhases, []Phase{Failed, PlanningRemoval, ApprovingRemoval}), To: Failed},
	{On: fallBack, From: []Phase{Failed}, To: FellBack},
	{On: stop, From: slices.Concat(begunPhases, []Phase{Suspending, Asleep}), To: PlanningRemoval},
	{On: askApproval, From: []Phase{PlanningRemoval}, To: ApprovingRemoval},
	{On: approve, From: []Phase{PlanningRemoval, ApprovingRemoval}, To: Draining},
	{On: drain, From: []Phase{Draining}, To: Destroying},
	{On: remove, From: []Phase{Destroying}, To: Stopped},
	{On: suspend, From: slices.Concat(begunPhases, []Phase{PlanningRemoval, ApprovingRemoval}), To: Suspending},
	{On: sleep, From: []Phase{Suspending}, To: Asleep},
}...)

// State is the phase as clients see it.
func (p Phase) State() stages.State {
	switch {
	case slices.Contains(applyingPhases, p):
		return stages.StageApplying
	case slices.Contains(stoppingPhases, p), p == Suspending:
		return stages.StageStopping
	case p == Ailing:
		return stages.StageDone
	case p == FellBack:
		return stages.StageFailed
	}
	return stages.State(p)
}

// resource is what a stage's module may have made.
type resource string

const (
	noResource resource = "" // it was never asked, or has destroyed what it last confirmed
	// uncertain is stored before the module is asked to apply, so that it is always asked to destroy.
	uncertain resource = "uncertain"
	confirmed resource = "confirmed" // it has the stage's Previous config
	abandoned resource = "abandoned" // it was destroyed while uncertain
)

type resourceEvent string

const (
	touch   resourceEvent = "touch"
	confirm resourceEvent = "confirm"
	letGo   resourceEvent = "let_go"
)

var resourceTable = machine.New([]machine.Move[resource, resourceEvent]{
	{On: touch, From: []resource{noResource, uncertain, confirmed, abandoned}, To: uncertain},
	{On: confirm, From: []resource{uncertain, confirmed}, To: confirmed},
	{On: confirm, From: []resource{noResource}, To: noResource},
	{On: letGo, From: []resource{confirmed, noResource}, To: noResource},
	{On: letGo, From: []resource{uncertain, abandoned}, To: abandoned},
}...)

// changeState is where a change is. Those that clients hear of are spelt as in package queue.
type changeState string

const (
	changeQueued      changeState = queue.ChangeQueued
	changeChecking    changeState = "checking" // nothing has been altered yet
	changeApplying    changeState = queue.ChangeApplying
	changeApplied     changeState = queue.ChangeApplied
	changeRollingBack changeState = queue.ChangeRollingBack
	changeRolledBack  changeState = queue.ChangeRolledBack
	changeRefused     changeState = queue.ChangeFailed
)

type changeEvent string

const (
	takeChange   changeEvent = "take"
	acceptChange changeEvent = "accept"
	failChange   changeEvent = "fail"
	settleChange changeEvent = "settle"
)

var changeTable = machine.New([]machine.Move[changeState, changeEvent]{
	{On: takeChange, From: []changeState{changeQueued}, To: changeChecking},
	{On: acceptChange, From: []changeState{changeChecking}, To: changeApplying},
	{On: failChange, From: []changeState{changeChecking}, To: changeRefused},
	{On: failChange, From: []changeState{changeApplying}, To: changeRollingBack},
	{On: settleChange, From: []changeState{changeApplying}, To: changeApplied},
	{On: settleChange, From: []changeState{changeRollingBack}, To: changeRolledBack},
}...)

// memberState is where an environment in a pool is. It is not stored: a successor
// finds out anew whether the member is warm.
type memberState string

const (
	memberBuilding memberState = ""
	memberWarm     memberState = "warm" // on offer
	memberStopping memberState = "stopping"
)

type memberEvent string

const (
	warmUp   memberEvent = "warm_up"
	coolDown memberEvent = "cool_down"
	dismiss  memberEvent = "dismiss"
)

var memberTable = machine.New([]machine.Move[memberState, memberEvent]{
	{On: warmUp, From: []memberState{memberBuilding, memberWarm}, To: memberWarm},
	{On: coolDown, From: []memberState{memberBuilding, memberWarm}, To: memberBuilding},
	{On: dismiss, From: []memberState{memberBuilding, memberWarm, memberStopping}, To: memberStopping},
	{On: warmUp, From: []memberState{memberStopping}, To: memberWarm}, // Redis has lost the commit that stopped it.
	{On: coolDown, From: []memberState{memberStopping}, To: memberBuilding},
}...)
