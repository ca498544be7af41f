package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/usherq/usher/internal/stack/teststack"
)

// windowsDraft has all that a browser's fields would alter: a byte order mark, a first line that is empty, CRLF and tabs.
var windowsDraft = "\ufeff" + strings.ReplaceAll(`
template "draft" {}

stage "secret" "key" {
	length=20
}

stage "approval" "ask" {
	groups = ["ops"]
	title = <<-END

		May it start?
	END
}
`, "\n", "\r\n")

// draftTab is an author's tab on the builder of one template.
type draftTab struct {
	*tab
	u    *installation
	name string
}

func (p draftTab) pushChanged(pairs ...string) {
	p.t.Helper()
	p.u.pushText(p.name, strings.NewReplacer(pairs...).Replace(windowsDraft))
}

// wantSaved waits for the template's page, and compares its latest revision byte for byte.
func (p draftTab) wantSaved(revision int, pairs ...string) {
	p.t.Helper()
	p.See(fmt.Sprintf("#revision-%d", revision), "")
	var pulled struct {
		Revision int
		Files    map[string]string
	}
	p.u.Call("GET", "/templates/"+p.name+"/files", nil).OK().Into(&pulled)
	if got, want := pulled.Files["usher.hcl"], strings.NewReplacer(pairs...).Replace(windowsDraft); got != want || pulled.Revision != revision {
		p.t.Fatalf("revision %d is\n%q\nwant %d with\n%q", pulled.Revision, got, revision, want)
	}
}

func (p draftTab) setLength(value string) {
	p.t.Helper()
	p.Type("#value-length", value)
	p.Press("Enter")
}

// script runs JavaScript to its end, even while the page is busy.
func (p draftTab) script(code string) {
	p.t.Helper()
	var answer struct{ ExceptionDetails json.RawMessage }
	p.send("Runtime.evaluate", object{"expression": code, "awaitPromise": true}, &answer)
	if answer.ExceptionDetails != nil {
		p.t.Fatalf("%s: %s", code, answer.ExceptionDetails)
	}
}

// reloadUnsaved reloads the page, and agrees when the browser asks whether to.
func (p draftTab) reloadUnsaved() {
	p.t.Helper()
	p.send("Page.enable", nil, nil)
	asked := make(chan struct{})
	go func() {
		defer close(asked)
		// The answer to this may wait for the dialog, or be lost with the page.
		_ = p.browser.send(p.session, "Runtime.evaluate", object{"expression": "window.unreloaded = true; location.reload()"}, nil)
	}()
	teststack.Eventually(p.t, "the browser asks before it leaves the draft", func() bool {
		return p.browser.send(p.session, "Page.handleJavaScriptDialog", object{"accept": true}, nil) == nil
	})
	<-asked
	p.Until(`() => !window.unreloaded`)
}

// seeOnScreen waits for text that can be read without scrolling.
func (p draftTab) seeOnScreen(selector, text string) {
	p.t.Helper()
	p.Until(`(s, text) => {
		const e = document.querySelector(s), box = e?.getBoundingClientRect();
		return e?.textContent.includes(text) && e.contains(document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2));
	}`, selector, text)
}

func TestConsoleBuilderLosesNoEdit(t *testing.T) {
	t.Parallel()
	b, u := startBrowser(t), startGuarded(t, usherOptions{})
	for name, test := range map[string]func(draftTab, *teststack.FaultProxy){
		"back": draftGoesBackAfterASave, "refused": draftKeepsARefusedValue, "in-flight": draftWaitsForEditsInFlight,
		"cut": draftOutlastsACutAndASession, "merged": draftIsMergedAfterAReload, "imported": draftWarnsOfImporters,
		"double-click": draftLosesOneFileToADoubleClick,
	} {
		t.Run(name, func(t *testing.T) {
			author := u.As(u.token)
			author.t = t
			proxy := teststack.Proxy(t, strings.TrimPrefix(u.URL(), "http://"))
			p := draftTab{b.open(t, "http://"+proxy.Addr), author, name}
			p.pushChanged()
			p.Go("/ui/builder?from=" + name + ":1")
			p.Type("#token", u.token)
			p.Press("Enter")
			p.Click("#node-key")
			p.See("#value-length", "20")
			test(p, proxy)
		})
	}
}

func draftGoesBackAfterASave(p draftTab, _ *teststack.FaultProxy) {
	p.setLength("21")
	p.Click("#undo")
	p.See("#text", "length=20")
	p.Click("#redo")
	p.See("#text", "length=21")
	p.Click("#store")
	p.wantSaved(2, "=20", "=21")

	p.script(`setTimeout(() => history.back())`)
	p.See("#base", "back:2")
	p.Click("#node-ask")
	p.Until(`() => document.querySelector("#value-title")?.value === "\nMay it start?\n"`)
	p.Type("#value-title", "\nMay it start?\nNow?\n")
	p.Click("#store")
	p.wantSaved(3, "=20", "=21", "start?\r\n", "start?\r\n\t\tNow?\r\n")
}

