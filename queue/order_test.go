package queue

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestOrderIsPriorityThenFairShareThenArrival(t *testing.T) {
	f := newFixture(t)
	f.ok(f.Set(f.ctx, "owner_weight", "c", "2"))
	for _, owner := range strings.Split("aaabbcccc", "") {
		f.submit(Submission{Owner: owner})
	}
	f.submit(Submission{Owner: "low", Priority: 1})
	f.submit(Submission{Owner: "high", Priority: 100})

	want := strings.Fields("high a b c c a b c c a low")
	f.equal(f.order(byOwner), want)
	for _, owner := range want {
		f.equal(f.admitNext().Owner, owner)
	}
}

func TestNewcomerBehindABacklogIsAtMostSecond(t *testing.T) {
	f := newFixture(t)
	for range 500 {
		f.submit(Submission{Owner: "bulk"})
	}
	for round := range 20 {
		newcomer := f.submit(Submission{Owner: fmt.Sprint("new", round)})
		if newcomer.Position > 2 {
			t.Fatalf("round %d: the newcomer is at %d", round, newcomer.Position)
		}
		for range 2 + round%3 {
			f.admitNext()
		}
	}
}

func TestStreamOfNewcomersDoesNotStarveABacklog(t *testing.T) {
	f := newFixture(t)
	var last Request
	for range 4 {
		last = f.submit(Submission{Owner: "bulk"})
	}
	for i := 0; f.get(last.ID).State == Waiting; i++ {
		if i == 60 {
			t.Fatalf("the backlog's last request is still at %d", f.get(last.ID).Position)
		}
		f.submit(Submission{Owner: fmt.Sprint("new", i)})
		f.admitNext()
	}
}

func TestOperatorMovesRequests(t *testing.T) {
	f := newFixture(t)
	a, b, c := f.submit(Submission{}).ID, f.submit(Submission{}).ID, f.submit(Submission{Priority: 1}).ID
	f.ok(second(f.SetPriority(f.ctx, b, 90)))
	f.equal(f.order(byID), []string{b, a, c})
	f.ok(second(f.MoveToFront(f.ctx, c)))
	f.equal(f.order(byID), []string{c, b, a})
	f.equal(f.admitNext().ID, c)
	f.refused(second(f.MoveToFront(f.ctx, c)), ErrConflict)
	f.refused(second(f.SetPriority(f.ctx, a, 101)), ErrInvalid)
}

func TestOwnerAtTheLimitIsSkippedUntilOneEnds(t *testing.T) {
	f := newFixture(t)
	f.ok(f.Set(f.ctx, "owner_live", "", "1"))
	live, lease := f.start(Submission{})
	next := f.submit(Submission{})
	f.equal(next.Reason, "owner is at 1 of 1")
	other := f.submit(Submission{Owner: "bob", Priority: 1})
	f.equal(f.admitNext().ID, other.ID)
	f.equal(len(f.heads()), 0)

	f.release(live)
	f.equal(len(f.heads()), 0)
	f.ok(lease.Finish(f.ctx))
	f.equal(f.admitNext().ID, next.ID)

	third := f.submit(Submission{})
	f.equal(len(f.heads()), 0)
	f.ok(f.Set(f.ctx, "owner_live", "ann", "2"))
	f.equal(f.admitNext().ID, third.ID)
}

func TestAdmitRechecksEveryRule(t *testing.T) {
	f := newFixture(t)
	f.start(Submission{Owner: "bob"})
	id := f.submit(Submission{}).ID
	head := f.heads()[0]
	for _, rule := range [][3]string{{"paused", "", "true"}, {"paused", "lab", "true"}, {"template_live", "lab", "1"}, {"max_starting", "", "1"}} {
		f.ok(f.Set(f.ctx, rule[0], rule[1], rule[2]))
		f.refused(second(f.admission.Admit(f.ctx, head, nil)), ErrLimit)
		f.ok(f.Set(f.ctx, rule[0], rule[1], ""))
	}
	f.refused(second((&Admission{q: f.Queue, token: "deposed"}).Admit(f.ctx, head, nil)), ErrLeaseLost)
	_, _, err := f.Change(f.ctx, id, ChangeOptions{Spec: spec("large")})
	f.ok(err)
	f.refused(second(f.admission.Admit(f.ctx, head, nil)), ErrStale)
	f.equal(f.admitNext().Shape, "large")
}

