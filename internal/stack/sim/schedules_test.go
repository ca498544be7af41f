package sim

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/usherq/usher/internal/schedule"
	"github.com/usherq/usher/internal/schedule/timetable"
	"github.com/usherq/usher/queue"
)

// clocksGoBack is when New York's clocks go from 02:00 to 01:00.
var clocksGoBack = time.Date(2027, 11, 7, 6, 0, 0, 0, time.UTC)

// calendar gives the scripts that read schedules a clock of their own, which can be set.
type calendar struct {
	network
	ahead time.Duration
}

var readsSchedule = regexp.MustCompile(`^\{"now":\d+(,"hide"|,"id":"\w*\\n)`)

func (c *calendar) now() time.Time { return time.Now().Add(c.ahead) }

func (c *calendar) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		for i, arg := range cmd.Args() {
			if object, ok := arg.([]byte); ok && readsSchedule.Match(object) {
				cmd.Args()[i] = readsSchedule.ReplaceAll(object, fmt.Appendf(nil, `{"now":%d$1`, c.now().UnixMilli()))
			}
		}
		return next(ctx, cmd)
	}
}

// rota is some schedules, and the replicas' work on them.
type rota struct {
	*world
	clock *calendar
	// turns has what each replica has taken and not yet done. One that is frozen keeps it.
	turns   map[*replica]func(context.Context) error
	timings map[string]schedule.Timing
	stopped bool
}

func (o *rota) put(name string, on bool) {
	must(schedule.NewStore(o.queue).Change(o.ctx, schedule.Key{Owner: "a", Name: name}, func(s *schedule.Schedule) (*schedule.Schedule, error) {
		if s == nil {
			s = &schedule.Schedule{Timing: o.timings[name]}
		}
		s.On = on
		return s, nil
	}))
}

// work lets each replica take one step, now and then.
func (o *rota) work() {
	for _, r := range o.replicas {
		switch turn := o.turns[r]; {
		case r.frozen || o.random.IntN(4) == 0:
		case turn != nil:
			delete(o.turns, r)
			_ = turn(r.ctx) // It fails when Redis is away.
			o.noteCall()
		default:
			runner := schedule.Runner{Store: schedule.NewStore(r.queue), Submit: func(ctx context.Context, order schedule.Order) error {
				return o.submitOrder(ctx, r, order)
			}}
			if o.turns[r], _, _ = runner.Take(r.ctx); o.turns[r] != nil && o.lossRate > 0 && o.random.IntN(12) == 0 {
				o.freeze(r, o.aWhile(longestFault))
			}
		}
	}
	if !o.stopped {
		o.after(o.aWhile(400*time.Millisecond), o.work)
	}
}

func (o *rota) submitOrder(ctx context.Context, r *replica, order schedule.Order) error {
	if err := order.MakeWay(); err != nil {
		return err
	}
	_, _, err := r.queue.Submit(ctx, queue.Submission{
		Spec: o.specOf("batch", "a", inputs{Extra: order.For.Unix()%3 == 0}), Owner: "a", After: order.After,
		Labels: map[string]string{"schedule": order.Name, "for": fmt.Sprint(order.For.Unix())},
	})
	o.say("%s submits %s for %s: %v", r.name, order.Name, order.For.Format("15:04:05 MST"), err)
	// Only Redis knows the ID if the reply was lost.
	if id := must(schedule.NewStore(o.queue).Get(o.ctx, order.Key)).Request; id != "" {
		made := o.request(id)
		made.template, made.owner = "batch", "a"
	}
	return err
}

// scheduleStorm runs schedules through a change of the clocks and a spell of faults.
func scheduleStorm(w *world, clock *calendar) {
	const length = 24 * time.Second
	began := clocksGoBack.Add(-length / 2)
	clock.ahead = time.Until(began)
	for range 1 + w.random.IntN(3) {
		w.startReplica()
	}
	overlap := pick(w, []timetable.Overlap{timetable.Allow, timetable.Wait, timetable.Skip, timetable.Replace})
	o := &rota{world: w, clock: clock, turns: map[*replica]func(context.Context) error{}, timings: map[string]schedule.Timing{
		"often": {Crons: []string{"*/6 * * * * * *"}, Zone: "America/New_York", Overlap: overlap, Missed: timetable.All},
		// Its times after 01:00 have come once already.
		"night": {Crons: []string{"*/5 0,59 1 * * * *"}, Zone: "America/New_York", Overlap: timetable.Allow, Missed: timetable.All},
	}}
	o.put("often", true)
	o.put("night", true)
	setClock := func() {
		by := w.aWhile(12*time.Second) - 8*time.Second
		w.say("the clock is set by %s", by)
		clock.ahead += by
	}
	for range 2 + w.random.IntN(5) {
		w.after(w.aWhile(length), pick(w, []func(){
			w.crashReplica, w.crashReplica, w.restartReplica, w.freezeReplica, w.cutRedis, w.stopRedis, setClock, setClock,
			func() { o.put("often", true) },
		}))
	}
	w.lossRate = pick(w, []float64{0.01, 0.05, 0.2})
	o.work()
	w.runFor(length)
	w.say("the faults stop")
	w.lossRate = 0

	// It ends between two times, long after the last fault and beyond any time that the clock has shown.
	end := began.Add(length + longestFault + 2*leaseTime + 25*time.Second)
	w.runFor(end.Sub(clock.now()))
	o.stopped = true
	o.put("often", false)
	w.settle()

	made := map[string]map[string]queue.Request{"often": {}, "night": {}}
	for _, r := range w.requests {
		stored := w.get(r)
		name, at := stored.Labels["schedule"], stored.Labels["for"]
		if other, twice := made[name][at]; twice {
			w.violate("%s has both %s and %s for %s", name, other.ID, r.id, at)
		}
		made[name][at] = stored
	}
	o.wantTimes("night", made["night"], began, clocksGoBack, 5, true)
	o.wantTimes("often", made["often"], began, end, 6, overlap != timetable.Skip)
	var last queue.Request
	for _, at := range slices.Sorted(maps.Keys(made["often"])) {
		if r := made["often"][at]; overlap != timetable.Allow && !r.AdmittedAt.IsZero() {
			if r.AdmittedAt.Before(last.EndedAt) {
				w.violate("with the rule %s, %s started before %s had ended", overlap, r.ID, last.ID)
			}
			last = r
		}
	}
	w.clearAway()
}

// wantTimes compares a schedule's requests with the multiples of some seconds between two times.
func (o *rota) wantTimes(name string, made map[string]queue.Request, after, before time.Time, every int64, each bool) {
	left := maps.Clone(made)
	for at := after.Unix() + 1; at < before.Unix(); at++ {
		if at%every != 0 {
			continue
		}
		if _, found := left[fmt.Sprint(at)]; !found && (each || len(made) == 0) {
			o.violate("%s has no request for %d", name, at)
		}
		delete(left, fmt.Sprint(at))
	}
	if len(left) > 0 {
		o.violate("%s has requests for %v, which are not its times", name, slices.Sorted(maps.Keys(left)))
	}
}

// It runs a tenth of the seeds, since each makes many requests.
func TestScheduleSeeds(t *testing.T) {
	withLab(t, func(l *lab) {
		clock := &calendar{}
		l.redis.AddHook(clock)
		l.runSeeds("ScheduleSeeds", max(*seeds/10, 1), func(w *world) { scheduleStorm(w, clock) })
	})
}
