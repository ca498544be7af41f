package course

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/queue"
)

var (
	start   = Time{Now: time.Unix(2_000, 0), Clock: time.Unix(1_000, 0)}
	old     = queue.Spec{Template: "lab", Revision: 1, Pins: "lab:1", Inputs: "{}"}
	wanted  = queue.Spec{Template: "lab", Revision: 2, Pins: "lab:2", Inputs: "{}"}
	another = queue.Spec{Template: "lab", Revision: 3, Pins: "lab:3", Inputs: "{}"}
	ours    = queue.Change{ID: "ours", Spec: wanted}
	theirs  = queue.Change{ID: "theirs", Spec: another}
	crash   = &failure.Failure{Stage: "web", Detail: "it exits"}
)

func after(d time.Duration) Time { return Time{start.Now.Add(d), start.Clock.Add(d)} }

func claimed(edits ...func(*queue.Request)) *queue.Request {
	r := &queue.Request{ID: "r", Spec: old, State: queue.Claimed, Environment: "e"}
	for _, edit := range edits {
		edit(r)
	}
	return r
}

// inBatch returns a course whose first batch has n claimed requests.
func inBatch(n, maxRollbacks int) (*Course, []Item) {
	c := New(Rules{BatchSize: n, MaxRollbacks: maxRollbacks, Timeout: time.Minute})
	items := make([]Item, n)
	for i := range items {
		items[i] = c.Add(claimed(func(r *queue.Request) { r.ID = fmt.Sprint("r", i) }))
	}
	c.BeginBatch(items, start)
	return &c, items
}

func report(state string) []queue.ChangeReport {
	return []queue.ChangeReport{{ID: ours.ID, State: state}}
}

// stand describes an item, and whether it is waited for.
func stand(c *Course, item Item) string {
	return strings.TrimSpace(fmt.Sprint(item.State, map[bool]string{true: " in batch"}[slices.Contains(c.Batch, item.Request)], " ", item.Detail))
}

func wantPrefix(t *testing.T, name, got, want string) {
	t.Helper()
	if !strings.HasPrefix(got, want) {
		t.Errorf("%s: got %q, want %q", name, got, want)
	}
}

func TestRequestsThatRunComeBeforeThoseThatProveNothing(t *testing.T) {
	c := New(Rules{})
	waiting := c.Add(&queue.Request{State: queue.Waiting})
	starting := c.Add(claimed(func(r *queue.Request) { r.State = queue.Starting }))
	busy := c.Add(claimed(func(r *queue.Request) { r.Changing = &theirs }))
	first, second := c.Add(claimed()), c.Add(claimed())
	if order := []string{first.Order, second.Order, starting.Order, busy.Order, waiting.Order}; !slices.IsSorted(order) || c.Total() != 5 {
		t.Errorf("the order is %v, of %d", order, c.Total())
	}
}

func TestWhoIsSentAChange(t *testing.T) {
	for name, k := range map[string]struct {
		sight Sight
		late  bool
		want  string
	}{
		"claimed":            {Sight{Request: claimed()}, false, "send"},
		"starting":           {Sight{Request: claimed(func(r *queue.Request) { r.State = queue.Starting })}, false, "send"},
		"a waiting batch":    {Sight{claimed(func(r *queue.Request) { r.State, r.Environment = queue.Waiting, "" }), true}, false, "send"},
		"starting over":      {Sight{Request: claimed(func(r *queue.Request) { r.State, r.Outcome = queue.Stopping, queue.Waiting })}, false, "send"},
		"a started batch":    {Sight{claimed(func(r *queue.Request) { r.State = queue.Starting }), true}, false, "skipped its batch has started"},
		"its migration runs": {Sight{Request: claimed(func(r *queue.Request) { r.State, r.Running = queue.Starting, true })}, false, "send"},
		"forgotten":          {Sight{}, false, "skipped the request has ended"},
		"ending":             {Sight{Request: claimed(func(r *queue.Request) { r.State, r.Outcome = queue.Stopping, queue.Released })}, false, "skipped the request has ended"},
		"an array":           {Sight{Request: claimed(func(r *queue.Request) { r.Members = &queue.Members{} })}, false, "skipped an array"},
		"a member":           {Sight{Request: claimed(func(r *queue.Request) { r.Parent = "a" })}, false, "skipped an array"},
		"moved by others":    {Sight{Request: claimed(func(r *queue.Request) { r.Spec = another })}, false, "skipped it has been moved to lab:3"},
		"other inputs":       {Sight{Request: claimed(func(r *queue.Request) { r.Inputs = `{"a":1}` })}, false, "send"},
		"changing":           {Sight{Request: claimed(func(r *queue.Request) { r.Changing = &theirs })}, false, "pending in batch"},
		"with one queued":    {Sight{Request: claimed(func(r *queue.Request) { r.Queued = &theirs })}, false, "pending in batch"},
		"changing, late":     {Sight{Request: claimed(func(r *queue.Request) { r.Changing = &theirs })}, true, "refused another change was still under way"},
	} {
		c, items := inBatch(1, 1)
		got := "send"
		if !c.Consider(&items[0], k.sight, after(map[bool]time.Duration{true: time.Minute}[k.late])) {
			got = stand(c, items[0])
		}
		if wantPrefix(t, name, got, k.want); c.State != Running {
			t.Errorf("%s: the rollout is %s", name, c.State)
		}
	}
}

