package cycle

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/internal/admit/capacity"
	"github.com/usherq/usher/internal/admit/capacity/capacitytest"
	"github.com/usherq/usher/jobs"
	"github.com/usherq/usher/queue"
)

func wantAdmitted(t *testing.T, s *scene, request string) Decision {
	t.Helper()
	d := s.decide()
	if d.admitted() != request {
		t.Fatalf("admitted %q, want %q; notes: %+v", d.admitted(), request, d.Notes)
	}
	return d
}

func wantReason(t *testing.T, s *scene, shape int, part string) {
	t.Helper()
	if got := s.Shapes[shape].Note.Reason; !strings.Contains(got, part) {
		t.Errorf("the reason is %q, want %q in it", got, part)
	}
}

func wantEvicted(t *testing.T, d Decision, want ...string) {
	t.Helper()
	if got := slices.Sorted(slices.Values(d.evicted())); !slices.Equal(got, want) {
		t.Errorf("evicted %v, want %v", got, want)
	}
}

func TestRoomIsCountedNodeByNode(t *testing.T) {
	s := newScene(1000, 1000)
	s.Foreign("n1", 700)
	s.Claimed("a", "n2", 750)
	s.waiting("b", capacitytest.Staged(512))
	wantAdmitted(t, s, "")
	wantReason(t, s, 0, "needs 512 MB; the largest free slot is 300 MB")
}

func TestStagesStillToComeAreCounted(t *testing.T) {
	s := newScene(1000)
	s.Building("a", capacitytest.Staged(200, 200), "n1")
	s.Building("b", capacitytest.Staged(200, 200))
	s.waiting("c", capacitytest.Staged(200, 200))
	wantAdmitted(t, s, "")
	s.waiting("d", capacitytest.Staged(200))
	wantAdmitted(t, s, "d")
}

func TestPassingEndsAfterTheStatedTime(t *testing.T) {
	s := newScene(1000)
	s.Claimed("a", "n1", 500)
	s.waiting("large", capacitytest.Staged(800))
	s.waiting("small", capacitytest.Staged(100))
	s.Clock = s.Clock.Add(time.Hour) // waiting is not being passed
	wantAdmitted(t, s, "small")
	s.Clock = s.Clock.Add(59 * time.Second)
	wantAdmitted(t, s, "small")
	s.Clock = s.Clock.Add(time.Second)
	wantAdmitted(t, s, "")
	wantReason(t, s, 0, "room is being kept for it")
	wantReason(t, s, 1, "kept for an earlier request")
}

func TestRequestPassedDeepInItsLaneGetsNoNewClockAtTheHead(t *testing.T) {
	s := newScene(1000)
	s.Claimed("a", "n1", 500)
	s.waiting("large", capacitytest.Staged(800))
	s.waiting("small", capacitytest.Staged(100)).Heads[0].Order = 10
	wantAdmitted(t, s, "small")
	s.Clock, s.Shapes[1].Heads[0].Order = s.Clock.Add(time.Minute), 20

	s.Shapes[0].Heads[0].Order = 9
	wantAdmitted(t, s, "")
	s.Shapes[0].Heads[0].Order = 11 // this one has not been passed
	wantAdmitted(t, s, "small")
}

func TestRoomIsKeptOnTheNodeThatFreesFirstAndOthersAreSteeredAway(t *testing.T) {
	s := newScene(1000, 1000)
	s.PassFor = 0
	s.Claimed("a", "n1", 500).Ends = capacitytest.Epoch.Add(time.Hour)
	s.Claimed("b", "n2", 600).Ends = capacitytest.Epoch.Add(time.Minute)
	s.waiting("large", capacitytest.Staged(900))
	s.waiting("small", capacitytest.Staged(200))
	if d := wantAdmitted(t, s, "small"); !slices.Equal(d.Admissions[0].Needs.Avoid, []string{"n2"}) {
		t.Errorf("it avoids %v, want n2", d.Admissions[0].Needs.Avoid)
	}
}

func TestKeepingAPortLeavesMemoryToOthers(t *testing.T) {
	s := newScene(1000)
	s.PassFor = 0
	s.Claimed("a", "n1", 100)
	s.Cluster.Holdings[0].Ports = []int{80}
	s.waiting("web", capacitytest.Staged(100)).Size.Needs.Stages[0].Groups[0].Ports = []int{80}
	s.waiting("other", capacitytest.Staged(800))
	wantAdmitted(t, s, "other")
	wantReason(t, s, 0, "static port 80")
}

