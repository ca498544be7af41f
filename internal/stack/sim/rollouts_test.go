package sim

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/usherq/usher/internal/rollout"
	"github.com/usherq/usher/internal/rollout/course"
	"github.com/usherq/usher/queue"
	"github.com/usherq/usher/templates"
)

// The second revision fails for a request with the input extra, and waits for an approval if its fault is "risky".
const (
	rolledOnce = `
template "rolled" {}
stage "thing" "account" { note = "version ${input.version}" }
stage "app" "web" {
  uses     = "first, version ${input.version}"
  restarts = 0
}`
	rolledTwice = `
template "rolled" {}
stage "thing" "account" {
  note  = "version ${input.version}"
  fault = input.fault
}
stage "app" "web" {
  uses     = "second, version ${input.version}"
  fault    = input.extra ? "exit" : ""
  restarts = 0
}`
)

// campaign is one rollout, the replicas' work on it, and what owners and an operator do meanwhile.
type campaign struct {
	*world
	store *rollout.Store
	id    string
	rules course.Rules
	// turns has what each replica has taken and not yet done. One that is frozen keeps it.
	turns map[*replica]func(context.Context) error
	over  bool

	// byOwner has the IDs of the changes that owners asked for, and edited their requests. Any other change is the rollout's.
	byOwner, edited map[string]bool
	// sent is how many changes the rollout had made when it was last looked at, and moving whether it could make more.
	sent   int
	moving bool
}

func (c *campaign) runner(q *queue.Queue) rollout.Runner {
	respecify := func(_ context.Context, r *queue.Request, to *templates.Template, _ map[string]json.RawMessage) (queue.Spec, error) {
		inputs := r.Newest().RawInputs()
		return queue.Spec{Template: to.Name, Revision: to.Revision, Pins: to.Pins, Inputs: string(inputs), Shape: to.Shape(inputs, r.Owner)}, nil
	}
	return rollout.Runner{
		Store: rollout.NewStore(q), Mover: rollout.Mover{Templates: c.templates, Respecify: respecify},
		Sent: func(_ context.Context, _ *rollout.Rollout, r *queue.Request, to queue.Spec) {
			c.say("%s is sent %s", r.ID, to.Pins)
		},
	}
}

func (c *campaign) read() *rollout.Rollout { return must(c.store.Find(c.ctx, c.id)) }

// work lets each replica take one step, now and then.
func (c *campaign) work() {
	for _, r := range c.replicas {
		switch turn := c.turns[r]; {
		case r.frozen || c.random.IntN(4) == 0:
		case turn != nil:
			delete(c.turns, r)
			asleep := c.listAsleep()
			if err := turn(r.ctx); err != nil && !errors.Is(err, queue.ErrUnavailable) {
				c.violate("a turn failed: %v", err)
			}
			c.noteCall()
			c.checkChanges()
			if still := c.listAsleep(); !slices.Equal(still, asleep) {
				c.violate("%v were asleep before a turn of the rollout, and %v after it", asleep, still)
			}
		default:
			if c.turns[r], _, _ = c.runner(r.queue).Take(r.ctx); c.turns[r] != nil && c.lossRate > 0 && c.random.IntN(12) == 0 {
				c.freeze(r, c.aWhile(longestFault))
			}
		}
	}
	if !c.over {
		c.after(c.aWhile(400*time.Millisecond), c.work)
	}
}

func (c *campaign) listAsleep() (ids []string) {
	c.checkInvariants()
	for _, r := range c.requests {
		if r.state == queue.Asleep {
			ids = append(ids, r.id)
		}
	}
	return ids
}

