package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	consul "github.com/hashicorp/consul/api"
	nomad "github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/internal/stack/devstack"
	"github.com/usherq/usher/internal/stack/teststack"
)

// pushCoreAndUI stores a template whose stage ui is told where core is. More
// goes into core's stage block.
func pushCoreAndUI(u *installation, name string, core, ui taskJob, more string) {
	core.Name, ui.Name, ui.Vars = "core", "ui", []string{"core"}
	withMeta := func(job taskJob) string { // Job-level meta is what would replace every allocation.
		return strings.Replace(job.HCL(), "  type = \"service\"", fmt.Sprintf("  meta { tier = %q }", job.Name), 1)
	}
	u.Push(name, map[string]string{"core.nomad.hcl": withMeta(core), "ui.nomad.hcl": withMeta(ui), "usher.hcl": `
template "test" {}
stage "job" "core" {
  file = "core.nomad.hcl"
  ` + more + `
}
stage "job" "ui" {
  file = "ui.nomad.hcl"
  vars = { core = stage.core.services.http.address }
}
output "core" { value = stage.core.services.http.address }
output "url" { value = "http://${stage.ui.services.http.address}" }`})
}

// checkTwoStages takes a request of two stages from POST to release.
func checkTwoStages(t *testing.T, u *installation, provider string, whileClaimed func(request)) {
	starts := filepath.Join(t.TempDir(), "starts")
	pushCoreAndUI(u, "two", taskJob{Provider: provider, Args: []string{"-record", starts, "-say", "core is up"}}, taskJob{Provider: provider}, "")
	r := u.Await(u.Submit("two", nil).ID, "claimed")

	if told := fetch(t, r.Output("url")+"/env/core"); strings.TrimSpace(told) != r.Output("core") {
		t.Errorf("ui was told %q, and core is at %s", told, r.Output("core"))
	}
	if tier := fetch(t, "http://"+r.Output("core")+"/env/NOMAD_META_tier"); strings.TrimSpace(tier) != "core" {
		t.Errorf("core's meta is %q", tier)
	}
	core := u.Allocations(r, "core")
	recorded, _ := os.ReadFile(starts)
	if len(r.NomadJobs) != 1 || len(core) != 1 || core[0].JobVersion != 1 || !slices.Equal(strings.Fields(string(recorded)), []string{core[0].ID}) {
		t.Errorf("core should have started once, and survived one rewrite of one job: jobs %v, allocations %+v, starts %q", r.NomadJobs, core, recorded)
	}
	teststack.Eventually(t, "core's log", func() bool { return strings.Contains(u.MustCLI("logs", r.ID), "core is up") })
	whileClaimed(r)
	u.Release(r.ID)
	u.AwaitNoJobs()
}

func TestTheFirstStagesAllocationSurvivesTheRewrite(t *testing.T) {
	t.Parallel()
	checkTwoStages(t, startUsher(t, usherOptions{}), "consul", func(request) {})
}

func TestTwoStagesStartOnTheNewerNomadWithItsOwnServices(t *testing.T) {
	t.Parallel()
	stack := teststack.Start(t, devstack.Options{NewNomad: true, NoConsul: true})
	checkTwoStages(t, startUsher(t, usherOptions{Stack: stack}), "nomad", func(request) {})
}

