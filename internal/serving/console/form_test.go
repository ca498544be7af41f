package console

import (
	"strings"
	"testing"

	"github.com/usherq/usher/internal/access/auth"
	"github.com/usherq/usher/internal/wire"
	"github.com/usherq/usher/templates"
)

const topicTemplate = `input "topic" { default = "none" }
input "password" {
  default   = ""
  sensitive = true
}
stage "secret" "key" {}`

func TestAskingAgainFillsInAllButSensitiveValues(t *testing.T) {
	s := newSchool(t)
	s.store("lab", topicTemplate)
	ana := s.signedIn("ana")
	id := decode[wire.Request](t, ana.call(202, "POST", "/job", `{"template": "lab:2", "inputs": {"topic": "newts", "password": "hunter2"}}`)).ID
	s.store("lab", strings.Replace(topicTemplate, "sensitive = true", "", 1))

	same := ana.see("/ui/new/lab?again="+id, `value="lab:2"`, "newts</textarea>", "/ui/new/lab:latest?again="+id)
	newer := ana.see("/ui/new/lab:latest?again="+id, `value="lab:latest"`, "newts</textarea>")
	if both := same + newer; strings.Contains(both, "hunter2") || strings.Contains(both, templates.Mask) {
		t.Errorf("a sensitive value, or its mask, is filled in: %s", both)
	}
	if other := s.signedIn("bo").see("/ui/new/lab?again="+id, "not filled in"); strings.Contains(other, "newts") {
		t.Errorf("bo is shown ana's inputs: %s", other)
	}
}

func TestAGuestWhoAsksAgainFindsTheirInputs(t *testing.T) {
	s := newSchool(t)
	s.store("lab", topicTemplate)
	link, guest := s.invite(`"template": "lab", "seats": 1`), s.browser()
	guest.see(link.Path)
	asked := guest.call(202, "POST", "/job", `{"template": "lab", "inputs": {"topic": "newts"}}`, auth.InvitationHeader, link.ID)
	guest.call(200, "DELETE", "/job/"+decode[wire.Request](t, asked).ID, "")
	guest.see("/ui/invitations/"+link.ID, "newts</textarea>")
}
