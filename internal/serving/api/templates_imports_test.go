package api

import (
	"testing"

	"github.com/usherq/usher/internal/access/auth"
	"github.com/usherq/usher/internal/access/keyring"
)

func TestAnAuthorLimitedByNameCanBeKeptFromReadingThroughImports(t *testing.T) {
	s := templateServer(t)
	s.Ring = &keyring.Ring{} // The tokens here are signed with a secret.
	importing := func(ref string) string { return pushBody(`template "x" { import = ["` + ref + `"] }`) }
	ask(t, s, "POST", "/templates/payroll", pushBody(secretStage)).want(201)
	ask(t, s, "POST", "/templates/base-web", pushBody(secretStage)).want(201)
	ask(t, s, "POST", "/templates/base-pay", importing("payroll")).want(201)
	author := func(patterns ...string) []string {
		return signInAs(t, s, func(grant *auth.Grant) {
			grant.Subject, grant.Roles, grant.Templates = "di", []string{auth.Author}, patterns
		})
	}
	di := author("web-*")
	ask(t, s, "POST", "/templates/web-old", importing("payroll"), di...).want(201)

	s.Imports = auth.Imports{Limited: true, Open: []string{"base-*"}}
	for _, route := range []string{"", "/check", "/render", "/graph"} {
		for _, ref := range []string{"payroll", "base-pay", "web-old"} {
			ask(t, s, "POST", "/templates/web-new"+route, importing(ref), di...).want(403, `"payroll"`)
		}
	}
	for _, route := range []string{"check", "render", "graph", "rollback"} {
		ask(t, s, "POST", "/templates/web-old:1/"+route, "{}", di...).want(403, `"payroll"`)
	}
	ask(t, s, "GET", "/templates/web-old/merged", "", di...).want(403, `"payroll"`)
	ask(t, s, "POST", "/templates", `{"templates": {"web-new": `+importing("payroll")+`}}`, di...).want(403, `"payroll"`)
	ask(t, s, "POST", "/templates", `{"templates": {"payroll": `+pushBody(secretStage)+`}}`, di...).want(403, `"payroll"`)

	ask(t, s, "POST", "/templates/web-new", importing("base-web"), di...).want(201)
	ask(t, s, "POST", "/templates/web-old", importing("web-new"), di...).want(201)
	ask(t, s, "GET", "/templates/web-old/merged", "", di...).want(200)
	ask(t, s, "POST", "/templates/other", importing("payroll"), author()...).want(201)
}
