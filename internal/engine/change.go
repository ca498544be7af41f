package engine

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/queue"
	"github.com/usherq/usher/stages"
)

// checkTimeout bounds the wait for a module that is away when a change is checked.
const checkTimeout = time.Minute

type phase string

const (
	checking    phase = "checking"
	applying    phase = "applying"
	rollingBack phase = "rolling_back"
)

// change is the change in hand. Its methods take nil for none.
type change struct {
	queue.Change
	Phase phase  `json:"phase"`
	Began moment `json:"began"`
	// Drifted names stages to apply again though their config is the same. A
	// name leaves it, or Replace, once the stage is on its way.
	Drifted []string `json:"drifted,omitempty"`
	// Needs and Decisions are as they were before, for the way back.
	Needs     json.RawMessage                       `json:"needs,omitempty"`
	Decisions map[string]map[string]stages.Decision `json:"decisions,omitempty"`
	// Cause is why it is being rolled back.
	Cause string `json:"cause,omitempty"`

	busy bool
	held time.Time
}

func (c *change) underWay() bool { return c != nil && c.Phase != checking }
func (c *change) undoing() bool  { return c != nil && c.Phase == rollingBack }

func (c *change) replaces(s *stage) bool {
	return c != nil && c.Phase == applying && slices.Contains(c.Replace, s.Name)
}

func (c *change) singlesOut(s *stage) bool {
	return c.replaces(s) || c != nil && c.Phase == applying && slices.Contains(c.Drifted, s.Name)
}

func (c *change) dealtWith(s *stage) {
	if c.underWay() {
		named := func(name string) bool { return name == s.Name }
		c.Replace, c.Drifted = slices.DeleteFunc(c.Replace, named), slices.DeleteFunc(c.Drifted, named)
	}
}

// takeChange begins the queued change, if the environment is free for one. Each
// commit reports one step of a change, so a step waits for the one before.
func (w *worker) takeChange() {
	if w.next.Change != nil || !w.claimed() {
		return
	}
	request := w.work.Request
	switch {
	case w.Change == nil && request.Changing != nil: // Redis lost the commit that ended it
		w.Change = &change{Change: *request.Changing, Phase: checking, Began: w.Clock}
	case w.Change == nil && request.Queued != nil:
		w.Change = &change{Change: *request.Queued, Phase: checking, Began: w.Clock}
		w.report(queue.ChangeApplying, "")
	case w.Change != nil && request.Changing == nil: // Redis lost the commit that began it
		w.Change = nil
	case w.Change != nil && w.Change.Phase == checking && !w.Change.busy && time.Now().After(w.Change.held):
		w.check(w.Change)
	}
}

func (w *worker) report(state, detail string) {
	w.next.Change = &queue.ChangeReport{ID: w.Change.ID, State: state, Detail: detail}
}

// check asks Nomad and the modules whether a change can be made, before any of it is.
func (w *worker) check(c *change) {
	environment, wanted := w.lease.Environment, c.Change
	w.later(&c.busy, func(ctx context.Context) func() {
		preview, err := w.preview(ctx, environment, wanted)
		return func() {
			if w.Change == c && !w.work.Stopping {
				w.takeCheck(c, preview, err)
			}
		}
	})
}

func (w *worker) takeCheck(c *change, preview Plan, err error) {
	switch {
	case err != nil && w.Clock-c.Began < checkTimeout:
		c.held = time.Now().Add(busyInterval)
	case err != nil:
		w.endChange(queue.ChangeFailed, "nothing was changed: "+w.Secrets.Mask(err.Error()))
	case preview.Failure != nil:
		w.endChange(queue.ChangeFailed, "nothing was changed: "+preview.Failure.Error())
	default:
		c.Phase, c.Drifted, c.Needs = applying, preview.drifted(), w.work.Needs
		c.Decisions = map[string]map[string]stages.Decision{}
		for name, s := range w.Stages {
			if s.Previous != "" && !s.Handled {
				c.Decisions[name] = s.Decisions
			}
		}
		w.next.Needs = preview.needs
	}
}

// rollBack makes the last good state the wanted one again.
func (w *worker) rollBack(cause failure.Failure) {
	w.Change.Phase, w.Change.Cause = rollingBack, cause.Error()
	w.next.Needs = w.Change.Needs
	w.report(queue.ChangeRollingBack, w.Change.Cause)
	for _, s := range w.sorted() {
		s.Overtaken = s.State == stages.StageApplying || s.launching()
		if s.State == stages.StageStopping && s.Begun && (!s.Planned || len(s.Tasks) > 0) {
			w.markFailed(s, cause) // nothing of it has been destroyed yet, so it is applied again as it is
		}
	}
}

func (w *worker) concludeChange() {
	switch {
	case w.next.Change != nil || !w.Change.underWay():
	case w.Change.undoing():
		w.endChange(queue.ChangeRolledBack, w.Change.Cause)
	default:
		w.endChange(queue.ChangeApplied, "")
	}
}

func (w *worker) endChange(state, detail string) {
	w.report(state, detail)
	w.ended, w.Change = w.Change, nil
}
