package sim

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/usherq/usher/internal/base/backstage"
	"github.com/usherq/usher/internal/wire"
	"github.com/usherq/usher/queue"
)

// teamSources are the templates of the runs with teams. Each has one allocation, of 200 MB or with "extra" 400.
var teamSources = map[string]string{
	"firm":  `template "firm" {}` + "\n" + teamStage(false) + `lease { max = "12s" }`,
	"spot":  `template "spot" {}` + "\n" + teamStage(false) + `lease { max = "25s" }` + "\n" + `preemptible { grace = "3s" }`,
	"sweep": `template "sweep" {}` + "\n" + teamStage(true) + `preemptible { grace = "0s" }`,
}

func teamStage(batch bool) string {
	return `stage "app" "main" {
  memory = input.extra ? 400 : 200
  batch  = ` + map[bool]string{true: "true\n  boot = \"8s\"", false: "false"}[batch] + "\n}\n"
}

// teamBook is the simulation's own account of the teams, from the requests' events alone.
type teamBook struct {
	teams map[string]wire.Team
	// memory is what each request asks for, since when each has held that, and used the sum by owner, in MB × ms.
	memory map[*request]int
	since  map[*request]time.Time
	used   map[string]float64
	// warned has the end of each victim's grace.
	warned map[*request]time.Time
}

func (w *world) defineTeams(teams map[string]wire.Team) {
	w.book = &teamBook{teams: teams, memory: map[*request]int{}, since: map[*request]time.Time{}, used: map[string]float64{}, warned: map[*request]time.Time{}}
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(teams))) { // Parents come late in the alphabet.
		if err := w.replicas[0].admitter.PutTeam(w.ctx, name, new(teams[name])); err != nil {
			panic(err)
		}
	}
}

func (w *world) submitForTeam(template, owner string, large bool, priority int) *request {
	stored, _, err := w.queue.Submit(w.ctx, queue.Submission{Spec: w.specOf(template, owner, inputs{Extra: large}), Owner: owner, Priority: priority})
	if err != nil {
		panic(err)
	}
	r := w.request(stored.ID)
	r.template, r.owner, w.book.memory[r] = template, owner, map[bool]int{false: 200, true: 400}[large]
	w.say("%s submits %s of %d MB as %s, at priority %d", owner, template, w.book.memory[r], r.id, priority)
	w.noteCall()
	return r
}

// checkTeams is told of every event.
func (w *world) checkTeams(r *request, e queue.Event) {
	b := w.book
	since, holds := b.since[r]
	switch {
	case e.Type == queue.Starting && !holds:
		b.since[r] = time.Now()
		w.checkTeamLimits(r.owner)
	case holds && (e.Type == queue.Waiting || queue.Request{State: e.State}.Ended() || r.template == "sweep" && e.StageState == "healthy"):
		b.used[r.owner] += float64(b.memory[r]) * float64(time.Now().UnixMilli()-since.UnixMilli())
		delete(b.since, r)
	case e.Type == queue.EventWarning && e.Reason == "preempted":
		if b.warned[r] = time.Now().Add(time.Duration(e.RemainingMS) * time.Millisecond); r.template == "firm" {
			w.violate("%s is to be preempted, and is not preemptible", r.id)
		}
	case e.Type == queue.Stopping && strings.HasPrefix(e.Detail, "preempted"):
		if at, warned := b.warned[r]; !warned || time.Now().Before(at) || !strings.Contains(e.Detail, " of ") {
			w.violate("%s is preempted without its grace, or is not told by whom", r.id)
		}
		delete(b.warned, r)
	}
}

func (w *world) checkTeamLimits(owner string) {
	for team := owner; team != ""; team = w.book.teams[team].Parent {
		held := 0
		for r := range w.book.since {
			if r.owner == team || w.book.teams[r.owner].Parent == team {
				held += w.book.memory[r]
			}
		}
		if limit := w.book.teams[team].Limit.MemoryMB; limit != nil && held > *limit {
			w.violate("team %s holds %d MB, over its limit of %d", team, held, *limit)
		}
	}
}

func (w *world) checkLedger() {
	got := map[string]float64{}
	for account, used := range must(backstage.TeamsOf(w.queue).Usage(w.ctx, time.Time{}, time.Time{})).Accounts {
		if _, defined := w.book.teams[account.Owner]; account.Team != cmp.Or(map[bool]string{true: account.Owner}[defined], wire.DefaultTeam) {
			w.violate("the ledger has %s in team %s", account.Owner, account.Team)
		}
		got[account.Owner] += used.Memory
	}
	for _, owner := range []string{"a", "b", "c", "nobody"} {
		if math.Abs(got[owner]-w.book.used[owner]) > 0.5 {
			w.violate("the ledger has %.0f MB-ms for %s, and the events come to %.0f", got[owner], owner, w.book.used[owner])
		}
	}
	for _, pattern := range []string{"charges", "holds:*", "line*"} {
		if left := must(w.redis.Keys(w.ctx, prefix+pattern).Result()); len(left) > 0 {
			w.violate("these are left: %v", left)
		}
	}
}