func TestNoRoomIsKeptWhereOtherWorkIsInTheWay(t *testing.T) {
	s := newScene(1000)
	s.PassFor = 0
	s.Foreign("n1", 500)
	s.waiting("large", capacitytest.Staged(800))
	s.waiting("small", capacitytest.Staged(100))
	s.Clock = s.Clock.Add(time.Hour)
	if d := wantAdmitted(t, s, "small"); len(d.Fail) > 0 {
		t.Errorf("failed %+v", d.Fail)
	}
	wantReason(t, s, 0, "Usher did not start")
}

func TestRoomThatIsBeingFreedGoesToTheFirstInLine(t *testing.T) {
	s := newScene(1000)
	s.Claimed("a", "n1", 500).Stopping = true
	s.waiting("large", capacitytest.Staged(800))
	s.waiting("small", capacitytest.Staged(300))
	wantAdmitted(t, s, "")
}

func TestStrictOrderLetsOnlyTheHopelessBePassed(t *testing.T) {
	s := newScene(1000)
	s.Strict = true
	s.Claimed("a", "n1", 500)
	s.waiting("huge", capacitytest.Staged(2000))
	s.waiting("large", capacitytest.Staged(800))
	s.waiting("small", capacitytest.Staged(100))
	wantAdmitted(t, s, "")
	wantReason(t, s, 2, "strict")
	s.Shapes = slices.Delete(s.Shapes, 1, 2)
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
			s.PassFor = 0
			tc.change(&s.waiting("never", capacitytest.Staged(100)).Size.Needs.Stages[0].Groups[0])
			s.waiting("all", capacitytest.Staged(1000))
			wantAdmitted(t, s, "all")
			wantReason(t, s, 0, tc.says)
			s.Clock = s.Clock.Add(10*time.Minute - time.Second)
			if d := s.decide(); len(d.Fail) > 0 {
				t.Fatalf("failed early: %+v", d.Fail)
			}
			s.Clock = s.Clock.Add(time.Second)
			d := s.decide()
			if len(d.Fail) != 1 || d.Fail[0].Failure.Reason != tc.reason || d.Fail[0].Failure.Class != failure.Permanent {
				t.Errorf("failures: %+v, want one that is permanent, for %s", d.Fail, tc.reason)
			}
		})
	}
}

func TestTemplateSetsWhenAHopelessRequestFails(t *testing.T) {
	s := newScene(1000)
	s.waiting("rule", capacitytest.Staged(2000)).Size.Rules = map[string]failure.Rule{failure.NoRoom: {Class: failure.Permanent}}
	s.waiting("timeout", capacitytest.Staged(2000)).Size.PlaceTimeout = time.Second
	if d := s.decide(); len(d.Fail) != 1 || d.Fail[0].Request != "rule" {
		t.Errorf("at once: %+v", d.Fail)
	}
	s.Clock = s.Clock.Add(time.Second)
	if d := s.decide(); len(d.Fail) != 2 {
		t.Errorf("after the place_timeout: %+v", d.Fail)
	}
}

func TestHopelessClockStopsWhenANodeCouldHoldIt(t *testing.T) {
	s := newScene(1000)
	s.waiting("large", capacitytest.Staged(2000))
	s.decide()
	s.Cluster.Nodes = capacitytest.TestNodes(1000, 2000)
	s.Foreign("n2", 100)
	s.decide()
	s.Cluster.Nodes, s.Clock = capacitytest.TestNodes(1000), s.Clock.Add(time.Hour)
	if d := s.decide(); len(d.Fail) > 0 {
		t.Errorf("failed on the old clock: %+v", d.Fail)
	}
}

func TestPlansThatRefuseOrAskHoldNobodyUp(t *testing.T) {
	s := newScene(1000)
	s.waiting("invalid", capacity.Footprint{}).Size.Failure = failure.New(failure.InvalidJob, "no")
	s.waiting("later", capacity.Footprint{}).Size.Failure = failure.New(failure.ModuleAway, "not now")
	s.waiting("asks", capacitytest.Staged(1000)).Size.Tasks = []queue.Task{{Key: "ok"}}
	s.waiting("slow", capacity.Footprint{}).Size.Known = false
	s.waiting("paused", capacitytest.Staged(1000)).Barred = true
	s.waiting("plain", capacitytest.Staged(1000))
	d := wantAdmitted(t, s, "plain")
	if len(d.Fail) != 1 || d.Fail[0].Request != "invalid" || len(d.Approvals) != 1 || d.Approvals[0].Request != "asks" {
		t.Errorf("failed %+v and asked for %+v", d.Fail, d.Approvals)
	}
	wantReason(t, s, 1, "not now")
}

