package e2e

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/internal/client/inside"
	"github.com/usherq/usher/internal/stack/devstack"
	"github.com/usherq/usher/internal/stack/teststack"
)

func tryExec(t *testing.T, p *page) {
	u := startUsher(t, usherOptions{})
	_, stage, _ := strings.Cut(openStage, "\n")
	u.Push("box", map[string]string{"usher.hcl": p.Take(`template "box"`) + stage, "main.nomad.hcl": taskJob{}.HCL()})
	wantMention(t, u.Terminal(nil).Run(p.Take("usher cp")), "hello, world")
}

func TestExecAndCpUnderRawExecWithTheShippedPolicy(t *testing.T) {
	t.Parallel()
	stack, policy := teststack.Start(t, devstack.Options{ACL: true, NoConsul: true}), deployFile(t, "nomad-policy.hcl")
	options := underPolicy(t, stack, fillIn(t, policy, `# "alloc-node-exec"`, `"alloc-node-exec"`))
	root := startGuarded(t, options)
	root.Push("box", map[string]string{"usher.hcl": openStage, "main.nomad.hcl": taskJob{Provider: "nomad"}.HCL()})
	ana := root.AsHolder("ana")
	id := ana.Await(ana.Submit("box", nil).ID, "claimed").ID
	checkCommands(t, ana, id)
	checkCopies(t, ana, id)
	checkSpares(t, ana, id)

	options = underPolicy(t, stack, policy)
	options.Name = root.Name
	strict := startGuarded(t, options)
	refused := strict.CLI("exec", id, "--", "true")
	if wantMention(t, refused.Stderr, "alloc-node-exec"); refused.Code != 255 {
		t.Errorf("the policy as it is shipped should keep exec off the node: %+v", refused)
	}
}

func TestACommandWaitsForNomadToNoteThatItsTaskHasStarted(t *testing.T) {
	t.Parallel()
	proxy := teststack.Proxy(t, teststack.Shared(t).NomadAddr)
	u := startUsher(t, usherOptions{Nomad: proxy.URL})
	u.PushJob("box", taskJob{Group: `task "later" {
	  driver = "raw_exec"
	  lifecycle { hook = "poststop" }
	  resources { memory = 10 }
	  config {
	    command = "@TASK@"
	    args    = ["-exit", "0"]
	  }
	}`})
	id := u.Await(u.Submit("box", nil).ID, "claimed").ID

	// The first two calls go to a task that has not started, and so get Nomad's own refusal.
	var calls atomic.Int64
	proxy.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if query := r.URL.Query(); strings.HasSuffix(r.URL.Path, "/exec") && calls.Add(1) <= 2 {
			query.Set("task", "later")
			r.URL.RawQuery = query.Encode()
		}
		next.ServeHTTP(w, r)
	})
	var out transcript
	code, err := u.Inside(id).Exec(t.Context(), inside.Command{Args: []string{"cat"}, Stdin: strings.NewReader("whole"), Stdout: &out})
	if code != 0 || err != nil || out.String() != "whole" || calls.Load() < 3 {
		t.Errorf("after %d calls to Nomad it exited with %d, %v, and wrote %q", calls.Load(), code, err, &out)
	}
}

// keepOpen opens a session that lasts until Usher ends it, and returns a wait for why it did.
func keepOpen(t *testing.T, task inside.Target) (ended func() string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 2*teststack.Patience)
	var out transcript
	why := make(chan error, 1)
	go func() {
		defer cancel()
		_, err := task.Exec(ctx, inside.Command{Args: []string{"sh", "-c", "echo in; exec sleep 600"}, Stdout: &out})
		why <- err
	}()
	out.await(t, "in")
	return func() string { return fmt.Sprint(<-why) }
}

func wantKeptOut(t *testing.T, task inside.Target, status int, mention string) {
	t.Helper()
	_, err := task.Exec(t.Context(), inside.Command{Args: []string{"true"}})
	for _, err := range []error{err, task.CopyOut(t.Context(), "local", t.TempDir()), task.CopyIn(t.Context(), t.TempDir(), "local")} {
		if refusal, ok := errors.AsType[*inside.Error](err); !ok || refusal.Status != status || !strings.Contains(refusal.Detail, mention) {
			t.Errorf("%s: got %v, want %d and %q", task.URL, err, status, mention)
		}
	}
}

