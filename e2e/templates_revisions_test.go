package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestARequestRunsTheRevisionsItWasAcceptedOnThoughTagsMove(t *testing.T) {
	t.Parallel()
	u := startUsher(t, usherOptions{})
	for _, version := range []string{"one", "two"} {
		u.Push("base", map[string]string{
			"main.nomad.hcl": taskJob{Vars: []string{"BASE", "SHOP"}}.HCL(),
			"usher.hcl":      strings.Replace(oneStage, "  file", fmt.Sprintf("  vars = { BASE = %q }\n  file", version), 1),
		})
		if version == "one" {
			u.MustCLI("template", "tag", "base:1", "stable")
		}
		u.Push("shop", map[string]string{"usher.hcl": fmt.Sprintf(`template "shop" { import = ["base:stable"] }
stage "job" "main" { vars = { SHOP = %q } }`, version)})
	}
	u.MustCLI("template", "tag", "shop:1", "stable")

	u.Call(http.MethodPost, "/queue/pause", nil).OK()
	before := u.Submit("shop:stable", nil)
	u.MustCLI("template", "tag", "base:2", "stable")
	u.MustCLI("template", "retract", "shop:1", "--reason", "it leaks")
	after := u.Submit("shop:stable", nil)
	wantSaid(t, u.Call(http.MethodPost, "/job", object{"template": "shop:1"}).Want(http.StatusUnprocessableEntity).Body, "it leaks")
	if state := u.Get(before.ID).State; state != "waiting" {
		t.Fatalf("the request is %s, and was to wait while the tags moved", state)
	}
	// The revisions must come from Redis, not from the replica's memory.
	u.Replicas[0].Stop()
	u.Replicas[0].Start()
	u.Call(http.MethodPost, "/queue/resume", nil).OK()

	before, after = u.Await(before.ID, "claimed"), u.Await(after.ID, "claimed")
	if before.Revision != 1 || after.Revision != 2 {
		t.Errorf("the revisions are %d and %d", before.Revision, after.Revision)
	}
	wantTaskEnv(t, before.Output("url"), map[string]string{"BASE": "one", "SHOP": "one"})
	wantTaskEnv(t, after.Output("url"), map[string]string{"BASE": "two", "SHOP": "two"})
}

func TestAnAuthorPullsEditsComparesAndRollsBack(t *testing.T) {
	t.Parallel()
	u := startUsher(t, usherOptions{})
	u.Push("limits", map[string]string{"usher.hcl": `lease { max = "1h" }`})
	u.Push("shop", map[string]string{
		"usher.hcl": `template "shop" { import = ["limits"] }
stage "job" "a" { file = "a.hcl" }
stage "job" "b" {
  file = "b.hcl"
  vars = { A = stage.a.services.http.address }
}
`, "a.hcl": taskJob{Name: "a"}.HCL(), "b.hcl": taskJob{Name: "b", Vars: []string{"A"}}.HCL()})

	first, second, _ := strings.Cut(u.MustCLI("template", "render", "shop"), `# After stage "b"`)
	wantSaid(t, second, `"Name": "a"`, `"Name": "b"`, `"A": "placeholder.invalid:1"`)
	if wantSaid(t, first, `"Name": "a"`); strings.Contains(first, `"Name": "b"`) {
		t.Errorf("the second stage is in the first rendering:\n%s", first)
	}
	wantSaid(t, u.MustCLI("template", "merged", "shop"), `max  = "1h"  # limits:1 usher.hcl:1`)
	wantSaid(t, u.MustCLI("template", "importers", "limits"), "shop:1")

	folder := filepath.Join(t.TempDir(), "work")
	u.MustCLI("template", "pull", "shop", folder)
	pulled, err := os.ReadFile(filepath.Join(folder, "a.hcl"))
	if err == nil {
		err = os.WriteFile(filepath.Join(folder, "a.hcl"), []byte(strings.Replace(string(pulled), "memory = 32", "memory = 48", 1)), 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
	wantSaid(t, u.CLI("template", "pull", "shop", folder).Stderr, "a.hcl exists and differs")
	wantSaid(t, u.MustCLI("template", "diff", "shop", folder), "-        memory = 32", "+        memory = 48")
	wantSaid(t, u.MustCLI("template", "push", folder, "--if-match", "1", "-m", "More memory"), "shop:2")
	wantSaid(t, u.CLI("template", "push", folder, "--if-match", "1").Stderr, "at revision 2, not 1")
	wantSaid(t, u.MustCLI("template", "diff", "shop"), "+++ shop:2/a.hcl")

	u.MustCLI("template", "tag", "shop", "stable")
	wantSaid(t, u.MustCLI("template", "rollback", "shop:1"), "shop:3")
	if diff := u.MustCLI("template", "diff", "shop:1", "shop:3"); diff != "" {
		t.Errorf("the rollback differs:\n%s", diff)
	}
	wantSaid(t, u.MustCLI("template", "log", "shop"), "rolled back to 1 as revision 3", "tagged revision 2 as stable", "More memory")
	wantSaid(t, u.MustCLI("template", "list"), "stable=2")
	wantSaid(t, u.MustCLI("template", "show", "shop:stable"), "shop:2", "Imports limits:1")
}
