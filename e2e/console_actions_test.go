package e2e

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/golang-jwt/jwt/v5"

	"github.com/usherq/usher/internal/stack/teststack"
)

func TestConsoleActsOnWhatWasSeen(t *testing.T) {
	inOneBrowser(t, map[string]func(*testing.T, *browser){
		"a second click approves no other card":      actionsApproveOnce,
		"the list moves one request, and sets it":    actionsInTheList,
		"a push moves no picker":                     actionsOnRevisions,
		"a plan is for the value on show":            actionsShowTheRightPlan,
		"what is typed arrives as it is, and again":  actionsKeepValues,
		"a hung server and a session that has ended": actionsInTrouble,
	})
}

// clickAsItSlides clicks a button, and again in the same place once another has slid there.
func clickAsItSlides(p *tab, first, next string) {
	p.t.Helper()
	letGo := p.StopAnimations()
	at := p.Click(first)
	p.Meanwhile(`(x, y, s) => document.elementFromPoint(x, y).matches(s)`, at[0], at[1], next)
	p.ClickAt(at, 1)
	letGo()
	p.See(next, "")
	p.ClickAt(at, 2)
	p.See(next, "")
}

func actionsApproveOnce(t *testing.T, b *browser) {
	root := startGuarded(t, usherOptions{})
	// With so long a name, a card's sentence takes two lines whatever age it gives, and so the cards are equally high.
	const release = "release-of-the-whole-web-shop"
	root.pushText(release, `stage "approval" "review" {
  groups = ["leads"]
  title  = "Ship it?"
}`)
	ana := root.asPerson("ana", jwt.MapClaims{})
	var cards []string
	for _, name := range []string{"one", "two"} {
		id := ana.Post(object{"template": release, "name": name}).ID
		awaitTask(ana, id, "create")
		cards = append(cards, `[id^="task-`+id+`"]`)
	}
	p := b.signIn(t, root.asPerson("bo", jwt.MapClaims{"groups": []string{"leads"}}), "/ui/approvals")
	clickAsItSlides(p, cards[0]+" .approve", cards[1]+" .approve")
	p.WasTold("You approved “Ship it?” for ana’s request one")
	if open := listTasks(root, "/approvals"); len(open) != 1 {
		t.Fatalf("the open tasks are %+v, want the second", open)
	}
	p.Click(cards[1] + " .approve")
	p.WasTold("request two")

	root.pushText("gated", `input "size" { default = 1 }
stage "approval" "review" {
  groups = ["leads"]
  title  = "Size ${input.size}?"
}`)
	id := ana.Post(object{"template": "gated"}).ID
	p.See(".approval", "Size 1?")
	p.Type(".approval [name=comment]", "Half a thought")
	p.Lacks("#rescued *")
	ana.Call("PATCH", "/job/"+id, object{"inputs": object{"size": 2}}).OK()
	p.See(".approval", "Size 2?")
	p.Holds(".approval [name=comment]", "Half a thought")
	p.See("#rescued", "Comment: Half a thought")
	p.Inspect("rescued")
	p.Click("#rescued button")
	p.Click(".approve")
	p.WasTold("You approved “Size 2?”")
	p.Lacks(".approval, #rescued *")
}

