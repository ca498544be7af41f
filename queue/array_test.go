package queue

import (
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/usherq/usher/failure"
)

func memberInputs(i int) string {
	return fmt.Sprintf(`{"a":{"x":[1,"},\t"]},"n":%d,"odd":%t,"z":"<same>"}`, i, i%2 == 1)
}

func sweep(size int) iter.Seq2[Spec, error] {
	return func(yield func(Spec, error) bool) {
		for i := 0; i < size && yield(Spec{Shape: "small", Inputs: memberInputs(i)}, nil); i++ {
		}
	}
}

// fireTimers does all that is due, as Run would.
func (f *fixture) fireTimers() {
	f.t.Helper()
	for due := int64(1); due > 0; {
		f.ok(second(f.tick(f.ctx, tickArgs{})))
		due = f.redis.ZCount(f.ctx, f.prefix+"timers", "-inf", fmt.Sprint(time.Now().UnixMilli())).Val()
	}
}

// end takes the request of a lease to an outcome.
func (f *fixture) end(lease *Lease, outcome string) {
	f.t.Helper()
	stop := Stop{Outcome: outcome}
	if outcome == Failed {
		stop.Failure = failure.New(failure.BatchFailed, "exit 1")
	}
	f.commit(lease, Progress{State: Stopping, Stop: stop})
	f.ok(lease.Finish(f.ctx))
	f.fireTimers()
}

// runNext admits the next request and ends it.
func (f *fixture) runNext(outcome string) Request {
	f.t.Helper()
	r := f.admitNext()
	f.end(f.lease(time.Hour), outcome)
	return r
}

func (f *fixture) members(id, state string) (all []Request) {
	f.t.Helper()
	for cursor := ""; ; {
		page, err := f.List(f.ctx, Filter{Parent: id, State: state}, cursor, 130)
		f.ok(err)
		if all, cursor = append(all, page.Items...), page.Next; cursor == "" {
			return all
		}
	}
}

func TestEveryMemberIsListedWithItsOwnInputsThoughFewAreOnTheList(t *testing.T) {
	f := newFixture(t)
	array := f.submit(Submission{Each: sweep(4500), Labels: map[string]string{"run": "7"}})
	f.equal(*array.Members, Members{Total: 4500, Waiting: 4500})
	f.equal(len(f.order(byID)), 33)
	members := f.members(array.ID, Waiting)
	f.equal(len(members), 4500)
	for i, m := range members {
		f.equal([]any{m.ID, m.Parent, m.Index, m.Inputs, m.Labels}, []any{fmt.Sprint(array.ID, "-", i), array.ID, i, memberInputs(i), array.Labels})
	}
	f.equal(f.get(array.ID+"-4499").Inputs, memberInputs(4499))
	f.refused(second(f.Get(f.ctx, array.ID+"-4500")), ErrNotFound)
	f.equal(f.eventTypes(array.ID+"-4499"), []string(nil))

	counts, err := f.Count(f.ctx, "lab")
	f.ok(err)
	f.equal([]int{counts.ByState[Waiting], counts.Waiting["lab"]}, []int{4501, 4501})
}

func TestOnlyAListByStateShowsMembers(t *testing.T) {
	f := newFixture(t)
	array := f.submit(Submission{Each: sweep(3)})
	f.runNext(Failed)
	f.submit(Submission{Owner: "bob"})
	for _, c := range []struct {
		filter Filter
		want   []string
	}{
		{Filter{Owner: "ann"}, []string{array.ID}},
		{Filter{Owner: "ann", State: Failed}, []string{array.ID + "-0"}},
		{Filter{Owner: "ann", Template: "lab", State: Waiting}, []string{array.ID + "-1", array.ID + "-2"}},
	} {
		var got []string
		for cursor := "."; cursor != ""; {
			page, err := f.List(f.ctx, c.filter, strings.Trim(cursor, "."), 1)
			f.ok(err)
			for _, r := range page.Items {
				got = append(got, r.ID)
			}
			cursor = page.Next
		}
		f.equal(got, c.want)
	}
}

