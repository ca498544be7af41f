package sim

import (
	"context"
	"fmt"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/cryptotest"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/usherq/usher/internal/kinds"
	"github.com/usherq/usher/internal/stack/devstack"
	"github.com/usherq/usher/internal/stack/teststack"
	"github.com/usherq/usher/queue"
	"github.com/usherq/usher/stages"
	"github.com/usherq/usher/templates"
)

// mostStepsAtOnce is far more than anything takes that is not going round in a circle.
const mostStepsAtOnce = 20_000

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// lab runs one world after another on one Redis.
type lab struct {
	t         *testing.T
	redis     *redis.Client
	templates *templates.Store
	loaded    map[string]*templates.Template
	current   *world
}

// withLab runs a test on a clock that advances only when the simulation sleeps.
func withLab(t *testing.T, test func(*lab)) {
	defer debug.SetGCPercent(debug.SetGCPercent(1000)) // Its heap is small, and all of it garbage.
	address := teststack.RedisServer(t, devstack.RedisOptions{}).Addr
	synctest.Test(t, func(t *testing.T) {
		connect := func(db int) *redis.Client {
			client := redis.NewClient(&redis.Options{Addr: address, DB: db, MaxRetries: -1, ReadTimeout: -2, WriteTimeout: -2, ConnMaxIdleTime: -1})
			t.Cleanup(func() { _ = client.Close() })
			return client
		}
		l := &lab{t: t, redis: connect(0), templates: templates.NewStore(connect(1), prefix), loaded: map[string]*templates.Template{}}
		l.redis.AddHook(network{&l.current})
		_ = l.redis.ConfigSet(t.Context(), "appendonly", "no").Err() // It would only be slower with it.
		for name, text := range sources {
			l.push(name, text)
		}
		test(l)
	})
}

func (l *lab) push(name, text string) {
	source := templates.Source{Name: name, Files: map[string][]byte{"usher.hcl": []byte(text + commonInputs)}}
	must(l.templates.Push(l.t.Context(), source, templates.PushOptions{}))
	l.loaded[name] = must(l.templates.Resolve(l.t.Context(), name))
}

// world is one run of the simulation.
type world struct {
	*lab
	*ledger
	ctx    context.Context // for clients, whose connection never fails
	random *rand.Rand
	began  time.Time
	story  []string

	cluster  *cluster
	bucket   *memoryBucket
	queue    *queue.Queue
	kinds    *kinds.Catalog
	replicas []*replica
	started  int
	pooled   bool
	// book is nil unless there are teams.
	book *teamBook
	// appOnlyReads has the kind "app" taken as "job" is. Otherwise it is like a module that returns a workload.
	appOnlyReads bool

	// made has the things and routes that exist, and applied the stage and fault of each call to apply a thing.
	made    map[string]*made
	applied []string
	// destroyedWith is the state that the last call to destroy a thing was given.
	destroyedWith string
	moduleAway    bool

	// holders has the latest worker of each environment, and acting the one whose step this is.
	holders map[string]*worker
	acting  *worker
	// scripted says that a script has run since the invariants were last checked.
	scripted bool
	// disturb is called between any two steps, and lossRate is the share of replies that are lost.
	disturb  func()
	lossRate float64

	timers     []timer
	seconds    int
	goroutines sync.WaitGroup
}

type timer struct {
	at time.Time
	do func()
}

// violation ends a run.
type violation string

