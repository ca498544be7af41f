package sim

import (
	"flag"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

var (
	seeds     = flag.Uint64("sim.seeds", 10, "how many seeds to run")
	firstSeed = flag.Uint64("sim.from", 1, "the first of them")
	oneSeed   = flag.Uint64("sim.seed", 0, "run this seed alone, and print its story")
)

// storm has a few clients come and go through a spell of faults.
func storm(w *world) {
	const length = 20 * time.Second
	for range 1 + w.random.IntN(3) {
		w.startReplica()
	}
	w.pooled, w.ownerLive = w.random.IntN(8) == 0, w.random.IntN(3)
	if err := w.queue.Set(w.ctx, "owner_live", "", strconv.Itoa(w.ownerLive)); err != nil {
		panic(err)
	}
	w.submitAtRandom()
	for _, part := range []struct {
		most int
		do   func()
	}{{3, w.submitAtRandom}, {3, w.submitBatchAtRandom}, {2, w.submitLimitedAtRandom}, {8, w.callAtRandom}, {7, w.injectAtRandom},
		{12, w.sleepOrWakeAtRandom}} {
		for range w.random.IntN(part.most) {
			w.after(w.aWhile(length), part.do)
		}
	}
	// These come between two steps, and so also between a commit and its effects.
	sudden := w.random.IntN(5)
	w.disturb = func() {
		if sudden > 0 && w.random.IntN(60) == 0 {
			sudden--
			pick(w, []func(){w.crashReplica, w.freezeReplica, w.injectAtRandom, w.callAtRandom})()
		}
	}
	w.lossRate = pick(w, []float64{0, 0.01, 0.05})
	w.runFor(length)

	w.say("the faults stop")
	w.disturb, w.lossRate = func() {}, 0
	w.settle()
	w.clearAway()
}

// runSeeds runs a script with count seeds, or with the one that -sim.seed names. It tells the story of the first that fails.
func (l *lab) runSeeds(test string, count uint64, script func(*world)) {
	first := *firstSeed
	if *oneSeed != 0 {
		first, count = *oneSeed, 1
	}
	for seed, failures := first, 0; seed < first+count && failures < 20; seed++ {
		story, fault := l.run(seed, script)
		if fault != "" {
			failures++
			l.t.Errorf("seed %d: %s\nreplay it with: go test ./internal/stack/sim -run '^Test%s' -v -sim.seed %[1]d", seed, fault, test)
		}
		if *oneSeed != 0 || fault != "" && failures == 1 {
			l.t.Logf("the story of seed %d:\n%s", seed, strings.Join(story, "\n"))
		}
	}
}

func TestSeeds(t *testing.T) {
	withLab(t, func(l *lab) {
		l.runSeeds("Seeds", *seeds, storm)
	})
}

func TestASeedReplaysExactly(t *testing.T) {
	withLab(t, func(l *lab) {
		for seed := *firstSeed; seed < *firstSeed+max(*seeds/10, 3); seed++ {
			first, _ := l.run(seed, storm)
			second, _ := l.run(seed, storm)
			for i, line := range first {
				if i >= len(second) || second[i] != line {
					l.t.Fatalf("seed %d, line %d:\n%s\nthen, the second time:\n%s", seed, i, line, strings.Join(second[max(i-3, 0):min(i+1, len(second))], "\n"))
				}
			}
			if !slices.Equal(first, second) {
				l.t.Errorf("seed %d went on for longer the second time", seed)
			}
		}
	})
}