func TestMembersTakeTheirOwnersTurns(t *testing.T) {
	f := newFixture(t)
	f.submit(Submission{Each: sweep(1000)})
	for range 40 {
		f.runNext(Completed)
	}
	f.submit(Submission{Owner: "bob", Each: sweep(1000)})
	turns := map[string]int{}
	for range 80 {
		turns[f.runNext(Completed).Owner]++
	}
	if turns["bob"] < 38 || turns["bob"] > 42 {
		t.Errorf("of 80 turns, the owners had %v", turns)
	}
}

func TestAnArrayKeepsToMaxRunningAndEndsWithItsMembers(t *testing.T) {
	f := newFixture(t)
	f.ok(f.Set(f.ctx, "max_starting", "", "2"))
	id := f.submit(Submission{Each: sweep(3), MaxRunning: 2}).ID
	var leases []*Lease
	for range 2 {
		f.admitNext()
		leases = append(leases, f.lease(time.Hour))
		f.fireTimers()
	}
	f.equal(len(f.heads()), 0)
	array := f.get(id)
	f.equal([]any{array.State, array.Running, *array.Members}, []any{Starting, true, Members{Total: 3, Waiting: 1, Running: 2}})

	f.end(leases[0], Completed)
	f.equal(f.runNext(Completed).Index, 2)
	f.equal(f.get(id).State, Starting)
	f.end(leases[1], Completed)
	f.equal(*f.get(id).Members, Members{Total: 3, Completed: 3})
	f.equal(f.eventTypes(id), []string{Waiting, Starting, Stopping, Completed})
}

func TestRetryingAnArrayRunsOnlyItsFailedMembers(t *testing.T) {
	f := newFixture(t)
	id := f.submit(Submission{Each: sweep(4), MaxRunning: 1, Name: "sweep"}).ID
	f.runNext(Completed)
	f.refused(second(f.Retry(f.ctx, id)), ErrConflict)
	f.refused(second(f.Retry(f.ctx, id+"-0")), ErrConflict)
	for _, outcome := range []string{Failed, Completed, Failed} {
		f.runNext(outcome)
	}
	array := f.get(id)
	f.equal([]any{array.State, array.Failure.Reason, array.Reason}, []any{Failed, "members_failed", "2 of 4 members failed"})

	f.ok(second(f.Retry(f.ctx, id+"-3")))
	f.equal(*f.get(id).Members, Members{Total: 4, Waiting: 1, Completed: 2, Failed: 1})
	f.ok(second(f.Retry(f.ctx, id)))
	f.equal([]any{f.get(id + "-1").State, f.get(id+"-1").Failure == nil, len(f.members(id, Failed))}, []any{Waiting, true, 0})
	f.equal([]int{f.runNext(Completed).Index, f.runNext(Completed).Index}, []int{3, 1})
	f.equal([]any{f.get(id).State, f.get(id + "-1").Epoch, f.get(id + "-0").Epoch}, []any{Completed, 2, 1})
}

func TestReleasingAnArrayStopsEveryMemberAndLeavesNothing(t *testing.T) {
	f := newFixture(t)
	id := f.submit(Submission{Each: sweep(5000), After: []Predecessor{{f.release(f.submit(Submission{}).ID).ID, "ended"}}}).ID
	f.runNext(Completed)
	f.equal(f.release(id+"-4000").State, Released)
	f.admitNext()
	lease := f.lease(time.Hour)
	f.equal(f.release(id).State, Stopping)
	f.fireTimers()
	f.equal(*f.get(id).Members, Members{Total: 5000, Running: 1, Completed: 1, Released: 4998})
	f.refused(second(f.Retry(f.ctx, id)), ErrConflict)

	f.ok(f.Set(f.ctx, "keep_ended", "", "0s"))
	f.fireTimers()
	f.equal(f.get(id+"-0").State, Completed) // for as long as its array is kept
	f.ok(lease.Finish(f.ctx))
	f.fireTimers()
	f.refused(second(f.Get(f.ctx, id+"-0")), ErrNotFound)
	for _, key := range f.redis.Keys(f.ctx, "*").Val() {
		kept := []string{"meta", "settings", "events", "role:admitter", "changed:shapes", "changed:environments", "observed", "shares"}
		if !slices.Contains(kept, strings.TrimPrefix(key, f.prefix)) && !f.isLedger(key) {
			t.Errorf("the key %s is left", key)
		}
	}
	f.equal(f.redis.XLen(f.ctx, f.eventsKey()).Val(), int64(0))
}