// run plays a script in a new world, and returns its story and what went wrong in it, if anything.
func (l *lab) run(seed uint64, script func(*world)) (story []string, fault string) {
	time.Sleep(time.Until(time.Now().Truncate(time.Hour).Add(time.Hour)))
	cryptotest.SetGlobalRandom(l.t, seed)
	w := &world{
		lab: l, ledger: newLedger(), ctx: context.Background(), random: rand.New(rand.NewPCG(seed, 0)), began: time.Now(),
		cluster: newCluster(2), made: map[string]*made{}, holders: map[string]*worker{}, disturb: func() {}, appOnlyReads: seed%2 == 1,
	}
	l.current, w.bucket = w, &memoryBucket{objects: map[string][]byte{}}
	must(l.redis.FlushDB(w.ctx).Result())
	w.queue = must(queue.New(queue.Options{Redis: l.redis, Prefix: prefix}))
	w.kinds = must(kinds.New(w.ctx, kinds.Options{BuiltIn: []stages.Module{appModule{w: w}, thingModule{w}, routeModule{w: w}, kinds.Approval{}, volumeModule{w: w}}}))
	w.cluster.onStart = w.checkStart
	w.cluster.onChecks = func(a *alloc) {
		for _, r := range w.replicas {
			r.view.wake(a.JobID)
		}
	}
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case violation:
			fault = string(cause)
		default:
			fault = fmt.Sprintf("panic: %v\n%s", cause, debug.Stack())
		}
		for len(w.replicas) > 0 {
			w.replicas[0].stop(true)
		}
		w.goroutines.Wait()
		story = w.story
	}()
	script(w)
	return nil, ""
}

// say adds a line to the story.
func (w *world) say(format string, args ...any) {
	w.story = append(w.story, fmt.Sprintf("%7.2fs  ", time.Since(w.began).Seconds())+fmt.Sprintf(format, args...))
}

func (w *world) violate(format string, args ...any) {
	w.say("VIOLATION: "+format, args...)
	w.violated = strings.TrimSpace(fmt.Sprintf(format, args...))
	panic(violation(w.violated))
}

func (w *world) after(d time.Duration, do func()) {
	w.timers = append(w.timers, timer{time.Now().Add(d), do})
}

func (w *world) losesReply(server string) bool {
	lost := w.lossRate > 0 && w.random.Float64() < w.lossRate
	if lost {
		w.say("a reply from %s is lost", server)
	}
	return lost
}

// runUntil lets time pass until a condition holds, and reports whether it did in time.
func (w *world) runUntil(limit time.Duration, done func() bool) bool {
	for deadline := time.Now().Add(limit); ; {
		w.takeSteps()
		if done() {
			return true
		}
		if !time.Now().Before(deadline) {
			return false
		}
		w.sleep()
	}
}

func (w *world) runFor(d time.Duration) { w.runUntil(d, func() bool { return false }) }

// takeSteps does all that can be done at this instant, in an order that the seed chooses.
func (w *world) takeSteps() {
	for range mostStepsAtOnce {
		var steps []func()
		for _, r := range w.replicas {
			steps = append(steps, r.steps()...)
		}
		if len(steps) == 0 {
			return
		}
		steps[w.random.IntN(len(steps))]()
		w.checkInvariants()
		w.disturb()
	}
	w.violate("the replicas never come to rest")
}

// sleep goes on to the next instant at which something happens.
func (w *world) sleep() {
	tick := w.began.Add(time.Duration(w.seconds+1) * time.Second)
	next := []time.Time{tick, w.cluster.advance()}
	for _, t := range w.timers {
		next = append(next, t.at)
	}
	for _, r := range w.replicas {
		for _, k := range r.workers {
			if k.due.After(time.Now()) {
				next = append(next, k.due)
			}
		}
	}
	// Whole milliseconds keep clear of the instants of the replicas' own goroutines.
	time.Sleep((max(time.Until(slices.MinFunc(next, time.Time.Compare)), 1) + time.Millisecond - 1).Truncate(time.Millisecond))
	synctest.Wait()

	w.cluster.advance()
	for i := 0; i < len(w.timers); i++ {
		if t := w.timers[i]; !t.at.After(time.Now()) {
			w.timers = slices.Delete(w.timers, i, i+1)
			i--
			t.do()
		}
	}
	if !time.Now().Before(tick) {
		w.tick()
	}
	w.checkInvariants()
}

func (w *world) tick() {
	w.seconds++
	// A role's key does not expire by itself: see tellTime.
	if !slices.ContainsFunc(w.replicas, (*replica).leads) {
		must(w.redis.Del(w.ctx, prefix+"role:admitter").Result())
	}
	for _, r := range w.replicas {
		r.tick(w.seconds)
	}
}
