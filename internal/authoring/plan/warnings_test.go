package plan

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/internal/stack/teststack"
	"github.com/usherq/usher/jobs"
	"github.com/usherq/usher/stages"
	"github.com/usherq/usher/templates"
)

// plannerWithNodes is testPlanner once it knows the cluster's nodes.
func plannerWithNodes(t *testing.T) (*Planner, *jobs.Client) {
	t.Helper()
	planner := testPlanner(t)
	nomad := planner.jobs.(*jobs.Client)
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { nomad.Run(ctx) })
	t.Cleanup(func() { stop(); running.Wait() })
	teststack.Eventually(t, "the nodes are known", func() bool {
		cluster, _ := nomad.Cluster()
		return len(cluster.Nodes) > 0
	})
	return planner, nomad
}

// shopJob has two groups, so that a warning has a wrong place to point at. The
// texts go in the second group, and in its task.
func shopJob(inGroup, inTask string) string {
	return fmt.Sprintf(`# Once read "nomad/jobs/shop", had a vault {} block, and a urlprefix-/shop tag.
variable "host" { default = "shop.example.com" }
job "shop" {
  group "db" {
    network {
      port "htp" {}
    }
    service {
      name = "db"
      port = "htp"
    }
    task "app" {
      driver = "raw_exec"
      config { command = "db" }
    }
  }
  group "web" {
    network {
      port "http" {}
    }
    %s
    task "app" {
      driver = "raw_exec"
      config { command = "web" }
      %s
    }
  }
}
`, inGroup, inTask)
}

func withTemplate(data string, more ...string) string {
	return shopJob("", "template {\ndestination = \"local/a\"\n"+strings.Join(more, "\n")+"\ndata = <<E\nA=1\n"+data+"\nE\n}")
}

func withTags(name string, tags ...string) string {
	return shopJob("service {\nname = \""+name+"\"\nport = \"http\"\ntags = [\n\""+strings.Join(tags, "\",\n\"")+"\",\n]\n}", "")
}

// wantWarning checks that there is one warning, which says something of the last
// line that has the text at. If says is empty, there must be none.
func wantWarning(t *testing.T, planner *Planner, files map[string]string, jobFile, at, says string) {
	t.Helper()
	source := templates.Source{Name: "shop", Files: map[string][]byte{}}
	for name, text := range files {
		source.Files[name] = []byte(text)
	}
	template, err := templates.Load(source)
	if err != nil {
		t.Fatal(err)
	}
	warnings, err := planner.Check(t.Context(), template)
	if err != nil || says == "" && len(warnings) > 0 {
		t.Fatalf("got %v and the warnings %q, want neither", err, warnings)
	}
	if says == "" {
		return
	}
	text := files[jobFile]
	place := fmt.Sprintf("%s:%d: ", jobFile, 1+strings.Count(text[:strings.LastIndex(text, at)], "\n"))
	if len(warnings) != 1 || !strings.HasPrefix(warnings[0], place) || !strings.Contains(warnings[0], says) {
		t.Errorf("got %q\nwant one at %sthat says: %s", warnings, place, says)
	}
}

