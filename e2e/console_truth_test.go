package e2e

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

const notebookBlocks = `
input "code" { default = "-1" }
stage "secret" "token" {}
stage "job" "main" {
  file = "main.nomad.hcl"
  vars = { code = input.code }
}
output "url" {
  value     = "http://${stage.main.services.http.address}/lab?token=${stage.token.current}"
  sensitive = true
}
output "password" {
  value     = stage.token.current
  sensitive = true
}
lease {
  idle = "1h"
  warn = "1h"
}`

func TestConsoleTellsHowThingsStand(t *testing.T) {
	t.Parallel()
	b, root := startBrowser(t), startGuarded(t, usherOptions{})
	root.Call("PUT", "/teams/vision", object{"members": []string{"ana"}}).OK()
	pushStages(root, "notebook", notebookBlocks, taskJob{
		Name: "main", Provider: "nomad", CPU: 21, MemoryMB: 33, Vars: []string{"code"},
		Args: []string{"-say", "asked for code ${var.code}", "-exit", "${var.code}"},
	})
	root.PushJob("sum", shellBatch("main", `echo adding up; echo 7 >$USHER_FILES/sum; echo '{"total": 7}' >$USHER_RESULT`))
	root.PushJob("spare", taskJob{Provider: "nomad", CPU: 22, MemoryMB: 34}, "pool { size = 1 }")
	ana := root.asPerson("ana", jwt.MapClaims{})
	notebook := ana.Post(object{"template": "notebook", "name": "thesis", "labels": object{"course": markup}}).ID
	sum := ana.Post(object{"template": "sum", "name": "monday"}).ID
	later := ana.Post(object{"template": "sum", "after": []string{sum}, "not_before": time.Now().Add(24 * time.Hour)}).ID
	root.runOtherWork(taskJob{Name: "beside-" + root.Name, Provider: "nomad"})
	ana.Await(notebook, "claimed")
	ana.Await(sum, "completed")
	root.awaitPool(1, 1)

	t.Run("the front page says who holds what", func(t *testing.T) {
		p := b.signIn(t, root.In(t), "/")
		for selector, words := range map[string]string{
			"#by-team": "vision ×1 21 MHz 33 MB", "#by-owner": "ana ×1 21 MHz 33 MB", "#by-others": "Pool of spare ×1 22 MHz 34 MB",
		} {
			p.Until(`(s, words) => document.querySelector(s)?.innerText.replace(/\s+/g, " ").includes(words)`, selector, words)
		}
		p.Until(`() => /[1-9][\d,]* MB/.test(document.querySelector("#other-jobs").innerText)`)
		p.See(".figure", "None due")
		p.Inspect("front-holders")

		p.Type("#search input", " "+later+" ")
		p.Press("Enter")
		p.See("#after", "monday")
		p.See("#team", "vision")
		p.Inspect("request-after")

		array := root.In(t).Post(object{"template": "sum", "each": []object{{}, {}}, "after": []string{later}}).ID
		p.Go("/ui/requests/" + array)
		p.See("#members", "0 of 2 completed")
		p.Inspect("request-array")

		p.Go("/ui/requests?template=sum:stable")
		p.See("#bad-filter", "sum:7")
		p.Inspect("requests-refused")

		p.Go("/ui/registry?key=" + notebook + "&owner=ana")
		p.Click(`td a[href^="/ui/registry?key="]`)
		p.See(".key", "nomad/status/ready")
		p.Inspect("registry-node")
	})

	t.Run("a sensitive link opens, and is in no page", func(t *testing.T) {
		ana, root := ana.In(t), root.In(t)
		revealed := ana.Call("GET", "/job/"+notebook+"?reveal=true", nil).OK().Request()
		open := "/ui/room/" + notebook + "?open="
		for _, path := range []string{"/ui/room/" + notebook, "/ui/requests/" + notebook} {
			if page := ana.Call("GET", path, nil).OK().Body; !strings.Contains(page, open+"url") || strings.Contains(page, revealed.Output("password")) {
				t.Errorf("%s has no button, or has the token: %s", path, page)
			}
			if page := root.Call("GET", path, nil).OK().Body; strings.Contains(page, open) {
				t.Errorf("%s offers an operator the owner's link: %s", path, page)
			}
		}
		leadsTo := func(u *installation, output string) string {
			return u.Call("GET", open+output, nil).Want(http.StatusSeeOther).Header.Get("Location")
		}
		if got := leadsTo(ana, "url"); got != revealed.Output("url") {
			t.Errorf("the button leads to %s", got)
		}
		if room := "/ui/room/" + notebook; leadsTo(root, "url") != room || leadsTo(ana, "password") != room {
			t.Error("an operator gets the link, or what is no link is opened")
		}
	})

	t.Run("an owner sees a result, a warning and why a change failed", func(t *testing.T) {
		ana := ana.In(t)
		p := b.signIn(t, ana, "/ui/room/"+sum)
		p.See("#result-main", `"total": 7`)
		p.See("#wrote-main", "adding up")
		p.Inspect("room-result")
		p.Click("#details")
		p.See("#results", `"total": 7`)
		p.See("#lines", "adding up")
		p.Inspect("request-result")

		p.Go("/ui/room/" + notebook)
		p.See("#idle", "Usher cannot see you working in it")
		p.Click("#details")
		p.See("#labels", markup)
		p.See("#idle", "Are you still there?")
		changeTo(ana, notebook, object{"inputs": object{"code": "3"}}, "rolled_back")
		p.See("#notices .failure pre", "asked for code 3")
		p.See("#lines", "main (failed change) asked for code 3")
		p.Inspect("request-rolled-back")
	})

	t.Run("a guest who returns is told what became of their request", func(t *testing.T) {
		root := root.In(t)
		root.pushText("key", keyTemplate)
		var invitation struct{ Path string }
		root.Call("POST", "/invitations", object{"template": "key", "seats": 1, "ttl": "1h"}).OK().Into(&invitation)
		p := b.open(t, root.URL())
		p.Go(invitation.Path)
		p.Click("#submit")
		p.See("#room", "It is ready")
		root.Release("seat")
		p.Go(invitation.Path)
		p.See("#last-request", "Released by root")
		p.Inspect("invitation-again")
	})
}
