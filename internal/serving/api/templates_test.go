package api

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/usherq/usher/internal/authoring/plan"
	"github.com/usherq/usher/internal/kinds"
	"github.com/usherq/usher/internal/stack/teststack"
	"github.com/usherq/usher/internal/wire"
	"github.com/usherq/usher/stages"
	"github.com/usherq/usher/templates"
)

func templateServer(t *testing.T) *Server {
	t.Parallel()
	client := teststack.Redis(t)
	catalog, err := kinds.New(t.Context(), kinds.Options{Redis: client, Prefix: "{test}:", BuiltIn: []stages.Module{kinds.Secret{}}})
	if err != nil {
		t.Fatal(err)
	}
	return New(Options{Templates: templates.NewStore(client, "{test}:"), Planner: plan.New(plan.Options{Kinds: catalog})})
}

const secretStage = "stage \"secret\" \"key\" {}\n"

func pushBody(text string) string {
	body, _ := json.Marshal(wire.Push{TemplateFiles: wire.TemplateFiles{Files: map[string]string{"usher.hcl": text}}})
	return string(body)
}

func TestIfMatchTakesTheETagOfATemplate(t *testing.T) {
	s, body := templateServer(t), pushBody(secretStage)
	ask(t, s, "POST", "/templates/shop", body, "If-Match", "*").want(412)
	ask(t, s, "POST", "/templates/shop", body, "If-Match", "0").want(201, `"revision":1`)
	etag := ask(t, s, "GET", "/templates/shop", "").want(200).Header().Get("ETag")
	ask(t, s, "POST", "/templates/shop", body, "If-Match", etag).want(201, `"revision":2`)
	ask(t, s, "POST", "/templates/shop", body, "If-Match", etag).want(412, "at revision 2, not 1")
	ask(t, s, "POST", "/templates/shop:1/rollback", "", "If-Match", etag).want(412)
	ask(t, s, "POST", "/templates/shop", body, "If-Match", "soon").want(422, "If-Match")

	ask(t, s, "POST", "/templates/shop:2/retract", `{"reason": "it leaks"}`).want(200, `"replacement":1`)
	etag = ask(t, s, "GET", "/templates/shop", "").want(200, `"revision":1`).Header().Get("ETag")
	ask(t, s, "GET", "/templates/shop:2", "").want(200, `"retracted":"it leaks"`)
	ask(t, s, "POST", "/templates/shop", body, "If-Match", etag).want(201, `"revision":3`)
}

func TestABrokenPushIsRefusedWithFileAndLine(t *testing.T) {
	s := templateServer(t)
	var refusal Problem
	ask(t, s, "POST", "/templates/shop", pushBody(secretStage+`stage "secrte" "b" {}`)).want(422, "secret").into(&refusal)
	if cause := refusal.Errors[0]; cause.File != "usher.hcl" || cause.Line != 2 {
		t.Errorf("got %+v", cause)
	}
	ask(t, s, "POST", "/templates/shop", `{}`).want(422, "no files")
	ask(t, s, "POST", "/templates/my%20shop", pushBody(secretStage)).want(422, "not a template name")
	ask(t, s, "POST", "/templates/shop", pushBody(strings.Repeat("\n", templates.MaxSize+1))).want(422, "limit of 1 MiB")
	ask(t, s, "POST", "/templates/shop/check", pushBody(secretStage)).want(200)
	ask(t, s, "GET", "/templates", "").want(200, `"total":0`, `"items":[]`)
}

func TestAChangeWarnsOfTheImportersThatItBreaks(t *testing.T) {
	s := templateServer(t)
	ask(t, s, "POST", "/templates/base", pushBody(secretStage)).want(201)
	ask(t, s, "PUT", "/templates/base/tags/stable", "").want(200)
	ask(t, s, "POST", "/templates/shop", pushBody(`template "shop" { import = ["base:stable"] }
output "key" { value = stage.key.current }`)).want(201)
	ask(t, s, "POST", "/templates/base", pushBody(`lease { max = "1h" }`)).want(201)

	ask(t, s, "PUT", "/templates/base/tags/stable", `{"revision": 2}`).want(200, "requests for shop:1, which imports base:stable, are now refused")
	ask(t, s, "GET", "/templates", "").want(200, `"unavailable":"usher.hcl:2: unknown stage`)
	ask(t, s, "GET", "/templates/shop/files", "").want(200, "base:stable")
	ask(t, s, "PUT", "/templates/base:1/tags/latest", "").want(422, "built in")
	ask(t, s, "GET", "/templates/base/diff?from=1&to=stable", "").want(200, `+lease`)
}
