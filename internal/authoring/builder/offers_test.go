package builder

import (
	"testing"

	"github.com/usherq/usher/stages"
)

func TestOnlyABatchOffersItsResultAndFiles(t *testing.T) {
	d, err := Open(map[string]string{
		MainFile: `stage "job" "redis" { file = "service.hcl" }
stage "job" "count" { file = "batch.hcl" }
stage "job" "web" {
  file = "service.hcl"
  vars = { title = input.title }
}`,
		"service.hcl": "variable \"title\" {}\njob \"service\" {}",
		"batch.hcl":   `job "batch" { type = "batch" }`,
	}, []stages.Description{{
		Kind: "job", Schema: []byte(`{"properties": {"files": {}, "vars": {"type": "object"}}}`),
		Gives: []stages.Output{{Name: "result", Type: "json"}, {Name: "files", Type: "files"}},
	}})
	must(t, err)
	var got [][3]string
	for _, offer := range d.Offers(d.Stage("web")) {
		if offer.Field != "after" {
			got = append(got, [3]string{offer.Field, offer.Expr, offer.Replaces})
		}
	}
	same(t, got, [][3]string{{"vars.title", "stage.count.result", "input.title"}, {"files", "stage.count.files", ""}})
}