func megabytes(n int) wire.Quota { return wire.Quota{MemoryMB: &n} }

// teamStorm has teams compete for a full cluster through a spell of faults. Each team's one member has its name.
func teamStorm(w *world) {
	const length = 20 * time.Second
	for range 1 + w.random.IntN(2) {
		w.startReplica()
	}
	teams := map[string]wire.Team{"lab": pick(w, []wire.Team{{}, {Limit: megabytes(1200)}})}
	for _, name := range []string{"a", "b", "c"} {
		teams[name] = wire.Team{
			Members: []string{name}, Parent: map[string]string{"a": "lab", "b": "lab"}[name],
			Guaranteed: megabytes(200 * w.random.IntN(2)), Limit: pick(w, []wire.Quota{{}, {}, megabytes(600)}),
		}
	}
	w.defineTeams(teams)
	submit := func() {
		w.submitForTeam(pick(w, []string{"firm", "spot", "spot", "sweep"}), pick(w, []string{"a", "b", "c", "nobody"}), w.random.IntN(3) > 0, pick(w, []int{10, 50, 90}))
	}
	for range 5 {
		submit()
		w.after(w.aWhile(length), submit)
	}
	w.after(w.aWhile(length), func() { w.release(pick(w, w.requests)) })
	for range w.random.IntN(5) {
		w.after(w.aWhile(length), func() { pick(w, harmless)(w) })
	}
	sudden := w.random.IntN(3)
	w.disturb = func() {
		if sudden > 0 && w.random.IntN(100) == 0 {
			sudden--
			pick(w, []func(){w.crashReplica, w.freezeReplica})()
		}
	}
	w.lossRate = pick(w, []float64{0, 0.01, 0.05})
	w.runFor(length)

	w.say("the faults stop")
	w.disturb, w.lossRate = func() {}, 0
	if !w.runUntil(patience, func() bool { return !slices.ContainsFunc(w.requests, func(r *request) bool { return !r.ended() }) }) {
		w.violate("not every request has had its turn: %s", w.findLeak())
	}
	w.clearAway()
	w.checkLedger()
}

func withTeamLab(t *testing.T, test func(*lab)) {
	withLab(t, func(l *lab) {
		for name, text := range teamSources {
			l.push(name, text)
		}
		test(l)
	})
}

// Every tenth seed is also run with teams.
func TestTeamSeeds(t *testing.T) {
	withTeamLab(t, func(l *lab) {
		for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
			if seed%10 != 0 {
				continue
			}
			if story, fault := l.run(seed/10, teamStorm); fault != "" {
				l.t.Errorf("seed %d: %s\nreplay it with: go test ./internal/stack/sim -run TeamSeeds -sim.from %[1]d -sim.seeds 1\n%[3]s", seed, fault, strings.Join(story, "\n"))
			}
		}
	})
}

func TestAGuaranteeIsTakenBackThoughTheAdmitterDies(t *testing.T) {
	withTeamLab(t, func(l *lab) {
		story, fault := l.run(1, func(w *world) {
			first := w.startReplica()
			w.defineTeams(map[string]wire.Team{"a": {Members: []string{"a"}, Guaranteed: megabytes(400)}, "b": {Members: []string{"b"}}})
			for range 6 {
				w.submitForTeam("spot", "b", true, 90)
			}
			w.runFor(5 * time.Second)
			owed := w.submitForTeam("firm", "a", true, 10)
			w.runUntil(time.Second, func() bool { return len(w.book.warned) > 0 })
			victims := slices.Collect(maps.Keys(w.book.warned))
			first.stop(false)
			w.startReplica()
			if !w.runUntil(8*time.Second, func() bool { return owed.admitted }) || len(victims) != 1 || len(w.book.warned) > 0 {
				w.violate("%s is %s, with %d victims", owed.id, owed.state, len(victims))
			}
			if back := w.get(victims[0]); back.Position != 1 || back.Attempts != 0 || !back.ClaimedAt.IsZero() {
				w.violate("the victim is %+v", back)
			}
		})
		if fault != "" {
			l.t.Fatalf("%s\n%s", fault, strings.Join(story, "\n"))
		}
	})
}
