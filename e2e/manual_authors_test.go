package e2e

// The pages for clients and for the authors of templates and modules.

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/usherq/usher/internal/stack/teststack"
)

// sizeInput is the input that the pages give to the template workshop.
const sizeInput = `
input "size" { default = "small" }
output "size" { value = input.size }
`

func tryReadme(t *testing.T, p *page) {
	u := startWithGuestbook(t)
	sh := u.Terminal(nil)
	tab := pick(t, sh.Run(p.TakeBefore("usher change")), `url = (\S+)`)
	signGuestbook(t, tab, "before the change")
	sh.Run(p.TakeBefore("usher release"))
	awaitGuestbook(t, tab, "Hello", "before the change")
	sh.Run(p.Take("usher release"))
	u.Await("demo", "released")

	sql := strings.NewReplacer(`port "http"`, `port "sql"`, `port     = "http"`, `port     = "sql"`)
	u.Push("shop", map[string]string{
		"usher.hcl":     p.Take(`template "shop"`),
		"db.nomad.hcl":  sql.Replace(taskJob{Name: "db", Args: []string{"-port", "${NOMAD_PORT_sql}"}}.HCL()),
		"web.nomad.hcl": taskJob{Name: "web", Vars: []string{"db_addr"}}.HCL(),
	})
	shop := u.Await(u.Submit("shop", nil).ID, "claimed")
	fetch(t, "http://"+fetch(t, shop.Output("url")+"/env/db_addr")+"/health")
}

func tryAPI(t *testing.T, p *page) {
	u := startUsher(t, usherOptions{})
	u.pushWeightless("guestbook")
	wantMention(t, u.Terminal(nil).Run(p.Take("curl")), `"template":"guestbook"`, `"state":"claimed"`)
}

func tryChanges(t *testing.T, p *page) {
	u := startUsher(t, usherOptions{})
	u.pushWeightless("preview", `input "commit" { type = string }`)
	u.pushWeightless("workshop", sizeInput)
	u.Await(u.Post(object{"template": "workshop", "name": "pr-42"}).ID, "claimed")
	u.pushWeightless("workshop", sizeInput, `stage "secret" "added" {}`)
	u.MustCLI("template", "tag", "workshop:2", "stable")
	sh := u.Terminal(nil, "SHA=9f2c1e0")

	plan := pick(t, sh.Run(p.TakeBefore("--plan")), `--plan (\S+)`)
	if r := u.Get("pr-42"); r.Output("size") != "large" || r.Revision != 1 {
		t.Errorf("after a change and a dry run the request is %s", r)
	}
	wantMention(t, sh.Run(p.TakeBefore("usher submit"), "ID", plan), "No stage would change")
	wantMention(t, u.Get("pr-42").String(), `"revision":2`, `"size":"large"`)
	sh.Run(p.Take("usher submit"))
	wantMention(t, u.Get("pr-42").String(), `"template":"preview"`, `"commit":"9f2c1e0"`)
}

func tryEvents(t *testing.T, p *page) {
	deliveries := make(chan object, 1)
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		select {
		case deliveries <- object{"headers": r.Header, "body": string(body)}:
		default:
		}
	}))
	t.Cleanup(receiver.Close)
	u := startUsher(t, usherOptions{})
	u.pushWeightless("workshop")
	sh := u.Terminal(nil)

	secret := pick(t, sh.Run(p.TakeBefore("webhook list"), "https://chat.example.com", receiver.URL), `(whsec_\S+)`)
	id := u.Submit("workshop", nil).ID
	teststack.Eventually(t, "an event is delivered", func() bool { return len(deliveries) > 0 })
	wantMention(t, sh.Run(p.Take("webhook list")), receiver.URL+"/usher", "chat is removed")

	delivery, _ := json.Marshal(<-deliveries)
	wantMention(t, string(delivery), id)
	verdicts := u.Terminal(map[string]string{"delivery.json": string(delivery), "check.py": p.Take("Webhook-Signature"), "try.py": `
import base64, hmac, json, runpy, sys, time
call = json.load(open("delivery.json"))
headers = {name: values[0] for name, values in call["headers"].items()}
def genuine(body, age=0, secret=sys.argv[1]):
    time.time = lambda: int(headers["Webhook-Timestamp"]) + age
    return runpy.run_path("check.py", {"secret": secret, "headers": headers, "body": body.encode()})["genuine"]
print("as sent", genuine(call["body"]), "altered", genuine(call["body"] + " "), "old", genuine(call["body"], age=3600))
signed = f"{headers['Webhook-Id']}.{headers['Webhook-Timestamp']}.{{}}".encode()
headers["Webhook-Signature"] = "v1," + base64.b64encode(hmac.digest(b"a secret of my own!", signed, "sha256")).decode()
print("own secret", genuine("{}", secret="a secret of my own!"))
`}).Run("python3 try.py " + secret)
	wantMention(t, verdicts, "as sent True altered False old False", "own secret True")
}

