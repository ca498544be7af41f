package admit

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/jobs"
	"github.com/usherq/usher/queue"
)

func wantAdmitted(t *testing.T, s *scene, request string) decision {
	t.Helper()
	d := s.decide()
	if d.admitted() != request {
		t.Fatalf("admitted %q, want %q; notes: %+v", d.admitted(), request, d.notes)
	}
	return d
}

func wantReason(t *testing.T, s *scene, shape int, part string) {
	t.Helper()
	if got := s.shapes[shape].note.Reason; !strings.Contains(got, part) {
		t.Errorf("the reason is %q, want %q in it", got, part)
	}
}

func wantEvicted(t *testing.T, d decision, want ...string) {
	t.Helper()
	if got := slices.Sorted(slices.Values(d.evicted())); !slices.Equal(got, want) {
		t.Errorf("evicted %v, want %v", got, want)
	}
}

func TestRoomIsCountedNodeByNode(t *testing.T) {
	s := newScene(1000, 1000)
	s.foreign("n1", 700)
	s.claimed("a", "n2", 750)
	s.waiting("b", staged(512))
	wantAdmitted(t, s, "")
	wantReason(t, s, 0, "needs 512 MB; the largest free slot is 300 MB")
}

func TestStagesStillToComeAreCounted(t *testing.T) {
	s := newScene(1000)
	s.building("a", staged(200, 200), "n1")
	s.building("b", staged(200, 200))
	s.waiting("c", staged(200, 200))
	wantAdmitted(t, s, "")
	s.waiting("d", staged(200))
	wantAdmitted(t, s, "d")
}

func TestPassingEndsAfterTheStatedTime(t *testing.T) {
	s := newScene(1000)
	s.claimed("a", "n1", 500)
	s.waiting("large", staged(800))
	s.waiting("small", staged(100))
	s.clock = s.clock.Add(time.Hour) // waiting is not being passed
	wantAdmitted(t, s, "small")
	s.clock = s.clock.Add(59 * time.Second)
	wantAdmitted(t, s, "small")
	s.clock = s.clock.Add(time.Second)
	wantAdmitted(t, s, "")
	wantReason(t, s, 0, "room is being kept for it")
	wantReason(t, s, 1, "kept for an earlier request")
}

func TestRequestPassedDeepInItsLaneGetsNoNewClockAtTheHead(t *testing.T) {
	s := newScene(1000)
	s.claimed("a", "n1", 500)
	s.waiting("large", staged(800))
	s.waiting("small", staged(100)).heads[0].order = 10
	wantAdmitted(t, s, "small")
	s.clock, s.shapes[1].heads[0].order = s.clock.Add(time.Minute), 20

	s.shapes[0].heads[0].order = 9
	wantAdmitted(t, s, "")
	s.shapes[0].heads[0].order = 11 // this one has not been passed
	wantAdmitted(t, s, "small")
}

func TestRoomIsKeptOnTheNodeThatFreesFirstAndOthersAreSteeredAway(t *testing.T) {
	s := newScene(1000, 1000)
	s.passFor = 0
	s.claimed("a", "n1", 500).ends = epoch.Add(time.Hour)
	s.claimed("b", "n2", 600).ends = epoch.Add(time.Minute)
	s.waiting("large", staged(900))
	s.waiting("small", staged(200))
	if d := wantAdmitted(t, s, "small"); !slices.Equal(d.admit.needs.avoid, []string{"n2"}) {
		t.Errorf("it avoids %v, want n2", d.admit.needs.avoid)
	}
}

func TestKeepingAPortLeavesMemoryToOthers(t *testing.T) {
	s := newScene(1000)
	s.passFor = 0
	s.claimed("a", "n1", 100)
	s.cluster.Holdings[0].Ports = []int{80}
	s.waiting("web", staged(100)).size.needs.stages[0].groups[0].Ports = []int{80}
	s.waiting("other", staged(800))
	wantAdmitted(t, s, "other")
	wantReason(t, s, 0, "static port 80")
}

