package sim

import (
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/usherq/usher/jobs"
)

// Every fault is undone within this time, which is long enough for leases to run out.
const longestFault = 2 * leaseTime

// harmless are faults for which no request may end. Harmful ones excuse the requests that they hit.
var (
	harmless = []func(*world){
		(*world).crashReplica, (*world).crashReplica, (*world).restartReplica, (*world).freezeReplica, (*world).freezeReplica,
		(*world).cutRedis, (*world).cutNomad, (*world).stopRedis, (*world).stopNomad, (*world).stopConsul, (*world).stopModule,
		(*world).stopStore, (*world).holdEvents, (*world).repeatEvents, (*world).collectGarbage, (*world).collectGarbage,
		(*world).drainNode, (*world).restartTask, (*world).moveAllocation, (*world).failOneCheck, (*world).restartConsulAgent,
		(*world).leaveOrphan,
	}
	harmful = []func(*world){
		(*world).crashTask, (*world).crashTask, (*world).sickenTask, (*world).loseNode, (*world).stopJob, (*world).scaleJobDown, (*world).loseThing,
	}
)

func (w *world) injectAtRandom() {
	if w.random.IntN(4) == 0 {
		pick(w, harmful)(w)
	} else {
		pick(w, harmless)(w)
	}
}

func (w *world) aWhile(longest time.Duration) time.Duration {
	return time.Duration(1+w.random.Int64N(longest.Milliseconds())) * time.Millisecond
}

// withReplica picks one that has no fault yet, if there is one.
func (w *world) withReplica(do func(*replica)) {
	well := slices.DeleteFunc(slices.Clone(w.replicas), func(r *replica) bool { return r.frozen || r.deaf || r.Away() })
	if len(well) > 0 {
		do(pick(w, well))
	}
}

func (w *world) crashReplica() {
	w.withReplica(func(r *replica) {
		w.say("%s crashes", r.name)
		r.stop(true)
		w.after(w.aWhile(longestFault), func() { w.startReplica() })
	})
}

func (w *world) restartReplica() {
	w.withReplica(func(r *replica) {
		w.say("%s hands over and is started again", r.name)
		r.stop(false)
		w.startReplica()
	})
}

func (w *world) freezeReplica() {
	w.withReplica(func(r *replica) { w.freeze(r, w.aWhile(longestFault)) })
}

func (w *world) freeze(r *replica, d time.Duration) {
	w.say("%s freezes", r.name)
	r.frozen = true
	r.noRedis.Store(true)
	w.after(d, func() {
		w.say("%s thaws", r.name)
		r.frozen = false
		r.noRedis.Store(false)
		for _, k := range r.workers {
			k.lastRound = k.leased.Err() != nil
		}
	})
}

func (w *world) cutRedis() {
	w.withReplica(func(r *replica) { w.cutFromRedis(r, w.aWhile(longestFault)) })
}
func (w *world) cutNomad() {
	w.withReplica(func(r *replica) { w.cutFromNomad(r, w.aWhile(longestFault)) })
}

func (w *world) stopRedis() { w.forEachReplica(w.cutFromRedis) }
func (w *world) stopNomad() { w.forEachReplica(w.cutFromNomad) }

func (w *world) forEachReplica(cut func(*replica, time.Duration)) {
	d := w.aWhile(longestFault)
	for _, r := range w.replicas {
		if !r.frozen && !r.Away() {
			cut(r, d)
		}
	}
}

func (w *world) cutFromRedis(r *replica, d time.Duration) {
	w.say("%s loses Redis for %s", r.name, d)
	r.noRedis.Store(true)
	w.after(d, func() {
		r.LastAway()
		r.noRedis.Store(false)
	})
}

func (w *world) cutFromNomad(r *replica, d time.Duration) {
	w.say("%s loses Nomad for %s", r.name, d)
	r.view.cut = true
	r.view.wakeAll()
	w.after(d, func() {
		r.LastAway()
		r.view.connect()
	})
}

func (w *world) stopConsul() { w.stopConsulFor(w.aWhile(longestFault)) }

func (w *world) stopConsulFor(d time.Duration) {
	w.say("Consul is away for %s", d)
	set := func(down bool) {
		for _, r := range w.replicas {
			r.LastAway()
			r.view.wakeAll()
		}
		w.cluster.consulDown = down
	}
	set(true)
	w.after(d, func() { set(false) })
}

