package queue

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/usherq/usher/internal/stack/devstack"
	"github.com/usherq/usher/internal/stack/teststack"
)

func large(bytes int) Submission {
	s := Submission{Spec: spec("small"), Owner: "ann"}
	s.Inputs = `{"text":"` + strings.Repeat("x", bytes) + `"}`
	return s
}

func (f *fixture) trySubmit(s Submission) error {
	_, _, err := f.Submit(f.ctx, s)
	return err
}

func (f *fixture) fireAll() {
	for more := true; more; {
		var err error
		more, err = f.tick(f.ctx, tickArgs{})
		f.ok(err)
	}
}

// listAll follows the cursors, and returns the requests and the number of pages.
func (f *fixture) listAll(filter Filter) (all []Request, pages int) {
	for cursor := ""; pages == 0 || cursor != ""; pages++ {
		page, err := f.List(f.ctx, filter, cursor, 500)
		f.ok(err)
		all, cursor = append(all, page.Items...), page.Next
	}
	return all, pages
}

func ownServer(t *testing.T) *fixture {
	t.Parallel()
	client := redis.NewClient(&redis.Options{Addr: teststack.RedisServer(t, devstack.RedisOptions{}).Addr})
	t.Cleanup(func() { _ = client.Close() })
	return fixtureOn(t, client, "{test}:")
}

func TestAPageIsBoundedByBytesAndItsCursorLosesNothing(t *testing.T) {
	f := newFixture(t)
	for range 10 {
		f.submit(large(400_000))
	}
	for _, filter := range []Filter{{}, {State: Waiting}, {State: Waiting, Owner: "ann"}, {Owner: "ann", Template: "lab"}} {
		all, pages := f.listAll(filter)
		f.equal([]int{len(all), pages}, []int{10, 4})
	}
}

func TestAPageOfSmallRequestsIsWholeThoughItTakesSeveralScripts(t *testing.T) {
	f := newFixture(t)
	for range 520 {
		f.submit(Submission{Labels: map[string]string{"a": "<é>"}})
	}
	for _, filter := range []Filter{{State: Waiting}, {Owner: "ann", Labels: map[string]string{"a": "<é>"}}} {
		all, pages := f.listAll(filter)
		f.equal([]int{len(all), pages}, []int{520, 2})
	}
}

func TestLongLabelsAreSearchedAFewAtATimeAndMatchExactly(t *testing.T) {
	f := newFixture(t)
	for i := range 300 {
		f.submit(Submission{Labels: map[string]string{"pad": strings.Repeat("x", 9000), "n": fmt.Sprint(i % 100), `x"n`: "7"}})
	}
	all, pages := f.listAll(Filter{Labels: map[string]string{"n": "7"}})
	if len(all) != 3 || pages < 3 {
		t.Errorf("found %d requests in %d pages", len(all), pages)
	}
}

func TestEndedRequestsCountAgainstTheirOwnerUntilALowerKeepEndedForgetsThem(t *testing.T) {
	f := newFixture(t)
	f.ok(f.Set(f.ctx, "owner_mb", "", "3"))
	for range 3 {
		f.release(f.submit(large(1_000_000)).ID)
	}
	err := f.trySubmit(large(1_000_000))
	if f.refused(err, ErrLimit); !strings.Contains(err.Error(), "owner_mb of 3") || !strings.Contains(err.Error(), "lower keep_ended") {
		t.Errorf("the refusal is %q", err)
	}
	small := f.submit(Submission{}).ID
	_, _, err = f.Change(f.ctx, small, ChangeOptions{Spec: large(1_000_000).Spec})
	f.refused(err, ErrLimit)
	f.refused(second(f.SavePlan(f.ctx, fmt.Appendf(nil, `{"request":%q,"to":%s}`, small, large(1_000_000).Inputs))), ErrLimit)
	other := large(1_000_000)
	other.Owner = "bo"
	f.ok(f.trySubmit(other))

	f.ok(f.Set(f.ctx, "keep_ended", "", "0s"))
	f.fireAll()
	all, _ := f.listAll(Filter{Owner: "ann"})
	f.equal(len(all), 1)
	f.ok(f.trySubmit(large(1_000_000)))
}

func TestOneOwnerCannotFillRedis(t *testing.T) {
	f := ownServer(t)
	f.ok(f.redis.ConfigSet(f.ctx, "maxmemory", "30mb").Err())
	f.ok(second(f.tick(f.ctx, tickArgs{Free: f.measureFree(f.ctx)})))
	var err error
	for i := 0; err == nil && i < 40; i++ {
		err = f.trySubmit(large(1_000_000))
	}
	f.refused(err, ErrLimit)
	f.ok(second(f.tick(f.ctx, tickArgs{Free: f.measureFree(f.ctx)})))
	f.submit(Submission{Owner: "bo"})
}

