package e2e

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/usherq/usher/client"
	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/internal/stack/teststack"
)

func TestTheClientTakesARequestThroughItsLife(t *testing.T) {
	t.Parallel()
	u := startUsher(t, usherOptions{})
	pushStages(u, "run", `
		input "code" { default = "0" }
		stage "secret" "key" {}
		stage "job" "run" {
		  file = "run.nomad.hcl"
		  vars = { value = input.code }
		}
		stage "job" "web" {
		  file  = "web.nomad.hcl"
		  after = [stage.run]
		}`,
		shellBatch("run", `echo "code $value"; echo kept >$USHER_FILES/out.txt; echo 7 >$USHER_RESULT; exit $value`), taskJob{Name: "web"})
	ctx, cancel := context.WithTimeout(t.Context(), 3*teststack.Patience)
	defer cancel()
	c := client.New(client.Options{Addr: u.URL()})
	want := func(state client.State, kind error) func(*client.Request, error) *client.Request {
		return func(r *client.Request, err error) *client.Request {
			t.Helper()
			if _, hasCause := errors.AsType[*failure.Failure](err); r == nil || r.State != state || !errors.Is(err, kind) || hasCause != (kind != nil) {
				t.Fatalf("got %+v and %v, want it %s with %v", r, err, state, kind)
			}
			return r
		}
	}
	broken, err := c.Submit(ctx, client.Submission{Template: "run", Inputs: object{"code": "3"}})
	if err != nil {
		t.Fatal(err)
	}
	r := want(client.Claimed, nil)(c.Claim(ctx, client.Submission{Template: "run", Name: "mine"}))
	want(client.Failed, client.ErrEnded)(c.Wait(ctx, broken.ID))

	var left strings.Builder
	for line, err := range c.Logs(ctx, "mine", client.LogOptions{Stage: "run"}) {
		fmt.Fprintln(&left, line.Stream, line.Text, err)
	}
	files, err := c.Files(ctx, "mine")
	if err != nil || len(files) != 1 {
		t.Fatalf("got %v, %v", files, err)
	}
	fmt.Fprint(&left, c.Download(ctx, "mine", files[0].Stage, files[0].Path, &left), r.Results)
	wantMention(t, left.String(), "stdout code 0 <nil>", "kept\n<nil>", "map[run:7]")

	var said strings.Builder
	web := c.Task("mine", "web", "")
	err = web.Exec(ctx, client.Command{Args: []string{"sh", "-c", "cat >&2; exit 3"}, Stdin: strings.NewReader("oh"), Stderr: &said})
	if !errors.Is(err, client.ExitError(3)) || said.String() != "oh" {
		t.Errorf("got %v and %q", err, &said)
	}
	if err := c.Task("none", "", "").CopyOut(ctx, "x", t.TempDir()); !errors.Is(err, client.ErrNotFound) {
		t.Errorf("got %v", err)
	}

	want(client.Claimed, client.ErrNotApplied)(c.Change(ctx, "mine", client.Change{Inputs: object{"code": "3"}}))
	want(client.Claimed, nil)(c.Change(ctx, "mine", client.Change{Replace: []string{"key"}}))
	want(client.Asleep, nil)(c.Sleep(ctx, "mine"))
	want(client.Claimed, nil)(c.Wake(ctx, "mine"))
	want(client.Released, nil)(c.Release(ctx, "mine"))
}
