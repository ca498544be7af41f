package decide

import (
	"slices"

	"github.com/usherq/usher/internal/base/backstage"
	"github.com/usherq/usher/queue"
	"github.com/usherq/usher/stages"
)

// GoesToSleep reports whether an environment that is stopping is to be kept.
func GoesToSleep(work queue.Work) bool {
	return work.Stopping && work.Request != nil && backstage.DormancyOf(work.Request).Environment != ""
}

// putToSleep is one pass over an environment that is going to sleep. Its tasks stop, children before their
// parents, and no module destroys anything.
func (p *pass) putToSleep() {
	p.dropIntentions()
	if !p.Asleep {
		p.Asleep = true
		p.noteBeforeSleep()
	}
	all := p.Sorted()
	awake := slices.DeleteFunc(slices.Clone(all), func(s *Stage) bool { return !p.mustSuspend(s) })
	quiet := len(awake) == 0
	for _, s := range all {
		isNeeded := func(other *Stage) bool {
			return p.descends(other, s, map[*Stage]bool{}) && !p.descends(s, other, map[*Stage]bool{})
		}
		switch {
		case s.busy:
			quiet = false
		case s.in(Draining, Destroying): // A change was removing it.
			p.remove(s)
		case s.collecting() && s.Run.harvested(p.Ledger.JobOf(s.Name).ID) && s.Run.Harvest.Invalid == "":
			if p.collection(s.Run.Harvest.Number) == nil {
				p.finishStage(s) // It has succeeded, and must not run again for want of a moment.
			}
		case !slices.Contains(awake, s):
			quiet = p.clearAway(s) && quiet
		case s.Phase == Suspending || !slices.ContainsFunc(awake, isNeeded):
			p.suspend(s)
		}
	}
	p.finishIf(quiet)
}

// mustSuspend reports whether a stage has yet to fall asleep. One that is done, and runs nothing, stays as it is.
func (p *pass) mustSuspend(s *Stage) bool {
	if s.Absent() || s.in(Asleep, FellBack) {
		return false
	}
	return s.Phase != Done || s.isService() || p.in.Sleeps[s.Kind]
}

// suspend takes a stage as far towards sleep as it can go without waiting.
func (p *pass) suspend(s *Stage) {
	if s.Phase != Suspending {
		p.fire(s, suspend)
		s.Approvals, s.notBefore, s.Tries, s.Overtaken = nil, 0, 0, false
		if p.in.Sleeps[s.Kind] && s.mayExist() {
			s.post(stages.Event{Type: stages.EventAsleep})
		}
	}
	if slices.ContainsFunc(s.Inbox, func(e stages.Event) bool { return e.Type == stages.EventAsleep }) {
		p.deliver(nil, s)
	} else if p.empty(s) {
		if p.fire(s, sleep); s.Run != nil {
			s.Run.Nodes, s.Run.Serving = nil, false
		}
	}
}

// clearAway takes from Nomad the job of a stage that has ended, and reports whether that is gone.
func (p *pass) clearAway(s *Stage) bool {
	if !s.in(Done, FellBack) {
		return true
	}
	reason := s.Reason
	defer func() { s.Reason = reason }()
	return p.empty(s)
}
