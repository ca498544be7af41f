package queue

import (
	"testing"
	"time"

	"github.com/usherq/usher/internal/base/backstage"
)

func TestARequestEndsWithItsInvitationInEveryState(t *testing.T) {
	claim := func(f *fixture) *Lease {
		f.admitNext()
		lease := f.lease(time.Hour)
		f.commit(lease, Progress{State: Claimed, Max: 9 * time.Hour})
		return lease
	}
	sleep := func(f *fixture, id string) {
		lease := claim(f)
		f.ok(backstage.SleepOf(f.Queue).Sleep(f.ctx, id, ""))
		f.ok(lease.Finish(f.ctx))
	}
	stop := func(f *fixture, stop Stop) {
		f.admitNext()
		lease := f.lease(time.Hour)
		f.commit(lease, Progress{State: Stopping, Stop: stop})
		f.ok(lease.Finish(f.ctx))
	}
	for name, reach := range map[string]func(*fixture, string){
		"waiting":  func(*fixture, string) {},
		"starting": func(f *fixture, _ string) { f.admitNext() },
		"renewed":  func(f *fixture, id string) { claim(f); f.ok(backstage.SleepOf(f.Queue).Renew(f.ctx, id)) },
		"asleep":   sleep,
		"waking":   func(f *fixture, id string) { sleep(f, id); f.ok(backstage.SleepOf(f.Queue).Wake(f.ctx, id, "")) },
		"requeued": func(f *fixture, _ string) { stop(f, Stop{Outcome: Waiting}) },
		"retried":  func(f *fixture, id string) { stop(f, Stop{Outcome: Failed}); f.ok(second(f.Retry(f.ctx, id))) },
		"extended": func(f *fixture, id string) {
			claim(f)
			f.refused(second(f.Extend(f.ctx, id, 2*time.Hour, 0)), ErrInvalid)
		},
	} {
		t.Run(name, func(t *testing.T) {
			f, clock := newFixture(t), &setClock{time.Now()}
			f.redis.AddHook(clock)
			end := clock.now.Add(time.Hour)
			r, _, err := f.Submit(backstage.WithInvitationEnd(f.ctx, end), Submission{Spec: spec("small"), Owner: "guest"})
			f.ok(err)
			reach(f, r.ID)
			tickAt := func(at time.Time) Request {
				clock.now = at
				f.ok(second(f.tick(f.ctx, tickArgs{Replica: true, Limit: 10})))
				return f.get(r.ID)
			}
			f.equal(tickAt(end.Add(-time.Millisecond)).Ending(), false)
			ended := tickAt(end)
			f.equal([]any{ended.Ending(), ended.Reason}, []any{true, "its invitation ended"})
		})
	}
}
