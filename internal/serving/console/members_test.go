package console

import (
	"strings"
	"testing"

	"github.com/usherq/usher/internal/wire"
	"github.com/usherq/usher/templates"
)

func TestAnArraysMembersArePagedAndOnlyItsOwners(t *testing.T) {
	s := newSchool(t)
	text := "template \"sweep\" {}\ninput \"n\" { type = number }\ninput \"data\" {}\nstage \"secret\" \"key\" {}"
	_, err := s.options.Templates.Push(t.Context(), templates.Source{Name: "sweep", Files: map[string][]byte{"usher.hcl": []byte(text)}}, templates.PushOptions{})
	check(t, err)
	ana := s.signedIn("ana")
	array := decode[wire.Request](t, ana.call(202, "POST", "/job", `{"template": "sweep", "inputs": {"data": "common"}, "each": {"n": {"from": 1, "to": 60}}}`))

	path := "/ui/requests/" + array.ID
	first := ana.see(path+"/members", "0 of 60 have ended", "60 waiting", "usher results "+array.ID+" --csv", "n=1<", "n=50<")
	if strings.Contains(first, "n=51") || strings.Contains(first, "data=common") {
		t.Errorf("the first page has too many members, or the inputs that all of them share: %s", first)
	}
	_, next, _ := strings.Cut(first, `rel="next" href="`)
	next, _, _ = strings.Cut(next, `"`)
	ana.see(path+"/members"+next, "n=51<", "n=60<")
	ana.see(path+"/files", "0 of 60 have ended")
	for _, page := range []string{"/members", "-0/files"} {
		s.signedIn("bo").call(404, "GET", path+page, "")
	}
}
