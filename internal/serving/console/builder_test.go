package console

import (
	"html"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/usherq/usher/internal/authoring/plan"
	"github.com/usherq/usher/internal/kinds"
	"github.com/usherq/usher/internal/serving/api"
	"github.com/usherq/usher/internal/stack/teststack"
	"github.com/usherq/usher/internal/wire"
	"github.com/usherq/usher/stages"
	"github.com/usherq/usher/templates"
)

const twoKeys = `template "keys" {}

stage "secret" "a" {
  length = 20
}

stage "secret" "b" {
  length = 30
}
`

// builderTab holds a draft between edits, as the builder's scripts do. The API is real, on Redis alone.
type builderTab struct {
	*browser
	store *templates.Store
	bench workbench
	page  string
	// beforePush runs once, between the builder's look at the revisions and its push.
	beforePush atomic.Pointer[func()]
}

func newBuilderTab(t *testing.T) *builderTab {
	t.Parallel()
	redis := teststack.Redis(t)
	catalog, err := kinds.New(t.Context(), kinds.Options{Redis: redis, Prefix: "{test}:", BuiltIn: []stages.Module{kinds.Secret{}}})
	check(t, err)
	p := &builderTab{store: templates.NewStore(redis, "{test}:")}
	served := api.New(api.Options{Templates: p.store, Kinds: catalog, Planner: plan.New(plan.Options{Kinds: catalog})})
	server := httptest.NewServer(Wrap(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("If-Match") != "" {
			if interpose := p.beforePush.Swap(nil); interpose != nil {
				(*interpose)()
			}
		}
		served.ServeHTTP(w, r)
	}), Options{}))
	t.Cleanup(server.Close)
	p.browser = (&school{t: t, url: server.URL}).browser()
	p.push("keys", "usher.hcl", twoKeys)
	return p
}

func (p *builderTab) push(name, file, content string) {
	source := templates.Source{Name: name, Files: map[string][]byte{file: []byte(content)}}
	if _, err := p.store.Push(p.t.Context(), source, templates.PushOptions{Author: "bo"}); err != nil {
		p.t.Error(err)
	}
}

func (p *builderTab) take(page string, texts []string) {
	p.t.Helper()
	p.bench = decode[workbench](p.t, html.UnescapeString(regexp.MustCompile(`data-bench="([^"]*)"`).FindStringSubmatch(page)[1]))
	p.page = html.UnescapeString(page)
	for _, want := range texts {
		if !strings.Contains(p.page, want) {
			p.t.Fatalf("the builder lacks %q: %s", want, p.page)
		}
	}
}

func (p *builderTab) open(ref string, texts ...string) {
	p.t.Helper()
	p.take(p.see("/ui/builder?from="+ref), texts)
}

func (p *builderTab) edit(e edit, texts ...string) {
	p.t.Helper()
	p.take(p.call(200, "POST", "/ui/builder", text(map[string]any{"bench": p.bench, "edit": e})), texts)
}

func (p *builderTab) wantStored(revision int, want string) {
	p.t.Helper()
	source, latest, err := p.store.Pull(p.t.Context(), "keys")
	check(p.t, err)
	if got := string(source.Files["usher.hcl"]); latest != revision || got != want {
		p.t.Fatalf("the latest is revision %d with %q, want %d with %q", latest, got, revision, want)
	}
}

func setLength(stage, value string) edit {
	return edit{Op: "set", Stage: stage, Field: "length", Value: value}
}

func withLengths(a, b string) string { return strings.NewReplacer("20", a, "30", b).Replace(twoKeys) }

func TestBuilderNeverSavesOverARevisionThatItsDraftLacks(t *testing.T) {
	p := newBuilderTab(t)
	p.push("keys", "usher.hcl", withLengths("21", "30"))
	p.open("keys:1", "keys:2 is newer", "by bo", "+  length = 21")
	p.edit(setLength("b", "31"), "None of this collides")
	p.edit(edit{Op: "save"}, "Nothing was saved")
	p.wantStored(2, withLengths("21", "30"))

	// The merge is with what was shown, and a push may come at the last moment.
	p.push("keys", "usher.hcl", "# three\n"+withLengths("21", "30"))
	p.edit(edit{Op: "merge", Value: "2"}, "keys:3 is newer")
	p.edit(edit{Op: "merge", Value: "3"})
	p.beforePush.Store(new(func() { p.push("keys", "usher.hcl", "# four\n"+withLengths("21", "30")) }))
	p.edit(edit{Op: "save"}, "that would undo a newer revision", "keys:4 is newer")
	p.edit(edit{Op: "merge", Value: "4"})
	p.edit(edit{Op: "save"}, "Saved as keys:5")
	p.wantStored(5, "# four\n"+withLengths("21", "31"))
}

