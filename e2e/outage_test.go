package e2e

import (
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/usherq/usher/internal/stack/teststack"
)

func TestOutageSpendsNoDeadlineOrBudget(t *testing.T) {
	t.Parallel()
	const deadline = 15 * time.Second
	stack := teststack.Shared(t)
	type scene struct {
		*installation
		proxy             *teststack.FaultProxy
		claimed, starting request
		accepted          []string
	}
	gate := filepath.Join(t.TempDir(), "gate")
	blocks := strings.Replace(oneStage, `  file`, `  health_timeout = "`+deadline.String()+`"`+"\n  file", 1)

	scenes := map[string]*scene{}
	for server, address := range map[string]string{"nomad": stack.NomadAddr, "consul": stack.ConsulAddr, "redis": stack.RedisURL} {
		s := &scene{proxy: teststack.Proxy(t, address)}
		s.installation = startUsher(t, map[string]usherOptions{
			"nomad": {Nomad: s.proxy.URL}, "consul": {Consul: s.proxy.URL}, "redis": {Redis: s.proxy.URL},
		}[server])
		s.Push("fragile", map[string]string{"usher.hcl": strings.Replace(oneStage, "{}", "{ repair = false }", 1), "main.nomad.hcl": taskJob{}.HCL()})
		s.Push("slow", map[string]string{"usher.hcl": blocks, "main.nomad.hcl": taskJob{Args: []string{"-gate", gate}}.HCL()})
		s.claimed = s.Await(s.Submit("fragile", nil).ID, "claimed")
		s.starting = s.AwaitStage(s.Submit("slow", nil).ID, "main", "placed", "running")
		s.proxy.Down()
		scenes[server] = s
	}

	for server, s := range scenes {
		teststack.Eventually(t, "/readyz names "+server, func() bool {
			var health struct{ Away []string }
			s.Call(http.MethodGet, "/readyz", nil).Into(&health)
			return slices.Equal(health.Away, []string{server})
		})
		answer := s.Call(http.MethodPost, "/job", object{"template": "fragile", "max_wait": deadline.String()})
		if server != "redis" {
			s.accepted = append(s.accepted, answer.Request().ID)
		} else if answer.Want(http.StatusServiceUnavailable).Header.Get("Retry-After") == "" {
			t.Error("the 503 has no Retry-After")
		}
	}
	time.Sleep(deadline + time.Second) // the outage itself

	openGate(t, gate)
	for _, s := range scenes {
		s.proxy.Up()
	}
	for server, s := range scenes {
		for _, id := range append(s.accepted, s.starting.ID, s.claimed.ID) {
			if r := s.Await(id, "claimed"); r.Epoch != 1 {
				t.Errorf("after an outage of %s: %s", server, r)
			}
		}
		fetch(t, s.claimed.Output("url"))
	}
}

func TestRefusalInUnknownWordsEndsAtTheDeadlineWithThoseWords(t *testing.T) {
	t.Parallel()
	nomad := teststack.Proxy(t, teststack.Shared(t).NomadAddr)
	nomad.Intercept(func(w http.ResponseWriter, call *http.Request, next http.Handler) {
		if call.URL.Path == "/v1/jobs" && call.Method != http.MethodGet {
			http.Error(w, "the moon is in the wrong phase", http.StatusInternalServerError)
		} else {
			next.ServeHTTP(w, call)
		}
	})
	u := startUsher(t, usherOptions{Nomad: nomad.URL})
	pushStages(u, "web", "stage \"job\" \"main\" {\nfile = \"main.nomad.hcl\"\nplace_timeout = \"2s\"\n}", taskJob{Name: "main"})
	wantMention(t, u.Await(u.Submit("web", nil).ID, "failed").Failure.Detail, "not placed", "the moon is in the wrong phase")
}

func TestACanaryThatNomadWillNotPromoteEndsAtTheDeadlineWithItsWords(t *testing.T) {
	t.Parallel()
	nomad := teststack.Proxy(t, teststack.Shared(t).NomadAddr)
	nomad.Intercept(func(w http.ResponseWriter, call *http.Request, next http.Handler) {
		if strings.HasPrefix(call.URL.Path, "/v1/deployment/promote/") {
			http.Error(w, "no promotions today", http.StatusForbidden)
		} else {
			next.ServeHTTP(w, call)
		}
	})
	u := startUsher(t, usherOptions{Nomad: nomad.URL})
	pushStages(u, "web", `
input "greeting" { default = "hello" }
stage "job" "main" {
  file           = "main.nomad.hcl"
  vars           = { greeting = input.greeting }
  health_timeout = "20s"
}`, taskJob{Name: "main", Vars: []string{"greeting"}, Group: "update {\n canary = 1\n min_healthy_time = \"1s\"\n}"})
	id := u.Await(u.Submit("web", nil).ID, "claimed").ID
	wantMention(t, string(changeTo(u, id, object{"inputs": object{"greeting": "hi"}}, "rolled_back").Raw), "no promotions today")
}
