package plan

import (
	"strings"
	"testing"

	"github.com/usherq/usher/templates"
)

func TestAPushWarnsOfAPoolInWhichNoJobRuns(t *testing.T) {
	planner := testPlanner(t)
	job := func(name, fields string) string {
		return "stage \"job\" \"" + name + "\" {\nfile = \"web.nomad.hcl\"\n" + fields + "\n}\n"
	}
	const pool, shared = "pool { size = 1 }\n", "stage \"shared\" \"db\" { request = \"db\" }\n"
	personal := job("web", "vars = { peer = request.owner }")
	for blocks, want := range map[string]string{
		pool + personal: `since stage "web" uses request.*`,
		pool + shared + "stage \"secret\" \"key\" { after = [stage.db] }\n" + job("web", "after = [stage.key]"): `since stage "db" is of the kind shared`,
		pool + "stage \"approval\" \"ok\" { groups = [\"a\"] }\n" + job("web", "after = [stage.ok]"):            `since stage "ok" needs an approval`,
		pool + personal + job("off", "when = false"):                                                            `since stage "web"`,

		personal:                               "",
		pool + personal + job("db", ""):        "",
		pool + shared:                          "",
		pool + shared + job("web", ""):         "",
		pool + "stage \"secret\" \"key\" {}\n": "",
	} {
		template, err := templates.Load(templates.Source{Name: "test", Files: map[string][]byte{
			"usher.hcl": []byte("template \"test\" {}\n" + blocks), "web.nomad.hcl": []byte(webJob("")),
		}})
		if err != nil {
			t.Fatal(err)
		}
		warnings, err := planner.Check(t.Context(), template)
		got := strings.Join(warnings, "\n")
		if err != nil || strings.Contains(got, "no job runs") != (want != "") || !strings.Contains(got, want) {
			t.Errorf("%s\ngot %q (%v), want %q", blocks, got, err, want)
		}
	}
}
