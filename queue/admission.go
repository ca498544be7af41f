package queue

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"slices"
	"time"

	"github.com/usherq/usher/failure"
)

// Admission is the right to admit, which one replica has at a time. Once it has
// passed to another, each method fails with ErrLeaseLost.
type Admission struct {
	// Wake receives a hint whenever the list or an environment has changed in a
	// way that may let a request in. One that arrives mid-cycle is kept.
	Wake <-chan struct{}

	q     *Queue
	token string
}

// LeadAdmission is Lead for the admitter's role.
func (q *Queue) LeadAdmission(ctx context.Context, duty func(context.Context, *Admission)) {
	q.duties.Add(1)
	defer q.duties.Add(-1)
	q.lead(ctx, "admitter", func(ctx context.Context, token string) {
		wake, cancel := q.hints.Listen("list")
		defer cancel()
		duty(ctx, &Admission{Wake: wake, q: q, token: token})
	})
}

// headArgs names a request as it was read, so that one edited since is left alone.
type headArgs struct {
	ID     string `json:"id"`
	Pins   string `json:"pins"`
	Inputs string `json:"inputs"`
	// Changes stands in for inputs that were too large to be read.
	Changes *int `json:"changes,omitempty"`
}

type newEnvironmentArgs struct {
	Environment string `json:"environment,omitempty"`
	Secret      string `json:"secret,omitempty"`
	Needs       string `json:"needs"`
}

type entryArgs struct {
	headArgs
	newEnvironmentArgs
}

type admitArgs struct {
	Token   string      `json:"token"`
	Entries []entryArgs `json:"entries"`
}

type turnAwayArgs struct {
	headArgs
	Token   string     `json:"token"`
	Reason  string     `json:"reason"`
	Failure string     `json:"failure,omitempty"`
	Tasks   []taskArgs `json:"tasks,omitempty"`
}

type giveWayArgs struct {
	Token       string `json:"token"`
	Environment string `json:"environment"`
	Request     string `json:"request,omitempty"`
	Reason      string `json:"reason"`
}

type stockArgs struct {
	newEnvironmentArgs
	Token    string `json:"token"`
	Template string `json:"template"`
	Pins     string `json:"pins"`
	Inputs   string `json:"inputs"`
	Shape    string `json:"shape"`
}

type annotateArgs struct {
	Token     string           `json:"token"`
	Notes     map[string]Note  `json:"notes,omitempty"`
	Estimates map[string]int64 `json:"estimates,omitzero"`
}

var (
	admitScript    = newScript[admitArgs, int]("admit")
	turnAwayScript = newScript[turnAwayArgs, done]("turn_away")
	giveWayScript  = newScript[giveWayArgs, done]("give_way")
	stockScript    = newScript[stockArgs, done]("stock")
	annotateScript = newScript[annotateArgs, done]("annotate")
)

func identifyHead(head Head) headArgs {
	args := headArgs{ID: head.ID, Pins: head.Pins, Inputs: head.Inputs}
	if head.Inputs == "" {
		args.Changes = &head.Changes
	}
	return args
}

func nameEnvironment(needs json.RawMessage) newEnvironmentArgs {
	return newEnvironmentArgs{Environment: newID(), Secret: rand.Text(), Needs: string(needs)}
}

// Admit gives a request a new environment and returns that one's ID. Needs is a
// JSON object of the room that each stage takes. It fails with ErrStale if the
// request has changed, and with ErrLimit if a limit or a pause bars it.
func (a *Admission) Admit(ctx context.Context, head Head, needs json.RawMessage) (string, error) {
	entry := entryArgs{identifyHead(head), nameEnvironment(needs)}
	return entry.Environment, admitScript.do(ctx, a.q, admitArgs{a.token, []entryArgs{entry}})
}

// AdmitWarm gives a request a ready member of its pool, or fails as Admit does.
func (a *Admission) AdmitWarm(ctx context.Context, head Head) error {
	return admitScript.do(ctx, a.q, admitArgs{a.token, []entryArgs{{headArgs: identifyHead(head)}}})
}

// Fail ends a waiting request.
func (a *Admission) Fail(ctx context.Context, head Head, f failure.Failure) error {
	return turnAwayScript.do(ctx, a.q, turnAwayArgs{headArgs: identifyHead(head), Token: a.token, Reason: f.Error(), Failure: encodeJSON(f)})
}

// Hold asks for the tasks and keeps a request out of its lane, though not out of
// the list, until they are decided. It then comes back with Approved set.
func (a *Admission) Hold(ctx context.Context, head Head, tasks []Task) error {
	tasks = slices.Clone(tasks)
	for i := range tasks {
		tasks[i].Occasion += head.occasion
	}
	return turnAwayScript.do(ctx, a.q, turnAwayArgs{
		headArgs: identifyHead(head), Token: a.token, Reason: Awaiting(tasks), Tasks: buildTaskArgs(head.ID, tasks),
	})
}

// GiveWay removes a pool's member, or an environment that is not yet claimed,
// whose request then goes back to its old place at no cost to its budget.
func (a *Admission) GiveWay(ctx context.Context, e Environment, reason string) error {
	return giveWayScript.do(ctx, a.q, giveWayArgs{Token: a.token, Environment: e.ID, Request: e.Request, Reason: reason})
}

// Stock starts an environment for the pool of a template and inputs, and returns its ID.
func (a *Admission) Stock(ctx context.Context, spec Spec, needs json.RawMessage) (string, error) {
	args := stockArgs{
		newEnvironmentArgs: nameEnvironment(needs), Token: a.token,
		Template: spec.Template, Pins: spec.Pins, Inputs: spec.Inputs, Shape: spec.Shape,
	}
	return args.Environment, stockScript.do(ctx, a.q, args)
}

// Note is what the admitter has to say of a shape. It lasts for as long as a
// request of that shape heads a lane.
type Note struct {
	// Reason is shown to the shape's waiting requests.
	Reason string `json:"reason"`
	// Memo is for the admitter itself, or its successor.
	Memo string `json:"memo"`
}

// Annotate replaces the notes on some shapes. The note for "" is shown for a
// shape that has none.
func (a *Admission) Annotate(ctx context.Context, notes map[string]Note) error {
	if len(notes) == 0 {
		return nil
	}
	return annotateScript.do(ctx, a.q, annotateArgs{Token: a.token, Notes: notes})
}

// Estimates says when waiting requests should be admitted.
type Estimates struct {
	// At is by request ID.
	At map[string]time.Time
	// If Pace is not zero, the request at Position goes at Last, and each one
	// behind it a Pace later.
	Position int
	Last     time.Time
	Pace     time.Duration
}

// Estimate replaces all estimates. They lapse after 30 seconds.
func (a *Admission) Estimate(ctx context.Context, estimates Estimates) error {
	fields := make(map[string]int64, len(estimates.At)+3)
	for id, at := range estimates.At {
		fields[id] = at.UnixMilli()
	}
	if estimates.Pace > 0 {
		fields[":position"], fields[":at"] = int64(estimates.Position), estimates.Last.UnixMilli()
		fields[":pace"] = estimates.Pace.Milliseconds()
	}
	return annotateScript.do(ctx, a.q, annotateArgs{Token: a.token, Estimates: fields})
}
