package e2e

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/golang-jwt/jwt/v5"

	"github.com/usherq/usher/internal/stack/teststack"
)

// markup would make an element, and a failed call, on a page that did not escape it.
const markup = `<img src=x onerror=alert(1)>`

func (u *installation) asPerson(name string, claims jwt.MapClaims) *installation {
	claims["sub"] = name
	return u.As(sharedToken(jwtSecret, claims))
}

func (u *installation) pushText(name, text string) {
	u.t.Helper()
	u.Call("POST", "/templates/"+name, object{"files": object{"usher.hcl": text}}).OK()
}

const keyTemplate = `template "key" {
  description = "A random key"
}

stage "secret" "key" {}
`

func TestConsole(t *testing.T) {
	inOneBrowser(t, map[string]func(*testing.T, *browser){
		"a client submits from the form, watches, changes and releases": consoleFromFormToRelease,
		"an operator reorders, filters and pages the list":              consoleReorders,
		"an approver approves, and a rejected request is retried":       consoleApproves,
		"an author tags, rolls back and retracts":                       consoleKeepsRevisions,
		"an invitation leads to the waiting room":                       consoleSeatsAGuest,
		"the builder makes a template that runs":                        consoleBuilds,
		"the builder keeps comments and expressions, by keyboard":       consoleEditsByKeyboard,
		"single sign-on":  consoleSignsInByOIDC,
		"a private route": consoleOpensAPrivateRoute,
	})
}

func consoleFromFormToRelease(t *testing.T, b *browser) {
	root := startGuarded(t, usherOptions{})
	root.Push("shop", map[string]string{"main.nomad.hcl": taskJob{Vars: []string{"greeting"}, Provider: "nomad"}.HCL(), "usher.hcl": `
template "shop" { description = "A shop with a greeting" }
input "greeting" {
  type        = string
  description = "What the page says"
}
input "size" {
  type    = string
  default = "small"
  options = ["small", "large"]
}
input "bytes" {
  type    = number
  default = 16
}
stage "secret" "key" { length = input.bytes }
stage "job" "main" {
  file = "main.nomad.hcl"
  vars = { greeting = input.greeting }
}
output "url" { value = "http://${stage.main.services.http.address}" }
output "said" { value = input.greeting }
output "script" { value = "javascript:alert(1)" }
output "key" { value = stage.key.current }
`})
	root.Call("POST", "/queue/pause", nil).OK()
	client := root.asPerson(markup, jwt.MapClaims{})
	p := b.signIn(t, client, "/ui/templates")
	p.See("#me", markup)
	p.Inspect("gallery")
	p.Click("#template-shop .primary")
	p.Type(`[name="inputs.greeting"]`, markup)
	p.Focus(`[name="inputs.size"]`)
	p.Press("ArrowDown")
	p.Inspect("form")
	p.Click("#submit")
	p.See("#position", "1")
	p.Inspect("room-waiting")

	root.Call("POST", "/queue/resume", nil).OK()
	p.See(`#room[data-state="claimed"] #outputs`, markup)
	p.Lacks(`a[href^="javascript"]`)
	p.Inspect("room-ready")
	r := client.Get(strings.Trim(p.Until(`() => location.pathname.split("/").pop()`), `"`))
	p.See(fmt.Sprintf("#links a[href=%q]", r.Output("url")), "Open")
	if got := fetch(t, r.Output("url")+"/env/greeting"); got != markup || r.Inputs["size"] != "large" {
		t.Errorf("the task was given %q, and the inputs are %v", got, r.Inputs)
	}

	p.Click("#details")
	p.See("#node-main.done", "")
	p.See("#timeline", "waiting list")
	p.See("#inputs", markup)
	p.Lacks("#nomad")
	fetch(t, r.Output("url")+"/say?text="+url.QueryEscape(markup))
	p.See("#lines", markup)
	p.Inspect("request")
	if page := root.Call("GET", "/ui/requests/"+r.ID, nil).OK().Body; !strings.Contains(page, "/ui/jobs/"+r.NomadJobs[0]) {
		t.Errorf("an operator gets no link to the job in Nomad: %s", page)
	}

	p.Click("#change")
	p.Type(`[name="inputs.bytes"]`, "20")
	p.Press("Enter")
	p.See("#steps", "+ 20")
	p.Inspect("change")
	if got := client.Get(r.ID).Inputs["bytes"]; got != 16.0 {
		t.Errorf("showing the plan changed the input to %v", got)
	}
	p.Click("#apply")
	p.See("#last-change", "applied")
	p.See("#inputs", "20")
	p.Click(".release")
	p.Click("#confirmed")
	p.See("#state", "released")
}

