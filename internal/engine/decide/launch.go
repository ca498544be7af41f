package decide

import (
	"cmp"
	"slices"
	"time"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/internal/workload"
	"github.com/usherq/usher/stages"
	"github.com/usherq/usher/templates"
)

const (
	// The deadlines of a workload that sets none.
	placeTimeout  = 5 * time.Minute
	pullTimeout   = 15 * time.Minute
	healthTimeout = 5 * time.Minute
	// reviveInterval is how often failed tasks are started again while a rule
	// calls their failure pending.
	reviveInterval = 5 * time.Second
	// prodInterval is far longer than a scheduler takes that is merely busy.
	prodInterval = 30 * time.Second
)

// launchSteps gives the event that leads on from each state of a workload.
var launchSteps = []struct {
	from  Phase
	event stageEvent
}{{Submitted, place}, {Placed, run}, {Running, passChecks}}

// putInLedger puts a module's workload in the ledger, from where it reaches Nomad.
func (p *pass) putInLedger(s *Stage, wanted stages.Workload) (err error) {
	if wanted.Job, err = p.in.Steer(p.Admitted, wanted.Job); err != nil {
		return err
	}
	token := p.work.Token(s.Name)
	p.Secrets.Add(token)
	if s.Run == nil {
		s.Run = &Run{Address: p.in.Address}
	}
	if err := p.Ledger.Put(s.Name, wanted, map[string]string{"USHER_ADDR": s.Run.Address, "USHER_TOKEN": token}); err != nil {
		return err
	}
	if !s.applying() && p.Ledger.Written(s.Name) {
		return nil // a refresh that changed nothing
	}
	p.reopen(s)
	p.fire(s, submit)
	s.Run.PlaceTimeout = cmp.Or(time.Duration(wanted.PlaceTimeout), placeTimeout)
	s.Run.PullTimeout = cmp.Or(time.Duration(wanted.PullTimeout), pullTimeout)
	s.Run.HealthTimeout = cmp.Or(time.Duration(wanted.HealthTimeout), max(healthTimeout, p.Ledger.HealthyDeadline(s.Name)))
	s.Run.Batch = p.Ledger.Batch(s.Name)
	s.Run.ReadyWhenPlaced = wanted.ReadyWhenPlaced && !s.Run.Batch
	s.Run.beginStart(placing, p.Clock)
	if job := p.Ledger.JobOf(s.Name); job.Index == 0 {
		s.Run.Allocations = nil // Any that it had were another job's.
	}
	p.resubmitted[s.Name] = true
	return nil
}

// judgeWorkload takes in what was seen of a stage's workload, if it has one to follow.
func (p *pass) judgeWorkload(def *templates.Stage, s *Stage) {
	if s.collecting() && !s.Unwanted {
		p.finishBatch(def, s)
		return
	}
	seen, sighted := p.in.Workloads[s.Name]
	if !sighted || !s.Watched() || p.resubmitted[s.Name] {
		return
	}
	if seen.Err != nil {
		if p.out.Outage = true; s.launching() {
			s.Reason = seen.Err.Error()
		}
		return
	}
	p.Ledger.Remember(s.Name, seen.Observation)
	p.reportLostData(s, seen.DataLost)
	if seen.Overlooked {
		p.Ledger.Rejudge(s.Name)
	}
	if len(seen.Canaries) > 0 {
		p.out.Canaries[s.Name] = seen.Canaries
	}
	switch {
	case seen.Failure != nil && seen.Failure.Reason == failure.JobStopped:
		p.stoppedByOperator(s, *seen.Failure)
	case s.launching():
		p.launch(def, s, seen)
	default:
		p.supervise(def, s, seen)
	}
}

// launch follows a workload from submitted to healthy.
func (p *pass) launch(def *templates.Stage, s *Stage, sighting Sighting) {
	seen := sighting.Observation
	p.takeObservation(s, seen, seen.State != stages.StageSubmitted)
	if seen.State == stages.StageSubmitted && p.in.Unsynced != nil {
		seen.Reason = p.in.Unsynced.Error()
	} else if len(seen.Canaries) > 0 && p.in.Unpromoted != nil {
		seen.Reason = p.in.Unpromoted.Error()
	}
	if p.refetch(s, &seen) {
		return
	}
	if seen.Failure != nil && !p.leavesToNomad(s, seen) {
		if p.pauseOrFail(def, s, *seen.Failure); s.Pending == nil {
			return
		}
		p.revive(s, seen)
	} else {
		p.catchUp(s, seen.State)
		s.Pending, s.Reason = nil, p.Secrets.Mask(seen.Reason)
	}
	if s.collecting() {
		p.finishBatch(def, s)
		return
	}
	if s.Phase == Healthy {
		p.finishStage(s)
		return
	}
	if s.Run.noteProgress(seen) || p.claimed() && p.parentDown(s) {
		s.Run.Since = p.Clock
	}
	p.prodScheduler(s, seen)
	p.enforceDeadline(def, s, sighting)
}

// prodScheduler has Nomad look at a service again that it neither places nor says
// anything about, as after an evaluation that was lost or a deployment that failed.
func (p *pass) prodScheduler(s *Stage, seen workload.Observation) {
	if s.Batch() || s.Run.Awaits.placed() || seen.Unplaced != nil || !p.Ledger.Written(s.Name) {
		return
	}
	if p.due(max(s.Run.Since, s.proddedAt) + prodInterval) {
		s.proddedAt = p.Clock
		p.Ledger.Reconsider(s.Name)
	}
}

// leavesToNomad reports whether a failure of a service that is being applied again
// is no reason to give up on that. Only a change that is being tried is given up
// on at the first exit, since the way back is open.
func (p *pass) leavesToNomad(s *Stage, seen workload.Observation) bool {
	if !p.claimed() || s.Batch() || seen.Failure.Class == failure.Pending || !p.Ledger.Written(s.Name) {
		return false
	}
	return p.parentDown(s) || !slices.ContainsFunc(seen.Instances, func(in workload.Instance) bool {
		return in.Condition == workload.Failed || in.Condition == workload.Restarting && p.tryingChange()
	})
}

func (p *pass) tryingChange() bool { return p.Change.underWay() && !p.Change.undoing() }

// revive has failed allocations replaced, while a rule calls their failure pending.
func (p *pass) revive(s *Stage, seen workload.Observation) {
	if seen.Failure.Class == failure.Pending || !p.due(s.notBefore) {
		return
	}
	s.notBefore, s.Run.Revived = p.Clock+reviveInterval, true
	for _, in := range seen.Instances {
		if in.Failure != nil && in.Condition != workload.Healthy {
			p.condemn(s, in.ID)
		}
	}
}

// catchUp takes a stage through each state up to the one observed. It never goes back.
func (p *pass) catchUp(s *Stage, observed stages.State) {
	for _, step := range launchSteps {
		if step.from.State() == observed {
			return
		}
		if step.from == s.Phase {
			p.fire(s, step.event)
		}
	}
}

// takeObservation keeps where a workload runs and, if they can be relied on, the
// outputs that follow from that.
func (p *pass) takeObservation(s *Stage, seen workload.Observation, reliable bool) {
	s.Run.Allocations, s.Run.Nodes = slices.Sorted(slices.Values(seen.Allocations)), seen.Nodes
	s.Run.Endpoints, s.Run.Restarts, s.Run.Serving = seen.Endpoints, seen.Restarts, seen.Serving
	if reliable {
		p.takeWorkloadOutputs(s, seen)
	}
	s.takeTraffic(seen)
}
