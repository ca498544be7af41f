package console

import (
	"regexp"
	"strings"
	"testing"

	"github.com/usherq/usher/internal/serving/api"
	"github.com/usherq/usher/internal/wire"
)

func TestRefusalsReachAPageInItsOwnWords(t *testing.T) {
	s := newSchool(t)
	ana, root := s.signedIn("ana"), s.teacher
	key := []string{"Idempotency-Key", "form"}
	id := decode[wire.Request](t, ana.call(202, "POST", "/job", `{"template": "lab"}`, key...)).ID
	root.call(200, "POST", "/templates/exam/archive", "")
	root.call(200, "POST", "/templates/lab:1/retract", `{"reason": "it leaks"}`)
	s.store("lab", `stage "secret" "key" {}`)

	forPrograms := regexp.MustCompile(`Idempotency|JWT|Authorization|token (of|allows|does)|usher [a-z]|--[a-z]`)
	for _, c := range []struct {
		who              *browser
		status           int
		path, body, want string
		headers          []string
	}{
		{ana, 409, "/job", `{"template": "lab", "name": "x"}`, "this form has already made request " + id, key},
		{ana, 403, "/job", `{"template": "lab", "priority": 100}`, "you may ask for at most", nil},
		{ana, 403, "/job", `{"template": "lab", "owner": "bo"}`, "you may not act for", nil},
		{ana, 403, "/job/" + id + "/front", "", "ask an operator", nil},
		{ana, 422, "/job", `{"template": "exam"}`, "an author can restore it", nil},
		{ana, 422, "/job", `{"template": "lab:1"}`, "it leaks; the template's page", nil},
		{ana, 422, "/job", `{"template": "nothing-like-it"}`, "unknown template", nil},
		{ana, 404, "/approvals/nothing/approve", "", "there is no request", nil},
		{s.browser(), 401, "/job", `{"template": "lab"}`, "sign in again", nil},
		{s.browser(), 401, "/session", "", "all of it was copied", []string{"Authorization", "Bearer nonsense"}},
	} {
		plain := decode[api.Problem](t, c.who.call(c.status, "POST", c.path, c.body, c.headers...)).Detail
		worded := decode[api.Problem](t, c.who.call(c.status, "POST", c.path, c.body, append(c.headers, pageHeader, "true")...)).Detail
		if !forPrograms.MatchString(plain) || forPrograms.MatchString(worded) || !strings.Contains(worded, c.want) {
			t.Errorf("a program is told %q, and a page %q, which should have %q", plain, worded, c.want)
		}
	}
	for path, status := range map[string]int{"/ui/builder": 403, "/ui/new/nothing-like-it": 404} {
		if page := ana.call(status, "GET", path, ""); forPrograms.MatchString(page) {
			t.Errorf("%s says %q", path, forPrograms.FindString(page))
		}
	}
}