func consoleReorders(t *testing.T, b *browser) {
	root := startGuarded(t, usherOptions{})
	root.pushText("key", keyTemplate)
	root.pushText("user", `template "user" {}
stage "shared" "key" { request = "team-key" }`)
	root.Await(root.Post(object{"template": "key", "name": "team-key"}).ID, "claimed")
	root.Await(root.Submit("user", nil).ID, "claimed")
	p := b.signIn(t, root, "/")
	p.See("#claimed", "team-key")
	p.Click("#pause button")
	p.See("#resume", "paused")

	var rows []string
	for _, owner := range []string{"ana", markup, "cy"} {
		rows = append(rows, "#request-"+root.Post(object{"template": "key", "owner": owner}).ID)
	}
	p.See(rows[1]+" .owner", markup)
	p.Click(rows[2] + " .front")
	p.See(rows[2]+":nth-child(1) .place", "1")
	p.Type(rows[1]+" .priority", "90")
	p.Press("Enter")
	p.See(rows[0]+":nth-child(3) .place", "3")
	p.Inspect("front")
	if last := root.Get(strings.TrimPrefix(rows[0], "#request-")); last.Position != 3 {
		t.Errorf("the API has ana at %d", last.Position)
	}
	p.Click(rows[2] + " .release")
	p.Click("#confirmed")
	p.Lacks(rows[2])

	for range 25 {
		root.Post(object{"template": "key", "owner": "crowd"})
	}
	p.Click("[rel=next]")
	p.See("#waiting tbody tr:first-child .place", "26")
	p.Type("[name=owner]", "ana")
	p.Press("Enter")
	p.See(rows[0]+":only-child", "ana")

	p.Go("/ui/requests?owner=root")
	p.See("table", "team-key")
	p.Inspect("requests")
	p.Go("/ui/shared")
	p.See(".node", "team-key")
	p.Until(`() => document.querySelectorAll(".edge").length === 1`)
	p.Inspect("shared")
	root.Call("POST", "/registry/entries/printer", object{"path": "address/se/lund", "value": markup}).OK()
	p.Go("/ui/registry")
	p.Type("#q", "address/se")
	p.Press("Enter")
	p.See("#key--printer", markup)
	p.Inspect("registry")
}