// The tokens have the policies in deploy/, and no more.
func TestTwoStagesStartWithTokensTLSAndANamespace(t *testing.T) {
	t.Parallel()
	stack := teststack.Start(t, devstack.Options{ACL: true, TLS: true})
	check := func(_ any, err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	check(stack.Nomad().Namespaces().Register(&nomad.Namespace{Name: "labs"}, nil))
	check(stack.Nomad().ACLPolicies().Upsert(&nomad.ACLPolicy{Name: "usher", Rules: strings.Replace(deployFile(t, "nomad-policy.hcl"), `"default"`, `"labs"`, 1)}, nil))
	nomadToken, _, err := stack.Nomad().ACLTokens().Create(&nomad.ACLToken{Type: "client", Policies: []string{"usher"}}, nil)
	check(nil, err)
	_, _, err = stack.Consul().ACL().PolicyCreate(&consul.ACLPolicy{Name: "usher", Rules: deployFile(t, "consul-policy.hcl")}, nil)
	check(nil, err)
	consulToken, _, err := stack.Consul().ACL().TokenCreate(&consul.ACLToken{Policies: []*consul.ACLTokenPolicyLink{{Name: "usher"}}}, nil)
	check(nil, err)

	u := startUsher(t, usherOptions{Stack: stack, Env: []string{
		"NOMAD_NAMESPACE=labs", "NOMAD_TOKEN=" + nomadToken.SecretID, "CONSUL_HTTP_TOKEN=" + consulToken.SecretID,
	}})
	checkTwoStages(t, u, "consul", func(request) {
		if jobs := u.Jobs(); len(jobs) != 1 || jobs[0].Namespace != "labs" {
			t.Errorf("jobs = %+v, want one in labs", jobs)
		}
	})
}

func TestEveryWayOfDeclaringAServiceGivesAnAddress(t *testing.T) {
	t.Parallel()
	u := startUsher(t, usherOptions{})
	const checked = "service {\n port = \"http\"\n check {\n type = \"tcp\"\n interval = \"1s\"\n timeout = \"5s\"\n }\n}"
	const unchecked = `service { port = "http" }`
	forms := map[string]struct{ group, task string }{
		"several": {group: "count = 2\n" + checked}, "group": {group: unchecked},
		"task": {task: checked}, "unchecked": {task: unchecked}, "none": {},
	}
	files := map[string]string{"usher.hcl": `template "test" {}`}
	for name, form := range forms {
		files["usher.hcl"] += fmt.Sprintf("\nstage \"job\" %[1]q { file = \"%[1]s.hcl\" }\noutput %[1]q { value = stage.%[1]s.services.http }", name)
		files[name+".hcl"] = fmt.Sprintf(`job "j" {
  group %q {
    network {
      port "http" {}
    }
    %s
    task "main" {
      driver = "raw_exec"
      config { command = "@TASK@" }
      %s
    }
  }
}`, name, form.group, form.task)
	}
	u.Push("forms", files)
	r := u.Await(u.Submit("forms", nil).ID, "claimed")

	for name, form := range forms {
		address := r.Outputs[name].(object)["address"]
		url := fmt.Sprint("http://", address, "/env/NOMAD_GROUP_NAME")
		if !strings.Contains(form.group+form.task, checked) { // Only a check tells Usher that a task listens.
			teststack.Eventually(t, "the task of "+name+" listens", func() bool {
				_, err := send(t.Context(), http.MethodGet, url, nil)
				return err == nil
			})
		}
		if group := fetch(t, url); strings.TrimSpace(group) != name {
			t.Errorf("the address of %s leads to group %q", name, group)
		}
	}
	instances, _ := r.Outputs["several"].(object)["instances"].([]any)
	if len(instances) != 2 || instances[0].(object)["address"] == instances[1].(object)["address"] {
		t.Errorf("instances = %v, want two that differ", instances)
	}
}

func TestADependantCanStartEarlyAndTheClaimStillWaits(t *testing.T) {
	t.Parallel()
	u := startUsher(t, usherOptions{})
	gate, starts := filepath.Join(t.TempDir(), "gate"), filepath.Join(t.TempDir(), "starts")
	pushCoreAndUI(u, "early", taskJob{Count: 2, Args: []string{"-gate", gate}}, taskJob{Args: []string{"-record", starts}}, `ready_when = "placed"`)

	r := u.AwaitStage(u.Submit("early", nil).ID, "ui", "done")
	if r.State != "starting" || r.Stages["core"].State == "done" {
		t.Fatalf("core is not healthy, and the request is %s", r)
	}
	openGate(t, gate)
	r = u.Await(r.ID, "claimed")
	recorded, _ := os.ReadFile(starts)
	if told := fetch(t, r.Output("url")+"/env/core"); strings.TrimSpace(told) != r.Output("core") || len(strings.Fields(string(recorded))) != 1 {
		t.Errorf("ui started as %q and was told %q; core is at %s", recorded, told, r.Output("core"))
	}
}

func TestABatchRunsOnceAndCompletes(t *testing.T) {
	t.Parallel()
	u := startUsher(t, usherOptions{})
	starts := filepath.Join(t.TempDir(), "starts")
	u.PushJob("batch", taskJob{Batch: true, Args: []string{"-record", starts, "-exit", "0"}})
	u.Await(u.Submit("batch", nil).ID, "completed")
	u.AwaitNoJobs()
	if recorded, _ := os.ReadFile(starts); len(strings.Fields(string(recorded))) != 1 {
		t.Errorf("it ran as %q", recorded)
	}
}
