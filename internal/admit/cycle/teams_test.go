package cycle

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/usherq/usher/internal/admit/capacity/capacitytest"
	"github.com/usherq/usher/internal/wire"
)

var townSeeds = flag.Int("town.seeds", 5, "how many seeds each simulation of teams runs")

func forEachSeed(t *testing.T, test func(*testing.T, *rand.Rand)) {
	for seed := range *townSeeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) { test(t, rand.New(rand.NewPCG(uint64(seed), 18))) })
	}
}

func upTo(random *rand.Rand, d time.Duration) time.Duration {
	return time.Duration(1+random.Int64N(d.Milliseconds())) * time.Millisecond
}

// randomTeams are a and b under lab, and c and d by themselves, guaranteed at most 1200 MB in all.
func randomTeams(random *rand.Rand) map[string]wire.Team {
	teams := map[string]wire.Team{"lab": {}}
	for _, name := range []string{"a", "b", "c", "d"} {
		team := wire.Team{Weight: float64(1 + random.IntN(3)), Guaranteed: memory(100 * random.IntN(4))}
		if name < "c" {
			team.Parent = "lab"
		}
		if random.IntN(2) == 0 {
			team.Limit = memory(400 + 100*random.IntN(6))
		}
		teams[name] = team
	}
	if random.IntN(2) == 0 {
		teams["lab"] = wire.Team{Limit: memory(600 + 100*random.IntN(6))}
	}
	return teams
}

func crowd(w *town, random *rand.Rand, count int, teams []string, sizes ...int) {
	for range count {
		w.submit(upTo(random, 5*time.Minute), errand{
			team: capacitytest.Pick(random, teams...), memory: capacitytest.Pick(random, sizes...), priority: capacitytest.Pick(random, 10, 50, 50, 90),
			preemptible: random.IntN(3) > 0, grace: capacitytest.Pick(random, 0, 5*time.Second, longestGrace), run: upTo(random, 2*time.Minute),
		})
	}
}

const longestGrace = 10 * time.Second

// The town itself checks each admission against the limits, and that each victim was preemptible, borrowing and needed.
func TestTeamsKeepTheRulesAndEveryRequestEnds(t *testing.T) {
	victims := 0
	forEachSeed(t, func(t *testing.T, random *rand.Rand) {
		w := newTown(t, randomTeams(random), capacitytest.Pick(random, []int{1600}, []int{800, 800}, []int{400, 500, 700})...)
		w.stopTime = capacitytest.Pick(random, 0, 2*time.Second)
		crowd(w, random, 100, []string{"a", "b", "c", "d", wire.DefaultTeam}, 50, 100, 200, 400)
		w.runFor(3 * time.Hour)
		for _, e := range w.all {
			if !e.done {
				t.Fatalf("%s never ends: %s", e.id, w.notes[e.shape()].Reason)
			}
		}
		victims += w.victims
	})
	if victims == 0 {
		t.Error("no request was preempted")
	}
}

func TestATeamUnderItsGuaranteeStartsWithinTheGraceAndTheStop(t *testing.T) {
	forEachSeed(t, func(t *testing.T, random *rand.Rand) {
		teams := randomTeams(random)
		teams["lab"], teams["own"] = wire.Team{}, wire.Team{Guaranteed: memory(400), Parent: capacitytest.Pick(random, "", "lab")}
		// On several nodes, requests that cannot be preempted could leave the guarantee in pieces too small to use.
		nodes, sizes := []int{1600}, []int{50, 100, 200}
		if random.IntN(2) == 0 {
			nodes, sizes = []int{400, 500, 700}, []int{100}
		}
		w := newTown(t, teams, nodes...)
		w.stopTime = 2 * time.Second
		crowd(w, random, 150, []string{"a", "b", "c", "d", wire.DefaultTeam}, sizes...)
		var own []*errand
		for round := range 4 {
			for range 2 {
				own = append(own, w.submit(time.Duration(round+1)*time.Minute+upTo(random, 10*time.Second), errand{
					team: "own", memory: capacitytest.Pick(random, sizes...), priority: 1, preemptible: random.IntN(2) == 0, run: 30 * time.Second,
				}))
			}
		}
		w.runFor(6 * time.Minute)
		for _, e := range own {
			if !e.done || e.waited() > longestGrace+w.stopTime || e.admitted != e.firstAdmitted {
				t.Errorf("%s waited %s, and was last admitted %s later: %s", e.id, e.waited(), e.admitted.Sub(e.firstAdmitted), w.notes[e.shape()].Reason)
			}
		}
	})
}

