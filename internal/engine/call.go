package engine

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/internal/kinds"
	"github.com/usherq/usher/queue"
	"github.com/usherq/usher/stages"
	"github.com/usherq/usher/templates"
)

// longestPause bounds the wait between calls to a module that is away.
const longestPause = 5 * time.Second

// call is work for another goroutine. Do must not touch the worker; the function
// that it returns is run by the worker, and may.
type call struct {
	busy *bool
	do   func(context.Context) func()
}

func (w *worker) later(busy *bool, do func(context.Context) func()) {
	*busy = true
	w.calls = append(w.calls, call{busy, do})
}

func (w *worker) makeCalls(ctx context.Context) {
	for _, c := range w.calls {
		go func() {
			answer := c.do(ctx)
			select {
			case w.answers <- func() { *c.busy = false; answer() }:
			case <-ctx.Done():
			}
		}()
	}
	w.calls = nil
}

func (w *worker) dropCalls() {
	for _, c := range w.calls {
		*c.busy = false
	}
	w.calls = nil
}

// method is one of a module's, or several in a row.
type method[T any] func(stages.Module, context.Context, stages.Call) (T, error)

// ask calls a stage's module, unless a call is in flight or it is too soon, and
// has the worker take the answer. A module that does not answer pauses the stage.
func ask[T any](w *worker, s *stage, action stages.Action, invoke method[T], take func(T, stages.Description)) {
	if time.Now().Before(s.held) {
		w.outage = true
	}
	if s.busy || time.Now().Before(s.held) || !w.due(s.notBefore) {
		return
	}
	about, kind, state := w.callFor(w.work, w.template, w.Address, s, action), s.Kind, s.State
	w.later(&s.busy, func(ctx context.Context) func() {
		answer, description, err := callModule(ctx, w.Engine, kind, about, invoke)
		return func() {
			switch {
			case err != nil:
				w.missed(s, err)
			case s.State != state && !s.in(stages.StageDone, stages.StageDegraded) && !s.launching():
				// The stage has been given up on, or begun again, in the meantime.
			default:
				s.misses = 0
				take(answer, description)
			}
		}
	})
}

func callModule[T any](ctx context.Context, e *Engine, kind string, about stages.Call, invoke method[T]) (answer T, _ stages.Description, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the module for %q panicked: %v", kind, cause)
		}
	}()
	module, description, err := e.Kinds.Module(ctx, kind)
	if errors.Is(err, kinds.ErrUnknown) {
		err = kinds.Unregistered(kind)
	}
	if err != nil {
		return answer, description, err
	}
	answer, err = invoke(module, ctx, about)
	return answer, description, err
}

// missed handles a call that got no answer. A failure is the module's own
// absence; any other error is an outage of something that Usher depends on.
func (w *worker) missed(s *stage, err error) {
	f, own := asFailure(err)
	if own {
		s.notBefore = w.Clock + min(failure.Backoff(s.misses), longestPause)
		s.misses++
	} else {
		w.log.Debug("a stage waits for a server", "stage", s.Name, "error", err)
		s.held = time.Now().Add(busyInterval)
	}
	switch {
	case !s.in(stages.StageApplying, stages.StageStopping):
	case own && s.State == stages.StageApplying && !w.work.Stopping && w.template.Stage(s.Name) != nil:
		w.fail(w.template.Stage(s.Name), s, f)
	default:
		s.Reason = w.Secrets.Mask(err.Error())
	}
}

// callFor tells a module of its stage. The template is nil if it is not loaded.
func (r *record) callFor(work queue.Work, template *templates.Template, address string, s *stage, action stages.Action) stages.Call {
	about := stages.Call{
		Request: stages.Request{Template: work.Template}, Environment: r.Ledger.Environment, Stage: s.Name, Action: action,
		Config: json.RawMessage(s.Config), Previous: json.RawMessage(s.Previous), State: s.Kept, Decisions: s.Decisions,
		Usher: address, Token: work.Token(s.Name),
	}
	if s.Config == "" {
		about.Config = json.RawMessage(`{}`)
	}
	if request := work.Request; request != nil {
		about.Epoch = request.Epoch
		about.Request = stages.Request{
			ID: request.ID, Owner: request.Owner, Name: request.Name, Labels: request.Labels,
			Template: request.Template, Revision: request.Revision,
		}
	}
	if template != nil {
		about.Request.Template, about.Request.Revision = template.Name, template.Revision
	}
	for _, other := range r.sorted() {
		if other.Run != nil {
			about.Endpoints = append(about.Endpoints, other.Run.Endpoints...)
		}
	}
	if s.Run != nil {
		about.Nodes = slices.Clone(s.Run.Nodes)
	}
	return about
}

// action is what applying the stage amounts to.
func (s *stage) action() stages.Action {
	if s.Previous == "" {
		return stages.Create
	}
	return stages.Update
}

func asFailure(err error) (failure.Failure, bool) {
	if f, ok := errors.AsType[*failure.Failure](err); ok {
		return *f, true
	}
	return failure.Failure{}, false
}
