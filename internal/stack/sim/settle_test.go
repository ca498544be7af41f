package sim

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/usherq/usher/queue"
)

// patience is how long a request may take to settle once the faults have stopped.
const patience = 10 * time.Minute

var heldByOthers = regexp.MustCompile(`owner is at|memory|room`)

// eachSecond keeps a condition that reads Redis from being tried at every instant.
func (w *world) eachSecond(condition func() bool) func() bool {
	last := -1
	return func() bool {
		due := w.seconds != last
		last = w.seconds
		return due && condition()
	}
}

// settle gives every approval, and waits until each request has ended, is claimed
// and healthy, or waits behind others that are.
func (w *world) settle() {
	w.runUntil(patience, func() bool { return len(w.timers) == 0 })
	var unsettled string
	if !w.runUntil(patience, w.eachSecond(func() bool {
		w.decide(always)
		unsettled = w.findUnsettled()
		return unsettled == ""
	})) {
		w.violate("the faults have long stopped, but %s", unsettled)
	}
}

func (w *world) findUnsettled() string {
	othersLive := slices.ContainsFunc(w.requests, func(r *request) bool { return r.state == queue.Claimed })
	for _, r := range w.requests {
		if r.ended() || r.state == queue.Asleep {
			continue
		}
		now := w.get(r)
		if w.restsOnOthers(r, now) || now.State == queue.Waiting && othersLive && heldByOthers.MatchString(now.Reason) {
			continue
		}
		if now.State != queue.Claimed || now.Degraded || now.Changing != nil || now.Queued != nil {
			return fmt.Sprintf("%s is %s: %s", r.id, now.State, now.Reason)
		}
		if fault := w.findUnserved(now); fault != "" {
			return r.id + " is claimed, and " + fault
		}
	}
	return ""
}

// findUnserved compares what a claimed request says with what runs.
func (w *world) findUnserved(r queue.Request) string {
	var serving []string
	for _, name := range slices.Sorted(maps.Keys(r.Stages)) {
		stage := r.Stages[name]
		if stage.Kind != "app" || stage.State != "done" || name == "migrate" || name == "create" {
			continue
		}
		for _, a := range w.cluster.allocs {
			if environmentOf(a.JobID) != r.Environment || a.TaskGroup != name || !a.Wanted() || a.Exited() || w.strays[a.JobID] && !slices.Contains(r.NomadJobs, a.JobID) {
				continue
			}
			if !a.passing || !slices.Contains(stage.Allocations, a.ID) {
				return fmt.Sprintf("%s of stage %s is not healthy, or not known", a.ID, name)
			}
			if name == "web" {
				serving = append(serving, fmt.Sprint("127.0.0.1:", a.Ports()[0].Value))
			}
		}
	}
	if route := w.made[r.Environment+"/route"]; route != nil && (len(serving) == 0 || !slices.Equal(route.targets, serving)) {
		return fmt.Sprintf("its route leads to %v while %v serve", route.targets, serving)
	}
	return ""
}

// clearAway releases everything, and wants nothing to be left anywhere.
func (w *world) clearAway() {
	for _, r := range w.requests {
		if !r.ended() {
			w.release(r)
		}
	}
	var left string
	if !w.runUntil(patience, w.eachSecond(func() bool {
		w.decide(always)
		w.stopOrphans()
		left = w.findLeak()
		return left == ""
	})) {
		w.violate("everything was released, but %s", left)
	}
}

func (w *world) findLeak() string {
	for _, r := range w.requests {
		if !r.ended() && r.state != "" { // A member may end with its array, and have no event.
			return fmt.Sprintf("%s is %s: %s", r.id, r.state, w.get(r).Reason)
		}
	}
	if fault := w.findMiscount(); fault != "" {
		return fault
	}
	members := map[string]bool{}
	for _, e := range must(w.queue.Environments(w.ctx)) {
		if members[e.ID] = true; !w.pooled || e.Request != "" {
			return "environment " + e.ID + " is left"
		}
	}
	for _, id := range slices.Sorted(maps.Keys(w.cluster.jobs)) {
		if !members[environmentOf(id)] {
			return "job " + id + " is left"
		}
	}
	for _, key := range slices.Sorted(maps.Keys(w.made)) {
		// A thing whose destruction was refused is left to its owner.
		if environment, _, _ := strings.Cut(key, "/"); w.owners[environment] == nil || !w.owners[environment].refused {
			return "the thing " + key + " is left"
		}
	}
	if kept := must(w.redis.Keys(w.ctx, prefix+"environment:*").Result()); len(kept) > len(members) {
		return fmt.Sprint("Redis still has ", kept)
	}
	if running := must(w.redis.SMembers(w.ctx, prefix+"running").Result()); len(running) > 0 {
		return fmt.Sprint("these still count as running: ", running)
	}
	if counts := must(w.redis.HGetAll(w.ctx, prefix+"counts").Result()); len(counts) > 0 {
		return fmt.Sprint("the limits still count ", counts)
	}
	return ""
}
