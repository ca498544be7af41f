package plan

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http/httptest"
	"testing"

	"github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/internal/kinds"
	"github.com/usherq/usher/internal/stack/teststack"
	"github.com/usherq/usher/jobs"
	"github.com/usherq/usher/stages"
	"github.com/usherq/usher/templates"
)

func TestMain(m *testing.M) { teststack.Main(m) }

// wired is a kind with typed connections, whose plan is written in its config.
type wired struct{ stages.Base }

func (wired) Describe(context.Context) (stages.Description, error) {
	return stages.Description{
		Kind:  "balancer",
		Takes: []stages.Input{{Field: "to", Types: []string{"service"}, Min: 1, Max: 2}},
		Gives: []stages.Output{{Name: "url", Type: "url"}, {Name: "socket", Type: "socket", Max: 1}},
	}, nil
}

func (wired) Plan(_ context.Context, call stages.Call) (stages.Plan, error) {
	var config struct{ Plan stages.Plan }
	err := json.Unmarshal(call.Config, &config)
	return config.Plan, err
}

func (wired) Apply(context.Context, stages.Call) (stages.Result, error) {
	return stages.Result{}, failure.New("unexpected", "a planner applies nothing")
}

// renamed serves wired as another kind.
type renamed struct{ wired }

func (renamed) Describe(context.Context) (stages.Description, error) {
	return stages.Description{Kind: "absent"}, nil
}

// testPlanner has the built-in kinds, wired, and a registered module that is away.
func testPlanner(t *testing.T) *Planner {
	t.Helper()
	nomad, err := jobs.New(jobs.Options{Nomad: &api.Config{Address: teststack.Shared(t).NomadAddr}})
	if err != nil {
		t.Fatal(err)
	}
	catalog, err := kinds.New(t.Context(), kinds.Options{Redis: teststack.Redis(t), Prefix: "{test}:", BuiltIn: []stages.Module{
		kinds.Job{Jobs: nomad}, kinds.Approval{}, kinds.Secret{}, kinds.HTTP{}, kinds.Shared{}, wired{},
	}})
	if err != nil {
		t.Fatal(err)
	}
	const secret = "the absent module's secret"
	server := httptest.NewServer(stages.Handler(renamed{}, stages.HandlerOptions{Secrets: []string{secret}}))
	defer server.Close()
	if _, err := catalog.Register(t.Context(), kinds.Registration{URL: server.URL, Secret: secret}, false); err != nil {
		t.Fatal(err)
	}
	return New(Options{Kinds: catalog, Jobs: nomad, Files: nomad})
}

// webJob has the given text on line 13, inside its task.
func webJob(text string) string {
	return fmt.Sprintf(`variable "memory" { default = 32 }
variable "peer" { default = "" }
job "web" {
  group "web" {
    network {
      port "http" {}
      port "admin" {}
    }
    task "app" {
      driver = "raw_exec"
      config { command = "app" }
      resources { memory = var.memory }
      %s
    }
  }
}`, text)
}

// templateOf loads a template whose blocks begin on line 3, after a job stage
// named web.
func templateOf(t *testing.T, blocks, job string) *templates.Template {
	t.Helper()
	template, err := templates.Load(templates.Source{Name: "test", Files: map[string][]byte{
		"usher.hcl":     []byte("template \"test\" {}\nstage \"job\" \"web\" { file = \"web.nomad.hcl\" }\n" + blocks),
		"web.nomad.hcl": []byte(job),
	}})
	if err != nil {
		t.Fatal(err)
	}
	return template
}
