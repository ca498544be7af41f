package e2e

import (
	"encoding/json"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	nomad "github.com/hashicorp/nomad/api"
	"golang.org/x/text/encoding/unicode"

	"github.com/usherq/usher/internal/stack/teststack"
)

// loneURL is where a lone job serves its port http.
func loneURL(t *testing.T, r request) string {
	t.Helper()
	var document struct {
		Outputs struct{ Addresses map[string]string }
	}
	if err := json.Unmarshal(r.Raw, &document); err != nil || document.Outputs.Addresses["http"] == "" {
		t.Fatalf("no address in %s (%v)", r, err)
	}
	return "http://" + document.Outputs.Addresses["http"]
}

func wantTaskEnv(t *testing.T, url string, want map[string]string) {
	t.Helper()
	var env map[string]string
	call(t, http.MethodGet, url+"/env", nil).OK().Into(&env)
	for name, value := range want {
		if env[name] != value {
			t.Errorf("the task has %s=%q, want %q", name, env[name], value)
		}
	}
}

func wantSaid(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

// asWindowsSavesIt gives UTF-16 with a mark, CRLF and no final newline.
func asWindowsSavesIt(text string) string {
	text = strings.ReplaceAll(strings.TrimSuffix(text, "\n"), "\n", "\r\n")
	encoded, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	return encoded
}

const bareJSONJob = `{
  "ID": "from-json", "Datacenters": ["dc1"], "Meta": {"form": "json"},
  "TaskGroups": [{
    "Name": "app",
    "Networks": [{"DynamicPorts": [{"Label": "http"}]}],
    "Services": [{"Name": "from-json", "PortLabel": "http", "Checks": [{"Type": "tcp", "Interval": 1000000000, "Timeout": 5000000000}]}],
    "Tasks": [{"Name": "app", "Driver": "raw_exec", "Config": {"command": "@TASK@"}, "Resources": {"CPU": 20, "MemoryMB": 32}}]
  }]
}`

func TestAJSONJobRunsBareOrWrapped(t *testing.T) {
	t.Parallel()
	u := startUsher(t, usherOptions{})
	u.Push("bare", map[string]string{"job.json": "\ufeff" + bareJSONJob})
	u.Push("wrapped", map[string]string{"job.json": `{"Job": ` + bareJSONJob + `}`})
	for _, r := range []request{u.Submit("bare", nil), u.Submit("wrapped", nil)} {
		wantTaskEnv(t, loneURL(t, u.Await(r.ID, "claimed")), map[string]string{"NOMAD_META_form": "json"})
	}
}

// variablesJob has variables of every type, and reads files in each way.
const variablesJob = `variable "text" { type = string }
variable "number" { type = number }
variable "flag" { default = false }
variable "list" { type = list(string) }
variable "map" { type = map(number) }
variable "object" { type = object({ name = string, sizes = set(number) }) }
variable "untyped" {}
variable "zones" { default = ["eu-1"] }
variable "motd" { default = "./conf/motd.txt" }
variables { region = "eu" }

locals {
  all = [var.number + 1, var.flag, var.list, var.map, var.object, var.untyped, var.zones, var.region]
}

job "Café variables" {
  group "app" {
    network {
      port "http" {}
    }
    service {
      name = "variables"
      port = "http"
      check {
        type     = "tcp"
        interval = "1s"
        timeout  = "5s"
      }
    }
    task "app" {
      driver = "raw_exec"
      config {
        command = "@TASK@"
        args    = ["--", var.text]
      }
      env {
        TEXT = var.text
        ALL  = jsonencode(local.all)
        MOTD = file(var.motd)
      }
      template {
        data        = file("conf/café settings.env")
        destination = "local/settings.env"
        env         = true
      }
      resources {
        cpu    = 20
        memory = 32
      }
    }
  }
}
`

func TestAJobFileGetsItsVariablesAndFilesAsPeopleSendThem(t *testing.T) {
	t.Parallel()
	u := startUsher(t, usherOptions{})
	const text = "\"double\" 'single' back\\slash \\n `tick` $HOME $(id) 100% <b>&amp; }}\nsecond\tline\r\né Ж 日本語 عربي 😀"
	folder := writeFiles(t, map[string]string{
		"Zoë's jobs/my job.nomad":           asWindowsSavesIt(strings.ReplaceAll(variablesJob, "@TASK@", teststack.Task(t))),
		"Zoë's jobs/conf/motd.txt":          "\ufeff\"Hi\" \\ 5$\r\n",
		"Zoë's jobs/conf/café settings.env": "FROM_FILE={{ env \"NOMAD_TASK_NAME\" }}\r\n",
	})
	wantSaid(t, u.MustCLI("template", "push", filepath.Join(folder, "Zoë's jobs/my job.nomad")), "Caf-variables:1")

	body, _ := json.Marshal(object{"template": "Caf-variables", "inputs": object{
		"text": text, "number": "3", "flag": "true", "list": `["a", "b"]`, "map": object{"x": "1"},
		"object": object{"name": "n", "sizes": []int{2, 1}}, "untyped": []any{1, "a"},
	}})
	r := u.Call(http.MethodPost, "/job", body, "Content-Type", "application/x-www-form-urlencoded").Request()
	url := loneURL(t, u.Await(r.ID, "claimed"))
	wantTaskEnv(t, url, map[string]string{
		"TEXT": text, "MOTD": "\"Hi\" \\ 5$\n", "FROM_FILE": "app",
		"ALL": `[4,true,["a","b"],{"x":1},{"name":"n","sizes":[1,2]},[1,"a"],["eu-1"],"eu"]`,
	})
	var args []string
	call(t, http.MethodGet, url+"/args", nil).OK().Into(&args)
	if diff := cmp.Diff([]string{text}, args); diff != "" {
		t.Errorf("the task's arguments (-want +got)\n%s", diff)
	}
}

// seasonedJob is in the style of a file that has been in use for years.
const seasonedJob = `job "seasoned" {
  datacenters = ["dc1"]
  namespace   = "seasoned"
  priority    = 60
  meta { team = "shop" }
  constraint {
    attribute = "${attr.kernel.name}"
    operator  = "!="
    value     = "plan9"
  }
  update {
    canary           = 1
    auto_revert      = true
    min_healthy_time = "1s"
  }

  group "app" {
    task "prepare" {
      driver = "raw_exec"
      lifecycle { hook = "prestart" }
      config {
        command = "@TASK@"
        args    = ["-exit", "0"]
      }
      resources {
        cpu    = 20
        memory = 16
      }
    }

    task "app" {
      driver       = "raw_exec"
      kill_timeout = "7s"
      config { command = "@TASK@" }
      service {
        name = "seasoned"
        port = "http"
        tags = ["blue"]
        check {
          type     = "http"
          path     = "/health"
          interval = "1s"
          timeout  = "5s"
        }
      }
      resources {
        cpu    = 20
        memory = 32
        network {
          port "http" {}
        }
      }
    }
  }
}
`

func TestAJobWithLifecycleTasksCanariesAndANamespaceRunsUnchanged(t *testing.T) {
	t.Parallel()
	u := startUsher(t, usherOptions{})
	if _, err := u.Stack.Nomad().Namespaces().Register(&nomad.Namespace{Name: "seasoned"}, nil); err != nil {
		t.Fatal(err)
	}
	u.Push("seasoned", map[string]string{"seasoned.nomad": seasonedJob})
	r := u.Await(u.Submit("seasoned", nil).ID, "claimed")
	wantTaskEnv(t, loneURL(t, r), map[string]string{"NOMAD_NAMESPACE": "seasoned", "NOMAD_META_team": "shop"})

	job, _, err := u.Stack.Nomad().Jobs().Info(r.NomadJobs[0], &nomad.QueryOptions{Namespace: "seasoned"})
	if err != nil {
		t.Fatal(err)
	}
	group := job.TaskGroups[0]
	prepare, app := group.Tasks[0], group.Tasks[1]
	got := []any{*job.Priority, *group.Update.Canary, group.Constraints[0].RTarget, prepare.Lifecycle.Hook, app.KillTimeout.String(), app.Services[0].Tags}
	if diff := cmp.Diff([]any{60, 1, "plan9", "prestart", "7s", []string{"blue"}}, got); diff != "" {
		t.Errorf("the job in Nomad (-want +got)\n%s", diff)
	}
}

func TestABatchFileWithNoVariablesCompletes(t *testing.T) {
	t.Parallel()
	u := startUsher(t, usherOptions{})
	u.Push("batch", map[string]string{"batch.nomad": taskJob{Batch: true, Args: []string{"-exit", "0"}}.HCL()})
	u.Await(u.Submit("batch", nil).ID, "completed")
}

func TestAPushNamesWhatIsWrongWithAJobFile(t *testing.T) {
	t.Parallel()
	u := startUsher(t, usherOptions{})
	good := taskJob{}.HCL()
	for text, want := range map[string][]string{
		strings.Replace(good, `type = "service"`, `type = "system"`, 1):                           {"job.nomad:2:", "every node"},
		strings.Replace(good, `type = "service"`, `periodic { cron = "@daily" }`, 1):              {"job.nomad:2:", "periodic"},
		strings.Replace(good, `type = "service"`, `parameterized {}`, 1):                          {"job.nomad:2:", "parameterized"},
		strings.Replace(good, `type = "service"`, `meta { "a.b" = "c" }`, 1):                      {"job.nomad:2:", "HCL1"},
		strings.Replace(good, `type = "service"`, `typ = "service"`, 1):                           {"job.nomad:2:", `Did you mean "type"?`},
		strings.Replace(good, `"service"`, `file("../secret")`, 1):                                {"job.nomad:2:", "outside"},
		"variable \"a\" {}\nvariable \"b\" { default = uuidv4() }\nlocals { c = var.b }\n" + good: {"job.nomad:2:", "Function calls not allowed"},
		strings.Replace(good, `driver = "raw_exec"`, ``, 1):                                       {"job.nomad:", "driver"},
	} {
		folder := writeFiles(t, map[string]string{"app/job.nomad": text, "secret": "service"})
		result := u.CLI("template", "push", filepath.Join(folder, "app/job.nomad"))
		if wantSaid(t, result.Stderr, want...); result.Code != 1 {
			t.Errorf("%q: exit code %d", want, result.Code)
		}
	}
	mistyped := writeFiles(t, map[string]string{"job.json": strings.Replace(bareJSONJob, `"CPU": 20`, `"CPU": "20"`, 1)})
	for _, verb := range []string{"check", "render"} {
		wantSaid(t, u.CLI("template", verb, mistyped).Stderr, "job.json:7: the job is not valid JSON")
	}
	u.Call(http.MethodGet, "/templates/main", nil).Want(http.StatusNotFound)

	folder := writeFiles(t, map[string]string{"job.nomad": strings.Replace(good, `port "http" {}`, `port "http" { static = 8080 }`, 1)})
	for _, verb := range []string{"check", "push"} {
		result := u.CLI("template", verb, folder)
		if wantSaid(t, result.Stderr, "warning: job.nomad:", "static"); result.Code != 0 {
			t.Errorf("%s: exit code %d", verb, result.Code)
		}
	}
}

func TestTheStarterRendersAndRuns(t *testing.T) {
	t.Parallel()
	u := startUsher(t, usherOptions{})
	folder := filepath.Join(t.TempDir(), "hello")
	u.MustCLI("template", "init", folder)
	wantSaid(t, u.MustCLI("template", "render", folder, "-i", "size=large"), `# After stage "web"`, `"MemoryMB": 256`)
	u.MustCLI("template", "push", folder)
	r := u.Post(object{"template": "hello", "owner": "ana", "inputs": object{"greeting": "<Hi>"}})
	wantSaid(t, fetch(t, u.Await(r.ID, "claimed").Output("url")), "&lt;Hi&gt;, ana")
}