// checkChanges holds the rollout to its promises, by the requests' events alone.
func (c *campaign) checkChanges() {
	c.checkInvariants()
	now, sent, open := c.read(), 0, 0
	for _, r := range c.requests {
		own := 0
		for id, state := range r.changes {
			if c.byOwner[id] {
				continue
			}
			if own++; !(queue.ChangeReport{State: state}).Over() {
				open++
			}
		}
		if sent += own; own > 2 || own == 2 && !now.Back {
			c.violate("the rollout has changed %s %d times", r.id, own)
		}
		for _, e := range r.events {
			if e.Change != nil && c.byOwner[e.Change.ID] && e.Change.State == queue.ChangeSuperseded && !c.byOwner[strings.TrimPrefix(e.Change.Detail, "replaced by change ")] {
				c.violate("the rollout took the place of an owner's change to %s", r.id)
			}
		}
	}
	if sent > c.sent && !c.moving {
		c.violate("a change was made while the rollout was at rest")
	}
	if open > c.rules.BatchSize && c.rules.Timeout > patience {
		c.violate("%d changes are under way, in batches of %d", open, c.rules.BatchSize)
	}
	if now.Moving() && now.Rollbacks >= c.rules.MaxRollbacks {
		c.violate("it goes on after %d rollbacks", now.Rollbacks)
	}
	c.sent, c.moving = sent, now.Moving()
}

func (c *campaign) tell(what string, edit func(*course.Course, time.Time)) func() {
	return func() {
		r := must(c.store.Edit(c.ctx, c.id, func(r *rollout.Rollout, now time.Time) error {
			edit(&r.Course, now)
			return nil
		}))
		c.say("told to %s, the rollout is %s", what, r.State)
		c.moving = r.Moving()
	}
}

// edit is an owner's change of an input, which keeps the newest revision.
func (c *campaign) edit() {
	r := pick(c.world, c.requests)
	spec := c.get(r).Newest()
	var in inputs
	_ = json.Unmarshal(spec.RawInputs(), &in) // Bind wrote it.
	in.Version++
	spec.Inputs = c.specOf("rolled", r.owner, in).Inputs
	spec.Shape = must(c.templates.Pinned(c.ctx, spec.Pins)).Shape(spec.RawInputs(), r.owner)
	if _, id, err := c.queue.Change(c.ctx, r.id, queue.ChangeOptions{Spec: spec}); err == nil {
		c.say("the owner of %s changes it, as %s", r.id, id)
		c.byOwner[id], c.edited[r.id] = true, true
	}
	c.noteCall()
}

// finish resumes the rollout until it has reached its end.
func (c *campaign) finish(resume func()) {
	if !c.runUntil(2*patience, c.eachSecond(func() bool {
		c.decide(always)
		now := c.read()
		if now.State == course.Paused || now.State == course.Stopped {
			resume()
		}
		return (now.State == course.Finished || now.State == course.Undone) && c.findUnsettled() == ""
	})) {
		c.violate("the faults have long stopped, but the rollout is %+v; %s", c.read().Course, c.findUnsettled())
	}
	c.runFor(8 * time.Second) // for the reports of changes that were overdue
}

// checkOutcome compares what the rollout says of each request with what the request is.
func (c *campaign) checkOutcome(selected int) {
	now, counts := c.read(), map[course.ItemState]int{}
	items, _, err := c.store.Items(c.ctx, c.id, "", "", 100)
	if err != nil {
		panic(err)
	}
	for _, item := range items {
		counts[item.State]++
		r := c.get(c.request(item.Request))
		truthful := false
		switch disturbed := c.edited[r.ID] || r.Ended(); item.State {
		case course.Moved:
			truthful = !now.Back && r.Revision == 2
		case course.Reverted:
			truthful = now.Back && r.Revision == 1
		case course.Pending:
			truthful = now.Back && r.Revision == 1
		case course.RolledBack, course.Failed:
			truthful = disturbed || r.Revision == 1 && c.request(r.ID).faulty
		case course.Skipped, course.Refused, course.NotReverted:
			truthful = disturbed
		}
		if !truthful {
			c.violate("the rollout is %s and has %+v, which is %s on revision %d", now.State, item, r.State, r.Revision)
		}
	}
	if !maps.Equal(counts, now.Counts) || len(items) < selected && !now.Back {
		c.violate("of %d live requests it has %v, and counts %v", selected, counts, now.Counts)
	}
}