func TestAJobThatDependsOnItsNameOrOnBeingAloneDrawsAWarningAtItsLine(t *testing.T) {
	planner, nomad := plannerWithNodes(t)
	const (
		own      = "${NOMAD_JOB_ID}"
		ownRule  = ".rule=Host(`" + own + ".example.com`)"
		variable = `the variable "nomad/jobs/shop`
	)
	for name, test := range map[string]struct{ job, at, says string }{
		"a variable":         {withTemplate(`{{ with nomadVar "nomad/jobs/shop" }}{{ .a }}{{ end }}`), "nomadVar", variable},
		"a task's variable":  {withTemplate("{{- if nomadVarExists `nomad/jobs/shop/web/app@prod` -}}{{ end }}"), "nomadVar", variable},
		"a list":             {withTemplate(`{{ range nomadVarListSafe "nomad/jobs/shop" }}{{ end }}`), "nomadVar", variable},
		"a path set earlier": {withTemplate("{{ $p := \"nomad/jobs/shop\" }}\n{{ nomadVar $p }}"), "$p :=", variable},
		"a built path":       {withTemplate(`{{ nomadVar (printf "nomad/jobs/shop/%s" (env "NOMAD_JOB_ID")) }}`), "nomadVar", variable},
		"other delimiters":   {withTemplate(`[[ nomadVar "nomad/jobs/shop" ]]`, `left_delimiter = "[["`, `right_delimiter = "]]"`), "nomadVar", variable},
		"the job's own ID":   {job: withTemplate(`{{ nomadVar (printf "nomad/jobs/%s/web" (env "NOMAD_JOB_ID")) }}`)},
		"a joined ID":        {job: withTemplate(`{{ $id := env "NOMAD_JOB_ID" }}{{ nomadVar (print "nomad/jobs/" $id) }}`)},
		"every job's":        {job: withTemplate(`{{ nomadVar "nomad/jobs" }}{{ nomadVarList "nomad/jobs/" }}{{ nomadVar "shop/db" }}`)},
		"no call":            {job: withTemplate(`nomadVar "nomad/jobs/a" {{/* {{ nomadVar "nomad/jobs/b" }} */}} {{ key "nomad/jobs/c" }}{{ nomadVar "d" }}`)},

		"a fixed rule":        {withTags("shop", "traefik.enable=true", "traefik.http.routers.shop.tls=true", "traefik.http.routers.shop.rule=Host(`a.b`)"), ".rule", "the Traefik rule \"Host(`a.b`)\""},
		"a default in a rule": {withTags("shop", "x", "traefik.http.routers."+own+".rule=Host(`${var.host}`)"), ".rule", "shop.example.com"},
		"a task's name":       {withTags("shop", "traefik.tcp.routers.${NOMAD_TASK_NAME}.rule=HostSNI(`${NOMAD_TASK_NAME}`)"), ".rule", "the Traefik rule"},
		"Traefik 1":           {withTags("shop", "traefik.frontend.rule=Host:a.b"), ".rule", "the Traefik rule"},
		"a fixed router":      {withTags(own, "traefik.http.routers.shop"+ownRule, "traefik.http.routers.shop.tls=true"), ".rule", `router "shop"`},
		"a fixed service":     {withTags("shop", "traefik.http.routers."+own+ownRule), `"shop"`, `all services named "shop"`},
		"the default rule":    {withTags("shop", "traefik.enable=true"), `"shop"`, "with no rule"},
		"Fabio":               {withTags("shop", "web", "urlprefix-/shop strip=/"+own), "urlprefix-/shop", `the Fabio rule "/shop"`},
		"all its own":         {job: withTags(own, "traefik.enable=true", "traefik.http.routers."+own+ownRule, "urlprefix-/${NOMAD_SHORT_ALLOC_ID}")},
		"its own pool":        {job: withTags("shop", "traefik.http.routers."+own+ownRule, "traefik.http.services."+own+".loadbalancer.sticky=true")},
		"Traefik off":         {job: withTags("shop", "traefik.http.routers.a.rule=Path(`/`)", "traefik.enable=false")},
		"ordinary tags":       {job: withTags("shop", "traefik", "http", "metrics_path=/urlprefix-")},
		"its own through meta": {job: shopJob(`meta { site = "`+own+`" }
			service {
			  name = "shop"
			  tags = ["urlprefix-${NOMAD_META_site}/"]
			}`, "")},

		"a service's port": {shopJob("service {\nname = \"web\"\nport = \"htp\"\n}", ""), `"htp"`, `names the port "htp", which group "web" does not have`},
		"a check's port": {shopJob(`service {
			  name = "web"
			  port = "http"
			  check {
			    type     = "tcp"
			    port     = "admin"
			    interval = "10s"
			    timeout  = "2s"
			  }
			}`, ""), `"admin"`, "or use one that it has: http"},
		"a numeric port": {job: shopJob("service {\nname = \"web\"\nport = 8080\n}", "")},

		"a driver": {strings.Replace(shopJob("", ""), "\"raw_exec\"\n      config { command = \"web\" }", `"podman"`, 1), `"podman"`, `no node has the driver "podman"`},
	} {
		t.Run(name, func(t *testing.T) {
			wantWarning(t, planner, map[string]string{"shop.nomad": test.job}, "shop.nomad", test.at, test.says)

			windows := "\ufeff" + strings.ReplaceAll(test.job, "\n", "\r\n")
			wantWarning(t, planner, map[string]string{"jobs/shop.hcl": windows, "usher.hcl": `template "shop" {}
				stage "job" "a" { file = "jobs/shop.hcl" }
				stage "job" "b" { file = "jobs/shop.hcl" }`}, "jobs/shop.hcl", test.at, test.says)

			parsed, err := nomad.Render(t.Context(), test.job, nil)
			if err != nil {
				t.Fatal(err)
			}
			parsed.ID, parsed.Name = new("app"), new("app")
			asJSON, _ := json.MarshalIndent(map[string]any{"Job": parsed}, "", "  ")
			wantWarning(t, planner, map[string]string{"shop.json": string(asJSON)}, "shop.json", test.at, test.says)
		})
	}
}

func TestARuleThatVariesByRequestDrawsNoWarning(t *testing.T) {
	planner, _ := plannerWithNodes(t)
	job := withTags("shop", "urlprefix-${var.host}/")
	for host, says := range map[string]string{
		`request.id`:                       "",
		`substr(sha256(request.id), 0, 8)`: "",
		`"${request.owner}.example.com"`:   "",
		`"${input.branch}.example.com"`:    "",
		`stage.name.current`:               "",
		`"shop.${input.domain}"`:           `the Fabio rule "shop.example.org/"`,
		`"fixed.example.com"`:              `the Fabio rule "fixed.example.com/"`,
	} {
		t.Run(host, func(t *testing.T) {
			wantWarning(t, planner, map[string]string{"shop.hcl": job, "usher.hcl": `template "shop" {}
				input "branch" { type = string }
				input "domain" { default = "example.org" }
				stage "secret" "name" {}
				stage "job" "a" {
				  file = "shop.hcl"
				  vars = { host = ` + host + ` }
				}`}, "shop.hcl", "urlprefix-$", says)
		})
	}
}

