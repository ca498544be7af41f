package e2e

import (
	"encoding/csv"
	"encoding/json"
	"math"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/usherq/usher/internal/stack/devstack"
	"github.com/usherq/usher/internal/stack/teststack"
	"github.com/usherq/usher/internal/wire"
)

// teamSite is two Nomad clients of 400 MB each, and templates of 100 and 400 MB.
type teamSite struct {
	*installation
	live []string
}

func (s *teamSite) post(template, owner string, priority int) string {
	id := s.Post(object{"template": template, "owner": owner, "priority": priority}).ID
	s.live = append(s.live, id)
	return id
}

func (s *teamSite) claim(template, owner string, count int) (ids []string) {
	for range count {
		ids = append(ids, s.AwaitThat(s.post(template, owner, 50), "start", func(r request) bool { return r.State != "waiting" }).ID)
	}
	for _, id := range ids {
		s.Await(id, "claimed")
	}
	return ids
}

func (s *teamSite) awaitReason(id, reason string) {
	s.AwaitThat(id, "wait since "+reason, func(r request) bool { return r.State == "waiting" && strings.Contains(r.Reason, reason) })
}

func (s *teamSite) whole(id string) (r wire.Request) {
	s.Call(http.MethodGet, "/job/"+id, nil).OK().Into(&r)
	return r
}

func (s *teamSite) victims() (ids []string) {
	return slices.DeleteFunc(slices.Clone(s.live), func(id string) bool { return s.whole(id).Preemption == nil })
}

// run gives a case the site with some teams, and leaves it empty.
func (s *teamSite) run(t *testing.T, name string, teams []string, test func(*testing.T, *teamSite)) {
	t.Run(name, func(t *testing.T) {
		own := &teamSite{installation: s.In(t)}
		for _, flags := range teams {
			own.MustCLI(append([]string{"team", "set"}, strings.Fields(flags)...)...)
		}
		defer func() {
			for _, id := range slices.Backward(own.live) {
				own.Cancel(id)
			}
			for _, id := range own.live {
				own.Await(id, "released", "completed")
			}
			for _, flags := range slices.Backward(teams) {
				own.MustCLI("team", "remove", strings.Fields(flags)[0])
			}
		}()
		test(t, own)
	})
}

