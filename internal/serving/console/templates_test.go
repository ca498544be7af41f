package console

import (
	"strings"
	"testing"

	"github.com/usherq/usher/templates"
)

func (s *school) store(name, text string) {
	s.t.Helper()
	source := templates.Source{Name: name, Files: map[string][]byte{"usher.hcl": []byte(text)}}
	_, err := s.options.Templates.Push(s.t.Context(), source, templates.PushOptions{Author: "bo"})
	check(s.t, err)
}

func TestARollbacksHistoryNamesItsSource(t *testing.T) {
	s := newSchool(t)
	s.store("lab", `stage "secret" "other" {}`)
	_, err := s.options.Templates.Rollback(t.Context(), "lab:1", templates.PushOptions{Author: "bo"})
	check(t, err)
	s.teacher.see("/ui/templates/lab", "bo rolled back to revision 1, as revision 3", "A copy of revision 1.")
}

func TestATypoInCompareKeepsThePage(t *testing.T) {
	s := newSchool(t)
	for _, query := range []string{"from=stabel", "to=9", "to=a+b"} {
		page := s.teacher.see("/ui/templates/lab?"+query, `id="revision-1"`, "Compare", `class="notice bad"`)
		if strings.Contains(page, "have the same files") {
			t.Errorf("%s is taken for no difference", query)
		}
	}
	s.teacher.see("/ui/templates/lab?to=+1+", "What changed in lab:1")
}

func TestATemplateThatNoLongerLoadsOffersTheBuilder(t *testing.T) {
	s := newSchool(t)
	s.store("shop", `template "shop" { import = ["lab:latest"] }
output "key" { value = stage.key.current }`)
	s.store("lab", `stage "secret" "other" {}`)
	s.teacher.see("/ui/templates/shop", "unknown stage", `href="/ui/builder?from=shop"`, `id="tag-latest"`)
}