func TestAnOperatorCanActOnAFullRedis(t *testing.T) {
	f := ownServer(t)
	first, last := f.submit(Submission{}).ID, f.submit(Submission{}).ID
	f.release(first)
	f.ok(f.redis.ConfigSet(f.ctx, "maxmemory", "1").Err())
	f.ok(f.Set(f.ctx, "paused", "", "true"))
	f.ok(second(f.MoveToFront(f.ctx, last)))
	f.release(last)
	f.ok(f.Set(f.ctx, "keep_ended", "", "0s"))
	f.fireAll()
	all, _ := f.listAll(Filter{})
	f.equal(len(all), 0)
}

func TestFlagsAndRoundsHaveARate(t *testing.T) {
	f := newFixture(t)
	f.ok(f.Set(f.ctx, "signal_rate", "", "2"))
	_, lease := f.start(Submission{})
	round, err := 0, error(nil)
	for err == nil && round < 1000 {
		if _, err = f.AdvanceRound(f.ctx, lease.Environment, round); err == nil {
			round++
		}
	}
	f.refused(err, ErrLimit)
	err = nil
	for i := 0; err == nil && i < 900; i++ {
		err = f.Flag(f.ctx, lease.Environment, Flag{Stage: "a", To: "children", Round: round})
	}
	f.refused(err, ErrLimit)
}

func TestALiveRequestKeepsItsNewestEventsAndNoneOnceItIsForgotten(t *testing.T) {
	f := newFixture(t)
	f.ok(f.Set(f.ctx, "signal_rate", "", "0"))
	id, lease := f.start(Submission{})
	advance := func(from, to int) {
		for round := from; round < to; round++ {
			f.ok(second(f.AdvanceRound(f.ctx, lease.Environment, round)))
		}
	}
	advance(0, 2600)
	f.fireAll()
	f.equal(f.redis.XLen(f.ctx, f.eventsKey()).Val(), int64(2102))

	history, err := f.History(f.ctx, id, "")
	f.ok(err)
	f.equal([]int{len(history), history[0].Round, history[len(history)-1].Round}, []int{2000, 601, 2600})
	next := 2001
	err = f.FollowRequest(f.ctx, id, history[1399].ID, func(e Event) error {
		f.equal(e.Round, next)
		if next++; next > 2600 {
			return io.EOF
		}
		return nil
	})
	f.refused(err, io.EOF)

	advance(2600, 3600) // with no timer fired meanwhile
	f.ok(f.Set(f.ctx, "keep_ended", "", "0s"))
	f.release(id)
	f.ok(lease.Finish(f.ctx))
	f.fireAll()
	f.equal(f.redis.XLen(f.ctx, f.eventsKey()).Val(), int64(0))
	f.equal(f.redis.Exists(f.ctx, f.prefix+"stored").Val(), int64(0))
}

func TestAnOwnersFollowerFindsItsEventsBehindOthers(t *testing.T) {
	f := newFixture(t)
	for range 3 * eventBatch {
		f.submit(Submission{Owner: "bo"})
	}
	id := f.submit(Submission{}).ID
	ctx, cancel := context.WithCancel(f.ctx)
	defer cancel()
	err := f.Follow(ctx, Filter{Owner: "ann"}, "", func(e Event) error { return errors.New(e.Request) })
	f.equal(err.Error(), id)
}

func TestChangesOnTheirWayToATemplateCountAgainstItsLimit(t *testing.T) {
	f := newFixture(t)
	f.ok(f.Set(f.ctx, "template_live", "rare", "1"))
	rare := ChangeOptions{Spec: Spec{Template: "rare", Revision: 1, Pins: "rare:1", Inputs: "{}", Shape: "rare"}}
	change := func(id string, to ChangeOptions) error {
		_, _, err := f.Change(f.ctx, id, to)
		return err
	}
	first, _ := f.start(Submission{})
	other, _ := f.start(Submission{})
	f.ok(change(first, rare))
	f.ok(change(first, rare))
	f.refused(change(other, rare), ErrLimit)
	f.submit(Submission{Spec: rare.Spec})
	f.refused(second(f.admission.Admit(f.ctx, f.heads()[0], nil)), ErrLimit)

	f.ok(change(first, ChangeOptions{Spec: spec("large")}))
	f.ok(change(other, rare))
}

func TestANewPriorityDoesNotUndoAMoveToTheFront(t *testing.T) {
	f := newFixture(t)
	f.submit(Submission{Priority: 90})
	id := f.submit(Submission{}).ID
	f.ok(second(f.MoveToFront(f.ctx, id)))
	r, err := f.SetPriority(f.ctx, id, 60)
	f.ok(err)
	f.equal([]int{r.Position, r.Priority}, []int{1, 60})
}
