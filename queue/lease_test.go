package queue

import (
	"context"
	"errors"
	"testing"
	"time"
)

// replica returns another Queue on the same Redis.
func (f *fixture) replica(lease time.Duration) *Queue {
	q, err := New(Options{Redis: f.redis, Prefix: f.prefix, Lease: lease})
	f.ok(err)
	f.background(func(ctx context.Context) { q.Run(ctx, nil) })
	return q
}

// work makes a replica lease environments, and reports each one that it takes.
func (f *fixture) work(q *Queue) (taken <-chan *Lease, stop func()) {
	leases := make(chan *Lease, 100)
	return leases, f.background(func(ctx context.Context) {
		q.RunWorkers(ctx, func(ctx context.Context, lease *Lease) {
			leases <- lease
			<-ctx.Done()
		})
	})
}

func receive[T any](f *fixture, ch <-chan T) T {
	f.t.Helper()
	select {
	case value := <-ch:
		return value
	case <-time.After(time.Minute):
		f.t.Fatal("nothing arrived")
		panic("unreachable")
	}
}

func TestWriteAfterTheLeaseRanOutIsRefused(t *testing.T) {
	f := newFixture(t)
	id := f.submit(Submission{}).ID
	f.admitNext()
	frozen := f.lease(time.Millisecond)
	eventually(f, "the lease has run out", func() bool {
		return errors.Is(frozen.Commit(f.ctx, Progress{State: Starting}), ErrLeaseLost)
	})
	successor := f.lease(time.Hour)
	f.refused(frozen.Commit(f.ctx, Progress{State: Claimed}), ErrLeaseLost)
	f.release(id)
	f.refused(frozen.Finish(f.ctx), ErrLeaseLost)
	f.ok(successor.Finish(f.ctx))
}

func TestWorkIsPickedUpWhenItsLeaseDisappears(t *testing.T) {
	f := newFixture(t)
	_, old := f.start(Submission{})
	taken, _ := f.work(f.replica(time.Second))
	f.ok(f.redis.Del(f.ctx, f.prefix+"leases").Err())
	f.equal(receive(f, taken).Environment, old.Environment)
	f.refused(old.Commit(f.ctx, Progress{State: Claimed}), ErrLeaseLost)
}

func TestStoppingReplicaHandsOverBeforeItsLeasesRunOut(t *testing.T) {
	f := newFixture(t)
	f.submit(Submission{})
	environment := f.admitNext().Environment
	first, second := f.replica(time.Hour), f.replica(time.Hour)
	leading := make(chan *Queue, 2)
	lead := func(q *Queue) func() {
		return f.background(func(ctx context.Context) {
			q.Lead(ctx, "role", func(ctx context.Context) { leading <- q; <-ctx.Done() })
		})
	}

	takenByFirst, stopWorking := f.work(first)
	stopLeading := lead(first)
	receive(f, takenByFirst)
	receive(f, leading)
	takenBySecond, _ := f.work(second)
	lead(second)

	stopWorking()
	stopLeading()
	f.equal(receive(f, takenBySecond).Environment, environment)
	f.equal(receive(f, leading) == second, true)
}

func TestFollowersResumeAndASlowOneHoldsNobodyUp(t *testing.T) {
	f := newFixture(t).running()
	first := f.submit(Submission{})
	follow := func(run func(context.Context, func(Event) error) error) <-chan Event {
		events := make(chan Event)
		f.background(func(ctx context.Context) {
			_ = run(ctx, func(event Event) error {
				select {
				case events <- event:
				case <-ctx.Done():
				}
				return ctx.Err()
			})
		})
		return events
	}
	slow := follow(func(ctx context.Context, yield func(Event) error) error { return f.Follow(ctx, Filter{}, "", yield) })
	bobs := follow(func(ctx context.Context, yield func(Event) error) error {
		return f.Follow(ctx, Filter{Owner: "bob"}, first.LastEvent, yield)
	})
	one := follow(func(ctx context.Context, yield func(Event) error) error {
		return f.FollowRequest(ctx, first.ID, first.LastEvent, yield)
	})

	want := []string{first.ID}
	for range recentEvents + 10 {
		want = append(want, f.submit(Submission{}).ID)
	}
	bob := f.submit(Submission{Owner: "bob"})
	f.release(first.ID)
	f.equal(receive(f, bobs).Request, bob.ID)
	f.equal([]string{receive(f, one).Type, receive(f, one).Type}, []string{Stopping, Released})
	for _, id := range want {
		if got := receive(f, slow).Request; got != id {
			t.Fatalf("the slow follower got an event of %s, want %s", got, id)
		}
	}
}

func TestManyLeasesAreMadeLongAndEndWithTheirHolder(t *testing.T) {
	f := newFixture(t)
	const n = 3 * usualRenewals
	for range n {
		f.submit(Submission{})
		f.admitNext()
	}
	args := leaseArgs{Holder: "dying", Token: "old", TTL: time.Hour.Milliseconds(), Limit: n, Held: map[string]string{}}
	reply, err := leaseScript.run(f.ctx, f.Queue, args)
	f.ok(err)
	for _, id := range reply.Taken {
		args.Held[id] = "old"
	}
	args.TTL, args.Stretch = 1, time.Hour.Milliseconds()
	f.ok(leaseScript.do(f.ctx, f.Queue, args))

	taken, stop := f.work(f.replica(2 * time.Second))
	for range n {
		receive(f, taken)
	}
	old := &Lease{Environment: reply.Taken[0], q: f.Queue, token: "old"}
	f.refused(old.Commit(f.ctx, Progress{State: Claimed}), ErrLeaseLost)
	eventually(f, "the successor's leases are long, and the dead holder is forgotten", func() bool {
		holders := f.redis.ZRange(f.ctx, f.prefix+"holders", 0, -1).Val()
		return len(holders) == 1 && f.redis.SCard(f.ctx, f.prefix+"held:"+holders[0]).Val() == n
	})
	stop()
	f.equal(f.redis.ZCount(f.ctx, f.prefix+"leases", "0", "0").Val(), int64(n))
}

func TestALongLeaseEndsWhenItsWorkerReturnsEarly(t *testing.T) {
	f := newFixture(t)
	for range 2 * usualRenewals {
		f.submit(Submission{})
		f.admitNext()
	}
	k := &leaseKeeper{q: f.Queue, holder: "me", held: map[string]*Lease{}, dropped: map[string]string{}, lapse: time.NewTimer(time.Hour)}
	quit := make(chan struct{})
	k.advance = func(ctx context.Context, _ *Lease) {
		select {
		case <-quit:
		case <-ctx.Done():
		}
	}
	round := func() int {
		taken, err := k.takeLeases(f.ctx, k.prepare(true))
		f.ok(err)
		return taken
	}
	f.equal([]int{round(), round(), len(k.prepare(true).Held)}, []int{2 * usualRenewals, 0, 0})
	quit <- struct{}{}
	eventually(f, "it is taken again", func() bool { return round() == 1 })
}