func consoleApproves(t *testing.T, b *browser) {
	root := startGuarded(t, usherOptions{})
	root.pushText("release", `template "release" {}
input "version" { type = string }
stage "approval" "review" {
  groups = ["leads"]
  title  = "Ship this version?"
  fields = ["ticket"]
}
output "ticket" { value = stage.review.values.ticket }`)
	ana := root.asPerson("ana", jwt.MapClaims{})
	lead := root.asPerson("bo", jwt.MapClaims{"groups": []string{"leads"}, "roles": []string{"operator"}})
	p := b.signIn(t, lead, "/ui/approvals")
	p.See(".empty", "Nothing waits")

	first := ana.Submit("release", object{"version": markup})
	p.See(".approval", markup)
	p.Type(`[name="values.ticket"]`, "OPS-7")
	p.Inspect("approvals")
	p.Click(".approve")
	if got := ana.Await(first.ID, "claimed", "completed").Output("ticket"); got != "OPS-7" {
		t.Errorf("the approver's value arrived as %q", got)
	}

	second := ana.Submit("release", object{"version": "2"})
	p.Go("/ui/requests/" + second.ID)
	p.Type("[name=comment]", "Not on a Friday")
	p.Focus(".reject")
	p.Press("Enter")
	p.Click("#confirmed")
	p.See(".failure", "Not on a Friday")
	p.See("#state", "failed")
	p.Inspect("request-failed")
	p.Click("#retry button")
	p.See(".approve", "")

	root.pushText("pair", `stage "approval" "review" {
  groups   = ["first", "leads", "others"]
  fields   = ["ticket"]
  distinct = true
}`)
	third := ana.Submit("pair", nil).ID
	awaitTask(ana, third, "create")
	root.asPerson("cy", jwt.MapClaims{"groups": []string{"first"}}).Call("POST", "/approvals/"+third+"/approve", object{"values": object{"ticket": "OPS-8"}}).OK()
	p = b.signIn(t, root.asPerson("di", jwt.MapClaims{"groups": []string{"leads", "others"}, "roles": []string{"operator"}}), "/ui/requests/"+third)
	p.See(".approval", "OPS-8")
	p.Click(".approve")
	p.See(".approval .notice", "It waits for others")
	teststack.Eventually(t, "the audit shows that the page sent what was seen", func() bool {
		return strings.Contains(root.Call("GET", "/audit?who=di", nil).OK().Body, "seen=[")
	})
}

func consoleKeepsRevisions(t *testing.T, b *browser) {
	root := startGuarded(t, usherOptions{})
	author := root.asPerson("bo", jwt.MapClaims{"roles": []string{"author"}})
	author.pushText("key", keyTemplate)
	author.pushText("key", keyTemplate+"# "+markup+"\n")
	p := b.signIn(t, author, "/ui/templates/key")
	p.See("#revision-1", "bo")
	p.See("#diff .added", markup)

	p.Type("#tag [name=tag]", "stable")
	p.PickOption("#tag select", "1")
	p.Click("#tag button")
	p.See("#revision-1 .tag", "stable")
	if r := root.Submit("key:stable", nil); r.Revision != 1 {
		t.Errorf("the tag names revision %d", r.Revision)
	}
	p.PickOption("#retract select", "2")
	p.Type("#retract [name=reason]", "It leaks")
	p.Press("Enter")
	p.Click("#confirmed")
	p.See("#revision-2", "It leaks")
	p.Click("#revision-1 .rollback")
	p.Click("#confirmed")
	p.See("#revision-3 .tag", "latest")
	p.Inspect("template")

	p.Go("/ui/templates/kye")
	p.See("#refusal", "kye")
	p.Logged("404")
	p.Inspect("problem")
	p.Click("#sign-out")
	p.Type("#token", "nonsense")
	p.Press("Enter")
	p.See("#sign-in .problem", "not accepted")
	p.Logged("401")
	p.Inspect("sign-in")
}

