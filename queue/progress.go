package queue

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/usherq/usher/failure"
)

// Work is an environment as its worker sees it.
type Work struct {
	// Spec has no Revision.
	Spec
	// Request is nil for a member of a pool.
	Request *Request
	// Stopping says that the environment must be removed.
	Stopping bool
	// Record is what the worker last stored, if anything.
	Record json.RawMessage
	Needs  json.RawMessage
	Tasks  []Task
	// Inbox holds the oldest unread messages.
	Inbox []Message
	Round int

	id, secret string
	version    int64
}

// Progress is what a worker stores. Each Commit replaces all that went before,
// apart from the fields that say otherwise.
type Progress struct {
	// Record is the worker's own memory.
	Record json.RawMessage
	Status Status
	// Outputs and Revealed are as in Request.
	Outputs, Revealed map[string]any

	// State is where the request is now. Stopping needs Stop.
	State, Stage, Reason string
	Stop                 Stop
	// Pending is the failure reason that the environment is paused for.
	Pending string

	// Jobs lists the Nomad jobs that exist or are about to, and Retired those
	// that must never run again.
	Jobs, Retired []string
	// Building and Finished are as in Environment. Needs is kept if it is nil.
	Building bool
	Finished []string
	Needs    json.RawMessage
	// Warm offers a pool's member. It is Complete if a request that takes it
	// has nothing left to wait for.
	Warm, Complete  bool
	Idle, Warn, Max time.Duration

	// Events are appended, Tasks asked for, and Read messages taken off the inbox.
	Events []Event
	Tasks  []Task
	Read   int
	// Change reports a step of the request's change.
	Change *ChangeReport
}

// Stop says why a worker stops its request, and what becomes of that.
type Stop struct {
	// Outcome is Completed, Failed or Waiting.
	Outcome string
	Failure *failure.Failure
	// Front and Backoff say where and when a request starts over.
	Front   bool
	Backoff time.Duration
}

var (
	workScript   = newScript("work")
	commitScript = newScript("commit")
	finishScript = newScript("finish")
)

// Inspect reads an environment without holding its lease.
func (q *Queue) Inspect(ctx context.Context, environment string) (Work, error) {
	reply, err := q.run(ctx, workScript, args{"environment": environment}).Slice()
	if err != nil {
		return Work{}, err
	}
	e := asRecord(reply[0])
	work := Work{
		Spec: readSpec(e), Stopping: e.has("stop"), Record: e.raw("record"), Needs: e.raw("needs"), Round: e.int("round"),
		id: environment, secret: e.text("secret"), version: e.int64("version"),
	}
	if view := asRecord(reply[1]); view.has("id") {
		request, err := readRequest(view)
		if err != nil {
			return Work{}, err
		}
		work.Request, work.Stopping = &request, request.State == Stopping
	}
	var tasksErr, inboxErr error
	work.Tasks, tasksErr = decodeAll[Task](reply[2])
	work.Inbox, inboxErr = decodeAll[Message](reply[3])
	return work, errors.Join(tasksErr, inboxErr)
}

func decodeAll[T any](part any) ([]T, error) {
	all := make([]T, len(asList(part)))
	for i, text := range asList(part) {
		if err := json.Unmarshal([]byte(asText(text)), &all[i]); err != nil {
			return nil, fmt.Errorf("reading a stored %T: %w", all[i], err)
		}
	}
	return all, nil
}

// Read returns the environment. It is what the next Commit is based on.
func (l *Lease) Read(ctx context.Context) (Work, error) {
	work, err := l.q.Inspect(ctx, l.Environment)
	if err == nil {
		l.version = work.version
	}
	return work, err
}

// Commit stores progress. It fails with ErrStale, and stores nothing, if since
// Read the environment was stopped, given a change or taken from its pool.
// After ErrUnavailable, call it again with the same progress: it counts once.
func (l *Lease) Commit(ctx context.Context, p Progress) error {
	arg := args{
		"environment": l.Environment, "token": l.token, "version": l.version,
		"commit": fmt.Sprint(l.token, l.commits), "state": p.State,
		"jobs": append([]string{}, p.Jobs...), "retired": append([]string{}, p.Retired...),
		"building": p.Building, "finished": strings.Join(p.Finished, " "), "warm": p.Warm, "complete": p.Complete,
		"idle": p.Idle.Milliseconds(), "warn": p.Warn.Milliseconds(), "max": p.Max.Milliseconds(),
		"events": eventArgs(p.Events), "tasks": taskArgs("", p.Tasks),
	}
	with(arg, "stage", p.Stage)
	with(arg, "reason", p.Reason)
	with(arg, "pending", p.Pending)
	with(arg, "needs", string(p.Needs))
	with(arg, "read", p.Read)
	with(arg, "change", p.Change)
	p.Stop.addTo(arg)

	version, err := l.q.run(ctx, commitScript, arg,
		[]byte(p.Record), encode(p.Status), encodeObject(p.Outputs), encodeObject(p.Revealed)).Int64()
	if err == nil {
		l.version = version
		l.commits++
	}
	return err
}

func (s Stop) addTo(arg args) {
	with(arg, "outcome", s.Outcome)
	with(arg, "backoff", s.Backoff.Milliseconds())
	if s.Failure != nil {
		arg["failure"] = encode(s.Failure)
	}
	switch {
	case s.Outcome == Waiting && s.Front:
		arg["back"] = "front"
	case s.Outcome == Waiting:
		arg["back"] = "back"
	}
}

func encodeObject(object map[string]any) string {
	if len(object) == 0 {
		return "{}"
	}
	return encode(object)
}

func eventArgs(events []Event) []args {
	list := make([]args, len(events))
	for i, event := range events {
		list[i] = args{"type": event.Type, "data": encode(event.EventData)}
	}
	return list
}

// Finish says that a stopping environment is gone. Its request then ends or
// starts over.
func (l *Lease) Finish(ctx context.Context) error {
	return l.q.run(ctx, finishScript, args{"environment": l.Environment, "token": l.token}).Err()
}