func draftKeepsARefusedValue(p draftTab, _ *teststack.FaultProxy) {
	p.resize(narrowScreen, 500)
	p.setLength("2 +")
	p.seeOnScreen(".refused-edit p", "not an HCL expression")
	p.resize(wideScreen, screenHeight)
	p.Click("#node-ask")
	p.Click("#store")
	p.seeOnScreen("#edit-refusal", "Nothing was saved")
	p.Click("[data-correct]")
	p.See("#value-length:focus[aria-invalid]", "2 +")
	p.Inspect("builder-refused")

	p.Type("#value-length", "(2 +\n20)") // as a paste would
	p.Click("#store")
	p.wantSaved(2, "=20", "=(2 +\r\n20)")
}

func draftWaitsForEditsInFlight(p draftTab, _ *teststack.FaultProxy) {
	p.script(`{
		const open = new Promise(resolve => window.openGate = resolve), real = fetch;
		window.fetch = (...call) => open.then(() => real(...call));
	}`)
	for _, step := range []struct{ focus, text string }{
		{`getElementById("stage-name").select()`, "pin"},
		{`getElementById("value-length").select()`, "21"},
		{`getElementById("text").setSelectionRange(1, 1)`, "# typed\n"},
		{`getElementById("message").select()`, "All three"},
	} {
		element, _, _ := strings.Cut(step.focus, ".")
		p.script("document." + element + ".focus(); document." + step.focus)
		p.send("Input.insertText", object{"text": step.text}, nil)
	}
	p.Press("Enter")
	p.script("openGate()")
	p.wantSaved(2, `"key"`, `"pin"`, "=20", "=21", "template", "# typed\r\ntemplate")
}

func draftOutlastsACutAndASession(p draftTab, proxy *teststack.FaultProxy) {
	proxy.Down()
	p.setLength("21")
	p.Logged("net::ERR")
	p.seeOnScreen("#trouble-text", "Your draft is kept")
	p.Click("#store")
	p.Logged("net::ERR")
	p.seeOnScreen("#trouble-text", "Nothing was saved")
	p.Inspect("builder-cut")

	proxy.Up()
	p.script(`fetch("/session", {method: "DELETE"})`)
	p.Click("#send-again")
	p.Logged("401")
	p.seeOnScreen("#stale", "Sign in again")
	p.seeOnScreen("#trouble-text", "then press Try again")
	p.Inspect("builder-signed-out")
	p.reloadUnsaved()
	p.Type("#token", p.u.token)
	p.Press("Enter")
	p.See("#text", "length=21")
	p.Click("#store")
	p.wantSaved(2, "=20", "=21")
}

func draftIsMergedAfterAReload(p draftTab, _ *teststack.FaultProxy) {
	p.setLength("21")
	p.See("#text", "length=21")
	p.pushChanged("=20", "=22", "ops", "leads")
	p.Type("#message", "A longer key")
	p.Press("Enter")
	p.See("#newer:focus", `groups = ["leads"]`)

	p.reloadUnsaved()
	p.See("#restored", "")
	p.See("#text", "length=21")
	p.See("#message", "A longer key")
	p.Click("#store")
	p.seeOnScreen("#edit-refusal", "would undo a newer revision")
	p.Inspect("builder-merge")
	p.Click("#keep-draft")
	p.Click(`.collision [value="mine"]`)
	p.Click("#merge")
	p.Lacks("#newer")
	p.Click("#store")
	p.wantSaved(3, "=20", "=21", "ops", "leads")
}

func draftWarnsOfImporters(p draftTab, _ *teststack.FaultProxy) {
	p.u.pushText("importer", `template "importer" { import = ["imported"] }`+"\n"+`stage "secret" "own" { after = [stage.key] }`)
	p.Click("#remove")
	p.Lacks("#node-key")
	p.Click("#store")
	p.seeOnScreen("#saved", "Requests for importer:1")
	p.Inspect("builder-saved")

	p.Go("/ui/templates/importer") // which no longer loads
	p.Click("#open-builder")
	p.See("#base", "importer:1")
	p.See("#node-own", "needs a stage key")
	p.Type("#text", "{")
	p.See("#canvas", "when usher.hcl can be read")
	p.Inspect("builder-unreadable")
	p.reloadUnsaved()
	p.Click("#discard-draft")
	p.See("#node-own", "")

	p.u.Call("POST", "/templates/lone", object{"files": object{"web.nomad.hcl": taskJob{Vars: []string{"text"}, Provider: "nomad"}.HCL()}}).OK()
	p.Go("/ui/builder?from=lone")
	p.Click("#node-main")
	p.See(`[id="value-vars.text"]`, "input.text")
	p.Inspect("builder-lone")
}

func draftLosesOneFileToADoubleClick(p draftTab, _ *teststack.FaultProxy) {
	p.u.Call("POST", "/templates/files", object{"files": object{"a.txt": "", "b.txt": "", "usher.hcl": windowsDraft}}).OK()
	p.Go("/ui/builder?from=files")
	p.Click(`[id="tab-a.txt"]`)
	p.Click("#drop")
	p.Lacks(`[id="tab-a.txt"]`)
	p.Click(`[id="tab-b.txt"]`)
	p.See("#drop", "b.txt")
	p.script(`document.getElementById("drop").dispatchEvent(new MouseEvent("click", {bubbles: true, cancelable: true, detail: 2}))`)
	p.See(`[id="tab-b.txt"]`, "")
}
