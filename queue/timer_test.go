package queue

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/internal/stack/teststack"
)

func eventually(f *fixture, what string, condition func() bool) {
	f.t.Helper()
	teststack.Eventually(f.t, what, condition)
}

func TestNotBeforeHoldsARequestButKeepsItsPosition(t *testing.T) {
	f := newFixture(t).running()
	tomorrow := f.submit(Submission{NotBefore: time.Now().Add(24 * time.Hour)})
	soon := f.submit(Submission{NotBefore: time.Now().Add(100 * time.Millisecond)})
	f.equal(tomorrow.Position, 1)
	eventually(f, "the start time has come", func() bool { return len(f.heads()) > 0 })
	f.equal(f.admitNext().ID, soon.ID)
	f.equal(len(f.heads()), 0)
}

func TestOutageStopsMaxWait(t *testing.T) {
	f := newFixture(t)
	const maxWait = 500 * time.Millisecond
	cutOff := tickArgs{Replica: true, Outage: true}
	f.ok(second(f.tick(f.ctx, cutOff)))
	request := f.submit(Submission{MaxWait: maxWait})
	eventually(f, "the outage has outlasted max_wait", func() bool {
		f.ok(second(f.tick(f.ctx, cutOff)))
		return time.Since(request.CreatedAt) > 2*maxWait
	})
	f.equal(f.get(request.ID).State, Waiting)
	f.background(func(ctx context.Context) { f.Run(ctx, func() bool { return false }) })
	f.equal(f.await(request.ID, Failed).Failure.Reason, failure.WaitTimeout)
}

func TestIdleRequestIsWarnedAndReleased(t *testing.T) {
	f := newFixture(t).running()
	id, lease := f.start(Submission{})
	f.commit(lease, Progress{State: Claimed, Idle: 300 * time.Millisecond, Warn: 200 * time.Millisecond})
	f.equal(f.await(id, Stopping).Reason, "idle for 0.3s")
	f.equal(f.eventTypes(id), strings.Fields("waiting starting claimed warning stopping"))
}

func TestActivityPutsOffTheIdleRelease(t *testing.T) {
	f := newFixture(t).running()
	id, lease := f.start(Submission{})
	f.commit(lease, Progress{State: Claimed, Idle: time.Hour})
	before := f.get(id).IdleAt
	eventually(f, "the idle time starts again", func() bool {
		request, err := f.Activity(f.ctx, id)
		f.ok(err)
		return request.IdleAt.After(before)
	})
}

func TestTTLIsExtendedUpToTheMax(t *testing.T) {
	f := newFixture(t).running()
	id, lease := f.start(Submission{TTL: time.Minute})
	f.commit(lease, Progress{State: Claimed, Max: time.Hour})
	f.equal(f.get(id).ExpiresAt.Sub(f.get(id).ClaimedAt), time.Minute)
	f.refused(second(f.Extend(f.ctx, id, 2*time.Hour, time.Hour)), ErrInvalid)
	extended, err := f.Extend(f.ctx, id, 30*time.Minute, time.Hour)
	f.ok(err)
	f.equal(extended.ExpiresAt.Sub(extended.ClaimedAt).Round(10*time.Minute), 30*time.Minute)
	f.ok(second(f.Extend(f.ctx, id, time.Millisecond, time.Hour)))
	f.equal(f.await(id, Stopping).Reason, "its lease ended")
}

func TestHeldRequestGoesOnceEveryGroupApproves(t *testing.T) {
	f := newFixture(t)
	task := Task{Stage: "gate", Action: "create", Title: "Go?", Groups: []string{"ops", "sec"}, Fields: []string{"why"}}
	id, behind := f.submit(Submission{}).ID, f.submit(Submission{}).ID
	f.ok(f.admission.Hold(f.ctx, f.heads()[0], []Task{task}))
	f.equal([]any{f.get(id).Position, f.get(id).Reason}, []any{1, "awaiting approval by ops and sec"})
	f.equal(f.heads()[0].ID, behind)

	vote := func(group string, values map[string]string) error {
		return second(f.Decide(f.ctx, id, task.Identity(), Vote{By: group + "-lead", Groups: []string{group}, Approve: true, Values: values}))
	}
	f.refused(vote("ops", map[string]string{"how": "x"}), ErrInvalid)
	f.ok(vote("ops", map[string]string{"why": "x"}))
	f.refused(vote("ops", nil), ErrConflict)
	f.equal(f.heads()[0].ID, behind)
	f.ok(vote("sec", nil))
	f.equal([]any{f.heads()[0].ID, f.heads()[0].Approved}, []any{id, true})
	_, open, err := f.OpenTasks(f.ctx, 0, 10)
	f.ok(err)
	f.equal(open, 0)
}

func TestTaskThatTimesOutFailsAHeldRequestUnlessItIsOptional(t *testing.T) {
	f := newFixture(t).running()
	required, optional := f.submit(Submission{}).ID, f.submit(Submission{}).ID
	for _, isOptional := range []bool{false, true} {
		f.ok(f.admission.Hold(f.ctx, f.heads()[0], []Task{{Stage: "gate", Title: "Go?", Groups: []string{"ops"}, TimeoutMS: 1, Optional: isOptional}}))
	}
	f.equal(f.await(required, Failed).Failure.Error(), `stage "gate": "Go?" was not approved within 1ms`)
	eventually(f, "the other request may go", func() bool {
		return slices.ContainsFunc(f.heads(), func(h Head) bool { return h.ID == optional && h.Approved })
	})
}