func TestNoRoomIsKeptWhereOtherWorkIsInTheWay(t *testing.T) {
	s := newScene(1000)
	s.passFor = 0
	s.foreign("n1", 500)
	s.waiting("large", staged(800))
	s.waiting("small", staged(100))
	s.clock = s.clock.Add(time.Hour)
	if d := wantAdmitted(t, s, "small"); len(d.fail) > 0 {
		t.Errorf("failed %+v", d.fail)
	}
	wantReason(t, s, 0, "Usher did not start")
}

func TestRoomThatIsBeingFreedGoesToTheFirstInLine(t *testing.T) {
	s := newScene(1000)
	s.claimed("a", "n1", 500).stopping = true
	s.waiting("large", staged(800))
	s.waiting("small", staged(300))
	wantAdmitted(t, s, "")
}

func TestStrictOrderLetsOnlyTheHopelessBePassed(t *testing.T) {
	s := newScene(1000)
	s.strict = true
	s.claimed("a", "n1", 500)
	s.waiting("huge", staged(2000))
	s.waiting("large", staged(800))
	s.waiting("small", staged(100))
	wantAdmitted(t, s, "")
	wantReason(t, s, 2, "strict")
	s.shapes = slices.Delete(s.shapes, 1, 2)
	wantAdmitted(t, s, "small")
}

func TestHopelessRequestSaysWhyHoldsNobodyUpAndFailsInTime(t *testing.T) {
	for name, tc := range map[string]struct {
		change func(*jobs.Demand)
		reason string
		says   string
	}{
		"too large": {func(d *jobs.Demand) { d.MemoryMB = 2000 }, failure.NoRoom, "needs 2000 MB and the largest has 1000 MB"},
		"too many":  {func(d *jobs.Demand) { d.Count = 11 }, failure.NoRoom, "could never hold all of it"},
		"cores":     {func(d *jobs.Demand) { d.Cores = 5 }, failure.NoRoom, "needs 10000 MHz"},
		"no GPU":    {func(d *jobs.Demand) { d.Devices = map[string]int{"gpu": 1} }, failure.NoMatchingNode, `missing device "gpu" (1 node)`},
		"distinct":  {func(d *jobs.Demand) { d.Count, d.DistinctHosts = 2, true }, failure.NoMatchingNode, "distinct_hosts"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(1000)
			s.passFor = 0
			tc.change(&s.waiting("never", staged(100)).size.needs.stages[0].groups[0])
			s.waiting("all", staged(1000))
			wantAdmitted(t, s, "all")
			wantReason(t, s, 0, tc.says)
			s.clock = s.clock.Add(10*time.Minute - time.Second)
			if d := s.decide(); len(d.fail) > 0 {
				t.Fatalf("failed early: %+v", d.fail)
			}
			s.clock = s.clock.Add(time.Second)
			d := s.decide()
			if len(d.fail) != 1 || d.fail[0].failure.Reason != tc.reason || d.fail[0].failure.Class != failure.Permanent {
				t.Errorf("failures: %+v, want one that is permanent, for %s", d.fail, tc.reason)
			}
		})
	}
}

func TestTemplateSetsWhenAHopelessRequestFails(t *testing.T) {
	s := newScene(1000)
	s.waiting("rule", staged(2000)).size.rules = map[string]failure.Rule{failure.NoRoom: {Class: failure.Permanent}}
	s.waiting("timeout", staged(2000)).size.placeTimeout = time.Second
	if d := s.decide(); len(d.fail) != 1 || d.fail[0].request != "rule" {
		t.Errorf("at once: %+v", d.fail)
	}
	s.clock = s.clock.Add(time.Second)
	if d := s.decide(); len(d.fail) != 2 {
		t.Errorf("after the place_timeout: %+v", d.fail)
	}
}

