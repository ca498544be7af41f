package engine

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/usherq/usher/internal/wait"
	"github.com/usherq/usher/queue"
	"github.com/usherq/usher/stages"
)

// clockInterval is how often the clock is stored when nothing else changes, and
// so how much of a deadline a takeover can give back.
const clockInterval = 5 * time.Second

// committed is what Redis was last given.
type committed struct {
	record, summary []byte
	clock           moment
}

// commit stores the pass's progress, if there is any, and reports whether there was.
func (w *worker) commit(ctx context.Context) (bool, error) {
	progress, err := w.progress()
	if err != nil {
		return false, err
	}
	summary, err := json.Marshal(summarize(progress))
	if err != nil {
		return false, fmt.Errorf("encode the progress: %w", err)
	}
	if !w.hasNews(summary) {
		return false, nil
	}
	if progress.Record, err = json.Marshal(w.record); err != nil {
		return false, fmt.Errorf("encode the record: %w", err)
	}
	for err = w.lease.Commit(ctx, progress); errors.Is(err, queue.ErrUnavailable) && wait.For(ctx, retryInterval); {
		w.outage = true
		err = w.lease.Commit(ctx, progress)
	}
	if err != nil {
		return false, err
	}
	w.committed = committed{progress.Record, summary, w.Clock}
	w.outdated = w.ending() || w.next.Change != nil || w.next.Read > 0 || w.next.Needs != nil || progress.State != w.state()
	w.next, w.ended = queue.Progress{}, nil
	return true, nil
}

// summarize leaves out what counts only once.
func summarize(p queue.Progress) queue.Progress {
	p.Events, p.Read, p.Change, p.Needs = nil, 0, nil, nil
	return p
}

func (w *worker) hasNews(summary []byte) bool {
	if len(w.next.Events) > 0 || w.next.Read > 0 || w.next.Change != nil || w.next.Needs != nil ||
		!bytes.Equal(summary, w.committed.summary) || !w.atRest() && w.Clock-w.committed.clock > clockInterval {
		return true
	}
	unticked := *w.record
	unticked.Clock = w.committed.clock
	text, err := json.Marshal(unticked)
	return err != nil || !bytes.Equal(text, w.committed.record)
}

// state is the request's. A pool's member is starting until it is stopping.
func (w *worker) state() string {
	switch {
	case w.work.Stopping:
		return queue.Stopping
	case w.inPool():
		return queue.Starting
	}
	return w.work.Request.State
}

// progress says how the environment stands, for clients and for admission.
func (w *worker) progress() (queue.Progress, error) {
	p := w.next
	p.Status = queue.Status{Stages: map[string]queue.StageStatus{}, NomadJobs: w.Ledger.LiveIDs(), Degraded: w.Degraded && !w.work.Stopping}
	p.Jobs, p.Retired = w.Ledger.LiveIDs(), w.Ledger.RetiredIDs()
	p.Outputs, p.Revealed = w.Outputs, w.Revealed
	for _, s := range w.sorted() {
		p.Status.Stages[s.Name] = s.status(w.work.Stopping)
		if s.State == stages.StageSkipped || s.Handled || s.batch() && s.State == stages.StageDone {
			p.Finished = append(p.Finished, s.Name)
		}
	}
	p.Idle, p.Warn, p.Max = w.Idle, w.Warn, w.Max

	settled := !w.work.Stopping && !w.ending() && w.concluded
	if foremost := w.foremost(); foremost != nil && !w.ending() {
		p.Stage, p.Reason = foremost.Name, w.explain(foremost)
		if foremost.Pending != nil && !w.work.Stopping {
			p.Pending = foremost.Pending.Reason
		}
	}
	// Until its first job, a request that awaits approval keeps no room.
	p.Building = !w.work.Stopping && !settled && (p.Pending != awaitingApproval || len(p.Jobs) > 0)
	if w.restarting() {
		p.Building, p.Finished = true, nil
		p.Reason = cmp.Or(p.Reason, "pausing before it starts over")
	}
	if w.inPool() && settled {
		deferred := slices.ContainsFunc(w.sorted(), func(s *stage) bool { return s.deferred })
		p.Warm, p.Complete = true, !deferred && !w.template.PersonalOutputs() && !w.allBatch()
		p.Building = deferred // the stages to come keep their room
	}

	var err error
	p.State, err = w.nextState(settled, p.Pending != "")
	return p, err
}

// nextState asks the request's machine where the pass has led.
func (w *worker) nextState(settled, paused bool) (string, error) {
	state := w.state()
	var event string
	switch {
	case w.ending():
		event = "stop"
	case w.inPool():
		return state, nil
	case state == queue.Starting && settled:
		event = "claim"
	case state == queue.Starting && paused:
		event = "pause"
	case state == queue.Pending && !paused:
		event = "resume"
	default:
		return state, nil
	}
	next, err := requestMachine.Next(stages.State(state), event)
	return string(next), err
}

// foremost is the stage that a client most needs to hear of, if any is under way.
func (w *worker) foremost() *stage {
	active := slices.DeleteFunc(w.sorted(), func(s *stage) bool {
		if w.work.Stopping {
			return s.State != stages.StageStopping
		}
		return s.absent() || s.deferred || s.Handled || s.State == stages.StageDone
	})
	if i := slices.IndexFunc(active, func(s *stage) bool { return s.Pending != nil }); i >= 0 {
		return active[i]
	}
	if len(active) == 0 {
		return nil
	}
	return active[0]
}

func (w *worker) explain(s *stage) string {
	reason := s.Reason
	if reason == "" {
		reason = string(s.State)
	}
	switch {
	case w.work.Stopping:
		return fmt.Sprintf("stage %q: %s", s.Name, reason)
	case w.Change.undoing():
		return "undoing a change: " + reason
	case w.Change != nil:
		return "being changed: " + reason
	case w.Degraded:
		return "being repaired: " + reason
	}
	return reason
}

// status is what clients see. In the end, a failure or a batch's result says
// more than that the stage has stopped, and no other output is of any use.
func (s *stage) status(stopping bool) queue.StageStatus {
	status := queue.StageStatus{Kind: s.Kind, Parents: s.Parents, State: string(s.State), Reason: s.Reason, Failure: s.Failure}
	if s.Run != nil {
		status.Allocations, status.Logs = s.Run.Allocations, s.Run.Logs
	}
	if s.State != stages.StageStopped || s.batch() {
		status.Outputs, _ = split(s.Outputs, s.Sensitive)
	}
	if stopping && s.in(stages.StageStopping, stages.StageStopped) {
		if s.Failure != nil {
			status.State = string(stages.StageFailed)
		} else if s.ran() && !s.Touched {
			status.State = string(stages.StageDone)
		}
	}
	return status
}
