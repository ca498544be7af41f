package sim

import (
	"errors"
	"fmt"
	"slices"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/queue"
)

const dependencyFailed = "dependency_failed"

// batchFacts is what the ledger knows of an array, a member, or a request that comes after others.
type batchFacts struct {
	array  *array
	parent *request
	after  []predecessor
	// outcomes has every state in which it has ended, since a retry may follow.
	outcomes []string
}

type array struct {
	size, maxRunning int
	// faulty has the indexes of the members whose inputs make them fail.
	faulty map[int]bool
}

type predecessor struct {
	*request
	on string
}

// submitBatchAtRandom submits a batch or a small array of them, perhaps after earlier requests.
func (w *world) submitBatchAtRandom() {
	owner, facts := pick(w, []string{"a", "b"}), batchFacts{}
	s := queue.Submission{Spec: w.specOf("batch", owner, inputs{}), Owner: owner}
	for range w.random.IntN(3) {
		p := predecessor{pick(w, w.requests), pick(w, []string{queue.Completed, queue.Completed, queue.Failed, "ended"})}
		facts.after, s.After = append(facts.after, p), append(s.After, queue.Predecessor{Request: p.id, On: p.on})
	}
	if len(s.After) == 0 || w.random.IntN(3) == 0 {
		facts.array = &array{size: 1 + w.random.IntN(4), maxRunning: w.random.IntN(3), faulty: map[int]bool{}}
		s.MaxRunning, s.Each = facts.array.maxRunning, func(yield func(queue.Spec, error) bool) {
			for i := range facts.array.size {
				in := w.randomInputs("batch")
				facts.array.faulty[i] = in.Fault != ""
				yield(w.specOf("batch", owner, in), nil)
			}
		}
	}
	stored, _, err := w.queue.Submit(w.ctx, s)
	if err != nil {
		panic(err)
	}
	r := w.request(stored.ID)
	r.template, r.owner, r.batchFacts = "batch", owner, facts
	w.say("%s submits a batch as %s, with the array %+v, after %v", owner, r.id, facts.array, s.After)
	for i := 0; r.array != nil && i < r.array.size; i++ {
		m := w.request(fmt.Sprint(r.id, "-", i))
		m.template, m.owner, m.parent, m.faulty = "batch", owner, r, r.array.faulty[i]
	}
	w.noteCall()
}

func (w *world) membersOf(r *request) []*request {
	return slices.DeleteFunc(slices.Clone(w.requests), func(m *request) bool { return m.parent != r })
}

// callOnArray does what some client might to an array or a member.
func (w *world) callOnArray(r *request) {
	var err error
	switch w.random.IntN(4) {
	case 0:
		w.release(r)
	case 1:
		w.say("%s is moved to the front", r.id)
		_, err = w.queue.MoveToFront(w.ctx, r.id)
	default:
		w.say("%s is retried", r.id)
		_, err = w.queue.Retry(w.ctx, r.id)
	}
	if err != nil && !errors.Is(err, queue.ErrConflict) {
		panic(err)
	}
	w.noteCall()
}

// checkBatchMove checks a request's new state against those that it is tied to. It reports whether the
// request is an array, for which there is no more to check.
func (w *world) checkBatchMove(r *request, f *failure.Failure) bool {
	if r.state == queue.Waiting && slices.Contains(r.outcomes, queue.Completed) {
		w.violate("%s has completed, and waits again", r.id)
	}
	if r.ended() {
		r.outcomes = append(r.outcomes, r.state)
	}
	if r.state == queue.Starting {
		w.checkMayStart(r)
	}
	if r.state == queue.Failed && f.Reason == dependencyFailed && !slices.ContainsFunc(r.after, w.canNeverHold) {
		w.violate("%s failed as %s, though all that it comes after may still hold", r.id, f.Reason)
	}
	if r.array != nil && r.ended() {
		w.checkArrayEnd(r)
	}
	return r.array != nil
}

// outcomesOf also knows of a member that ended before its turn, and so with no event.
func (w *world) outcomesOf(r *request) []string {
	if r.parent == nil {
		return r.outcomes
	}
	outcomes := r.outcomes
	if now := w.get(r); now.Ended() {
		outcomes = append(outcomes, now.State)
	}
	if slices.Contains(r.parent.outcomes, queue.Failed) && len(r.parent.after) > 0 {
		outcomes = append(outcomes, queue.Failed)
	}
	return outcomes
}

func (w *world) canNeverHold(p predecessor) bool {
	return p.on != "ended" && slices.ContainsFunc(w.outcomesOf(p.request), func(state string) bool { return state != p.on })
}

func (w *world) checkMayStart(r *request) {
	after := r.after
	if r.parent != nil {
		after = r.parent.after
		running := slices.DeleteFunc(w.membersOf(r.parent), func(m *request) bool { return !m.admitted && m != r })
		if most := r.parent.array.maxRunning; most > 0 && len(running) > most {
			w.violate("%d members of %s are admitted, over its max_running of %d", len(running), r.parent.id, most)
		}
	}
	for _, p := range after {
		if !slices.ContainsFunc(w.outcomesOf(p.request), func(state string) bool { return p.on == "ended" || state == p.on }) {
			w.violate("%s starts before %s has %s", r.id, p.id, p.on)
		}
	}
}

func (w *world) checkArrayEnd(r *request) {
	members := w.membersOf(r)
	if slices.ContainsFunc(members, func(m *request) bool { return m.state != "" && !m.ended() }) {
		w.violate("the array %s is %s before all its members have ended", r.id, r.state)
	}
	if r.state == queue.Completed && slices.ContainsFunc(members, func(m *request) bool { return m.state != queue.Completed }) {
		w.violate("the array %s is completed, and not all its members are", r.id)
	}
}

// restsOnOthers reports whether a request has nothing to do until others have, which are checked themselves.
func (w *world) restsOnOthers(r *request, now queue.Request) bool {
	isOpen := func(other *request) bool { return !w.get(other).Ended() }
	isListed := func(m *request) bool { return m.state != "" && !m.ended() }
	awaits := func(r *request) bool {
		return r.state == queue.Waiting && slices.ContainsFunc(r.after, func(p predecessor) bool { return isOpen(p.request) })
	}
	if r.parent != nil && r.state == "" {
		return now.Ended() || !r.parent.ended()
	}
	return awaits(r) || r.array != nil && slices.ContainsFunc(w.membersOf(r), isListed)
}

// findMiscount compares each array's counts with its members, as they are listed.
func (w *world) findMiscount() string {
	for _, r := range w.requests {
		if r.array == nil {
			continue
		}
		by := map[string]int{}
		for _, m := range must(w.queue.List(w.ctx, queue.Filter{Parent: r.id}, "", 0)).Items {
			by[m.State]++
		}
		want := queue.Members{Total: r.array.size, Completed: by[queue.Completed], Failed: by[queue.Failed], Released: by[queue.Released]}
		if got := *w.get(r).Members; got != want || want.Completed+want.Failed+want.Released != want.Total {
			return fmt.Sprintf("the array %s counts %+v, and its members are %v", r.id, got, by)
		}
	}
	return ""
}