func TestHopelessClockStopsWhenANodeCouldHoldIt(t *testing.T) {
	s := newScene(1000)
	s.waiting("large", staged(2000))
	s.decide()
	s.cluster.Nodes = testNodes(1000, 2000)
	s.foreign("n2", 100)
	s.decide()
	s.cluster.Nodes, s.clock = testNodes(1000), s.clock.Add(time.Hour)
	if d := s.decide(); len(d.fail) > 0 {
		t.Errorf("failed on the old clock: %+v", d.fail)
	}
}

func TestPlansThatRefuseOrAskHoldNobodyUp(t *testing.T) {
	s := newScene(1000)
	s.waiting("invalid", footprint{}).size.failure = failure.New(failure.InvalidJob, "no")
	s.waiting("later", footprint{}).size.failure = failure.New(failure.ModuleAway, "not now")
	s.waiting("asks", staged(1000)).size.tasks = []queue.Task{{Key: "ok"}}
	s.waiting("slow", footprint{}).size.known = false
	s.waiting("paused", staged(1000)).barred = true
	s.waiting("plain", staged(1000))
	d := wantAdmitted(t, s, "plain")
	if len(d.fail) != 1 || d.fail[0].request != "invalid" || len(d.ask) != 1 || d.ask[0].request != "asks" {
		t.Errorf("failed %+v and asked for %+v", d.fail, d.ask)
	}
	wantReason(t, s, 1, "not now")
}

func TestRequestIsNotPassedWhileItIsBeingSized(t *testing.T) {
	s := newScene(1000)
	s.waiting("first", footprint{}).size = size{awaited: true}
	s.waiting("second", staged(100))
	if d := wantAdmitted(t, s, ""); !d.soon {
		t.Error("no further cycle was asked for")
	}
}

func TestShapeThatNomadCannotPlaceIsNotSentAgain(t *testing.T) {
	s := newScene(1000)
	e := s.building("a", staged(900))
	e.shape, e.pending = "odd", failure.NoMatchingNode
	s.waiting("odd", staged(900))
	s.waiting("other", staged(1000))
	wantAdmitted(t, s, "other")
	wantReason(t, s, 0, "request a")
}

func TestFreedRoomGoesToTheEnvironmentThatWaitedForIt(t *testing.T) {
	s := newScene(1000)
	s.building("a", staged(300, 600), "n1").pending = failure.NoRoom
	s.waiting("b", staged(200))
	wantAdmitted(t, s, "")
	s.foreign("n1", 400)
	wantAdmitted(t, s, "b")
}

func TestYoungestHalfBuiltEnvironmentGivesWay(t *testing.T) {
	s := newScene(1000)
	for _, name := range []string{"a", "b", "c"} {
		s.building(name, staged(300, 300), "n1").pending = failure.NoRoom
	}
	wantEvicted(t, s.decide(), "c")

	s.environments[2].stopping = true
	s.waiting("d", staged(100))
	wantEvicted(t, wantAdmitted(t, s, ""))
}

func TestStalledEnvironmentReturnsToTheListUnlessItIsInItsOwnWay(t *testing.T) {
	s := newScene(1000)
	s.claimed("a", "n1", 500)
	s.building("b", staged(300, 300), "n1").pending = failure.NoRoom
	wantEvicted(t, s.decide())
	s.clock = s.clock.Add(time.Minute)
	wantEvicted(t, s.decide(), "b")

	s = newScene(1000, 500)
	s.building("b", staged(300, 900), "n1").pending = failure.NoRoom
	s.clock = s.clock.Add(time.Hour)
	wantEvicted(t, s.decide())
}

func TestOnlyAHandfulOfBlockedJobsStayInNomad(t *testing.T) {
	s := newScene(1000)
	for _, name := range []string{"a", "b", "c", "d", "e", "f"} {
		s.building(name, staged(10)).pending = failure.NoMatchingNode
	}
	s.building("half built", staged(10, 10), "n1").pending = failure.NoMatchingNode
	wantEvicted(t, s.decide(), "e", "f")
}
