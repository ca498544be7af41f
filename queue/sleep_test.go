package queue

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/internal/base/backstage"
)

// sleeper returns a request that is asleep, with a record of some size.
func (f *fixture) sleeper(s Submission) (id string, lease *Lease) {
	f.t.Helper()
	id, lease = f.start(s)
	f.commit(lease, Progress{State: Claimed, Record: json.RawMessage(`"` + strings.Repeat("x", 5000) + `"`), Max: time.Hour})
	f.ok(sleeper{f.Queue}.Sleep(f.ctx, id, "tired"))
	f.ok(second(lease.Read(f.ctx)))
	f.ok(lease.Finish(f.ctx))
	return id, lease
}

func TestSleepAndWakeCountOnceHoweverOftenTheyAreAskedFor(t *testing.T) {
	f := newFixture(t)
	id, lease := f.sleeper(Submission{})
	f.ok(lease.Finish(f.ctx))
	f.ok(sleeper{f.Queue}.Sleep(f.ctx, id, "again"))
	for range 100 {
		f.ok(sleeper{f.Queue}.Wake(f.ctx, id, "called"))
	}
	f.equal(f.admitNext().Environment, lease.Environment)
	f.equal(f.eventTypes(id), strings.Fields("waiting starting claimed stopping asleep waiting starting"))
	f.refused(lease.Commit(f.ctx, Progress{State: Starting}), ErrLeaseLost)
}

func TestAWakeTakesItsTurnAndObeysTheLimitsOnWaiting(t *testing.T) {
	f := newFixture(t)
	f.ok(f.Set(f.ctx, "owner_live", "", "1"))
	f.ok(f.Set(f.ctx, "owner_waiting", "", "1"))
	id, _ := f.sleeper(Submission{})
	f.start(Submission{}) // The one that sleeps is not live.
	waiting := f.submit(Submission{})
	f.refused(sleeper{f.Queue}.Wake(f.ctx, id, "called"), ErrLimit)

	f.ok(f.Set(f.ctx, "owner_waiting", "", "2"))
	f.ok(sleeper{f.Queue}.Wake(f.ctx, id, "called"))
	f.equal(f.order(byID), []string{waiting.ID, id})
	f.equal(len(f.heads()), 0)
}

func TestOnlyAClaimedRequestAtRestCanBePutToSleep(t *testing.T) {
	f := newFixture(t)
	id, lease := f.start(Submission{})
	f.refused(sleeper{f.Queue}.Sleep(f.ctx, id, "tired"), ErrConflict)
	f.commit(lease, Progress{State: Claimed})
	_, _, err := f.Change(f.ctx, id, ChangeOptions{Spec: spec("large")})
	f.ok(err)
	f.refused(sleeper{f.Queue}.Sleep(f.ctx, id, "tired"), ErrConflict)
	f.release(id)
	f.refused(sleeper{f.Queue}.Wake(f.ctx, id, "called"), ErrEnded)
}

func TestAWakeThatOutlastsMaxWaitGoesBackToSleep(t *testing.T) {
	f := newFixture(t)
	id, _ := f.sleeper(Submission{MaxWait: 100 * time.Millisecond})
	f.ok(sleeper{f.Queue}.Wake(f.ctx, id, "called"))
	back := f.running().await(id, Asleep)
	f.equal(back.Failure.Reason, failure.WaitTimeout)
	f.equal(backstage.DormancyOf(&back).EndsAt.IsZero(), false)
}

func TestReleasingASleeperLeavesNothingOfItsEnvironment(t *testing.T) {
	f := newFixture(t)
	id, _ := f.sleeper(Submission{})
	asleep, err := f.redis.HGet(f.ctx, f.prefix+"stored", "ann").Int()
	f.ok(err)
	f.release(id)
	f.ok(f.lease(time.Hour).Finish(f.ctx))
	f.equal(f.get(id).State, Released)

	released, err := f.redis.HGet(f.ctx, f.prefix+"stored", "ann").Int()
	f.ok(err)
	f.equal(asleep-released > 4000, true)
	f.equal(f.redis.Exists(f.ctx, f.prefix+"counts", f.prefix+"environments", f.prefix+"charges").Val(), int64(0))
	f.equal(f.redis.ZRange(f.ctx, f.prefix+"timers", 0, -1).Val(), []string{"forget:" + id})
}

func TestAWorkerThatHasOnlyPutToSleepCannotFinishARelease(t *testing.T) {
	f := newFixture(t)
	id, lease := f.start(Submission{})
	f.commit(lease, Progress{State: Claimed})
	f.ok(sleeper{f.Queue}.Sleep(f.ctx, id, "tired"))
	f.commit(lease, Progress{State: Stopping})
	f.release(id)
	f.refused(lease.Finish(f.ctx), ErrStale)
	f.commit(lease, Progress{State: Stopping})
	f.ok(lease.Finish(f.ctx))
	f.equal(f.get(id).State, Released)
}

func TestSleepIsNoWayRoundAnotherTemplatesPause(t *testing.T) {
	f := newFixture(t)
	id, _ := f.sleeper(Submission{})
	f.ok(f.Set(f.ctx, "paused", "other", "true"))
	other := Spec{Template: "other", Revision: 1, Pins: "other:1", Inputs: "{}", Shape: "small"}
	_, _, err := f.Change(f.ctx, id, ChangeOptions{Spec: other, Replace: []string{"web"}})
	f.refused(err, ErrLimit)

	_, _, err = f.Change(f.ctx, id, ChangeOptions{Spec: other})
	f.ok(err)
	f.ok(sleeper{f.Queue}.Wake(f.ctx, id, "called"))
	f.refused(second(f.admission.Admit(f.ctx, f.heads()[0], json.RawMessage(`{}`))), ErrLimit)
}

func TestTheLeaseCountsFromTheFirstClaimUntilItIsRenewed(t *testing.T) {
	f := newFixture(t)
	id, _ := f.sleeper(Submission{})
	first := f.get(id).ExpiresAt
	f.ok(sleeper{f.Queue}.Wake(f.ctx, id, "called"))
	f.admitNext()
	f.commit(f.lease(time.Hour), Progress{State: Claimed, Max: time.Hour})
	f.equal(f.get(id).ExpiresAt, first)
	eventually(f, "the lease ends later", func() bool {
		f.ok(sleeper{f.Queue}.Renew(f.ctx, id))
		return f.get(id).ExpiresAt.After(first)
	})
}
