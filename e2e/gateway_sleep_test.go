package e2e

import (
	"context"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/coder/websocket"

	"github.com/usherq/usher/internal/stack/teststack"
)

const privateLab = `
stage "job" "main" { file = "main.nomad.hcl" }
stage "route" "web" {
  to     = stage.main.services.http
  access = "owner"
  activity {
    count  = "calls"
    ignore = ["GET /api/*", "/favicon.ico"]
  }
}
output "url" { value = stage.web.url }
output "web" { value = stage.web.address }
`

func (u *installation) putToSleep(id string) {
	u.t.Helper()
	u.Await(id, "claimed")
	u.Call("POST", "/job/"+id+"/sleep", nil).OK()
	u.Await(id, "asleep")
}

func TestCallsWakeARequestAtEveryReplicaAndAreToldIfThatFails(t *testing.T) {
	t.Parallel()
	u := startUsher(t, usherOptions{Replicas: -1})
	gateways := u.addGateways(2, 1)
	program := filepath.Join(t.TempDir(), "task")
	if err := os.Symlink(teststack.Task(t), program); err != nil {
		t.Fatal(err)
	}
	u.Push("routed", routed(taskJob{Command: program}, "balance"))
	r := u.Await(u.Submit("routed", nil).ID, "claimed")
	web, raw, first := r.Output("web"), r.Output("raw"), u.Allocations(r)[0].ID
	u.putToSleep(r.ID)

	answers := make([]string, 20)
	var calls sync.WaitGroup
	for i := range answers[1:] {
		calls.Go(func() { answers[i+1] = gateways[i%2].get(t, web, allocationPath) })
	}
	answers[0], _ = getOverTCP(t, raw, allocationPath)
	calls.Wait()
	woken := u.Await(r.ID, "claimed")
	for _, got := range answers {
		if got == first || got != u.Allocations(woken)[0].ID {
			t.Fatalf("the calls got %q, and before its sleep it was %s", answers, first)
		}
	}

	u.putToSleep(r.ID)
	if err := os.Remove(program); err != nil {
		t.Fatal(err)
	}
	for range 3 {
		wantMention(t, call(t, "GET", string(gateways[0]), nil, "Host", web).Want(503).Body, "failed to wake")
	}
	var after struct{ Epoch int }
	if u.Call("GET", "/job/"+r.ID, nil).Into(&after); after.Epoch != 3 {
		t.Errorf("it was admitted %d times, want one start and two wakes", after.Epoch)
	}
	u.Release(r.ID)
	teststack.Eventually(t, "the address says that it was released", func() bool {
		return strings.Contains(call(t, "GET", string(gateways[1]), nil, "Host", web).Body, "has been released")
	})
}

func TestAGuestsPrivateRouteSleepsUnderAnUntouchedPageAndNoOtherGuestWakesIt(t *testing.T) {
	t.Parallel()
	root := startGuarded(t, usherOptions{Replicas: -1})
	gateway := root.addGateways(1, 1)[0]
	overTCP := stageFiles(strings.Replace(privateLab, "access", "protocol = \"tcp\"\n  access", 1), taskJob{Name: "main"})
	wantMention(t, root.CLI("template", "push", writeFiles(t, overTCP), "--name", "lab").Stderr, `a TCP route cannot have access = "owner"`)
	pushStages(root, "lab", privateLab+"lease {\n  idle = \"3s\"\n  on_idle = \"sleep\"\n}", taskJob{Name: "main"})
	link := strings.TrimSpace(root.MustCLI("invite", "lab"))
	var owner, other struct{ Token string }
	call(t, "GET", link, nil, "Accept", "application/json").OK().Into(&owner)
	call(t, "GET", link, nil, "Accept", "application/json").OK().Into(&other)
	r := root.Await(root.As(owner.Token).Submit("lab", nil).ID, "claimed", "asleep")
	get := func(token, path string) response {
		return call(t, "GET", string(gateway)+path, nil, "Host", r.Output("web"), "Authorization", "Bearer "+token)
	}

	ctx, cancel := context.WithTimeout(t.Context(), teststack.Patience)
	defer cancel()
	var socket *websocket.Conn
	teststack.Eventually(t, "the owner's websocket opens", func() bool {
		get(owner.Token, "/").OK()
		socket, _, _ = websocket.Dial(ctx, string(gateway)+"/echo", &websocket.DialOptions{
			Host: r.Output("web"), HTTPHeader: http.Header{"Authorization": {"Bearer " + owner.Token}},
		})
		return socket != nil
	})
	defer func() { _ = socket.CloseNow() }()
	teststack.Eventually(t, "it sleeps although a page polls", func() bool {
		_ = socket.Write(ctx, websocket.MessageText, []byte("ping"))
		get(owner.Token, "/api/kernels")
		get(other.Token, "/").Want(403)
		return root.Get(r.ID).State == "asleep"
	})
	get(owner.Token, "/api/kernels").Want(503)
	get(other.Token, "/").Want(403)
	friend := root.AsHolder("bo").token
	root.MustCLI("label", r.ID, "shared-with=bo")
	get(friend, "/api/kernels").Want(503)
	root.MustCLI("label", r.ID, "--remove", "shared-with")
	teststack.Eventually(t, "the revocation holds", func() bool { return get(friend, "/api/kernels").Status == 403 })
	wantMention(t, root.Get(r.ID).State, "asleep")
	get(owner.Token, "/").OK()
}

func consoleOpensAPrivateRoute(t *testing.T, b *browser) {
	root := startGuarded(t, usherOptions{Replicas: -1})
	root.addGateways(1, 1)
	pushStages(root, "lab", privateLab, taskJob{Name: "main", Provider: "nomad"})
	ana := root.AsHolder("ana")
	r := ana.Await(ana.Submit("lab", nil).ID, "claimed")
	address := r.Output("url") + "/env/NOMAD_GROUP_NAME?a=b%20c"
	p := b.open(t, root.URL())
	t.Cleanup(func() {
		for _, problem := range b.takeProblems(p.session) {
			if !strings.Contains(problem, "the server responded with a status of") { // as the gateway's own pages do
				t.Errorf("the browser logged %s", problem)
			}
		}
	})
	seeTheApplication := func() {
		p.Until(`address => location.href === address && document.body.innerText.trim() === "main"`, address)
	}
	signIn := func() {
		p.Type("#token", ana.token)
		p.Press("Enter")
		seeTheApplication()
	}
	p.Go(address)
	signIn()

	p.Go("/")
	p.Click("#sign-out")
	p.See("#token", "")
	teststack.Eventually(t, "the route asks for a sign-in again", func() bool {
		p.Go(address)
		return p.Until(`() => location.pathname.startsWith("/env") ? "in" : location.search.includes("routes") && "out"`) == `"out"`
	})
	signIn()

	root.putToSleep(r.ID)
	root.Call("POST", "/queue/pause", object{}).OK()
	p.Go(address)
	p.See("#position", "1")
	p.Inspect("waking")
	root.Call("POST", "/queue/resume", object{}).OK()
	seeTheApplication()

	root.Release(r.ID)
	p.Go(address)
	p.See("#link", "Ask again")
	p.Click("#link")
	p.Until(`() => location.pathname === "/ui/new/lab"`)
}