func TestAChangeUnderWayAtTheSelectionDoesNotExemptItsRequest(t *testing.T) {
	c := New(Rules{BatchSize: 1})
	item := c.Add(claimed(func(r *queue.Request) { r.Changing = &theirs }))
	c.BeginBatch([]Item{item}, start)
	if !c.Consider(&item, Sight{Request: claimed(func(r *queue.Request) { r.Spec = another })}, start) {
		t.Errorf("it is %s", stand(&c, item))
	}
}

func TestWhatComesOfAChange(t *testing.T) {
	released := claimed(func(r *queue.Request) { r.State = queue.Released })
	failed := claimed(func(r *queue.Request) { r.State = queue.Failed })
	applying := claimed(func(r *queue.Request) { r.Changing, r.Reason = &ours, "waiting for the approval of dba" })
	for name, k := range map[string]struct {
		request *queue.Request
		reports []queue.ChangeReport
		late    bool
		want    string
		stops   bool
	}{
		"applied":           {claimed(), report(queue.ChangeApplied), false, "moved", false},
		"applied, and gone": {nil, report(queue.ChangeApplied), false, "moved", false},
		"rolled back":       {claimed(), report(queue.ChangeRolledBack), false, "rolled_back", true},
		"without room":      {claimed(), report(queue.ChangeFailed), false, "failed", true},
		"superseded":        {claimed(), report(queue.ChangeSuperseded), false, "skipped another change", false},
		"released":          {released, report(queue.ChangeFailed), false, "skipped the request has ended", false},
		"released on its way back": {released, []queue.ChangeReport{{ID: ours.ID, State: queue.ChangeFailed, Detail: "the request ended", Failure: crash}},
			false, `failed the request ended, after stage "web": it exits`, true},
		"fatal":                {failed, report(queue.ChangeFailed), false, "failed", true},
		"another's report":     {applying, []queue.ChangeReport{{ID: "earlier", State: queue.ChangeRolledBack}}, false, "changing in batch", false},
		"unreported":           {claimed(func(r *queue.Request) { r.Change = &report(queue.ChangeRolledBack)[0] }), nil, true, "rolled_back", true},
		"unreported, and over": {claimed(func(r *queue.Request) { r.Spec = wanted }), nil, true, "moved", false},
		"unreported, and lost": {claimed(), nil, true, "skipped another change", false},
		"slow":                 {applying, nil, true, "overdue not done after 1m0s: waiting for the approval of dba", true},
		"never begun":          {claimed(func(r *queue.Request) { r.State, r.Queued = queue.Pending, &ours }), nil, true, "overdue not done after 1m0s: its change is queued while it is pending", false},
	} {
		c, items := inBatch(1, 1)
		c.Send(&items[0], ours, start)
		c.Follow(&items[0], k.request, k.reports, after(map[bool]time.Duration{true: time.Minute}[k.late]))
		if wantPrefix(t, name, stand(c, items[0]), k.want); (c.State == Stopped) != k.stops || c.Total() != 1 || c.Counts[items[0].State] != 1 {
			t.Errorf("%s: the rollout is %+v", name, c)
		}
	}
}

func TestItStopsAtItsLimitAndIsAllowedAsManyAgain(t *testing.T) {
	c, items := inBatch(4, 2)
	for i := range 3 {
		c.Send(&items[i], ours, start)
	}
	for i, want := range []State{Running, Stopped} {
		if c.Follow(&items[i], claimed(), report(queue.ChangeRolledBack), start); c.State != want {
			t.Fatalf("after %d rollbacks it is %s", i+1, c.State)
		}
	}
	if c.Consider(&items[3], Sight{Request: claimed()}, start) || stand(c, items[3]) != "pending" || !strings.Contains(c.Reason, "r1") {
		t.Errorf("stopped for %q, it has %s", c.Reason, stand(c, items[3]))
	}
	if err := c.Resume(); err != nil || c.WantsBatch() {
		t.Fatalf("resumed with a change under way, it is %+v: %v", c, err)
	}
	if c.Follow(&items[2], claimed(), report(queue.ChangeRolledBack), start); !c.WantsBatch() || c.Reason != "" {
		t.Errorf("after one more it is %+v", c)
	}
}