func TestALargeRequestIsNotStarvedBySmallOnes(t *testing.T) {
	forEachSeed(t, func(t *testing.T, random *rand.Rand) {
		teams := map[string]wire.Team{"a": {}, "b": {}}
		if random.IntN(2) == 0 {
			teams["a"] = wire.Team{Limit: memory(400)}
		}
		w := newTown(t, teams, 400, 400)
		for at := time.Duration(0); at < 10*time.Minute; at += 2 * time.Second {
			w.submit(at, errand{team: capacitytest.Pick(random, "a", "b"), memory: 100, run: 20*time.Second + upTo(random, 10*time.Second)})
		}
		large := w.submit(30*time.Second, errand{team: capacitytest.Pick(random, "a", "b", wire.DefaultTeam), memory: 400, run: time.Minute})
		if w.runFor(6 * time.Minute); large.firstAdmitted.IsZero() {
			t.Errorf("it still waits: %s", w.notes[large.shape()].Reason)
		}
	})
}

func TestEqualTeamsWithUnequalRequestsHoldHalfEach(t *testing.T) {
	forEachSeed(t, func(t *testing.T, random *rand.Rand) {
		w := newTown(t, map[string]wire.Team{"small": {}, "large": {}}, capacitytest.Pick(random, []int{1600}, []int{800, 800}, []int{400, 400, 400, 400})...)
		first := capacitytest.Pick(random, "small", "large")
		for team, size := range map[string]int{"small": 100, "large": 400} {
			for i := range 40_000 / size {
				w.submit(map[bool]time.Duration{false: time.Second}[team == first], errand{team: team, memory: size, run: time.Duration(20+(i*7+size)%40) * time.Second})
			}
		}
		w.runFor(15 * time.Minute)
		all := w.used["small"] + w.used["large"]
		if share := w.used["large"] / all; math.Abs(share-0.5) > 0.1 || all < 0.8*1600*900 {
			t.Errorf("the team with large requests held %.0f%% of what was used, which was %.0f%% of the cluster", 100*share, 100*all/1600/900)
		}
	})
}

func TestWeightsDivideTheClusterAtEachLevel(t *testing.T) {
	w := newTown(t, map[string]wire.Team{"lab": {Weight: 3}, "a": {Parent: "lab"}, "b": {Parent: "lab", Weight: 2}, "c": {}}, 1200)
	for range 20 {
		for _, team := range []string{"a", "b", "c"} {
			w.submit(0, errand{team: team, memory: 100, run: time.Hour})
		}
	}
	w.runFor(time.Second)
	if got := fmt.Sprint(w.used); got != "map[a:300 b:600 c:300]" {
		t.Errorf("they hold %s", got)
	}
}

func TestATeamThatHasUsedMoreComesLater(t *testing.T) {
	w := newTown(t, map[string]wire.Team{"a": {}, "b": {}}, 100)
	w.submit(0, errand{team: "a", memory: 100, run: 10 * time.Minute})
	again, newcomer := w.submit(time.Second, errand{team: "a", memory: 100, run: time.Minute}), w.submit(time.Minute, errand{team: "b", memory: 100, run: time.Minute})
	if w.runFor(time.Hour); !newcomer.admitted.Before(again.admitted) {
		t.Error("the team that had just had the cluster went first again")
	}
}

