package queue

import (
	"strings"
	"testing"
	"time"

	"github.com/usherq/usher/failure"
)

func TestRequestLivesAndLeavesNothingBehind(t *testing.T) {
	f := newFixture(t).running()
	f.ok(f.Set(f.ctx, "keep_ended", "", "1h"))
	id, lease := f.start(Submission{Name: "pr-1", IdempotencyKey: "k", Labels: map[string]string{"a": "b"}})
	f.commit(lease, Progress{State: Pending, Pending: failure.NoRoom, Reason: "full", Jobs: []string{"usher-1"}})
	f.commit(lease, Progress{State: Starting, Jobs: []string{"usher-1"}})
	f.commit(lease, Progress{State: Claimed, Outputs: map[string]any{"url": "u"}, Jobs: []string{"usher-1"}, Idle: time.Hour, Max: time.Hour})
	f.equal(f.get(id).Outputs, map[string]any{"url": "u"})
	f.equal(f.release(id).State, Stopping)
	f.equal(f.release(id).State, Stopping)
	f.equal(f.eventTypes(id), strings.Fields("waiting starting pending starting claimed stopping"))

	f.ok(f.Set(f.ctx, "keep_ended", "", "0s"))
	f.ok(lease.Finish(f.ctx))
	eventually(f, "the request is forgotten", func() bool { return second(f.Get(f.ctx, id)) != nil })
	records, err := f.JobRecords(f.ctx, []string{"usher-1", "usher-2"})
	f.ok(err)
	f.equal(records, map[string]JobRecord{"usher-1": JobRetired, "usher-2": JobUnknown})
	f.equal(f.redis.XLen(f.ctx, f.eventsKey()).Val(), int64(0))
	for _, key := range f.redis.Keys(f.ctx, "*").Val() {
		if !strings.Contains(" meta settings events shares observed retired role:admitter changed:shapes changed:environments ", " "+strings.TrimPrefix(key, f.prefix)+" ") && !f.isLedger(key) {
			t.Errorf("the key %s is left", key)
		}
	}
}

func TestIdempotencyKeyGivesTheSameRequest(t *testing.T) {
	f := newFixture(t)
	s := Submission{Spec: spec("small"), Owner: "ann", IdempotencyKey: "k", Digest: "body"}
	first := f.submit(s)
	again, created, err := f.Submit(f.ctx, s)
	f.ok(err)
	f.equal([]any{again.ID, created}, []any{first.ID, false})
	s.Digest = "other"
	_, _, err = f.Submit(f.ctx, s)
	f.refused(err, ErrConflict)
	s.Owner = "bob"
	if f.submit(s).ID == first.ID {
		t.Fatal("one owner's key gave another's request")
	}
}

func TestNameIsUniqueAmongAnOwnersLiveRequests(t *testing.T) {
	f := newFixture(t)
	first, _ := f.start(Submission{Name: "pr"})
	_, _, err := f.Submit(f.ctx, Submission{Spec: spec("small"), Owner: "ann", Name: "pr"})
	f.refused(err, ErrNameTaken)
	f.refused(second(f.Find(f.ctx, Ref{Text: "pr", Owner: "bob"})), ErrNotFound)

	f.release(first)
	next := f.submit(Submission{Name: "pr"})
	found, err := f.Find(f.ctx, Ref{Text: "pr", AnyOwner: true})
	f.ok(err)
	f.equal(found.ID, next.ID)
	f.submit(Submission{Name: "pr", Owner: "bob"})
	f.refused(second(f.Find(f.ctx, Ref{Text: "pr", AnyOwner: true})), ErrConflict)
}