func TestRequestIsNotPassedWhileItIsBeingSized(t *testing.T) {
	s := newScene(1000)
	s.waiting("first", capacity.Footprint{}).Size = Size{Awaited: true}
	s.waiting("second", capacitytest.Staged(100))
	if d := wantAdmitted(t, s, ""); !d.RepeatSoon {
		t.Error("no further cycle was asked for")
	}
}

func TestShapeThatNomadCannotPlaceIsNotSentAgain(t *testing.T) {
	s := newScene(1000)
	e := s.Building("a", capacitytest.Staged(900))
	e.Shape, e.Pending = "odd", failure.NoMatchingNode
	s.waiting("odd", capacitytest.Staged(900))
	s.waiting("other", capacitytest.Staged(1000))
	wantAdmitted(t, s, "other")
	wantReason(t, s, 0, "request a")
}

func TestFreedRoomGoesToTheEnvironmentThatWaitedForIt(t *testing.T) {
	s := newScene(1000)
	s.Building("a", capacitytest.Staged(300, 600), "n1").Pending = failure.NoRoom
	s.waiting("b", capacitytest.Staged(200))
	wantAdmitted(t, s, "")
	s.Foreign("n1", 400)
	wantAdmitted(t, s, "b")
}

func TestYoungestHalfBuiltEnvironmentGivesWay(t *testing.T) {
	s := newScene(1000)
	for _, name := range []string{"a", "b", "c"} {
		s.Building(name, capacitytest.Staged(300, 300), "n1").Pending = failure.NoRoom
	}
	wantEvicted(t, s.decide(), "c")

	s.Environments[2].Stopping = true
	s.waiting("d", capacitytest.Staged(100))
	wantEvicted(t, wantAdmitted(t, s, ""))
}

func TestAVictimInItsGraceGivesWayToNobodyElse(t *testing.T) {
	s := newScene(600)
	s.Claimed("victim", "n1", 400)
	s.Environments[0].DisplacedFor = "preemptor"
	s.Building("refused", capacitytest.Staged(400)).Pending = failure.NoRoom
	wantEvicted(t, s.decide(), "refused")
}

func TestStalledEnvironmentReturnsToTheListUnlessItIsInItsOwnWay(t *testing.T) {
	s := newScene(1000)
	s.Claimed("a", "n1", 500)
	s.Building("b", capacitytest.Staged(300, 300), "n1").Pending = failure.NoRoom
	wantEvicted(t, s.decide())
	s.Clock = s.Clock.Add(time.Minute)
	wantEvicted(t, s.decide(), "b")

	s = newScene(1000, 500)
	s.Building("b", capacitytest.Staged(300, 900), "n1").Pending = failure.NoRoom
	s.Clock = s.Clock.Add(time.Hour)
	wantEvicted(t, s.decide())
}

func TestARefusedRequestWithNothingToLoseReturnsToTheListAtOnce(t *testing.T) {
	s := newScene(600, 600)
	s.Claimed("a", "n1", 400)
	s.Claimed("b", "n2", 400)
	needs := capacitytest.Staged(400)
	s.Building("c", needs).Pending = failure.NoRoom
	wantEvicted(t, s.decide(), "c")

	group := &needs.Stages[0].Groups[0]
	group.Batch = true
	wantEvicted(t, s.decide(), "c")
	group.Count = 2 // One of them may have run.
	wantEvicted(t, s.decide())
}

func TestOnlyAHandfulOfBlockedJobsStayInNomad(t *testing.T) {
	s := newScene(1000)
	for _, name := range []string{"a", "b", "c", "d", "e", "f"} {
		s.Building(name, capacitytest.Staged(10)).Pending = failure.NoMatchingNode
	}
	s.Building("half built", capacitytest.Staged(10, 10), "n1").Pending = failure.NoMatchingNode
	wantEvicted(t, s.decide(), "e", "f")
}

func TestAReasonGivesTheWholeRequestsNeed(t *testing.T) {
	s := newScene(1000)
	s.Claimed("x", "n1", 900)
	s.waiting("r", capacitytest.Staged(200, 500))
	s.decide()
	wantReason(t, s, 0, `needs 700 MB in all, of which stage "s1" needs 200 MB; the largest free slot is 100 MB`)
}

func TestTheLargestSlotInAReasonIncludesWhatIsKept(t *testing.T) {
	s := newScene(1000)
	s.PassFor = 0
	s.Claimed("x", "n1", 900)
	s.waiting("first", capacitytest.Staged(900))
	s.waiting("second", capacitytest.Staged(300))
	s.decide()
	wantReason(t, s, 1, "needs 300 MB; the largest free slot is 100 MB")
}