func TestIdleRoomIsLentToTheNearestAndOnlyToWhatCanBePreempted(t *testing.T) {
	w := newTown(t, map[string]wire.Team{"lab": {}, "idle": {Parent: "lab", Guaranteed: memory(200)}, "sibling": {Parent: "lab"}, "far": {}}, 200)
	firm := w.submit(0, errand{team: "sibling", memory: 100, run: time.Hour})
	far := w.submit(0, errand{team: "far", memory: 200, preemptible: true, run: time.Hour})
	near := w.submit(0, errand{team: "sibling", memory: 200, preemptible: true, run: time.Hour})
	w.runFor(time.Minute)
	if !firm.admitted.IsZero() || !far.admitted.IsZero() || near.admitted.IsZero() {
		t.Errorf("admitted at: the firm one %v, the far one %v, the near one %v", firm.admitted, far.admitted, near.admitted)
	}
	if reason := w.notes[firm.shape()].Reason; !strings.Contains(reason, "only a preemptible request may borrow") {
		t.Errorf("the firm one's reason is %q", reason)
	}
}

// guaranteedInFull divides 1000 MB between two teams, of which the first may borrow the rest.
func guaranteedInFull(t *testing.T) *town {
	return newTown(t, map[string]wire.Team{"a": {Guaranteed: memory(400), Limit: memory(1000)}, "idle": {Guaranteed: memory(600)}}, 1000)
}

func TestARequestThatMayNotBorrowHoldsUpNoBorrowerInVain(t *testing.T) {
	for _, size := range []int{200, 400} {
		w := guaranteedInFull(t)
		w.submit(0, errand{team: "a", memory: 200, run: time.Hour})
		w.submit(0, errand{team: "a", memory: 200, run: 2 * time.Hour})
		firm := w.submit(time.Second, errand{team: "a", memory: size, run: time.Hour})
		var borrowers []*errand
		for i := range 4 {
			borrowers = append(borrowers, w.submit(time.Duration(1+10*i)*time.Minute, errand{team: "a", memory: 200, preemptible: true, run: 9 * time.Hour}))
		}
		if w.runFor(50 * time.Minute); borrowers[2].admitted.IsZero() {
			t.Errorf("behind %d MB, a borrower waits beside idle room: %s", size, w.notes[borrowers[2].shape()].Reason)
		}
		// What the team's own requests give up is still kept from the last borrower.
		if w.runFor(2 * time.Hour); firm.admitted.IsZero() || firm.waited() > time.Duration(size/200)*time.Hour {
			t.Errorf("the request of %d MB did not start as soon as its team's guarantee allowed: %s", size, w.notes[firm.shape()].Reason)
		}
	}
}

func TestAReasonThatNoReleaseWouldEndComesBeforeALimit(t *testing.T) {
	w := guaranteedInFull(t)
	w.submit(0, errand{team: "a", memory: 800, preemptible: true, run: time.Hour})
	firm := w.submit(time.Second, errand{team: "a", memory: 500, run: time.Hour})
	w.runFor(time.Minute)
	if reason := w.notes[firm.shape()].Reason; !strings.Contains(reason, "only a preemptible request may borrow") {
		t.Errorf("its reason is %q", reason)
	}
}

func TestVictimsAreFewAndYoungAndOnOneNode(t *testing.T) {
	for name, c := range map[string]struct {
		// sizes are oldest first. One below zero cannot be preempted.
		nodes, sizes []int
		need         int
		want         []int
	}{
		"the youngest of those that would do":   {[]int{300}, []int{100, 100, 100}, 100, []int{2}},
		"one large rather than two young":       {[]int{400}, []int{200, 100, 100}, 200, []int{0}},
		"two on one node, not the youngest two": {[]int{250, 90}, []int{120, 120, 90}, 200, []int{0, 1}},
		"none if it would not fit even so":      {[]int{300}, []int{-200, 100}, 200, nil},
		"the node that takes fewest":            {[]int{300, 300}, []int{300, 100, 100, 100}, 300, []int{0}},
	} {
		w := newTown(t, nil, c.nodes...)
		for i, size := range c.sizes {
			w.submit(time.Duration(i)*time.Second, errand{memory: max(size, -size), preemptible: size > 0, grace: time.Minute, run: time.Hour})
		}
		w.submit(10*time.Second, errand{memory: c.need, priority: 90, run: time.Hour})
		w.runFor(20 * time.Second)
		var got []int
		for i, e := range w.all {
			if e.displacedFor != "" {
				got = append(got, i)
			}
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: the victims are %v, want %v", name, got, c.want)
		}
	}
}
