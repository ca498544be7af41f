package decide

import (
	"fmt"
	"slices"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/internal/workload"
	"github.com/usherq/usher/queue"
	"github.com/usherq/usher/stages"
	"github.com/usherq/usher/templates"
)

// dataLost is the reason of the notice that an allocation's local data is gone.
const dataLost = "data_lost"

// supervise watches over a workload that has been healthy. It leaves to Nomad
// whatever the job has a rule for.
func (p *pass) supervise(def *templates.Stage, s *Stage, sighting Sighting) {
	seen := sighting.Observation
	found := s.Run.diagnose(seen, circumstances{
		now: p.Clock, parentDown: p.claimed() && p.parentDown(s), afterOutage: p.in.AfterOutage, backoff: p.repairBackoff(s),
	})
	if found.next > 0 {
		p.due(found.next)
	}
	if found.trouble != nil && !p.claimed() && !p.inPool() {
		p.relaunch(s) // before the claim, the failure's class applies
		p.launch(def, s, sighting)
		return
	}
	p.takeObservation(s, seen, seen.Serving)
	if found.trouble != nil {
		p.degrade(s, found)
	}
	if s.Phase == Failed {
		return
	}
	if s.Phase == Degraded && found.well {
		p.tellNeighbours(s, stages.EventRestarted, "")
	}
	if found.well {
		p.fire(s, recoverHealth)
	} else {
		p.fire(s, ail)
	}
	s.Reason = p.Secrets.Mask(found.reason)
}

// parentDown reports whether a workload that the stage depends on, however
// indirectly, does not serve.
func (r *Record) parentDown(s *Stage) bool {
	return slices.ContainsFunc(r.Sorted(), func(other *Stage) bool {
		down := other.isService() && !other.Run.Serving && other.Phase != FellBack && !other.Unwanted
		return down && other != s && r.descends(s, other, map[*Stage]bool{})
	})
}

// relaunch takes a stage that was done back to following its workload's start.
func (p *pass) relaunch(s *Stage) {
	p.reopen(s)
	p.fire(s, submit)
	s.Run.beginStart(booting, p.Clock)
}

// degrade tells of a stage's trouble, and has Nomad replace what it will not
// replace by itself, if the budget allows.
func (p *pass) degrade(s *Stage, found diagnosis) {
	cause := p.blame(s, *found.trouble)
	if p.inPool() || found.fault != nil && !p.template.Repair {
		p.endUnrepaired(s, cause)
		return
	}
	news := s.in(Done, Ailing) || len(found.repairs) > 0 && p.repairedLately(s)
	for _, r := range found.repairs {
		cause = p.blame(s, r.cause)
		if !r.free && !p.spendRepair(s, r.Name, cause) {
			return
		}
		p.condemn(s, r.ID)
	}
	if found.stalled {
		p.Ledger.Reconsider(s.Name)
	}
	if s.in(Done, Ailing) {
		p.fire(s, degrade)
		p.tellNeighbours(s, stages.EventFailed, cause.Detail)
	}
	if news {
		p.markDegraded(s, cause)
	}
}

func (p *pass) blame(s *Stage, cause failure.Failure) failure.Failure {
	cause.Stage = s.Name
	return p.Secrets.MaskFailure(cause)
}

// condemn has an allocation replaced. That it goes is then no news.
func (p *pass) condemn(s *Stage, allocation string) {
	p.Ledger.Condemn(s.Name, allocation)
	s.Run.Allocations = slices.DeleteFunc(s.Run.Allocations, func(id string) bool { return id == allocation })
}

func (p *pass) markDegraded(s *Stage, cause failure.Failure) {
	p.Degraded = true
	p.emit(queue.EventDegraded, queue.EventData{Stage: s.Name, Reason: cause.Reason, Detail: cause.Detail, Failure: &cause})
}

func (p *pass) reportLostData(s *Stage, moves []workload.Move) {
	// That a change replaces the allocations of the stages it alters is in its plan.
	if !p.claimed() || p.Change.underWay() && s.launching() {
		return
	}
	for _, move := range moves {
		p.emit(queue.EventNotice, queue.EventData{Stage: s.Name, Reason: dataLost, Detail: fmt.Sprintf(
			"group %q has a new allocation on node %s, without the local data of its last one on node %s", move.Group, move.To, move.From)})
	}
}
