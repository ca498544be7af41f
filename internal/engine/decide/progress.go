package decide

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/usherq/usher/internal/base/backstage"
	"github.com/usherq/usher/internal/base/machine"
	"github.com/usherq/usher/queue"
	"github.com/usherq/usher/stages"
)

// reportProgress says how the environment stands, for clients and for admission.
func (p *pass) reportProgress() {
	out := &p.out.Progress
	out.Status = queue.Status{Stages: map[string]queue.StageStatus{}, NomadJobs: p.Ledger.LiveIDs(), Degraded: p.Degraded && !p.work.Stopping}
	out.Status.Running = p.running()
	out.Jobs, out.Retired = p.Ledger.LiveIDs(), p.Ledger.RetiredIDs()
	out.Outputs, out.Revealed = p.Outputs, p.Revealed
	out.Idle, out.Warn, out.Max = p.Idle, p.Warn, p.Max
	*backstage.SleepRuleOf(out) = p.SleepRule
	parting := p.isParting()
	for _, s := range p.Sorted() {
		out.Status.Stages[s.Name] = s.status(p.work.Stopping)
		if s.in(Skipped, FellBack) || s.Batch() && s.in(Healthy, Done) && !s.Rerun || parting && !s.Parting && s.in(Stopped, Asleep) {
			out.Finished = append(out.Finished, s.Name)
		}
	}
	if foremost := p.foremost(); foremost != nil && !p.ending() {
		out.Stage, out.Reason = foremost.Name, p.explain(foremost)
		if foremost.Pending != nil && !p.work.Stopping {
			out.Pending = foremost.Pending.Reason
		}
	}
	// Until its first job, a request that awaits approval keeps no room.
	out.Building = parting || !p.work.Stopping && !p.complete() && (out.Pending != awaitingApproval || len(out.Jobs) > 0)
	if p.restarting() {
		out.Building, out.Finished = true, nil
		out.Reason = cmp.Or(out.Reason, "pausing before it starts over")
	}
	if p.inPool() {
		p.moveMember()
	} else {
		p.moveRequest()
	}
	p.out.Reread = p.out.Reread || p.ending() || out.Change != nil || out.Read > 0 || out.Needs != nil
}

// complete reports whether the environment is all that it should be, and stays.
func (p *pass) complete() bool { return p.converged && !p.ending() }

// moveRequest names what has happened to the request, if anything.
func (p *pass) moveRequest() {
	state, paused := machine.RequestState(p.work.Request.State), p.out.Progress.Pending != ""
	next := state
	switch {
	case p.ending():
		next = machine.Request.Must(state, machine.Stop)
	case state == machine.Starting && p.complete():
		next = machine.Request.Must(state, machine.Claim)
	case state == machine.Starting && paused:
		next = machine.Request.Must(state, machine.Pause)
	case state == machine.Pending && !paused:
		next = machine.Request.Must(state, machine.Resume)
	}
	p.out.Progress.State, p.out.Reread = string(next), next != state
}

// moveMember offers a pool's member, or takes it off offer.
func (p *pass) moveMember() {
	event := coolDown
	if p.work.Stopping || p.ending() {
		event = dismiss
	} else if p.complete() {
		event = warmUp
	}
	p.member = memberTable.Must(p.member, event)

	out := &p.out.Progress
	out.State = queue.Starting
	switch p.member {
	case memberStopping:
		out.State = queue.Stopping
	case memberWarm:
		deferred := slices.ContainsFunc(p.Sorted(), func(s *Stage) bool { return s.deferred })
		out.Warm, out.Complete = true, !deferred && !p.template.PersonalOutputs() && !p.allBatch()
		out.Building = deferred // The stages to come keep their room.
	}
}

// foremost is the stage that a client most needs to hear of, if any is under way.
func (p *pass) foremost() *Stage {
	active := slices.DeleteFunc(p.Sorted(), func(s *Stage) bool {
		if p.work.Stopping {
			underWay := s.stopping() || s.Phase == Suspending || s.Parting && (s.applying() || s.launching())
			return !underWay
		}
		return s.Absent() || s.deferred || s.in(FellBack, Done, Ailing, Asleep)
	})
	if i := slices.IndexFunc(active, func(s *Stage) bool { return s.Pending != nil }); i >= 0 {
		return active[i]
	}
	if len(active) == 0 {
		return nil
	}
	return active[0]
}

func (p *pass) explain(s *Stage) string {
	reason := s.Reason
	if reason == "" {
		reason = string(s.Phase.State())
	}
	switch {
	case p.work.Stopping:
		return fmt.Sprintf("stage %q: %s", s.Name, reason)
	case p.Change.undoing():
		return "undoing a change: " + reason
	case p.Change != nil:
		return "being changed: " + reason
	case p.Degraded:
		return "being repaired: " + reason
	}
	return reason
}

// status is what clients see. In the end, a failure or a batch's result says
// more than that the stage has stopped, and no other output is of any use.
func (s *Stage) status(stopping bool) queue.StageStatus {
	status := queue.StageStatus{Kind: s.Kind, Parents: s.Parents, State: string(s.Phase.State()), Reason: s.Reason, Failure: s.Failure}
	if s.Run != nil {
		status.Allocations, status.Logs = s.Run.Allocations, s.Run.Logs
		status.Reason = cmp.Or(s.Reason, s.Run.unkept())
	}
	if s.Phase != Stopped && (s.Phase != Asleep || s.Run == nil) || s.Batch() {
		status.Outputs, _ = split(s.Outputs, s.Sensitive)
	}
	if stopping && (s.stopping() || s.Phase == Stopped) {
		if s.Failure != nil {
			status.State = string(stages.StageFailed)
		} else if s.Ran() && !s.touched() {
			status.State = string(stages.StageDone)
		}
	}
	return status
}