func actionsInTheList(t *testing.T, b *browser) {
	root := startGuarded(t, usherOptions{})
	root.pushText("key", keyTemplate)
	root.Call("POST", "/queue/pause", nil).OK()
	row := map[string]string{}
	for _, name := range []string{"aa", "bb", "cc"} {
		row[name] = "#waiting #request-" + root.Post(object{"template": "key", "name": name}).ID
	}
	p := b.signIn(t, root, "/")
	p.See("#holders", "") // They come once the cluster has been read, and push the list down.
	clickAsItSlides(p, row["cc"]+" .front", row["bb"]+" .front")
	p.WasTold("Moved “cc” (key) to the front")
	if cc, bb := root.Get("cc").Position, root.Get("bb").Position; cc != 1 || bb != 3 {
		t.Errorf("cc is at %d and bb at %d, want 1 and 3", cc, bb)
	}

	p.Type(row["aa"]+" .priority", "4,1")
	p.Press("Tab")
	p.WasTold("Priority of “aa” (key) is not changed. Write a whole number from 1 to 100, not “4,1”")
	p.See(row["aa"]+" .priority", "50")
	p.Type(row["aa"]+" .priority", "70")
	p.Press("Escape")
	p.Holds(row["aa"]+" .priority", "50")
	p.Type(row["aa"]+" .priority", "90")
	p.Press("Tab")
	p.WasTold("Set the priority of “aa” (key) to 90")
	if got := root.Get("aa").Priority; got != 90 {
		t.Errorf("a priority of 90 that was typed without Enter is %d", got)
	}

	wantFieldStaysPut(p, root, row["aa"]+" .priority", "bb")
	wantUpdatesWaitForThePointer(p, row["bb"]+" .release")

	p.Click(row["bb"] + " .release")
	p.See("#question", "Cancel “bb” (key)?")
	p.Inspect("confirm")
	root.Call("POST", "/queue/resume", nil).OK()
	id := root.Await("bb", "claimed").ID
	p.Click("#confirmed")
	p.WasTold("Request bb is claimed now, not waiting")
	p.Logged("409")
	if r := root.Get(id); r.State != "claimed" {
		t.Errorf("the request is %s", r)
	}
}

// wantFieldStaysPut moves a request from below the field in use to above it.
func wantFieldStaysPut(p *tab, root *installation, field, below string) {
	p.t.Helper()
	p.resize(wideScreen, 200)
	p.Focus(field)
	before := json.RawMessage(p.Until(`() => {
		const e = document.activeElement;
		document.body.style.overflowAnchor = "none"; // not every browser has that
		e.scrollIntoView({block: "center"});
		return {top: e.getBoundingClientRect().top, row: e.closest("tr").rowIndex};
	}`))
	root.Call("POST", "/job/"+below+"/front", nil).OK()
	p.Until(`({top, row}) => {
		const e = document.activeElement;
		return e.closest("tr")?.rowIndex > row && Math.abs(e.getBoundingClientRect().top - top) < 2;
	}`, before)
	p.resize(wideScreen, screenHeight)
}

// wantUpdatesWaitForThePointer stops the page's clock, so that the pointer has always just moved.
// The page then rests more than its usual once between two updates.
func wantUpdatesWaitForThePointer(p *tab, button string) {
	p.t.Helper()
	p.Until(`() => {
		const now = performance.now(), later = window.realTimeout = setTimeout;
		performance.now = () => now;
		let rests = 0;
		window.setTimeout = (work, ms) => ms === 500 ? (rests++, later(work)) : later(work, ms);
		document.addEventListener("refreshed", () => { window.waited ||= rests > 1; rests = 0 });
		return true;
	}`)
	teststack.Eventually(p.t, "an update waits for the pointer", func() bool {
		p.PointAt(p.mouse(button))
		return p.has("waited")
	})
	p.Until(`() => (window.setTimeout = realTimeout) && delete performance.now`)
}

func actionsOnRevisions(t *testing.T, b *browser) {
	root := startGuarded(t, usherOptions{})
	root.pushText("key", keyTemplate)
	root.pushText("key", keyTemplate)
	p := b.signIn(t, root, "/ui/templates/key")
	p.Type("#tag [name=tag]", "stable")
	p.PickOption("#tag select", "2")
	p.Type("#retract [name=reason]", "It leaks")
	p.PickOption("#retract select", "2")
	p.Click("#retract button")
	p.See("#question", "Retract key:2")
	root.pushText("key", keyTemplate)
	p.See("#revision-3", "")
	p.See("#tag select", "2")
	p.Click("#confirmed")
	p.WasTold("Retracted key:2")
	p.See("#revision-2 .retracted", "")
	p.Lacks("#revision-3 .retracted")
	p.Until(`() => document.querySelector("#tag select").value === ""`) // and not some other revision

	p.Click("#revision-1 .rollback")
	p.See("#question", "key:1")
	root.pushText("key", keyTemplate)
	p.Click("#confirmed")
	p.WasTold("is at revision 4, not 3; look at what has changed")
	p.Logged("412")

	p.Click("#archive button")
	p.Click("#confirmed")
	p.See("#restore", "archived")
	p.Inspect("template-archived")
	p.Go("/ui/templates?archived=true")
	p.See("#template-key", "an author can restore it")
	p.Inspect("gallery-archived")
	p.Click("#template-key h2 a")
	p.Click("#restore button")
	p.WasTold("Restored key")
	root.Submit("key", nil)

	root.pushText("shop", `template "shop" { import = ["key:latest"] }
output "key" { value = stage.key.current }`)
	root.pushText("key", `stage "secret" "other" {}`)
	p.Go("/ui/templates/shop?from=stabel")
	p.See("#diff .bad", "stabel")
	p.Inspect("template-broken")
}