func TestAnOwnerReachesOnlyInsideTheirOwnRequest(t *testing.T) {
	t.Parallel()
	root := startGuarded(t, usherOptions{})
	job, lease := taskJob{}.HCL(), "lease { idle = \"1h\" }\n"
	root.Push("box", map[string]string{"usher.hcl": openStage + lease + "pool { size = 1 }\n", "main.nomad.hcl": job})
	root.Push("shut", map[string]string{"usher.hcl": strings.Replace(openStage, "true", "false", 1) + lease, "main.nomad.hcl": job})
	teststack.Eventually(t, "the pool has an environment", func() bool { return len(root.Jobs()) == 1 })
	ana, bo := root.AsHolder("ana"), root.AsHolder("bo")
	hers, his := ana.Post(object{"template": "box", "name": "mine"}), bo.Post(object{"template": "shut", "name": "mine"})
	hers, his = ana.Await(hers.ID, "claimed"), bo.Await(his.ID, "claimed")
	wantOwn := func(u *installation, ref string, r request) {
		t.Helper()
		if got, own := u.Sh(ref, "printf $NOMAD_ALLOC_ID"), root.Allocations(r); len(own) != 1 || got != own[0].ID {
			t.Errorf("the command ran in %s, and the request has %v", got, own)
		}
	}
	wantOwn(ana, "mine", hers)
	wantOwn(root, his.ID, his)
	byName := bo.Inside("mine")
	byName.Owner = "ana"
	wantKeptOut(t, byName, http.StatusNotFound, "no request")
	wantKeptOut(t, bo.Inside(hers.ID), http.StatusNotFound, "no request")
	wantKeptOut(t, ana.Inside(his.ID), http.StatusNotFound, "no request")
	wantKeptOut(t, bo.Inside("mine"), http.StatusForbidden, "exec = true")

	idleAt := func(r request) string { return pick(t, r.String(), `"idle_at":"(.*?)"`) }
	ana.AwaitThat(hers.ID, "use has counted as activity", func(now request) bool { return idleAt(now) != idleAt(hers) })
	teststack.Eventually(t, "both sessions are audited", func() bool {
		log := root.Call(http.MethodGet, "/audit?action=exec", nil).OK().Body
		return strings.Contains(log, hers.ID) && strings.Contains(log, his.ID) && strings.Contains(log, "NOMAD_ALLOC_ID")
	})

	broken := root.Allocations(hers)[0].ID
	wantOwn(ana, "mine", hers) // That leaves a spare shell, which must not be used after the restart.
	if err := root.Stack.Nomad().Allocations().Restart(&nomad.Allocation{ID: broken}, "main", nil); err != nil {
		t.Fatal(err)
	}
	teststack.Eventually(t, "the task runs again", func() bool {
		task := root.Allocations(hers)[0].TaskStates["main"]
		return task != nil && task.Restarts > 0 && task.State == "running"
	})
	wantOwn(ana, "mine", hers)
	if _, err := root.Stack.Nomad().Allocations().Stop(&nomad.Allocation{ID: broken}, nil); err != nil {
		t.Fatal(err)
	}
	teststack.Eventually(t, "commands run in the allocation that replaces it", func() bool {
		var out transcript
		_, err := ana.Inside("mine").Exec(t.Context(), inside.Command{Args: []string{"sh", "-c", "printf $NOMAD_ALLOC_ID"}, Stdout: &out})
		return err == nil && out.String() != broken
	})
	wantOwn(ana, "mine", ana.Get("mine"))

	ended := keepOpen(t, ana.Inside("mine"))
	ana.Call(http.MethodPatch, "/job/mine", object{"template": "shut"}).OK()
	wantMention(t, ended(), `template "shut" does not let an owner`)

	ended = keepOpen(t, root.Inside(his.ID))
	bo.MustCLI("sleep", "mine")
	// On a slow machine the task may stop before the replica hears of the request.
	if why := ended(); !strings.Contains(why, "the request is now") && !strings.Contains(why, "could not be run to its end") {
		t.Errorf("the session ended with: %s", why)
	}
	wantKeptOut(t, root.Inside(his.ID), http.StatusConflict, "usher wake")
	bo.MustCLI("wake", "mine")
	wantOwn(root, his.ID, bo.Get("mine"))
}
