package e2e

import (
	"crypto/rand"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/usherq/usher/internal/stack/teststack"
)

var buildRedisUser = sync.OnceValues(func() ([]byte, error) {
	return exec.Command("go", "build", "-buildvcs=false", "-o", redisUserProgram(), "../examples/modules/redis-user").CombinedOutput()
})

func redisUserProgram() string { return filepath.Join(filepath.Dir(usherBinary), "redis-user") }

// startRedisUser runs the example in Go, and returns the Redis that it manages.
func startRedisUser(t *testing.T) (moduleProcess, *redis.Client) {
	t.Helper()
	if output, err := buildRedisUser(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	shared := teststack.Redis(t).(*redis.Client)
	return startModule(t, []string{"REDIS_URL=redis://" + shared.Options().Addr}, redisUserProgram(), "-listen", "127.0.0.1:0"), shared
}

// startDNSName runs the example in Python, and returns its folder of names.
func startDNSName(t *testing.T) (moduleProcess, string) {
	t.Helper()
	script, err := filepath.Abs("../examples/modules/dns-name/module.py")
	if err != nil {
		t.Fatal(err)
	}
	hosts := t.TempDir()
	return startModule(t, nil, "python3", script, "--listen", "127.0.0.1:0", "--hosts", hosts), hosts
}

func wantNothingLeft(t *testing.T, shared *redis.Client, hosts string) {
	t.Helper()
	if users := shared.ACLUsers(t.Context()).Val(); !slices.Equal(users, []string{"default"}) {
		t.Errorf("Redis has the users %v", users)
	}
	if keys := shared.Keys(t.Context(), "*").Val(); len(keys) > 0 {
		t.Errorf("Redis has the keys %v", keys)
	}
	if names, err := os.ReadDir(hosts); err != nil || len(names) > 0 {
		t.Errorf("the zone has %v (%v)", names, err)
	}
}

func TestBothExampleModulesKeepTheContract(t *testing.T) {
	t.Parallel()
	inGo, shared := startRedisUser(t)
	inPython, hosts := startDNSName(t)
	check := func(url, secret string) (string, error) {
		output, err := exec.CommandContext(t.Context(), usherBinary, "module", "test", url, "--module-secret", secret).CombinedOutput()
		return string(output), err
	}
	for _, module := range []moduleProcess{inGo, inPython} {
		output, err := check(module.url, module.secret)
		if err != nil || strings.Contains(output, "skipped") || !strings.Contains(output, "destroys again") {
			t.Errorf("%v\n%s", err, output)
		}
		if output, err = check(module.url, rand.Text()); err == nil || !strings.Contains(output, "check its secret") {
			t.Errorf("with the wrong secret: %v\n%s", err, output)
		}
	}
	wantNothingLeft(t, shared, hosts)
}

const wholeStack = `
input "size" { default = "small" }
input "access" { default = "write" }
input "greeting" { default = "hello" }
input "gate" { type = string }

stage "approval" "budget" {
  when   = input.size == "large"
  groups = ["finance", "platform"]
}
stage "redis_user" "cache" {
  access = input.access
  after  = [stage.budget]
}
stage "job" "api" {
  file = "api.nomad.hcl"
  vars = { REDIS = stage.cache.url, PREFIX = stage.cache.prefix }
}
stage "dns_name" "name" {
  to = stage.api.services.http
}
stage "job" "ui" {
  file = "ui.nomad.hcl"
  vars = { API = stage.name.url, GREETING = input.greeting, GATE = input.gate }
}
output "api" { value = "http://${stage.api.services.http.address}" }
output "ui" { value = "http://${stage.ui.services.http.address}" }
output "name" { value = stage.name.name }`

func TestModulesAnApprovalAndJobsSurviveAKilledReplicaAtEachPhase(t *testing.T) {
	t.Parallel()
	u := startUsher(t, usherOptions{})
	inGo, shared := startRedisUser(t)
	inPython, hosts := startDNSName(t)
	for _, module := range []moduleProcess{inGo, inPython} {
		u.MustCLI("module", "add", module.url, "--module-secret", module.secret)
	}
	// The last stage waits for a file each time it starts, and for one more to
	// stop, which holds each phase in its middle.
	gates := t.TempDir()
	pushStages(u, "stack", wholeStack,
		taskJob{Name: "api", Vars: []string{"REDIS", "PREFIX"}},
		taskJob{Name: "ui", Vars: []string{"API", "GREETING", "GATE"}, Task: `kill_timeout = "30s"`,
			Args: []string{"-gate", "${var.GATE}", "-stop-gate", "${var.GATE}.stop"}})
	killAndOpen := func(gate string) {
		u.Replicas[len(u.Replicas)-1].Kill()
		u.AddReplica()
		if err := os.WriteFile(filepath.Join(gates, gate), nil, 0o600); err != nil {
			t.Fatal(err)
		}
	}

	id := u.Submit("stack", object{"size": "large", "gate": filepath.Join(gates, "claim")}).ID
	awaitTask(u, id, "create")
	u.MustCLI("approve", id, "--group", "finance")
	u.MustCLI("approve", id, "--group", "platform")
	u.AwaitStage(id, "ui", "running")
	killAndOpen("claim")
	claimed := u.Await(id, "claimed")

	login, err := redis.ParseURL(fetch(t, claimed.Output("api")+"/env/REDIS"))
	if err != nil {
		t.Fatal(err)
	}
	user, key := redis.NewClient(login), fetch(t, claimed.Output("api")+"/env/PREFIX")+"key"
	defer user.Close()
	if err := user.Set(t.Context(), key, "kept", 0).Err(); err != nil || user.Get(t.Context(), "other").Err() == redis.Nil { //nolint:errorlint // go-redis does not wrap it
		t.Errorf("the user should reach its own keys and no others: %v", err)
	}
	if _, err := os.Stat(filepath.Join(hosts, claimed.Output("name"))); err != nil || claimed.Epoch != 1 {
		t.Errorf("in epoch %d the name is: %v", claimed.Epoch, err)
	}
	wantMention(t, fetch(t, claimed.Output("ui")+"/env/API"), claimed.Output("name"))
	if strings.Contains(claimed.String(), login.Password) {
		t.Errorf("the password shows in %s", claimed)
	}
	api := u.Allocations(claimed, "api")[0].ID

	if err := os.WriteFile(filepath.Join(gates, "claim.stop"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	u.Call(http.MethodPatch, "/job/"+id, object{"inputs": object{"access": "read", "greeting": "hej", "gate": filepath.Join(gates, "change")}}).OK()
	u.AwaitStage(id, "ui", "running")
	killAndOpen("change")
	changed := u.AwaitThat(id, "be changed", func(r request) bool { return r.Inputs["greeting"] == "hej" && r.Stages["ui"].State == "done" })
	if got := fetch(t, changed.Output("ui")+"/env/GREETING"); got != "hej" || u.Allocations(changed, "api")[0].ID != api {
		t.Errorf("the greeting is %q; only the last job should have been replaced", got)
	}
	if user.Get(t.Context(), key).Val() != "kept" || user.Set(t.Context(), key, "new", 0).Err() == nil {
		t.Error("the user should now read its keys and not write them")
	}

	u.Cancel(id)
	u.AwaitStage(id, "ui", "stopping")
	killAndOpen("change.stop")
	u.Await(id, "released")
	u.AwaitNoJobs()
	wantNothingLeft(t, shared, hosts)
}