func actionsShowTheRightPlan(t *testing.T, b *browser) {
	root := startGuarded(t, usherOptions{})
	root.pushText("key", `input "bytes" { default = 16 }
stage "secret" "key" { length = input.bytes }`)
	id := root.Await(root.Submit("key", nil).ID, "claimed").ID
	p := b.signIn(t, root, "/ui/requests/"+id+"/change")
	p.Type(`[name="inputs.bytes"]`, "2,0")
	p.Press("Enter")
	p.See("#wish .problem", "number")
	p.Logged("422")
	p.Type(`[name="inputs.bytes"]`, "18")
	p.Press("Enter")
	p.See("#steps", "+ 18")
	root.Call("PATCH", "/job/"+id, object{"inputs": object{"bytes": 17}}).OK()
	p.Click("#apply")
	p.See("#wish .problem", "")
	p.See("#no-plan", "")
	p.Logged("409")
	teststack.Eventually(t, "the other change is applied", func() bool {
		return strings.Contains(root.Call("GET", "/ui/requests/"+id, nil).OK().Body, "applied")
	})

	letGo := p.Stall("*dry_run*")
	p.Type(`[name="inputs.bytes"]`, "20")
	p.Press("Enter")
	p.Meanwhile(`() => document.querySelector("#wish").ariaBusy && (document.activeElement.select(), true)`)
	p.send("Input.insertText", object{"text": "24"}, nil)
	letGo()
	p.See("#steps", "+ 24")
	p.Click("#apply")
	p.See("#last-change", "applied")
	p.See("#inputs", "24")
}

const typedTemplate = `input "note" { type = string }
input "banner" {
  type    = string
  default = "\nbelow a gap"
}
input "ids" {
  type    = list(number)
  default = []
}
input "size" {
  type    = string
  default = null
  options = ["small", "large"]
}
input "anything" { default = null }
input "pem" {
  type      = string
  default   = ""
  sensitive = true
}
stage "secret" "key" {}
`

// wantInputs compares inputs as JSON, so that no digit is lost on the way here.
func wantInputs(u *installation, id string, want map[string]string) {
	u.t.Helper()
	var got struct{ Inputs map[string]json.RawMessage }
	u.Call("GET", "/job/"+id+"?reveal=true", nil).OK().Into(&got)
	for name, value := range want {
		if string(got.Inputs[name]) != value {
			u.t.Errorf("the input %s is %s, want %s", name, got.Inputs[name], value)
		}
	}
}