func tryFailures(t *testing.T, p *page) {
	u := startUsher(t, usherOptions{})
	exitsOnce := []string{"-c", "if [ -e tried ]; then exec @TASK@; fi; touch tried; exit 1"}
	u.PushJob("patient", taskJob{Command: "/bin/sh", Args: exitsOnce, Task: p.Take("restart {")})
	rules := p.Take(`on_failure "crash_loop"`)
	u.PushJob("crashing", taskJob{Args: []string{"-exit", "3"}}, rules)
	u.PushJob("nowhere", taskJob{Group: "constraint {\nattribute = \"${meta.gpu}\"\nvalue = \"true\"\n}"}, rules)

	patient, crashing, nowhere := u.Submit("patient", nil).ID, u.Submit("crashing", nil).ID, u.Submit("nowhere", nil).ID
	awaitStartOver(u, crashing, "requeue", "crash_loop")
	u.Cancel(crashing)
	wantMention(t, u.Await(nowhere, "failed").Failure.Reason, "no_matching_node")
	wantMention(t, u.Await(patient, "claimed").String(), `"epoch":1`)
}

func tryJobs(t *testing.T, p *page) {
	u := startUsher(t, usherOptions{})
	gate := filepath.Join(t.TempDir(), "gate")
	pushStages(u, "lab", p.Take(`stage "job" "core"`)+`
		stage "secret" "dependant" { after = [stage.core] }
		output "url" { value = "http://${stage.core.services.http.address}" }`,
		taskJob{Name: "core", Vars: []string{"memory"}, Args: []string{"-gate", gate}})
	id := u.Submit("lab", nil).ID
	u.AwaitStage(id, "dependant", "done") // while core cannot be healthy
	openGate(t, gate)
	wantMention(t, fetch(t, u.Await(id, "claimed").Output("url")+"/env/memory"), "256")
}

func tryKinds(t *testing.T, p *page) {
	u := startUsher(t, usherOptions{})
	pushStages(u, "either", p.Take("on_failure_of"), taskJob{Name: "gpu", Args: []string{"-exit", "1"}}, taskJob{Name: "cpu"})
	either := u.Submit("either", nil).ID

	pushStages(u, "lab", sizeInput+p.Take(`stage "approval"`))
	u.Await(u.Submit("lab", nil).ID, "claimed")
	large := u.Post(object{"template": "lab", "owner": "ana", "inputs": object{"size": "large"}}).ID
	task := awaitTask(u, large, "create")
	wantMention(t, fmt.Sprint(task.Title, task.Awaiting), "A large lab for ana", "finance", "platform")
	u.MustCLI("approve", large, "--value", "cost_centre=cc-7")
	wantMention(t, u.Await(large, "claimed").String(), "cc-7")

	u.pushWeightless("postgres", `output "host" { value = "db-1" }`)
	u.Terminal(nil).Run(p.Take("usher submit postgres"))
	pushStages(u, "app", p.Take(`stage "shared"`)+`output "host" { value = stage.db.outputs.host }`)
	for _, owner := range []string{"team-a", "ci-7"} {
		awaitOutput(u, u.Post(object{"template": "app", "owner": owner}).ID, "host", "db-1")
	}

	wantMention(t, fetch(t, "http://"+u.Await(either, "claimed").Output("address")+"/env/NOMAD_GROUP_NAME"), "cpu")
}