func TestAnOverdueChangeIsCountedOnceAndItsEndIsStillNoted(t *testing.T) {
	for state, want := range map[string]ItemState{queue.ChangeApplied: Moved, queue.ChangeRolledBack: RolledBack} {
		c, items := inBatch(1, 2)
		c.Send(&items[0], ours, start)
		c.Follow(&items[0], claimed(func(r *queue.Request) { r.Changing = &ours }), nil, after(time.Minute))
		c.Follow(&items[0], claimed(), report(state), after(time.Hour))
		if items[0].State != want || c.Rollbacks != 1 || c.State != Running {
			t.Errorf("it is %s, and the rollout %+v", items[0].State, c)
		}
	}
}

func TestWhoIsSentBack(t *testing.T) {
	moved := func(edit func(*queue.Request)) *queue.Request {
		return claimed(func(r *queue.Request) { r.Spec = wanted }, edit)
	}
	for name, k := range map[string]struct {
		overdue bool
		request *queue.Request
		want    string
	}{
		"as it was left":     {false, moved(func(*queue.Request) {}), "send"},
		"only replaced":      {false, moved(func(r *queue.Request) { r.Changes = 7 }), "send"},
		"with other inputs":  {false, moved(func(r *queue.Request) { r.Inputs = `{"a":1}` }), "skipped it has been changed since"},
		"moved on":           {false, moved(func(r *queue.Request) { r.Spec = another }), "skipped it has been changed since"},
		"being changed":      {false, moved(func(r *queue.Request) { r.Changing = &theirs }), "moved in batch"},
		"still queued":       {true, claimed(func(r *queue.Request) { r.Queued = &ours }), "send"},
		"still applying":     {true, claimed(func(r *queue.Request) { r.Changing = &ours }), "send"},
		"with one behind it": {true, claimed(func(r *queue.Request) { r.Changing, r.Queued = &ours, &theirs }), "overdue in batch"},
	} {
		c, items := inBatch(1, 5)
		c.Send(&items[0], ours, start)
		if k.overdue {
			c.Follow(&items[0], k.request, nil, after(time.Minute))
		} else {
			c.Follow(&items[0], claimed(), report(queue.ChangeApplied), start)
		}
		c.Undo()
		c.BeginBatch(items, after(time.Hour))
		got := "send"
		if !c.Consider(&items[0], Sight{Request: k.request}, after(time.Hour)) {
			got = stand(c, items[0])
		}
		wantPrefix(t, name, strings.Replace(got, " not done", "", 1), k.want)
	}
}

func TestAnUndoLetsTheBatchEndAndIsStoppedOnlyByItsOwnRollbacks(t *testing.T) {
	c, items := inBatch(3, 1)
	c.Send(&items[0], ours, start)
	c.Send(&items[1], ours, start)
	c.Undo()
	if c.Consider(&items[2], Sight{Request: claimed()}, start) || c.WantsBatch() {
		t.Fatalf("it goes on forward: %+v", c)
	}
	c.Follow(&items[0], claimed(), report(queue.ChangeRolledBack), start)
	if c.Follow(&items[1], claimed(), report(queue.ChangeApplied), start); c.State != Undoing || !c.WantsBatch() {
		t.Fatalf("it is %+v", c)
	}
	c.BeginBatch(items[1:2], start)
	c.Send(&items[1], ours, start)
	if c.Follow(&items[1], claimed(), report(queue.ChangeRolledBack), start); c.State != Stopped || items[1].State != NotReverted {
		t.Fatalf("it is %+v", c)
	}
	_ = c.Resume()
	if c.BeginBatch(nil, start); c.State != Undone || c.Resume() == nil {
		t.Errorf("it is %+v", c)
	}
}

func TestItIsDueOnlyWhenThereMayBeSomethingToDo(t *testing.T) {
	c, items := inBatch(1, 1)
	wantDue := func(when string, held bool, at Time, want time.Duration) {
		t.Helper()
		if got := c.Due(held, at).Sub(at.Now); got != want {
			t.Errorf("%s it is due in %s, want %s", when, got, want)
		}
	}
	wantDue("with a request held", true, start, lookAgain)
	c.Send(&items[0], ours, after(30*time.Second))
	wantDue("with a change sent late", false, after(30*time.Second), time.Minute)
	wantDue("after an outage", false, Time{start.Now.Add(time.Hour), start.Clock.Add(time.Minute)}, 30*time.Second)
	if c.Pause("ana", start.Now); c.Expired(start.Now.Add(Keep)) {
		t.Error("it is forgotten with a change under way")
	}
	c.Follow(&items[0], claimed(), report(queue.ChangeApplied), start)
	wantDue("paused", false, start, Keep)
	if c.Expired(start.Now.Add(Keep-time.Second)) || !c.Expired(start.Now.Add(Keep)) {
		t.Error("it is not kept for just as long as it says")
	}
	_ = c.Resume()
	wantDue("resumed", false, start, 0)
}