func actionsKeepValues(t *testing.T, b *browser) {
	root := startGuarded(t, usherOptions{})
	root.pushText("typed", typedTemplate)
	root.Call("PUT", "/templates/typed/tags/stable", nil).OK()
	root.pushText("typed", typedTemplate)
	p := b.signIn(t, root, "/ui/new/typed:stable")
	asked := func() string {
		p.See("#room", "")
		return strings.Trim(p.Until(`() => location.pathname.split("/").pop()`), `"`)
	}
	p.Paste(`[name="inputs.note"]`, "My Bank\r\n")
	p.Holds(`[name="inputs.note"]`, "My Bank")
	p.Paste(`[name="inputs.note"]`, "one\ntwo")
	p.Paste(`[name="inputs.pem"]`, "BEGIN\nEND\n")
	p.Type(`[name="inputs.ids"]`, "[1234567890123456789]")
	p.PickOption(`[name="inputs.size"]`, "large")
	p.Click("summary")
	p.Type("[name=ttl]", "2")
	p.Click("summary")
	p.Click("#submit")
	p.See("[name=ttl]:invalid", "2")
	p.Until(`() => document.querySelector("[name=ttl]").validationMessage.includes("with its unit")`)
	p.Type("[name=ttl]", "2h")
	p.Until(`() => window.old = !JSON.stringify(sessionStorage).includes("BEGIN")`)
	p.send("Page.reload", nil, nil)
	p.Until(`() => !window.old`)
	p.See("[name=ttl]", "2h")
	p.Holds(`[name="inputs.pem"]`, "")
	p.Paste(`[name="inputs.pem"]`, "BEGIN\nEND\n")
	p.Click("#submit")
	id := root.Await(asked(), "claimed").ID
	want := map[string]string{"note": `"one\ntwo"`, "pem": `"BEGIN\nEND\n"`, "banner": `"\nbelow a gap"`, "ids": "[1234567890123456789]", "size": `"large"`}
	wantInputs(root, id, want)

	p.Go("/ui/requests/" + id + "/change")
	p.PickOption(`[name="inputs.size"]`, "None")
	p.Click("#wish button")
	p.Click("#apply")
	p.See("#last-change", "applied")
	want["size"] = "null"
	wantInputs(root, id, want)

	want["note"], want["anything"] = `"one\r\ntwo"`, "[9007199254740993]"
	given := object{}
	for name, value := range want {
		given[name] = json.RawMessage(value)
	}
	id = root.Release(root.Submit("typed:stable", given).ID).ID
	p.Go("/ui/room/" + id)
	p.Click("#room-actions .primary")
	p.See("#ask h1", "typed:stable")
	p.Inspect("form-again")
	p.Click("#submit")
	again := root.Get(asked())
	want["pem"] = `""`
	if wantInputs(root, again.ID, want); again.Revision != 1 || again.ID == id {
		t.Errorf("asking again gave %s", again)
	}
}

func actionsInTrouble(t *testing.T, b *browser) {
	root := startGuarded(t, usherOptions{})
	root.pushText("key", keyTemplate)
	p := b.signIn(t, root, "/ui/templates/key")
	p.Type("#retract [name=reason]", "Half a thought")
	p.Type("#tag [name=tag]", "stable")
	p.PickOption("#tag select", "1")
	letGo := p.Stall("*/templates/key*")
	p.See("#stale", "Usher is not answering")
	p.Click("#tag button")
	p.Meanwhile(`() => getComputedStyle(document.querySelector("#tag button")).cursor === "progress"`)
	letGo()
	p.WasTold("Tagged key:1 as stable")
	p.Lacks("#stale:not([hidden])")

	signOut := func() { p.Meanwhile(`() => fetch("/session", {method: "DELETE"}).then(r => r.ok)`) }
	signIn := func() {
		p.Meanwhile(`token => fetch("/session", {method: "POST", headers: {Authorization: "Bearer " + token}}).then(r => r.ok)`, root.token)
	}
	// An update is sent to the sign-in page, which by then has a session again and sends it back.
	letGo = p.Stall("*/ui/sign-in*")
	signOut()
	p.See("#stale", "Usher is not answering")
	signIn()
	p.Until(`() => (document.addEventListener("refreshed", () => window.updated = true), true)`)
	letGo()
	p.Until(`() => window.updated`)
	p.Holds("#retract [name=reason]", "Half a thought")

	signOut()
	p.See("#stale a[target]", "Sign in again")
	p.PickOption("#retract select", "1")
	p.Click("#retract button")
	p.Click("#confirmed")
	p.See("#retract .problem", "Your session has ended; sign in again")
	p.Logged("401")
	p.Inspect("signed-out")
	signIn()
	p.Click("#retract button")
	p.Click("#confirmed")
	p.See("#revision-1", "Half a thought")
	p.Lacks("#stale:not([hidden])")
}
