package queue

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/internal/base/backstage"
)

// Work is an environment as its worker sees it.
type Work struct {
	// Spec has no Revision.
	Spec
	// Request is nil for a member of a pool.
	Request *Request
	// Stopping says that the environment must be removed, or put to sleep.
	Stopping bool
	// Record is what the worker last stored, if anything.
	Record json.RawMessage
	Needs  json.RawMessage
	Tasks  []Task
	// Inbox holds the oldest unread messages.
	Inbox []Message
	Round int

	id, secret, news string
	version          int64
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

	sleep backstage.SleepRule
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

type workArgs struct {
	Environment string `json:"environment"`
}

type workReply struct {
	Environment Work      `reply:"environment"`
	Request     *Request  `reply:"request"`
	Tasks       []Task    `reply:"tasks"`
	Inbox       []Message `reply:"inbox"`
}

type commitArgs struct {
	Environment string        `json:"environment"`
	Token       string        `json:"token"`
	Version     int64         `json:"version"`
	Commit      string        `json:"commit"`
	State       string        `json:"state"`
	Stage       string        `json:"stage,omitempty"`
	Reason      string        `json:"reason,omitempty"`
	Pending     string        `json:"pending,omitempty"`
	Jobs        []string      `json:"jobs,omitempty"`
	Retired     []string      `json:"retired,omitempty"`
	Building    bool          `json:"building"`
	Running     bool          `json:"running"`
	Finished    string        `json:"finished"`
	Needs       string        `json:"needs,omitempty"`
	Warm        bool          `json:"warm"`
	Complete    bool          `json:"complete"`
	Idle        int64         `json:"idle"`
	Warn        int64         `json:"warn"`
	Max         int64         `json:"max"`
	Sleeps      bool          `json:"sleeps,omitempty"`
	MaxSleep    int64         `json:"max_sleep,omitempty"`
	Events      []eventArgs   `json:"events,omitempty"`
	Tasks       []taskArgs    `json:"tasks,omitempty"`
	Read        int           `json:"read,omitempty"`
	Change      *ChangeReport `json:"change,omitempty"`
	stopArgs
}

type stopArgs struct {
	Outcome string `json:"outcome,omitempty"`
	Failure string `json:"failure,omitempty"`
	Backoff int64  `json:"backoff,omitempty"`
	Back    string `json:"back,omitempty"`
}

type eventArgs struct {
	Type string `json:"type"`
	Data string `json:"data"`
}

type finishArgs struct {
	Environment string `json:"environment"`
	Token       string `json:"token"`
	Keeps       bool   `json:"keeps,omitempty"`
}

var (
	workScript   = newScript[workArgs, workReply]("work")
	commitScript = newScript[commitArgs, int64]("commit")
	finishScript = newScript[finishArgs, done]("finish")
)

// Inspect reads an environment without holding its lease.
func (q *Queue) Inspect(ctx context.Context, environment string) (Work, error) {
	reply, err := workScript.run(ctx, q, workArgs{Environment: environment})
	if err != nil {
		return Work{}, err
	}
	work := reply.Environment
	work.id, work.Request, work.Tasks, work.Inbox = environment, reply.Request, reply.Tasks, reply.Inbox
	if work.Request != nil {
		work.Stopping = work.Request.State == Stopping
	}
	return work, nil
}

// decodeReply reads the part of the work that is in the environment's hash.
func (w *Work) decodeReply(part any) error {
	return decodeRecord(part, func(e *record) {
		*w = Work{
			Spec: readSpec(e), Stopping: e.has("stop"), Record: e.raw("record"), Needs: e.raw("needs"), Round: e.int("round"),
			secret: e.text("secret"), news: e.text("news"), version: e.int64("version"),
		}
	})
}

// Read returns the environment. It is what the next Commit is based on.
func (l *Lease) Read(ctx context.Context) (Work, error) {
	work, err := l.q.Inspect(ctx, l.Environment)
	if err == nil {
		l.version, l.keeps = work.version, work.Request != nil && work.Request.dormancy.Environment != ""
		l.read.Store(work.news)
	}
	return work, err
}

// Commit stores progress. It fails with ErrStale, and stores nothing, if since
// Read the environment was stopped, given a change or taken from its pool; and
// likewise with ErrInvalid if the request cannot move to the State, or from
// Stopping to the Stop's Outcome, and with ErrLimit if new Needs are over a team's limit.
// After ErrUnavailable, call it again with the same progress: it counts once.
func (l *Lease) Commit(ctx context.Context, p Progress) error {
	args := commitArgs{
		Environment: l.Environment, Token: l.token, Version: l.version, Commit: fmt.Sprint(l.token, l.commits),
		State: p.State, Stage: p.Stage, Reason: p.Reason, Pending: p.Pending, stopArgs: p.Stop.buildArgs(),
		Jobs: p.Jobs, Retired: p.Retired, Warm: p.Warm, Complete: p.Complete,
		Building: p.Building, Running: p.Status.Running, Finished: strings.Join(p.Finished, " "), Needs: string(p.Needs),
		Idle: p.Idle.Milliseconds(), Warn: p.Warn.Milliseconds(), Max: p.Max.Milliseconds(),
		Sleeps: p.sleep.OnIdle, MaxSleep: p.sleep.Longest.Milliseconds(),
		Events: buildEventArgs(p.Events), Tasks: buildTaskArgs("", p.Tasks), Read: p.Read, Change: p.Change,
	}
	version, err := commitScript.run(ctx, l.q, args,
		[]byte(p.Record), encodeJSON(p.Status), encodeObject(p.Outputs), encodeObject(p.Revealed))
	if err == nil {
		l.version = version
		l.commits++
	}
	return err
}

func (s Stop) buildArgs() stopArgs {
	args := stopArgs{Outcome: s.Outcome, Backoff: s.Backoff.Milliseconds()}
	if s.Failure != nil {
		args.Failure = encodeJSON(s.Failure)
	}
	switch {
	case s.Outcome == Waiting && s.Front:
		args.Back = "front"
	case s.Outcome == Waiting:
		args.Back = "back"
	}
	return args
}

func encodeObject(object map[string]any) string {
	if len(object) == 0 {
		return "{}"
	}
	return encodeJSON(object)
}

func buildEventArgs(events []Event) []eventArgs {
	list := make([]eventArgs, len(events))
	for i, event := range events {
		list[i] = eventArgs{Type: event.Type, Data: encodeJSON(event.EventData)}
	}
	return list
}

// Finish says that a stopping environment is gone. Its request then ends or
// starts over. It fails with ErrStale if Read had it going to sleep, and it is now to end.
func (l *Lease) Finish(ctx context.Context) error {
	return finishScript.do(ctx, l.q, finishArgs{Environment: l.Environment, Token: l.token, Keeps: l.keeps})
}