func TestAWarningFindsWhatIsWrittenElsewhere(t *testing.T) {
	planner, _ := plannerWithNodes(t)
	for name, test := range map[string]struct{ job, at, says string }{
		"in a local": {shopJob("service {\nname = \"shop\"\ntags = local.tags\n}", "") + "locals {\ntags = [\"urlprefix-/a\"]\n}\n", "urlprefix-/a", "Fabio"},
		"in a file":  {shopJob("", "template {\ndestination = \"local/a\"\ndata = file(\"a.tmpl\")\n}"), "file(", "nomad/jobs/shop"},
		"in a dynamic block": {shopJob("dynamic \"service\" {\nfor_each = [\"a\", \"b\"]\ncontent {\nname = service.value\nport = \"web\"\n}\n}", ""),
			`port = "web"`, `the port "web"`},
		"in a container's labels": {strings.Replace(shopJob("", ""), `{ command = "web" }`, "{\nlabels = {\n\"traefik.http.routers.a.rule\" = \"Path(`/`)\"\n}\n}", 1),
			".rule", "the Traefik rule"},
	} {
		t.Run(name, func(t *testing.T) {
			files := map[string]string{"shop.nomad": test.job, "a.tmpl": "A=1\n{{ nomadVar \"nomad/jobs/shop\" }}\n"}
			wantWarning(t, planner, files, "shop.nomad", test.at, test.says)
		})
	}
}

// withVault stands in for a Nomad that has Vault enabled, which the test's has not.
type withVault struct{ Nomad }

func (withVault) Validate(context.Context, *api.Job) error { return nil }

func TestAVaultBlockDrawsOneWarningWhereverItIs(t *testing.T) {
	planner := testPlanner(t)
	_, err := planner.Check(t.Context(), templateOf(t, "", webJob("vault { policies = [\"web\"] }")))
	if err == nil || !strings.Contains(err.Error(), "web.nomad.hcl:13: Nomad refused the job: Vault not enabled") {
		t.Errorf("without Vault, got %v", err)
	}

	planner.jobs = withVault{planner.jobs}
	const vault = `vault { policies = ["shop"] }`
	for _, job := range []string{shopJob("", vault), shopJob(vault, ""), strings.Replace(shopJob("", ""), `  group "db"`, vault+"\n"+`group "db"`, 1)} {
		wantWarning(t, planner, map[string]string{"shop.nomad": job}, "shop.nomad", vault, "Vault role")
	}
}

func TestTheShippedExamplesDrawNoWarningFromTheirJobs(t *testing.T) {
	planner, _ := plannerWithNodes(t)
	for _, source := range append(templates.Examples(), templates.Starter("shop")) {
		for name, data := range source.Files {
			if !strings.HasSuffix(name, ".nomad.hcl") {
				continue
			}
			template, err := templates.Load(templates.Source{Name: source.Name, Files: map[string][]byte{name: data}})
			if err != nil {
				t.Fatal(err)
			}
			warnings, err := planner.Check(t.Context(), template)
			// The test's node really has no Docker, and a file that is pushed alone gets samples for its variables.
			warnings = slices.DeleteFunc(warnings, func(warning string) bool {
				return strings.Contains(warning, `driver "docker"`) || strings.Contains(warning, "seen with sample values")
			})
			if err != nil || len(warnings) > 0 {
				t.Errorf("%s: got %v and the warnings %q", source.Name, err, warnings)
			}
		}
	}
}

func TestAVolumeNamedAfterItsRequestIsNotSharedWithItsShape(t *testing.T) {
	planner := testPlanner(t)
	job := shopJob(`volume "own" {
		  type            = "csi"
		  source          = var.host
		  access_mode     = "single-node-writer"
		  attachment_mode = "file-system"
		}
		volume "common" {
		  type        = "host"
		  source      = "common"
		  access_mode = "single-node-single-writer"
		}`, "")
	for source, want := range map[string]string{
		`"disk-${request.id}"`:    "common",
		`stage.name.current`:      "common",
		`"home-${request.owner}"`: "common home-ann",
	} {
		template, err := templates.Load(templates.Source{Name: "shop", Files: map[string][]byte{"shop.hcl": []byte(job), "usher.hcl": []byte(`template "shop" {}
			stage "secret" "name" {}
			stage "job" "a" {
			  file = "shop.hcl"
			  vars = { host = ` + source + ` }
			}`)}})
		if err != nil {
			t.Fatal(err)
		}
		scope := templates.Scope{Inputs: template.SampleInputs(), RequestID: "r1", Owner: "ann"}
		size, err := planner.Size(t.Context(), template, scope, stages.Request{ID: "r1", Owner: "ann"})
		if err != nil || size.Failure != nil {
			t.Fatal(err, size.Failure)
		}
		var got []string
		for _, volume := range size.Stages["a"][1].Volumes {
			got = append(got, volume.Source)
		}
		if strings.Join(got, " ") != want {
			t.Errorf("with the source %s, it waits for %q, want %q", source, got, want)
		}
	}
}
