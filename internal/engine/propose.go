package engine

import (
	"context"
	"time"

	"github.com/usherq/usher/internal/engine/decide"
)

// propose takes a step, and more for as long as each waits only for a kind that changes nothing.
// Asking such a kind is part of observing, so those steps share one commit.
func (r *Runner) propose(ctx context.Context) (*decide.Decision, error) {
	r.tick()
	observed, err := r.observe(ctx, r.record)
	if err != nil {
		return nil, err
	}
	if observed.Elapsed = r.elapsed; len(r.answers) > 0 {
		observed.Answer = &r.answers[0]
	}
	d := decide.Step(r.record, observed, time.Now())
	for d.OnlyAsks() && r.engine.ReadOnly(d.Calls[0].Kind) {
		answer, inTime := r.callBriefly(ctx, d.Calls[0])
		if observed, err = r.observe(ctx, d.Record); err != nil || !inTime {
			break // It is made after the commit, like any other call.
		}
		observed.Answer = &answer
		d = d.Then(decide.Step(d.Record, observed, time.Now()))
	}
	r.engine.Workloads.Offer(&d.Record.Ledger)
	return &d, nil
}

// callBriefly gives up before the runner's other stages would suffer from the wait.
func (r *Runner) callBriefly(ctx context.Context, call decide.Call) (_ decide.Answer, inTime bool) {
	ctx, cancel := context.WithTimeout(ctx, slack)
	defer cancel()
	answer := r.engine.Call(ctx, r.lease.Environment, call)
	return answer, ctx.Err() == nil
}