func TestBuilderMergesACollisionOnlyAsItWasShown(t *testing.T) {
	p := newBuilderTab(t)
	p.open("keys")
	p.push("keys", "usher.hcl", withLengths("21", "31"))
	choose := func(side string) edit {
		id := regexp.MustCompile(`id="collision-(\w+)"`).FindStringSubmatch(p.page)[1]
		return edit{Op: "merge", Value: "2", Choices: map[string]string{id: side}}
	}
	p.edit(setLength("a", "22"), "You both changed usher.hcl at line 4")
	outdated := choose("theirs")
	p.edit(setLength("a", "23"))
	p.edit(outdated, "Nothing was merged")
	p.edit(choose("mine"))
	p.edit(edit{Op: "save"})
	p.wantStored(3, withLengths("23", "31"))
}

func TestBuilderLeavesOutARetractedRevision(t *testing.T) {
	p := newBuilderTab(t)
	p.push("keys", "usher.hcl", withLengths("21", "30"))
	_, err := p.store.Retract(t.Context(), "keys:2", templates.RetractOptions{Reason: "too short"})
	check(t, err)
	p.open("keys")
	p.edit(setLength("b", "31"))
	p.edit(edit{Op: "save"})
	p.wantStored(3, withLengths("20", "31"))
}

func TestBuilderSavesOnceWhenAnAnswerIsLost(t *testing.T) {
	p := newBuilderTab(t)
	p.open("keys")
	p.edit(setLength("a", "21"))
	sent := p.bench
	p.edit(edit{Op: "save"})
	p.bench = sent
	p.edit(edit{Op: "save"}, "saved already, as keys:2")
	p.wantStored(2, withLengths("21", "30"))
}

func TestBuilderSavesNothingWhileATypedValueIsRefused(t *testing.T) {
	p := newBuilderTab(t)
	p.open("keys")
	p.edit(setLength("a", "2 +"), "2 +</textarea>", "not an HCL expression")
	p.edit(edit{Op: "rename", Stage: "b", Value: "a"}, `There is a stage "a" already`)
	p.edit(edit{Op: "rename", Stage: "a", Value: "c"}, "Stage c did not take <code>2 +</code> for length")
	p.edit(edit{Op: "save"}, "Nothing was saved")
	p.edit(setLength("c", "21"))
	p.edit(edit{Op: "save"}, "Nothing was saved")
	p.edit(edit{Op: "forget", Stage: "b"})

	// A field's edit can arrive when the text has been broken meanwhile.
	sound := p.bench.Files["usher.hcl"]
	p.edit(edit{Op: "type", Field: "usher.hcl", Before: sound, Value: sound + "{"})
	p.edit(setLength("b", "31"), "Stage b did not take <code>31</code>")
	p.edit(edit{Op: "type", Field: "usher.hcl", Before: sound + "{", Value: sound})
	p.edit(edit{Op: "save"}, "Nothing was saved")
	p.wantStored(1, twoKeys)
	p.edit(setLength("b", "31"))
	p.edit(edit{Op: "save"})
	p.wantStored(2, strings.Replace(withLengths("21", "31"), `"a"`, `"c"`, 1))
}

func TestBuilderRefusesANameThatIsTakenInItsOwnWords(t *testing.T) {
	p := newBuilderTab(t)
	p.open("")
	p.edit(edit{Op: "add", Value: "secret"})
	p.edit(edit{Op: "name", Value: "keys"})
	p.edit(edit{Op: "save"}, "there is a template keys already. Choose another name")
	p.wantStored(1, twoKeys)
}

func TestBuilderWarnsOfBrokenImportersAndOpensThem(t *testing.T) {
	p := newBuilderTab(t)
	p.push("user", "usher.hcl", "template \"user\" { import = [\"keys\"] }\nstage \"secret\" \"own\" { after = [stage.b] }\n")
	p.open("keys")
	p.edit(edit{Op: "remove", Stage: "b"})
	p.edit(edit{Op: "save"}, "Saved as keys:2", "Requests for user:1, which imports")
	if strings.Contains(p.page, "data-leave") {
		t.Error("the page would be left with its warning unread")
	}
	p.open("user", `id="node-own"`, "needs a stage b", `data-line="2"`)
}

func TestBuilderOpensALoneJobAsItIs(t *testing.T) {
	p := newBuilderTab(t)
	p.push("lone", "web.nomad.hcl", "job \"web\" {}\n")
	p.open("lone", `id="node-main"`)
	p.edit(edit{Op: "select", Stage: "main"})
	if len(p.bench.Files) != 1 {
		t.Errorf("before any edit, the files are %v", p.bench.Files)
	}
}

func TestBuilderPutsNoTextInPlaceOfAFileThatItCannotShow(t *testing.T) {
	p := newBuilderTab(t)
	p.bench = workbench{Name: "wide", TemplateFiles: wire.TemplateFiles{Base64: map[string][]byte{"usher.hcl": {0xff, 0xfe, '\n', 0}}}}
	for _, e := range []edit{{Op: "add", Value: "secret"}, {Op: "show", Value: "usher.hcl"}} {
		if p.edit(e, "is not UTF-8 text"); len(p.bench.Files) > 0 {
			t.Errorf("%s made the files %v", e.Op, p.bench.Files)
		}
	}
}