// checkForgotten lets a week pass with no replica.
func (c *campaign) checkForgotten() {
	for len(c.replicas) > 0 {
		c.replicas[0].stop(true)
	}
	time.Sleep(course.Keep)
	if turn, _, _ := c.runner(c.queue).Take(c.ctx); turn == nil || turn(c.ctx) != nil {
		c.violate("the rollout is not due after a week")
	}
	if left := must(c.redis.Keys(c.ctx, prefix+"roll*").Result()); len(left) > 0 {
		c.violate("a week after the rollout, Redis has %v", left)
	}
}

// rolloutStorm moves requests in every state to a second revision, and perhaps back, through a spell of faults.
func rolloutStorm(w *world) {
	const length = 20 * time.Second
	for range 1 + w.random.IntN(3) {
		w.startReplica()
	}
	w.ownerLive = pick(w, []int{0, 0, 2})
	if err := w.queue.Set(w.ctx, "owner_live", "", fmt.Sprint(w.ownerLive)); err != nil {
		panic(err)
	}
	for range 3 + w.random.IntN(4) {
		in := pick(w, []inputs{{}, {}, {}, {Extra: true}, {Fault: "risky"}})
		w.submit("rolled", pick(w, []string{"a", "b"}), in).faulty = in.Extra
	}
	w.runFor(w.aWhile(6 * time.Second))
	for _, r := range w.requests {
		if w.random.IntN(3) == 0 {
			_ = w.putToSleep(r) // It may not be claimed yet.
		}
	}

	c := &campaign{
		world: w, store: rollout.NewStore(w.queue), turns: map[*replica]func(context.Context) error{},
		byOwner: map[string]bool{}, edited: map[string]bool{}, moving: true,
		rules: course.Rules{BatchSize: 1 + w.random.IntN(3), MaxRollbacks: 1 + w.random.IntN(2), Timeout: pick(w, []time.Duration{4 * time.Second, time.Hour})},
	}
	c.id = must(c.store.Start(w.ctx, rollout.Order{Pins: "rolled:2", Filter: queue.Filter{Template: "rolled"}}, c.rules)).ID
	w.say("rollout %s begins with %+v", c.id, c.rules)
	pause := c.tell("pause", func(to *course.Course, now time.Time) { to.Pause("someone", now) })
	resume := c.tell("resume", func(to *course.Course, _ time.Time) { _ = to.Resume() }) // It may have finished.
	undo := c.tell("undo", func(to *course.Course, _ time.Time) { to.Undo() })
	for range 4 + w.random.IntN(8) {
		w.after(w.aWhile(length), pick(w, []func(){
			w.crashReplica, w.crashReplica, w.restartReplica, w.freezeReplica, w.cutRedis, w.stopRedis, w.stopNomad,
			w.sleepOrWakeAtRandom, w.sleepOrWakeAtRandom, c.edit, c.edit, c.edit, pause, resume, resume, func() { w.release(pick(w, w.requests)) }, func() { w.decide(always) },
		}))
	}
	if w.random.IntN(3) == 0 {
		w.after(w.aWhile(length), undo)
	}
	w.lossRate = pick(w, []float64{0.01, 0.05, 0.2})
	c.work()
	w.runFor(length)
	w.say("the faults stop")
	w.lossRate = 0
	w.runFor(longestFault)

	c.finish(resume)
	live := 0
	for _, r := range w.requests {
		if !r.ended() {
			live++
		}
	}
	c.checkOutcome(live)
	undo()
	c.finish(resume)
	c.checkOutcome(live)
	c.over = true
	for _, id := range c.listAsleep() {
		must(0, w.wake(w.request(id)))
	}
	w.settle()
	w.clearAway()
	c.checkForgotten()
}

// It runs a tenth of the seeds, since each makes many changes.
func TestRolloutSeeds(t *testing.T) {
	withLab(t, func(l *lab) {
		l.push("rolled", rolledOnce)
		submitted := l.loaded["rolled"]
		l.push("rolled", rolledTwice)
		l.loaded["rolled"] = submitted
		l.runSeeds("RolloutSeeds", max(*seeds/10, 1), rolloutStorm)
	})
}