func TestRequestStartsOverAtTheFrontTheBackOrItsPlace(t *testing.T) {
	f := newFixture(t)
	lost := failure.New(failure.NodeLost, "gone")
	id, lease := f.start(Submission{})
	urgent, later := f.submit(Submission{Priority: 90}).ID, f.submit(Submission{}).ID
	readmit := func() {
		f.ok(second(f.MoveToFront(f.ctx, id)))
		f.admitNext()
		lease = f.lease(time.Hour)
	}

	f.ok(f.admission.GiveWay(f.ctx, Environment{ID: lease.Environment, Request: id}, "for an older request"))
	f.ok(lease.Finish(f.ctx))
	f.equal(f.order(byID), []string{urgent, id, later})

	readmit()
	f.commit(lease, Progress{State: Stopping, Stop: Stop{Outcome: Waiting, Failure: lost}})
	f.ok(lease.Finish(f.ctx))
	f.equal(f.order(byID), []string{urgent, later, id})

	readmit()
	f.commit(lease, Progress{State: Stopping, Stop: Stop{Outcome: Waiting, Failure: lost, Front: true, Backoff: time.Hour}})
	f.ok(lease.Finish(f.ctx))
	f.equal(f.order(byID), []string{id, urgent, later})
	f.equal(f.admitNext().ID, urgent) // the one at the front is backing off

	r := f.get(id)
	f.equal([]any{r.Epoch, r.Attempts, r.Failure}, []any{3, 2, lost})
}

func TestReleaseOverrulesTheWorker(t *testing.T) {
	f := newFixture(t)
	id, lease := f.start(Submission{})
	f.ok(second(lease.Read(f.ctx)))
	f.release(id)
	f.refused(lease.Commit(f.ctx, Progress{State: Claimed}), ErrStale)
	f.ok(lease.Finish(f.ctx))
	f.equal(f.eventTypes(id), strings.Fields("waiting starting stopping released"))
}

func TestReleaseStopsARequestFromStartingOver(t *testing.T) {
	f := newFixture(t)
	id, lease := f.start(Submission{})
	f.commit(lease, Progress{State: Stopping, Stop: Stop{Outcome: Waiting, Front: true}})
	f.release(id)
	f.ok(lease.Finish(f.ctx))
	f.equal(f.get(id).State, Released)
}

func TestCommitWhoseReplyWasLostCountsOnce(t *testing.T) {
	f := newFixture(t)
	id, lease := f.start(Submission{})
	progress := Progress{State: Starting, Events: []Event{{Type: EventNotice}}}
	f.commit(lease, progress)
	lease.commits--
	f.ok(lease.Commit(f.ctx, progress))
	f.equal(f.eventTypes(id), strings.Fields("waiting starting notice"))
}

func TestFailedRequestCanBeRetried(t *testing.T) {
	f := newFixture(t)
	id := f.submit(Submission{}).ID
	f.refused(second(f.Retry(f.ctx, id)), ErrConflict)
	f.ok(f.admission.Fail(f.ctx, f.heads()[0], *failure.New(failure.InvalidJob, "no")))
	f.equal(f.get(id).Failure.Reason, failure.InvalidJob)
	retried, err := f.Retry(f.ctx, id)
	f.ok(err)
	f.equal([]any{retried.State, retried.Position, retried.Failure == nil}, []any{Waiting, 1, true})
}

func TestNewestChangeReplacesTheQueuedOne(t *testing.T) {
	f := newFixture(t)
	id, lease := f.start(Submission{})
	f.commit(lease, Progress{State: Claimed})
	var newest string
	for _, size := range []string{"medium", "large"} {
		var err error
		_, newest, err = f.Change(f.ctx, id, ChangeOptions{Spec: spec(size)})
		f.ok(err)
	}
	_, _, err := f.Change(f.ctx, id, ChangeOptions{Spec: spec("huge"), IfChanges: new(1)})
	f.refused(err, ErrStale)

	f.commit(lease, Progress{State: Claimed, Change: &ChangeReport{ID: newest, State: ChangeApplying}})
	f.equal([]string{f.get(id).Shape, f.get(id).Newest().Shape}, []string{"small", "large"})
	f.commit(lease, Progress{State: Claimed, Change: &ChangeReport{ID: newest, State: ChangeApplied}})
	f.equal(f.get(id).Spec, spec("large"))

	events, err := f.History(f.ctx, id, "")
	f.ok(err)
	var states []string
	for _, event := range events[3:] {
		states = append(states, event.Change.State)
	}
	f.equal(states, strings.Fields("queued superseded queued applying applied"))
}