func consoleSeatsAGuest(t *testing.T, b *browser) {
	root := startGuarded(t, usherOptions{})
	root.pushText("workshop", keyTemplate+`
input "name" { type = string }
output "badge" { value = input.name }
lease {
  idle = "1h"
  warn = "59m56s"
}`)
	var invitation struct{ Path string }
	root.Call("POST", "/invitations", object{"template": "workshop", "seats": 1, "ttl": "4h"}).OK().Into(&invitation)
	p := b.open(t, root.URL())
	p.Go(invitation.Path)
	p.Type(`[name="inputs.name"]`, "Dee")
	p.Lacks("nav")
	p.Inspect("invitation")
	p.Press("Enter")
	p.See("#outputs", "Dee")
	p.See("#idle", "Are you still there?")
	p.Inspect("room-idle")
	idleAt := func() string {
		var seat struct {
			IdleAt string `json:"idle_at"`
		}
		root.Call("GET", "/job/seat", nil).OK().Into(&seat)
		return seat.IdleAt
	}
	before := idleAt()
	p.Click("#idle button")
	teststack.Eventually(t, "the idle release is put off", func() bool { return idleAt() > before })

	first := invitation.Path
	root.Call("POST", "/invitations", object{"template": "workshop", "seats": 1, "ttl": "4h", "class": "bio"}).OK().Into(&invitation)
	p.Go(invitation.Path)
	p.See("#introduce", "Your name")
	p.Inspect("invitation-name")
	p.Go(first) // so that the forms below are not for the newest seat
	p.See("#outputs", "Dee")
	p.Click("#invitations")
	p.See("#seats", "for bio")
	p.Inspect("invitations")
	p.Click("#seats li:last-child a")
	p.Type(`#introduce [name="name"]`, "<i>Dee</i>")
	p.Press("Enter")
	p.See("#seat-name", "<i>Dee</i>")
	p.Type(`[name="inputs.name"]`, "Second")
	p.Press("Enter")
	p.See("#outputs", "Second")

	second := root.Call("GET", "/job?limit=1", nil).OK()
	root.Call("POST", "/job/"+pick(t, second.Body, `"id":"(\w+)"`)+"/sleep", nil).OK()
	p.See("#room", "It is asleep")
	p.Inspect("room-asleep")
	p.Click("#wake button")
	p.See("#room", "It is ready")
}

func TestConsolePagesFollowTheRolesOfTheAPI(t *testing.T) {
	t.Parallel()
	root := startGuarded(t, usherOptions{})
	root.pushText("key", keyTemplate)
	root.Call("POST", "/queue/pause", nil).OK()
	ana, bo := root.asPerson("ana", jwt.MapClaims{}), root.asPerson("bo", jwt.MapClaims{})
	id := ana.Submit("key", nil).ID

	front := root.Call("GET", "/", nil).OK()
	if !strings.Contains(front.Body, id) || !strings.Contains(front.Body, "To front") {
		t.Errorf("the front page does not arrive with its list: %s", front.Body)
	}
	if policy := front.Header.Get("Content-Security-Policy"); !strings.Contains(policy, "default-src 'none'") || strings.Contains(policy, "unsafe") {
		t.Errorf("the content security policy is %q", policy)
	}
	if own := ana.Call("GET", "/", nil).OK().Body; !strings.Contains(own, id) || strings.Contains(own, "To front") || strings.Contains(own, "Capacity") {
		t.Errorf("a client's front page: %s", own)
	}
	if other := bo.Call("GET", "/", nil).OK().Body; strings.Contains(other, id) {
		t.Errorf("bo is shown ana's request: %s", other)
	}
	for _, path := range []string{"/ui/requests/" + id, "/ui/room/" + id, "/ui/requests/" + id + "/change"} {
		ana.Call("GET", path, nil).OK()
		bo.Call("GET", path, nil).Want(http.StatusNotFound)
		root.As("").Call("GET", path, nil).Want(http.StatusSeeOther)
	}
	for _, path := range []string{"/ui/builder", "/ui/builder?from=key", "/queue/trend"} {
		ana.Call("GET", path, nil).Want(http.StatusForbidden)
	}
	if page := ana.Call("GET", "/ui/templates/key", nil).OK().Body; strings.Contains(page, "Revisions") {
		t.Errorf("a client is shown a template's history: %s", page)
	}
	limited := root.asPerson("cy", jwt.MapClaims{"roles": []string{"author"}, "templates": []string{"web-*"}})
	if page := limited.Call("GET", "/ui/templates/key", nil).OK().Body; strings.Contains(page, "What changed") {
		t.Errorf("an author is shown the files of a template that is not theirs: %s", page)
	}

	cookie := "usher_session=" + root.token
	root.As("").Call("POST", "/ui/builder", object{}, "Cookie", cookie, "Origin", root.URL()).OK()
	root.As("").Call("POST", "/ui/builder", object{}, "Cookie", cookie, "Origin", "http://elsewhere.test").Want(http.StatusForbidden)
}