func (w *world) stopModule() {
	w.say("the module for things is away")
	w.moduleAway = true
	w.after(w.aWhile(longestFault), func() { w.moduleAway = false })
}

// holdEvents keeps within the lag that a batch's verdict allows for.
func (w *world) holdEvents() {
	w.withReplica(func(r *replica) {
		w.say("%s hears Nomad's events late", r.name)
		r.deaf = true
		w.after(w.aWhile(4*time.Second), func() { r.deaf = false })
	})
}

func (w *world) repeatEvents() {
	w.withReplica(func(r *replica) {
		w.say("%s hears Nomad's last events again", r.name)
		r.view.connect()
	})
}

func (w *world) collectGarbage() {
	w.say("Nomad collects garbage")
	w.cluster.collect()
	w.collected = true
}

// withNode picks one that is in order, and has it restored in a while.
func (w *world) withNode(what string, hit func(*alloc), do func(int)) {
	n := w.random.IntN(len(w.cluster.nodes))
	if !eligible(w.cluster.nodes[n]) {
		return
	}
	w.say("%s %s", w.cluster.nodes[n].Name, what)
	for _, a := range w.cluster.allocs {
		if a.NodeID == w.cluster.nodes[n].ID && !a.Exited() {
			hit(a)
		}
	}
	do(n)
	w.shrunk = true
	w.after(w.aWhile(longestFault), func() {
		w.say("%s is back", w.cluster.nodes[n].Name)
		w.cluster.restore(n)
	})
}

func (w *world) drainNode() { w.withNode("is drained", w.noteCutOff, w.cluster.drain) }
func (w *world) loseNode()  { w.withNode("is lost", w.harm, w.cluster.cutOff) }

// withService picks an allocation of an environment's service that runs, if there is one.
func (w *world) withService(what string, do func(*alloc)) {
	running := slices.DeleteFunc(slices.Clone(w.cluster.allocs), func(a *alloc) bool {
		return a.batch || !a.runs() || !a.passing || environmentOf(a.JobID) == ""
	})
	if len(running) > 0 {
		a := pick(w, running)
		w.say("%s of %s %s", a.ID, a.Name, what)
		do(a)
	}
}

func (w *world) restartTask()    { w.withService("is restarted by an operator", w.cluster.restart) }
func (w *world) moveAllocation() { w.withService("is stopped by an operator", w.cluster.move) }

func (w *world) failOneCheck() {
	w.withService("fails one check", func(a *alloc) {
		w.cluster.setChecks(a, false)
		a.after(time.Second, func() {
			w.cluster.setChecks(a, true)
			w.cluster.evaluate(a.JobID)
		})
	})
}

func (w *world) restartConsulAgent() {
	w.withService("vanishes from Consul", func(a *alloc) {
		a.unlisted = true
		w.cluster.onChecks(a)
		w.after(w.aWhile(10*time.Second), func() {
			a.unlisted = false
			w.cluster.onChecks(a)
		})
	})
}

func (w *world) crashTask() {
	w.withService("crashes", func(a *alloc) {
		w.harm(a)
		w.cluster.exit(a, 1)
	})
}

func (w *world) sickenTask() {
	w.withService("turns sick", func(a *alloc) {
		w.harm(a)
		w.cluster.setChecks(a, false)
	})
}

func (w *world) stopJob() {
	w.withService("has its job stopped by an operator", func(a *alloc) {
		w.harm(a)
		w.cluster.deregister(a.JobID, w.random.IntN(2) == 0)
	})
}

func (w *world) scaleJobDown() {
	w.withService("has its group scaled down by an operator", func(a *alloc) {
		w.harm(a)
		job := must(jobs.Decode(must(json.Marshal(w.cluster.jobs[a.JobID].spec))))
		group := job.LookupTaskGroup(a.TaskGroup)
		group.Count = new(jobs.Count(group) - 1)
		w.cluster.register(job)
	})
}

// loseThing is drift, which the next change finds and mends.
func (w *world) loseThing() {
	for _, key := range slices.Sorted(maps.Keys(w.made)) {
		if w.made[key].note != "" {
			w.say("someone edits the thing %s", key)
			w.made[key].note = "edited"
			return
		}
	}
}
