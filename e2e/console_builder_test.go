package e2e

import (
	"strings"
	"testing"

	"github.com/usherq/usher/internal/stack/teststack"
)

func consoleBuilds(t *testing.T, b *browser) {
	u := startUsher(t, usherOptions{})
	p := b.open(t, u.URL())
	p.Go("/ui/builder")
	p.Type("#name", "pair")
	p.Press("Tab")
	p.Drag("#kind-job", "#canvas", "#canvas")
	p.See("#node-job", "")
	p.Drag("#kind-secret", "#canvas", "#canvas")
	p.Type("#value-length", "20")
	p.Press("Enter")
	p.See("#text", "length = 20")

	p.Click(`[id="tab-job.nomad.hcl"]`)
	p.Type(`#text[data-file="job.nomad.hcl"]`, taskJob{Command: teststack.Task(t), Vars: []string{"key"}, Provider: "nomad"}.HCL())
	p.Click(`[id="tab-usher.hcl"]`)
	p.Click("#node-job")
	p.Type(`[id="value-vars.key"]`, "mine")
	p.Press("Enter")
	p.See("#text", `key = "mine"`)
	p.Drag("#node-secret .handle", "#node-job", "#node-job")
	p.See("#offers", "Connect from secret")
	p.AgreeTo(`#offers [value="stage.secret.current"]`, "vars.key is mine now")
	p.See("#text", "key = stage.secret.current")
	p.Lacks("#node-job .handle") // its only connection would close a cycle
	p.Click("#publish button")
	p.See("#text", `output "url"`)

	p.ClickAt(p.Click("#kind-route"), 2)
	p.See("#node-route.incomplete", "needs a service")
	p.See("#offers", "to ← stage.job.services.http")
	p.Lacks(`#offers [value="stage.secret.current"]`)
	p.Inspect("builder")
	p.Click("#verdict [data-line]")
	p.Until(`() => { const e = document.activeElement; return e.value?.slice(e.selectionStart, e.selectionEnd) === 'stage "route" "route" {}' }`)
	p.Click("#undo")
	p.Lacks("#node-route")
	p.See("#sound", "")

	p.Click("#store")
	p.See("#revision-1", "pair:1")
	p.Click(".heading .primary")
	p.Click("#submit")
	link := strings.Trim(p.Until(`() => document.querySelector("#links a")?.href`), `"`)
	if key := fetch(t, link+"env/key"); len(key) != 20 {
		t.Errorf("the job was given the key %q, want the secret's 20 letters", key)
	}
}

func consoleEditsByKeyboard(t *testing.T, b *browser) {
	const before = `# Written by hand.
template "keys" {
  description="Two keys"   // in its author's own spacing
}

input "long" {
  type    = bool
  default = false
}

/* The first. */
stage "secret" "first" {
  length = input.long ? 64 : 32 # a choice
}
`
	u := startUsher(t, usherOptions{})
	u.pushText("keys", before)
	p := b.open(t, u.URL())
	p.Go("/ui/builder?from=keys")
	for _, selector := range []string{"#kind-secret", `#offers [value="stage.first"]`, "#kind-http"} {
		p.Focus(selector)
		p.Press("Enter")
	}
	p.Focus("#node-http")
	p.Press("Delete")
	p.Focus("#node-first")
	p.Press("Enter")
	p.See("#value-length", "input.long ? 64 : 32")
	p.Type("#message", "Add a key")
	p.Press("Enter")
	p.See("#revision-2", "Add a key")

	var pulled struct{ Files map[string]string }
	u.Call("GET", "/templates/keys/files", nil).OK().Into(&pulled)
	if got, want := pulled.Files["usher.hcl"], before+"\nstage \"secret\" \"secret\" {\n  after = [stage.first]\n}\n"; got != want {
		t.Errorf("saved\n%s\nwant\n%s", got, want)
	}
}

func TestConsoleBuilderShowsImportedStagesAndSurvivesBrokenHCL(t *testing.T) {
	t.Parallel()
	u := startUsher(t, usherOptions{})
	u.pushText("key", keyTemplate)
	for text, wants := range map[string][]string{
		`template "t" { import = ["key"] }`: {"secret · imported", "stage.key"},
		`template "t" {`:                    {"when usher.hcl can be read", `data-line="1"`},
	} {
		bench := object{"name": "t", "files": object{"usher.hcl": text + "\n"}}
		page := u.Call("POST", "/ui/builder", object{"bench": bench, "edit": object{"op": "add", "value": "secret"}}).OK().Body
		for _, want := range wants {
			if !strings.Contains(page, want) {
				t.Errorf("the builder of %s lacks %q: %s", text, want, page)
			}
		}
	}
}
