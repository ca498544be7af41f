package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/usherq/usher/internal/stack/teststack"
)

func TestAWrongConnectionOrACycleIsRefusedAtPush(t *testing.T) {
	t.Parallel()
	u := startUsher(t, usherOptions{})
	module, _ := startDNSName(t)
	u.MustCLI("module", "add", module.url, "--module-secret", module.secret)
	const web = `stage "job" "web" { file = "web.nomad.hcl" }` + "\n"
	for blocks, says := range map[string][]string{
		`stage "dns_name" "n" { to = stage.web.services.http.address }`: {"usher.hcl:3:", "plain value", "choose from stage.web.services.http"},
		`stage "dns_name" "n" {}`: {"usher.hcl:3:", "one connection of type service", "choose from stage.web.services.http"},
		"stage \"secret\" \"a\" { after = [stage.b] }\nstage \"secret\" \"b\" { after = [stage.a] }": {"usher.hcl:3:", "a -> b -> a"},
	} {
		result := u.CLI("template", "push", writeFiles(t, stageFiles(web+blocks, taskJob{Name: "web"})), "--name", "wrong")
		if wantMention(t, result.Stderr, says...); result.Code == 0 {
			t.Errorf("%s was accepted", blocks)
		}
	}

	right := writeFiles(t, stageFiles(web+`stage "dns_name" "n" { to = stage.web.services.http }`, taskJob{Name: "web"}))
	u.MustCLI("template", "push", right, "--name", "right")
	for _, template := range []string{right, "right:1"} {
		wantMention(t, u.MustCLI("template", "graph", template), "flowchart TD\n", `s2["n (dns_name)"]`, `s1 -->|"services.http"| s2`)
	}
}

func TestAJobThatFailsIsRemovedAndAnotherRunsInItsPlace(t *testing.T) {
	t.Parallel()
	u := startUsher(t, usherOptions{})
	pushStages(u, "either", `
		stage "job" "first" { file = "first.nomad.hcl" }
		stage "job" "spare" {
			file          = "spare.nomad.hcl"
			on_failure_of = [stage.first]
		}
		output "url" { value = "http://${try(stage.first.services.http.address, stage.spare.services.http.address)}" }`,
		taskJob{Name: "first", Args: []string{"-exit", "3"}}, taskJob{Name: "spare"})
	r := u.Await(u.Submit("either", nil).ID, "claimed")
	if group := fetch(t, r.Output("url")+"/env/NOMAD_GROUP_NAME"); group != "spare" || r.Stages["first"].State != "failed" {
		t.Errorf("%s answers for %s", group, r)
	}
	teststack.Eventually(t, "the failed group is gone", func() bool { return len(u.Allocations(r, "first")) == 0 })
}

func TestAnHTTPStageCallsOnlyTheHostsThatTheOperatorAllows(t *testing.T) {
	t.Parallel()
	var strayCalls atomic.Int32
	unlisted := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { strayCalls.Add(1) }))
	defer unlisted.Close()
	listed := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/moved" {
			http.Redirect(w, r, unlisted.URL, http.StatusFound)
			return
		}
		fmt.Fprintf(w, `{"state": %q, "ticket": 42}`, r.URL.Path[1:])
	}))
	defer listed.Close()
	u := startUsher(t, usherOptions{Flags: []string{"--http-allow", listed.Listener.Addr().String()}})
	pushStages(u, "ticket", `
		input "url" { type = string }
		stage "http" "open" {
			url         = input.url
			expect_body = "ready"
		}
		output "ticket" { value = stage.open.json.ticket }`)

	if r := u.Await(u.Submit("ticket", object{"url": listed.URL + "/ready"}).ID, "claimed"); r.Output("ticket") != "42" {
		t.Errorf("the outputs are %v", r.Outputs)
	}
	for url, says := range map[string]string{
		listed.URL + "/broken": `does not contain "ready"`, listed.URL + "/moved": "--http-allow", unlisted.URL: "--http-allow",
	} {
		wantMention(t, u.Await(u.Submit("ticket", object{"url": url}).ID, "failed").Failure.Detail, says)
	}
	if strayCalls.Load() > 0 {
		t.Error("a host that is not listed was called")
	}
}

func TestRotatingASecretUpdatesTheStagesThatUseIt(t *testing.T) {
	t.Parallel()
	u := startUsher(t, usherOptions{})
	module := new(probe).serve(u)
	pushStages(u, "keyed", `
		stage "secret" "key" {}
		stage "probe" "user" { value = "${stage.key.previous} ${stage.key.current} ${stage.key.next}" }
		output "key" { value = stage.key.current }`)
	id := u.Submit("keyed", nil).ID
	events := u.Events(id)
	u.Await(id, "claimed")
	values := func() []string {
		calls := module.calls("apply", "user")
		return strings.Fields(configValue(calls[len(calls)-1].Call))
	}
	before := values()

	u.MustCLI("rotate", id)
	teststack.Eventually(t, "the new value is the output", func() bool { return u.Get(id+"?reveal=true").Output("key") == before[2] })
	teststack.Eventually(t, "the values have moved up by one", func() bool { return values()[1] == before[2] })
	if after := values(); after[0] != before[1] || after[2] == before[2] {
		t.Errorf("the values went from %v to %v", before, after)
	}

	shown := u.Get(id).String() + u.Replicas[0].Log()
	u.Release(id)
	for _, e := range events.AwaitEnd() {
		shown += e.Text
	}
	for _, value := range before {
		if at := strings.Index(shown, value); at >= 0 {
			t.Errorf("a secret shows after %s", shown[max(0, at-200):at])
		}
	}
}