func tryModules(t *testing.T, p *page) {
	u := startUsher(t, usherOptions{})
	program, port := p.Take("def describe"), teststack.Ports(t).First
	if lines := strings.Count(program, "\n"); lines >= 60 {
		t.Errorf("the first module has %d lines", lines)
	}
	sh := u.Terminal(map[string]string{"folder.py": program, "scratch/usher.hcl": p.Take(`template "scratch"`)})
	sh.Run(p.Take("python3 folder.py"), "4800", fmt.Sprint(port))
	awaitListener(t, fmt.Sprint("127.0.0.1:", port))
	folder := pick(t, sh.Run(p.Take("usher module test"), "4800", fmt.Sprint(port)), `(?s).*\s(/\S+/folders/\S+)`)
	r := u.newest()
	wantMention(t, sh.Run("cat "+folder+"/NOTE"), "for "+r.Owner)
	u.Release(r.ID)
	if _, err := os.Stat(folder); !os.IsNotExist(err) {
		t.Errorf("the folder outlived the request: %v", err)
	}

	// The test task answers "ok" at any path, so that is the model.
	scripts := writeFiles(t, map[string]string{
		"parent": p.TakeBefore("# In a child's") + "exec @TASK@",
		"child":  p.Take("usher stage pull") + `MODEL=$(cat model.bin) exec @TASK@`,
	})
	running := func(name string) taskJob {
		return taskJob{Name: name, Command: "/bin/sh", Args: []string{"-e", filepath.Join(scripts, name)}}
	}
	pushStages(u, "pair", `
		stage "job" "parent" { file = "parent.nomad.hcl" }
		stage "job" "child" {
			file  = "child.nomad.hcl"
			after = [stage.parent]
		}
		output "url" { value = "http://${stage.child.services.http.address}" }`, running("parent"), running("child"))
	wantMention(t, fetch(t, u.Await(u.Submit("pair", nil).ID, "claimed").Output("url")+"/env/MODEL"), "ok")
}

func tryPools(t *testing.T, p *page) {
	u := startUsher(t, usherOptions{})
	u.pushWeightless("workshop", sizeInput, p.Take("pool {"))
	u.awaitPool(1, 5)
	u.pushWeightless("workshop", sizeInput, p.Take("pool {"))
	teststack.Eventually(t, "revision 2 has two pools of two", func() bool {
		var pools struct {
			Items []struct{ Revision, Ready int }
		}
		u.Call(http.MethodGet, "/pools", nil).OK().Into(&pools)
		return fmt.Sprint(pools.Items) == "[{2 2} {2 2}]"
	})
	wantMention(t, u.Submit("workshop", object{"size": "large"}).State, "claimed")

	sh := u.Terminal(nil)
	window := pick(t, sh.Run(p.TakeBefore("usher pool end")), `Window (\S+) holds 30 of workshop.* 08:45 until .* 09:45`)
	wantMention(t, fetch(t, u.URL()+"/pools"), window)
	sh.Run(p.Take("usher pool end"), "WINDOW", window)
	wantNoMention(t, fetch(t, u.URL()+"/pools"), window)
}

func tryRevisions(t *testing.T, p *page) {
	u := startUsher(t, usherOptions{})
	push := func(name string, times int, files map[string]string) {
		for range times {
			u.Call(http.MethodPost, "/templates/"+name, object{"files": files}).OK()
		}
	}
	// The page shows the revisions and the lines that these have.
	push("limits", 4, stageFiles(`lease { max = "8h" }`))
	push("base", 2, stageFiles("\n\n\n\n\n"+`stage "job" "web" {
		file = "web.nomad.hcl"
		vars = { memory = 64 }
	}`, taskJob{Name: "web", Vars: []string{"memory"}}))
	u.MustCLI("template", "tag", "base:2", "stable")
	shop := map[string]string{"usher.hcl": p.Take("import =")}
	push("shop", 3, shop)
	sh := u.Terminal(nil)
	sh.Replay(p.Take("template merged"))

	push("shop", 4, shop)
	wantMention(t, sh.Run(p.Take("template pull")), "Pulled shop:7 into shop", "shop:8")
}

func tryTemplates(t *testing.T, p *page) {
	u := startUsher(t, usherOptions{})
	u.Push("workshop", map[string]string{
		"usher.hcl":      p.Take(`template "workshop"`),
		"core.nomad.hcl": taskJob{Name: "core", Vars: []string{"memory"}}.HCL(),
		"hmi.nomad.hcl":  taskJob{Name: "hmi", Vars: []string{"core_addr"}}.HCL(),
	})
	workshop := u.Submit("workshop", object{"size": "large"}).ID

	printed := u.Terminal(nil).Run(p.Take("template init"))
	url := u.newest().Output("url")
	wantMention(t, printed, "raw_exec", "shop:1", url)
	wantMention(t, fetch(t, url), "Hello")

	core := fetch(t, u.Await(workshop, "claimed").Output("url")+"/env/core_addr")
	wantMention(t, fetch(t, "http://"+core+"/env/memory"), "512")
}

// newest is the request that was made last.
func (u *installation) newest() request {
	u.t.Helper()
	var list struct{ Items []request }
	u.Call(http.MethodGet, "/job", nil).OK().Into(&list)
	return u.Get(list.Items[0].ID)
}

func wantNoMention(t *testing.T, text, part string) {
	t.Helper()
	if strings.Contains(text, part) {
		t.Errorf("%q should not be in: %s", part, text)
	}
}