func TestWaitingLimitsRefuseARequest(t *testing.T) {
	f := newFixture(t)
	f.submit(Submission{})
	for _, name := range []string{"max_waiting", "owner_waiting", "template_waiting"} {
		f.ok(f.Set(f.ctx, name, "", "1"))
		_, _, err := f.Submit(f.ctx, Submission{Spec: spec("small"), Owner: "ann"})
		f.refused(err, ErrLimit)
		f.ok(f.Set(f.ctx, name, "", ""))
	}
	f.refused(f.Set(f.ctx, "pass_for", "", "soon"), ErrInvalid)
	f.refused(f.Set(f.ctx, "strict", "ann", "true"), ErrInvalid)
	f.refused(f.Set(f.ctx, "speed", "", "1"), ErrInvalid)
}

func TestNotesAndEstimatesReachTheRequests(t *testing.T) {
	f := newFixture(t)
	first, _, third := f.submit(Submission{}), f.submit(Submission{}), f.submit(Submission{})
	if first.ETA != nil {
		t.Fatalf("an estimate of %s has no basis", first.ETA)
	}
	soon := time.Now().Add(time.Hour)
	f.ok(f.admission.Annotate(f.ctx, map[string]Note{"small": {Reason: "needs 512 MB", Memo: "m"}}))
	f.ok(f.admission.Estimate(f.ctx, Estimates{At: map[string]time.Time{first.ID: soon}, Position: 1, Last: soon, Pace: time.Hour}))
	f.equal(f.get(third.ID).Reason, "needs 512 MB")
	f.equal(f.get(first.ID).ETA.Round(time.Hour), time.Hour)
	f.equal(f.get(third.ID).ETA.Round(time.Hour), 3*time.Hour)
}

func TestPagesCoverEveryMatchOnce(t *testing.T) {
	f := newFixture(t)
	var all []Request
	for i := range 2100 { // more than one call may scan
		s := Submission{Owner: fmt.Sprint("o", i), Labels: map[string]string{"third": fmt.Sprint(i % 3)}}
		if i%7 == 0 {
			s.Owner = "ann"
		}
		all = append(all, f.submit(s))
	}
	f.release(all[7].ID)
	all[7].State = Released

	for _, filter := range []Filter{
		{}, {State: Waiting}, {State: Released}, {Owner: "ann"}, {Owner: "ann", State: Waiting},
		{Template: "lab", State: Waiting}, {Labels: map[string]string{"third": "1"}}, {Template: "none"},
	} {
		var want, got []string
		for _, r := range all {
			if filter.matches(&Event{Owner: r.Owner, Template: r.Template, Labels: r.Labels}) && (filter.State == "" || filter.State == r.State) {
				want = append(want, r.ID)
			}
		}
		for cursor, position := "", 0; ; {
			page, err := f.List(f.ctx, filter, cursor, 250)
			f.ok(err)
			if page.Total < len(want) || (page.Exact && page.Total != len(want)) {
				t.Fatalf("%+v: the total is %d of %d", filter, page.Total, len(want))
			}
			for _, r := range page.Items {
				if filter.State == Waiting && r.Position <= position {
					t.Fatalf("%+v: position %d follows %d", filter, r.Position, position)
				}
				got, position = append(got, r.ID), r.Position
			}
			if cursor = page.Next; cursor == "" {
				break
			}
		}
		if filter.State == Waiting {
			slices.Sort(got)
			slices.Sort(want)
		} else {
			slices.Reverse(want)
		}
		f.equal(got, want)
	}
	f.refused(second(f.List(f.ctx, Filter{}, "nonsense", 1)), ErrInvalid)
}

func TestChangeOfTemplateObeysThatTemplatesRules(t *testing.T) {
	f := newFixture(t)
	gpu := ChangeOptions{Spec: Spec{Template: "gpu", Revision: 1, Pins: "gpu:1", Inputs: "{}", Shape: "gpu"}}
	f.start(Submission{Spec: gpu.Spec})
	id, _ := f.start(Submission{})
	for name, value := range map[string]string{"template_live": "1", "paused": "true"} {
		f.ok(f.Set(f.ctx, name, "gpu", value))
		_, _, err := f.Change(f.ctx, id, gpu)
		f.refused(err, ErrLimit)
		f.ok(f.Set(f.ctx, name, "gpu", ""))
	}
	_, _, err := f.Change(f.ctx, id, gpu)
	f.ok(err)
}