func TestChangeQueuedBehindAFailedStartIsTried(t *testing.T) {
	f := newFixture(t)
	id, lease := f.start(Submission{})
	_, _, err := f.Change(f.ctx, id, ChangeOptions{Spec: spec("large")})
	f.ok(err)
	f.commit(lease, Progress{State: Stopping, Stop: Stop{Outcome: Failed, Failure: failure.New(failure.CrashLoop, "exit 1")}})
	f.equal(f.get(id).Ending(), false) // so it keeps its name, and can be released
	f.ok(lease.Finish(f.ctx))
	f.equal(f.admitNext().Spec, spec("large"))
}

func TestWarmMemberIsGivenOutOnce(t *testing.T) {
	f := newFixture(t)
	member, err := f.admission.Stock(f.ctx, spec("small"), nil)
	f.ok(err)
	f.commit(f.lease(time.Hour), Progress{State: Starting, Warm: true, Complete: true, Outputs: map[string]any{"url": "u"}})

	f.equal(f.submit(Submission{Spec: spec("large"), Priority: 90}).State, Waiting)
	behind := f.submit(Submission{})
	f.equal(behind.State, Waiting)
	first := f.submit(Submission{Priority: 100})
	f.equal([]any{first.State, first.Environment, first.Outputs}, []any{Claimed, member, map[string]any{"url": "u"}})
	f.refused(f.admission.AdmitWarm(f.ctx, f.heads()[1]), ErrStale)
	f.refused(f.admission.GiveWay(f.ctx, Environment{ID: member}, "evicted"), ErrStale)

	observed, err := f.Observed(f.ctx)
	f.ok(err)
	f.equal(observed.Taken, map[string]int{spec("small").Pool(): 1})
}

func TestRequestThatOthersDependOnNeedsForce(t *testing.T) {
	f := newFixture(t)
	database, databaseLease := f.start(Submission{})
	f.commit(databaseLease, Progress{State: Claimed})
	app, appLease := f.start(Submission{})
	f.ok(f.Depend(f.ctx, Dependency{Request: app, Stage: "db", On: database}))
	f.refused(second(f.Release(f.ctx, database, ReleaseOptions{})), ErrConflict)

	f.commit(databaseLease, Progress{State: Claimed, Outputs: map[string]any{"port": 1}})
	work, err := appLease.Read(f.ctx)
	f.ok(err)
	f.equal(work.Inbox, []Message{{Type: "changed", Stage: "db", Detail: database}})

	f.release(app)
	f.ok(appLease.Finish(f.ctx))
	f.equal(f.release(database).State, Stopping)
}

func TestFlagFromAnEarlierRoundIsDropped(t *testing.T) {
	f := newFixture(t)
	id, lease := f.start(Submission{})
	work, err := lease.Read(f.ctx)
	f.ok(err)
	bearer, err := f.Authenticate(f.ctx, work.Token("a"))
	f.ok(err)
	f.equal(bearer, Bearer{Environment: lease.Environment, Stage: "a", Request: id})
	f.refused(second(f.Authenticate(f.ctx, strings.Replace(work.Token("a"), ".a.", ".b.", 1))), ErrNotFound)

	f.ok(second(f.AdvanceRound(f.ctx, lease.Environment, 0)))
	f.refused(second(f.AdvanceRound(f.ctx, lease.Environment, 0)), ErrStale)
	f.refused(f.Flag(f.ctx, lease.Environment, Flag{Stage: "a", To: "children"}), ErrStale)
	f.ok(f.Flag(f.ctx, lease.Environment, Flag{Stage: "a", To: "children", Round: 1}))
	f.equal(f.eventTypes(id), strings.Fields("waiting starting round flag"))
}
