package decide

import (
	"encoding/json"
	"slices"
	"time"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/queue"
	"github.com/usherq/usher/stages"
)

// checkTimeout bounds the wait for a module that is away when a change is checked.
const checkTimeout = time.Minute

// change is the change in hand. Its methods take nil for none.
type change struct {
	queue.Change
	State   changeState `json:"phase"`
	TakenAt moment      `json:"began"`
	// Drifted names stages to apply again though their config is the same. A
	// name leaves it, or Replace, once the stage is on its way.
	Drifted []string `json:"drifted,omitempty"`
	// Needs, Decisions and the Results of batches are as they were before, for
	// the way back.
	Needs     json.RawMessage                       `json:"needs,omitempty"`
	Decisions map[string]map[string]stages.Decision `json:"decisions,omitempty"`
	Results   map[string]map[string]any             `json:"results,omitempty"`
	// Cause is why it is being rolled back, and Failure the evidence for that.
	Cause   string           `json:"cause,omitempty"`
	Failure *failure.Failure `json:"failure,omitempty"`

	busy      bool      // its check is in flight
	heldUntil time.Time // the next check after an outage
}

func (c *change) underWay() bool { return c != nil && c.State != changeChecking }
func (c *change) undoing() bool  { return c != nil && c.State == changeRollingBack }

func (c *change) replaces(s *Stage) bool {
	return c != nil && c.State == changeApplying && slices.Contains(c.Replace, s.Name)
}

func (c *change) singlesOut(s *Stage) bool {
	return c.replaces(s) || c != nil && c.State == changeApplying && slices.Contains(c.Drifted, s.Name)
}

func (c *change) dealtWith(s *Stage) {
	if c.underWay() {
		named := func(name string) bool { return name == s.Name }
		c.Replace, c.Drifted = slices.DeleteFunc(c.Replace, named), slices.DeleteFunc(c.Drifted, named)
	}
}

// approvedBefore returns the decisions that a stage had before the change that is being undone.
func (c *change) approvedBefore(s *Stage) (map[string]stages.Decision, bool) {
	if !c.undoing() {
		return nil, false
	}
	decisions, approved := c.Decisions[s.Name]
	return decisions, approved
}

// Check is the answer to CheckChange.
type Check struct {
	// Failure is why the change cannot be made.
	Failure *failure.Failure
	// Drifted names the stages whose real state is not what was applied.
	Drifted []string
	// Needs is the room that the environment takes after the change.
	Needs json.RawMessage
}

// beginChange takes up the queued change, if the environment is free for one. Each
// commit reports one move of a change, so a move waits for the one before.
func (p *pass) beginChange() {
	if p.out.Progress.Change != nil || !p.claimed() {
		return
	}
	request := p.work.Request
	switch {
	case p.Change == nil && request.Changing != nil: // Redis lost the commit that ended it.
		p.Change = &change{Change: *request.Changing, State: changeChecking, TakenAt: p.Clock}
	case p.Change == nil && request.Queued != nil:
		p.Change = &change{Change: *request.Queued, State: changeQueued, TakenAt: p.Clock}
		p.moveChange(takeChange, "")
	case p.Change != nil && request.Changing == nil: // Redis lost the commit that began it.
		p.Change = nil
	case p.Change != nil && p.Change.State == changeChecking && !p.Change.busy && !p.now.Before(p.Change.heldUntil):
		p.Change.busy = true
		p.out.Calls = append(p.out.Calls, Call{Method: CheckChange, Change: p.Change.Change})
	}
}

// moveChange takes the change through its table, and reports what clients can see of that.
func (p *pass) moveChange(event changeEvent, detail string) {
	c := p.Change
	c.State = changeTable.Must(c.State, event)
	report := &queue.ChangeReport{ID: c.ID, State: string(c.State), Detail: detail, Failure: c.Failure}
	switch c.State {
	case changeApplying:
		return // To clients, that began with the check.
	case changeChecking:
		report.State = queue.ChangeApplying
	}
	if p.out.Progress.Change = report; report.Over() {
		p.Change = nil
	}
}

func (p *pass) takeCheck(a Answer) {
	c := p.Change
	switch {
	case c == nil || c.ID != a.Change.ID || c.State != changeChecking || p.work.Stopping:
	case a.Err != nil && p.Clock-c.TakenAt < checkTimeout:
		c.heldUntil = p.now.Add(outagePause)
	case a.Err != nil:
		p.moveChange(failChange, "nothing was changed: "+p.Secrets.Mask(a.Err.Error()))
	case a.Check.Failure != nil:
		p.moveChange(failChange, "nothing was changed: "+a.Check.Failure.Error())
	default:
		p.moveChange(acceptChange, "")
		c.Drifted, c.Needs = slices.Clone(a.Check.Drifted), p.work.Needs
		p.askAgain()
		c.Decisions, c.Results = map[string]map[string]stages.Decision{}, map[string]map[string]any{}
		for name, s := range p.Stages {
			if s.Previous != "" && s.Phase != FellBack {
				c.Decisions[name] = s.Decisions
			}
			if s.Ran() {
				c.Results[name] = s.Outputs
			}
		}
		p.out.Progress.Needs = a.Check.Needs
	}
}

// rollBack makes the last good state the wanted one again.
func (p *pass) rollBack(cause failure.Failure) {
	p.Change.Cause, p.Change.Failure = cause.Error(), &cause
	p.out.Progress.Needs = p.Change.Needs
	p.moveChange(failChange, p.Change.Cause)
	for _, s := range p.Sorted() {
		if result, ran := p.Change.Results[s.Name]; ran && s.in(failedPhases...) {
			s.Outputs = result // it will count as done, by the run before this one
		}
		s.Overtaken = s.applying() || s.launching()
		if s.in(PlanningRemoval, ApprovingRemoval) {
			p.markFailed(s, cause) // nothing of it has been destroyed yet, so it is applied again as it is
		}
	}
}

// finishChange ends a change, or its undoing, now that every stage is as it wants.
func (p *pass) finishChange() {
	if p.out.Progress.Change == nil && p.Change.underWay() {
		p.moveChange(settleChange, p.Change.Cause)
	}
}

// dropNeeds stops counting the room of a stage that a change has removed.
func (p *pass) dropNeeds(stage string) {
	var needs map[string]json.RawMessage
	encoded := p.out.Progress.Needs
	if encoded == nil {
		encoded = p.work.Needs
	}
	if json.Unmarshal(encoded, &needs) == nil && needs[stage] != nil {
		delete(needs, stage)
		p.out.Progress.Needs, _ = json.Marshal(needs) // It came from JSON.
	}
}
