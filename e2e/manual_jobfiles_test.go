package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/internal/stack/devstack"
	"github.com/usherq/usher/internal/stack/teststack"
)

// startUnderPolicy runs Usher on a stack with ACLs, with no more than a policy allows.
func startUnderPolicy(t *testing.T, stack *devstack.Stack, rules string) *installation {
	t.Helper()
	if _, err := stack.Nomad().ACLPolicies().Upsert(&nomad.ACLPolicy{Name: "usher", Rules: rules}, nil); err != nil {
		t.Fatal(err)
	}
	token, _, err := stack.Nomad().ACLTokens().Create(&nomad.ACLToken{Type: "client", Policies: []string{"usher"}}, nil)
	if err != nil {
		t.Fatal(err)
	}
	return startUsher(t, usherOptions{Stack: stack, Env: []string{"NOMAD_TOKEN=" + token.SecretID}})
}

// variablesRecipe is the blocks of the manual's section on Nomad variables.
type variablesRecipe struct{ namespace, put, template, policy, attach, service string }

func tryJobFiles(t *testing.T, p *page) {
	recipe := variablesRecipe{
		namespace: p.Take("namespace apply"), put: p.Take("nomad/jobs db_password"), template: p.Take("nomadVar"),
		policy: p.Take("variables {"), attach: p.Take("acl policy apply"), service: p.Take("traefik.enable"),
	}
	for name, newer := range map[string]bool{"older Nomad": false, "newer Nomad": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			recipe.follow(t, newer)
		})
	}
}

func (recipe variablesRecipe) follow(t *testing.T, newer bool) {
	stack := teststack.Start(t, devstack.Options{ACL: true, NoConsul: true, NewNomad: newer})
	shipped := deployFile(t, "nomad-policy.hcl")
	forShop := strings.Replace(pick(t, shipped, `(?ms)^(namespace "default" \{.*?^\})`), "default", "shop", 1)
	operator := &installation{Stack: stack, t: t}
	sh := operator.Terminal(map[string]string{"shop-variables.hcl": recipe.policy})
	sh.Run(recipe.namespace + recipe.put)

	u := startUnderPolicy(t, stack, shipped+forShop+"\n"+pick(t, shipped, `(namespace "\*" .*)`))
	push := func(name, template string) string {
		job := taskJob{Provider: "nomad", Group: recipe.service, Task: template + "\nidentity { env = true }"}.HCL()
		job = fillIn(t, job, `type = "service"`, `namespace = "shop"`)
		result := u.CLI("template", "push", writeFiles(t, map[string]string{"usher.hcl": oneStage, "main.nomad.hcl": job}), "--name", name)
		if result.Code != 0 {
			t.Fatal(result.Stderr)
		}
		return result.Stderr
	}
	run := func(name string) (url string) {
		url = u.Await(u.Submit(name, nil).ID, "claimed").Output("url")
		wantTaskEnv(t, url, map[string]string{"DB_PASSWORD": "sesame"})
		return url
	}

	wantNoMention(t, push("moved", recipe.template), "warning")
	identity := fetch(t, run("moved")+"/env/NOMAD_TOKEN")
	services, _, err := stack.Nomad().Services().Get(u.Jobs()[0].ID, &nomad.QueryOptions{Namespace: "shop"})
	if err != nil || len(services) != 1 {
		t.Fatalf("under the job's ID, Nomad has the services %v: %v", services, err)
	}
	wantMention(t, strings.Join(services[0].Tags, " "), "routers."+u.Jobs()[0].ID+".rule=Host(`"+u.Jobs()[0].ID+".example.com`)")

	for path, status := range map[string]int{"nomad/jobs": http.StatusOK, "nomad/jobs/shop": http.StatusForbidden} {
		call(t, http.MethodGet, stack.NomadAddr+"/v1/var/"+path+"?namespace=shop", nil, "X-Nomad-Token", identity).Want(status)
	}
	if !newer {
		policy := &nomad.ACLPolicy{Name: "shop-variables", Rules: recipe.policy, JobACL: &nomad.JobACL{Namespace: "shop"}}
		if _, err := stack.Nomad().ACLPolicies().Upsert(policy, nil); err == nil {
			t.Error("the manual says that this Nomad refuses a policy for a whole namespace")
		}
		return
	}
	sh.Run("PATH=" + newerNomadFolder(t) + ":$PATH\n" + recipe.attach)
	unchanged := fillIn(t, recipe.template, `"nomad/jobs"`, `"nomad/jobs/shop"`)
	wantMention(t, push("unchanged", unchanged), "warning: main.nomad.hcl:", `"nomad/jobs/shop"`)
	run("unchanged")
}

func newerNomadFolder(t *testing.T) string {
	t.Helper()
	folder, err := filepath.Abs(filepath.Join("..", ".tools", "nomad-new", "bin"))
	if err == nil {
		_, err = os.Stat(folder)
	}
	if err != nil {
		t.Fatal(err)
	}
	return folder
}