func TestAnArrayIsNoWayRoundALimit(t *testing.T) {
	f := newFixture(t)
	for _, name := range []string{"owner_waiting", "template_waiting", "max_waiting"} {
		f.ok(f.Set(f.ctx, name, "", "100"))
		_, _, err := f.Submit(f.ctx, Submission{Spec: spec("small"), Owner: "ann", Each: sweep(101)})
		f.refused(err, ErrLimit)
		id := f.submit(Submission{Each: sweep(100)}).ID
		_, _, err = f.Submit(f.ctx, Submission{Spec: spec("small"), Owner: "ann"})
		f.refused(err, ErrLimit)
		f.release(id)
		f.fireTimers()
		f.ok(f.Set(f.ctx, name, "", ""))
	}
	f.ok(f.Set(f.ctx, "owner_mb", "", "2"))
	_, _, err := f.Submit(f.ctx, Submission{Spec: spec("small"), Owner: "ann", Each: sweep(5000)})
	f.refused(err, ErrLimit)
	f.equal(len(f.redis.Keys(f.ctx, f.prefix+"rows:*").Val()), 3)
}

func TestAnArrayWithABadMemberStoresNothing(t *testing.T) {
	f := newFixture(t)
	bad := errors.New("bad member")
	_, _, err := f.Submit(f.ctx, Submission{Spec: spec("small"), Owner: "ann", Each: func(yield func(Spec, error) bool) {
		_ = yield(spec("small"), nil) && yield(Spec{}, bad)
	}})
	f.refused(err, bad)
	f.equal(f.redis.Keys(f.ctx, "*").Val(), []string{f.prefix + "role:admitter"})
}

func TestARepeatOfAnArrayIsTheSameArray(t *testing.T) {
	f := newFixture(t)
	s := Submission{Each: sweep(50), IdempotencyKey: "k", Digest: "d"}
	f.equal(f.submit(s).ID, f.submit(s).ID)
	f.equal(len(f.redis.Keys(f.ctx, f.prefix+"rows:*").Val()), 1)
}

func TestAPriorityForAnArrayReachesAllItsMembers(t *testing.T) {
	f := newFixture(t)
	id := f.submit(Submission{Each: sweep(100)}).ID
	f.runNext(Completed)
	other := f.submit(Submission{Owner: "bob", Priority: 20}).ID
	f.ok(second(f.SetPriority(f.ctx, id, 10)))
	f.equal(f.runNext(Completed).ID, other)
	f.equal([]int{f.runNext(Completed).Index, f.get(id + "-99").Priority}, []int{1, 10})
	f.submit(Submission{Owner: "bob"})
	f.ok(second(f.MoveToFront(f.ctx, id)))
	f.equal(f.runNext(Completed).Index, 2)
	f.refused(second(f.MoveToFront(f.ctx, id+"-99")), ErrConflict)
	_, _, err := f.Change(f.ctx, id, ChangeOptions{Spec: spec("large")})
	f.refused(err, ErrConflict)
}

func TestTheFormatIsOnlyRaisedByWhatTheFirstReleaseCannotRun(t *testing.T) {
	f := newFixture(t)
	format := func() string { return f.redis.HGet(f.ctx, f.prefix+"meta", "format").Val() }
	f.submit(Submission{})
	f.fireTimers()
	f.equal(format(), "1")
	f.submit(Submission{Each: sweep(1)})
	f.equal(format(), "2")
}
