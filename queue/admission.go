package queue

import (
	"context"
	"crypto/rand"
	"encoding/json"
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
	q.lead(ctx, "admitter", func(ctx context.Context, token string) {
		wake, cancel := q.hints.listen("list")
		defer cancel()
		duty(ctx, &Admission{Wake: wake, q: q, token: token})
	})
}

var (
	admitScript    = newScript("admit")
	turnAwayScript = newScript("turn_away")
	giveWayScript  = newScript("give_way")
	stockScript    = newScript("stock")
	annotateScript = newScript("annotate")
)

// about identifies a head as it was read, so that one edited since is left alone.
func (a *Admission) about(head Head) args {
	return args{"token": a.token, "id": head.ID, "pins": head.Pins, "inputs": head.Inputs}
}

// Admit gives a request a new environment and returns that one's ID. Needs is a
// JSON object of the room that each stage takes. It fails with ErrStale if the
// request has changed, and with ErrLimit if a limit or a pause bars it.
func (a *Admission) Admit(ctx context.Context, head Head, needs json.RawMessage) (string, error) {
	arg, environment := a.about(head), newID()
	arg["environment"], arg["secret"], arg["needs"] = environment, rand.Text(), string(needs)
	return environment, a.q.run(ctx, admitScript, arg).Err()
}

// AdmitWarm gives a request a ready member of its pool, or fails as Admit does.
func (a *Admission) AdmitWarm(ctx context.Context, head Head) error {
	return a.q.run(ctx, admitScript, a.about(head)).Err()
}

// Fail ends a waiting request.
func (a *Admission) Fail(ctx context.Context, head Head, f failure.Failure) error {
	arg := a.about(head)
	arg["failure"], arg["reason"] = encode(f), f.Error()
	return a.q.run(ctx, turnAwayScript, arg).Err()
}

// Hold asks for the tasks and keeps a request out of its lane, though not out of
// the list, until they are decided. It then comes back with Approved set.
func (a *Admission) Hold(ctx context.Context, head Head, tasks []Task) error {
	arg := a.about(head)
	arg["tasks"], arg["reason"] = taskArgs(head.ID, tasks), Awaiting(tasks)
	return a.q.run(ctx, turnAwayScript, arg).Err()
}

// GiveWay removes a pool's member, or an environment that is not yet claimed,
// whose request then goes back to its old place at no cost to its budget.
func (a *Admission) GiveWay(ctx context.Context, e Environment, reason string) error {
	arg := args{"token": a.token, "environment": e.ID, "reason": reason}
	return a.q.run(ctx, giveWayScript, with(arg, "request", e.Request)).Err()
}

// Stock starts an environment for the pool of a template and inputs, and returns its ID.
func (a *Admission) Stock(ctx context.Context, spec Spec, needs json.RawMessage) (string, error) {
	environment := newID()
	return environment, a.q.run(ctx, stockScript, args{
		"token": a.token, "environment": environment, "secret": rand.Text(), "needs": string(needs),
		"template": spec.Template, "pins": spec.Pins, "inputs": spec.Inputs, "shape": spec.Shape,
	}).Err()
}

// Note is what the admitter has to say of a shape. It lasts while any request
// of that shape may go.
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
	return a.q.run(ctx, annotateScript, args{"token": a.token, "notes": notes}).Err()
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
	return a.q.run(ctx, annotateScript, args{"token": a.token, "estimates": fields}).Err()
}
