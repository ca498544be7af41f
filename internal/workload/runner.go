package workload

import (
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
)

const rememberedAllocations = 1 << 15

// Options configures a Runner. Its caller runs Jobs and Health.
type Options struct {
	Jobs         Nomad
	Health       Health
	Installation string
}

// Runner acts on ledgers. It keeps nothing that another replica would need.
type Runner struct {
	jobs         Nomad
	health       Health
	installation string
	// restarts holds, for the allocations that have had any, the count at the last look.
	restarts *lru.Cache[string, int]
	unjudged *lru.Cache[string, unjudged]

	mu     sync.Mutex
	alarms map[string]map[*alarm]struct{} // by environment
}

// alarm wakes one watcher when an observation will change by time alone.
type alarm struct {
	timer *time.Timer
	due   time.Time
}

// New returns a runner.
func New(opts Options) *Runner {
	restarts, _ := lru.New[string, int](rememberedAllocations) // It checks only that the size is positive.
	unjudged, _ := lru.New[string, unjudged](rememberedAllocations)
	return &Runner{
		jobs: opts.Jobs, health: opts.Health, installation: opts.Installation, restarts: restarts, unjudged: unjudged,
		alarms: map[string]map[*alarm]struct{}{},
	}
}

// Watch calls wake, which must not block, whenever Observe or Exit may have a
// new answer for the environment. Watch before the first of those calls.
func (r *Runner) Watch(environment string, wake func()) (cancel func()) {
	cancelJobs := r.jobs.Watch(environment, wake)
	cancelHealth := r.health.Watch(environment, wake)
	a := &alarm{timer: time.AfterFunc(time.Hour, wake)}
	a.timer.Stop()

	r.mu.Lock()
	defer r.mu.Unlock()
	if r.alarms[environment] == nil {
		r.alarms[environment] = map[*alarm]struct{}{}
	}
	r.alarms[environment][a] = struct{}{}
	return func() {
		cancelJobs()
		cancelHealth()
		r.mu.Lock()
		defer r.mu.Unlock()
		a.timer.Stop()
		delete(r.alarms[environment], a)
		if len(r.alarms[environment]) == 0 {
			delete(r.alarms, environment)
		}
	}
}

// before reports whether a moment is still to come, and if so wakes the
// environment's watchers no later than then.
func (r *Runner) before(moment time.Time, environment string) bool {
	now := time.Now()
	if !moment.After(now) {
		return false
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for a := range r.alarms[environment] {
		if !a.due.After(now) || moment.Before(a.due) {
			a.due = moment
			a.timer.Reset(moment.Sub(now))
		}
	}
	return true
}