func TestTeamsOnTwoClients(t *testing.T) {
	stack := teststack.Start(t, devstack.Options{MemoryMB: 400, NoConsul: true})
	if _, err := stack.AddClient(t.Context(), devstack.ClientOptions{MemoryMB: 400}); err != nil {
		t.Fatal(err)
	}
	site := &teamSite{installation: startUsher(t, usherOptions{Stack: stack, Replicas: 2})}
	const spot = `preemptible { grace = "2s" }`
	site.PushJob("firm", taskJob{MemoryMB: 100, Provider: "nomad"})
	site.PushJob("firm-large", taskJob{MemoryMB: 400, Provider: "nomad"})
	site.PushJob("spot", taskJob{MemoryMB: 100, Provider: "nomad"}, spot)
	site.PushJob("spot-large", taskJob{MemoryMB: 400, Provider: "nomad"}, spot)
	for name, size := range map[string]int{"run": 100, "run-large": 400} {
		site.PushJob(name, taskJob{MemoryMB: size, Batch: true, Args: []string{"-boot", "2s", "-exit", "0"}})
	}

	site.run(t, "a limit holds, and lowering it stops nothing", []string{"vision --member ana --member ci-* --limit memory_mb=200"}, func(t *testing.T, s *teamSite) {
		first := s.claim("firm", "ana", 2)
		third := s.post("firm", "ci-7", 90)
		s.awaitReason(third, "team vision holds 200 of its 200 MB of memory")
		s.claim("firm", "outsider", 1)
		s.MustCLI("team", "set", "vision", "--limit", "memory_mb=100")
		s.Release(first[0])
		s.awaitReason(third, "team vision holds 100 of its 100 MB of memory")
		s.Await(first[1], "claimed")
		s.Release(first[1])
		if r := s.whole(s.Await(third, "claimed").ID); r.Team != "vision" {
			t.Errorf("it is in team %q", r.Team)
		}
	})

	site.run(t, "a guarantee is lent only to what can be preempted, and taken back", []string{"own --member ana --guaranteed memory_mb=400"}, func(t *testing.T, s *teamSite) {
		s.claim("firm-large", "bob", 1)
		s.awaitReason(s.post("firm", "bob", 90), "only a preemptible request may borrow")
		borrowers := s.claim("spot", "bob", 4)
		behind := s.post("spot", "bob", 50)
		events := s.Events(borrowers[3])
		owed := s.post("firm", "ana", 1)
		warning := events.Await("the warning", func(e event) bool { return e.Name == "warning" })
		s.Replicas[0].Kill() // It may be the admitter, or the victim's worker.
		defer s.Replicas[0].Start()
		s.Await(owed, "claimed")
		victim := s.whole(s.Await(borrowers[3], "waiting").ID)
		if !slices.Equal(s.victims(), borrowers[3:]) || victim.Preemption.By != owed || !strings.Contains(warning.Text, "team own is taking back its guarantee") {
			t.Errorf("the victims are %v, and the youngest was told %s", s.victims(), warning.Text)
		}
		if started := s.whole(owed).AdmittedAt; started.Before(victim.Preemption.At) || victim.Position > s.Get(behind).Position {
			t.Errorf("its grace ended at %s and its room went at %s; it is now at %d", victim.Preemption.At, started, victim.Position)
		}
		s.Release(owed)
		s.Await(borrowers[3], "claimed")
	})

	site.run(t, "a priority displaces the fewest, and none in vain", nil, func(t *testing.T, s *teamSite) {
		large := s.claim("spot-large", "bob", 1)
		s.claim("spot", "bob", 3)
		s.claim("firm", "bob", 1)
		s.Await(s.post("firm-large", "ana", 90), "claimed")
		s.awaitReason(s.post("firm-large", "ana", 90), "needs 400 MB")
		if !slices.Equal(s.victims(), large) {
			t.Errorf("the victims are %v, want %v", s.victims(), large)
		}
	})

	site.run(t, "equal teams hold half each, nobody starves, and the ledger adds up", []string{"small --member s", "large --member l"}, func(t *testing.T, s *teamSite) {
		s.MustCLI("queue", "pause")
		for i := range 24 {
			if s.post("run", "s", 50); i < 6 {
				s.post("run-large", "l", 50)
			}
		}
		s.MustCLI("queue", "resume")
		type span struct{ from, to time.Time }
		spans, lastStart := map[string][]span{}, map[string]time.Time{}
		for _, id := range s.live {
			r := s.whole(s.Await(id, "completed").ID)
			var timeline wire.Timeline
			s.Call(http.MethodGet, "/job/"+id+"/timeline", nil).OK().Into(&timeline)
			for _, e := range timeline.Items {
				if e.StageState == "healthy" {
					spans[r.Team] = append(spans[r.Team], span{r.AdmittedAt, e.Time})
				}
			}
			if r.AdmittedAt.After(lastStart[r.Team]) {
				lastStart[r.Team] = r.AdmittedAt
			}
		}
		held := func(team string, until time.Time) (sum float64) {
			for _, one := range spans[team] {
				sum += map[string]float64{"small": 100, "large": 400}[team] * max(min(one.to.Sub(one.from), until.Sub(one.from)), 0).Seconds()
			}
			return sum
		}
		contested := slices.MinFunc([]time.Time{lastStart["small"], lastStart["large"]}, time.Time.Compare)
		if share := held("large", contested) / (held("large", contested) + held("small", contested)); math.Abs(share-0.5) > 0.1 {
			t.Errorf("while both waited, the team with large requests held %.0f%%", 100*share)
		}
		var usage wire.Usage
		s.Call(http.MethodGet, "/usage?by=team", nil).OK().Into(&usage)
		for team, count := range map[string]int{"small": 24, "large": 6} {
			// An event's time is that of its writing, a moment after its script began.
			row := usage.Items[slices.IndexFunc(usage.Items, func(row wire.UsageRow) bool { return row.Team == team })]
			if want := held(team, time.Now()); row.Requests != count || math.Abs(row.MemoryMBSeconds-want) > want/100 {
				t.Errorf("the ledger has %+v, and the events come to %.1f MB-seconds", row, want)
			}
		}
	})
}

