package sim

import (
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/usherq/usher/internal/workload"
	"github.com/usherq/usher/queue"
)

// inputs are those that every template takes.
type inputs struct {
	Version int    `json:"version"`
	Fault   string `json:"fault"`
	Extra   bool   `json:"extra"`
}

func pick[T any](w *world, among []T) T { return among[w.random.IntN(len(among))] }

func (w *world) specOf(template, owner string, in inputs) queue.Spec {
	in.Version = max(in.Version, 1)
	var given map[string]json.RawMessage
	_ = json.Unmarshal(must(json.Marshal(in)), &given)
	t := w.loaded[template]
	bound := must(t.Bind(given))
	return queue.Spec{Template: t.Name, Revision: t.Revision, Pins: t.Pins, Inputs: string(bound), Shape: t.Shape(bound, owner)}
}

// noteCall has the invariants checked after a client's call, and gives the admitter its hint.
func (w *world) noteCall() {
	w.scripted = true
	for _, r := range w.replicas {
		r.cycleAt = time.Now()
	}
}

func (w *world) submit(template, owner string, in inputs) *request {
	stored, _, err := w.queue.Submit(w.ctx, queue.Submission{Spec: w.specOf(template, owner, in), Owner: owner, Priority: 50})
	if err != nil {
		panic(err)
	}
	r := w.request(stored.ID)
	r.template, r.owner, r.faulty = template, owner, in.Fault != ""
	w.say("%s submits %s as %s with %+v", owner, template, r.id, in)
	w.noteCall()
	return r
}

func (w *world) get(r *request) queue.Request { return must(w.queue.Get(w.ctx, r.id)) }

// change goes by way of a plan half of the time, as the command line does.
func (w *world) change(r *request, in inputs, replace ...string) {
	w.say("%s is changed to %+v, replacing %v", r.id, in, replace)
	options := queue.ChangeOptions{Spec: w.specOf(r.template, r.owner, in), Replace: replace}
	// Before the claim, a change takes the place of what was asked for.
	r.faulty = r.faulty || in.Fault != "" && r.state != queue.Claimed
	var err error
	if up := w.reachable(); up != nil && w.random.IntN(2) == 0 {
		if plan, previewErr := up.engine.Preview(w.ctx, w.get(r), options); previewErr == nil {
			_, _, _ = up.engine.ApplyPlan(w.ctx, w.get(r), plan.ID) // It may be refused, as when a module is away.
		}
	} else if _, _, err = w.queue.Change(w.ctx, r.id, options); err != nil && !errors.Is(err, queue.ErrEnded) {
		panic(err)
	}
	w.noteCall()
}

func (w *world) reachable() *replica {
	if i := slices.IndexFunc(w.replicas, func(r *replica) bool { return !r.Away() && !r.frozen }); i >= 0 {
		return w.replicas[i]
	}
	return nil
}

func (w *world) release(r *request) {
	w.say("%s is released", r.id)
	must(w.queue.Release(w.ctx, r.id, queue.ReleaseOptions{}))
	w.noteCall()
}

// decide gives a verdict on every open approval.
func (w *world) decide(approve func() bool) {
	open, _, err := w.queue.OpenTasks(w.ctx, 0, 100)
	if err != nil {
		panic(err)
	}
	slices.SortFunc(open, func(a, b queue.Task) int { return strings.Compare(a.Request+a.ID, b.Request+b.ID) })
	for _, task := range open {
		vote := queue.Vote{By: "someone", Groups: task.Groups, Approve: approve()}
		if _, err := w.queue.Decide(w.ctx, task.Request, task.ID, vote); err == nil {
			w.say("%s of %s in %s is approved: %t", task.Action, task.Stage, task.Request, vote.Approve)
			r := w.request(task.Request)
			r.refused = r.refused || !vote.Approve
			w.noteCall()
		}
	}
}

func always() bool { return true }

// readLogs fails if a secret shows in a request's logs.
func (w *world) readLogs(r *request) (lines []string) {
	if up := w.reachable(); up != nil {
		_ = up.engine.Logs(w.ctx, w.get(r), workload.LogOptions{Tail: 5}, func(line workload.Line) error {
			w.checkMasked(line.Text)
			lines = append(lines, line.Text)
			return nil
		})
	}
	return lines
}

func (w *world) randomInputs(template string) inputs {
	in := inputs{Version: 1 + w.random.IntN(2), Extra: w.random.IntN(3) == 0}
	if w.random.IntN(4) == 0 {
		in.Fault = pick(w, faultsOf[template])
	}
	return in
}

func (w *world) submitAtRandom() {
	template := pick(w, slices.Sorted(maps.Keys(sources)))
	in := w.randomInputs(template)
	if w.pooled && w.random.IntN(2) == 0 {
		template, in = "pooled", inputs{}
	}
	w.submit(template, pick(w, []string{"a", "b"}), in)
}

// callAtRandom does what some client might.
func (w *world) callAtRandom() {
	r := pick(w, w.requests)
	if r.array != nil || r.parent != nil {
		w.callOnArray(r)
		return
	}
	switch environment := w.get(r).Environment; w.random.IntN(12) {
	case 0:
		w.release(r)
	case 1, 2, 3, 4:
		w.change(r, w.randomInputs(r.template))
	case 5:
		w.change(r, w.randomInputs(r.template), pick(w, w.loaded[r.template].Stages).Name)
	case 6, 7, 8:
		w.decide(func() bool { return w.random.IntN(5) > 0 })
	case 9:
		w.readLogs(r)
		w.stopOrphans()
	default:
		stage := pick(w, w.loaded[r.template].Stages).Name
		// Both are refused for a request that has no environment.
		_ = w.queue.Tell(w.ctx, environment, stage, "rotate")
		_ = w.queue.Flag(w.ctx, environment, queue.Flag{Stage: stage, To: pick(w, []string{"parents", "children"})})
		w.noteCall()
	}
}