func TestMembersSeeTheirOwnTeamAndOperatorsDefineIt(t *testing.T) {
	t.Parallel()
	root := startGuarded(t, usherOptions{})
	root.Push("key", keyOnly)
	ana, bob, cy := root.AsHolder("ana", "--group", "research"), root.AsHolder("=bob"), root.AsHolder("cy")
	ana.Call(http.MethodPut, "/teams/vision", object{}).Want(http.StatusForbidden)
	root.Call(http.MethodPut, "/teams/lab", object{"guaranteed": object{"memory_mb": 100}}).OK()
	root.Call(http.MethodPut, "/teams/vision", object{"groups": []string{"research"}, "members": []string{"=b*"}, "parent": "lab"}).OK()
	for body, cause := range map[string]string{
		`{"parent": "vision"}`:                     "loop",
		`{"guarantee": {}}`:                        "guarantee",
		`{"limit": {"memory": 1}}`:                 "memory",
		`{"weight": -1}`:                           "weight",
		`{"guaranteed": {"devices": {"gpu": -1}}}`: "gpu",
	} {
		if refusal := root.Call(http.MethodPut, "/teams/lab", json.RawMessage(body)).Want(http.StatusUnprocessableEntity); !strings.Contains(refusal.Body, cause) {
			t.Errorf("%s gave %s", body, refusal.Body)
		}
	}
	root.Call(http.MethodDelete, "/teams/lab", nil).Want(http.StatusConflict)
	if answer := root.Call(http.MethodPut, "/teams/huge", object{"guaranteed": object{"devices": object{"gpu": 8}}}).OK(); !strings.Contains(answer.Body, "the cluster has only 0") {
		t.Errorf("a guarantee above the cluster's size gave %s", answer.Body)
	}

	for _, owner := range []*installation{ana, bob, cy, root} {
		owner.Await(owner.Submit("key", nil).ID, "claimed")
	}
	for viewer, want := range map[*installation]string{ana: "'=bob ana", cy: "cy", root: "'=bob ana cy root"} {
		rows, err := csv.NewReader(strings.NewReader(viewer.MustCLI("usage", "--by", "owner", "--from", "1h", "--csv"))).ReadAll()
		var owners []string
		for _, row := range rows[1:] {
			owners = append(owners, row[0])
		}
		if err != nil || strings.Join(owners, " ") != want {
			t.Errorf("the usage shows %v (%v), want %s", owners, err, want)
		}
	}
	if listed := ana.MustCLI("team"); !strings.Contains(listed, "vision") || strings.Contains(listed, "huge") {
		t.Errorf("a member is shown\n%s", listed)
	}
	cy.Call(http.MethodGet, "/teams/vision", nil).Want(http.StatusNotFound)
	root.Call(http.MethodGet, "/usage?from=yesterday", nil).Want(http.StatusUnprocessableEntity)
}

func tryTeams(t *testing.T, p *page) {
	u := startUsher(t, usherOptions{})
	wantMention(t, u.Terminal(nil).Run(p.Take("usher team set lab")), "memory_mb=8192", "MB-HOURS", "Removed team speech")
	u.Call(http.MethodPut, "/teams/vision", json.RawMessage(p.Take(`"members"`))).OK()
	u.pushWeightless("spot", p.Take("preemptible {"))
	wantMention(t, fetch(t, u.URL()+"/templates/spot"), `"preemptible_grace":"30s"`)
}
