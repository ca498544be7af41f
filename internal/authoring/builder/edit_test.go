package builder

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/usherq/usher/stages"
)

var kinds = []stages.Description{
	{
		Kind: "job", Schema: []byte(`{"required": ["file"], "properties": {"file": {"type": "string"}, "vars": {"type": "object"}}}`),
		Gives: []stages.Output{{Name: "services", Type: "service", Keyed: true}},
	},
	{
		Kind: "key", Schema: []byte(`{"properties": {"note": {"type": "string"}, "length": {"type": "integer"}}}`),
		Gives: []stages.Output{{Name: "value", Type: "secret", Max: 1}},
	},
	{
		Kind: "balancer", Schema: []byte(`{"properties": {"to": {"type": "array"}}}`),
		Takes: []stages.Input{{Field: "to", Types: []string{"service"}, Min: 1, Max: 2}},
	},
}

const webJob = `variable "password" {}
variable "port" {
  type    = number
  default = 1
}
job "web" {
  group "web" {
    network {
      port "http" {}
    }
  }
}
`

func open(t *testing.T, text string) *Draft {
	t.Helper()
	d, err := Open(map[string]string{MainFile: text, "web.hcl": webJob}, kinds)
	must(t, err)
	return d
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func same(t *testing.T, got, want any) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestSetChangesOneFieldAndNothingAroundIt(t *testing.T) {
	const around = "# mine\nlease {  max=\"1h\" }\n"
	for name, c := range map[string]struct{ before, field, value, after string }{
		"an empty block":    {`{}`, "length", "20", "{\n  length = 20\n}"},
		"a one-line block":  {`{ length = 20 }`, "note", "a", "{\n  length = 20\n  note = \"a\"\n}"},
		"a comment":         {"{\n  length = 1 # why\n}", "length", "input.n * 2", "{\n  length = input.n * 2 # why\n}"},
		"a last comment":    {"{\n  # why\n}", "length", "2", "{\n  # why\n  length = 2\n}"},
		"text stays text":   {`{}`, "note", `${file("x")}"`, "{\n  note = \"$${file(\\\"x\\\")}\\\"\"\n}"},
		"a heredoc":         {"{\n  note = <<-X\n    a\n  X\n}", "note", "b", "{\n  note = \"b\"\n}"},
		"removal":           {"{\n  length = 1\n  note = \"a\"\n}", "length", "", "{\n  note = \"a\"\n}"},
		"a new object":      {`{}`, "vars.a", "1", "{\n  vars = {\n    a = 1\n  }\n}"},
		"a key":             {`{ vars = { "a" = 1, b = (2) } }`, "vars.b", "3", `{ vars = { "a" = 1, b = 3 } }`},
		"removal of a key":  {`{ vars = { a = 1, b = 2 } }`, "vars.a", "", `{ vars = { b = 2 } }`},
		"a key after other": {"{\n  vars = { a = 1 }\n}", "vars.b", "2", "{\n  vars = {\n    a = 1\n    b = 2\n  }\n}"},

		"odd spacing":         {"{\n      length=1\n note    = \"a\"\n}", "length", "2", "{\n      length=2\n note    = \"a\"\n}"},
		"tabs":                {"{\n\tlength = 1\n\n}", "vars.a", "1", "{\n\tlength = 1\n\tvars = {\n\t\ta = 1\n\t}\n\n}"},
		"removal by a remark": {"{\n    length = 1 # why\n}", "length", "", "{\n    # why\n}"},
		"the same text":       {`{ note = "\u0041" }`, "note", "A", `{ note = "\u0041" }`},
		"a heredoc's line":    {"{\n\tnote = <<-X\n\t\ta\n\n\t\t b\n\tX\n}", "note", "a\n\n ${c}\n", "{\n\tnote = <<-X\n\t\ta\n\n\t\t $${c}\n\tX\n}"},
		"a line at its end":   {"{\n  note = <<X\n\n  a\nX\n}", "note", "\n  a\nb", "{\n  note = <<X\n\n  a\nb\nX\n}"},
		"its marker as text":  {"{\n  note = <<-X\n    a\n  X\n}", "note", "a\nX\n", "{\n  note = <<-X2\n    a\n    X\n  X2\n}"},
		"all of it indented":  {"{\n  note = <<-X\n    a\n  X\n}", "note", " a\n", "{\n  note = <<X\n a\n  X\n}"},
	} {
		t.Run(name, func(t *testing.T) {
			d := open(t, around+`stage "key" "k" `+c.before+"\n"+around)
			must(t, d.Set("k", c.field, c.value, false))
			same(t, d.Files[MainFile], around+`stage "key" "k" `+c.after+"\n"+around)
		})
	}
}

func TestAnEditKeepsLineEndsAndTheByteOrderMark(t *testing.T) {
	const before = "stage \"key\" \"k\" {\n\tnote = <<-X\n\t\ta\n\tX\n}\n"
	const after = "stage \"key\" \"k\" {\n\tnote = <<-X\n\t\ta\n\t\tb\n\tX\n\tlength = 2\n}\n\nstage \"job\" \"job\" {\n\tfile = \"job.nomad.hcl\"\n}\n"
	for name, stored := range map[string]func(string) string{
		"CRLF":   func(text string) string { return strings.ReplaceAll(text, "\n", "\r\n") },
		"CR":     func(text string) string { return strings.ReplaceAll(text, "\n", "\r") },
		"mixed":  func(text string) string { return strings.Replace(text, "\tX\n", "\tX\r\n", 1) },
		"a mark": func(text string) string { return "\ufeff" + text },
	} {
		t.Run(name, func(t *testing.T) {
			d := open(t, stored(before))
			must(t, d.Set("k", "note", "a\nb\n", false))
			must(t, d.Set("k", "length", "2", false))
			_, err := d.Add("job")
			must(t, err)
			same(t, d.Files[MainFile], stored(after))
		})
	}
}

func TestTextThatAFieldWouldAlterIsShownAsHCL(t *testing.T) {
	d := open(t, `stage "key" "k" { note = "a\r\nb" }`)
	same(t, d.Fields(d.Stage("k"))[1], Field{Name: "note", Label: "note", Type: "string", Value: `"a\r\nb"`, Expression: true})
}

func TestALoneJobIsAStageBeforeAnyEdit(t *testing.T) {
	for file, c := range map[string]struct{ text, want string }{
		"web.json":  {`{"Job": {"ID": "web", "TaskGroups": [{"Name": "web"}]}}`, `file = "web.json"`},
		"batch.hcl": {"job \"b\" {\n  type = \"batch\"\n  parameterized {\n    meta_required = [\"day\"]\n  }\n}\n", "day = input.day"},
	} {
		lone := map[string]string{file: c.text}
		d, err := Open(lone, kinds)
		must(t, err)
		must(t, d.Retitle("other"))
		same(t, d.Files, lone)
		must(t, d.Set("main", "timeout", "1m", false))
		if !strings.Contains(d.Files[MainFile], c.want) {
			t.Errorf("%s lacks %q:\n%s", MainFile, c.want, d.Files[MainFile])
		}
	}
}

func TestARefusedEditLeavesTheText(t *testing.T) {
	const text = "stage \"key\" \"k\" {\n  vars = merge({}, {})\n}\nstage \"key\" \"other\" {}\n"
	d := open(t, text)
	for cause, err := range map[string]error{
		"not an HCL expression": d.Set("k", "length", "1\nnote = 2", true),
		"is computed":           d.Set("k", "vars.a", "1", true),
		"no stage":              d.Remove("gone"),
		"already":               d.Rename("k", "other"),
		"cannot take":           d.Connect("k", "note", "stage.k.value", ""),
	} {
		if err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want %q", err, cause)
		}
	}
	same(t, d.Files[MainFile], text)
}

func TestRenameFollowsReferencesAndNotText(t *testing.T) {
	const text = `stage "key" "OLD" {}
stage "key" "b" { after = [stage.OLD] }
# stage.a
output "o" { value = "stage.a ${stage.OLD.value}" }
`
	d := open(t, strings.ReplaceAll(text, "OLD", "a"))
	must(t, d.Rename("a", "first"))
	same(t, d.Files[MainFile], strings.ReplaceAll(text, "OLD", "first"))
}

func TestAddingAndRemovingAJobLeavesNoTrace(t *testing.T) {
	const text = "stage \"key\" \"job\" {} # taken\n\nlease {}\n"
	d := open(t, text)
	name, err := d.Add("job")
	must(t, err)
	if name != "job2" || !strings.Contains(d.Files["job2.nomad.hcl"], `job "job2"`) {
		t.Errorf("added %q with the files %v", name, d.Files)
	}
	must(t, d.Remove(name))
	same(t, d.Files, map[string]string{MainFile: text, "web.hcl": webJob})
}

func TestOnlyValidConnectionsAreOfferedAndMissingOnesAreNamed(t *testing.T) {
	d := open(t, `stage "key" "k" {}
stage "job" "a" { file = "web.hcl" }
stage "job" "b" { file = "web.hcl" }
stage "balancer" "front" {}
`)
	offered := func(name string) (list []string) {
		for _, offer := range d.Offers(d.Stage(name)) {
			if offer.Field != "after" {
				list = append(list, offer.Field+" "+offer.Expr)
			}
		}
		return list
	}
	same(t, offered("front"), []string{"to stage.a.services.http", "to stage.b.services.http"})
	same(t, d.Missing(d.Stage("front")), []string{"a service"})
	same(t, d.Missing(d.Stage("a")), []string{"vars.password"})

	must(t, d.Connect("front", "to", "stage.a.services.http", ""))
	must(t, d.Connect("front", "to", "stage.b.services.http", ""))
	same(t, offered("front"), []string(nil))
	same(t, d.Missing(d.Stage("front")), []string(nil))

	// The key may have one user, and b may no longer lead to a.
	must(t, d.Connect("a", "vars.password", "stage.k.value", ""))
	same(t, offered("b"), []string{"vars.password stage.a.services.http.address", "vars.port stage.a.services.http.port"})
	must(t, d.Connect("b", "after", "stage.a", ""))
	same(t, offered("a"), []string(nil))
}

func TestALoneJobKeepsItsInputsWhenItGainsAStage(t *testing.T) {
	d, err := Open(map[string]string{"web.hcl": "variables { size = 3 }\n" + webJob}, kinds)
	must(t, err)
	_, err = d.Add("key")
	must(t, err)
	for _, want := range []string{"input \"port\" {\n  type    = number\n  default = 1\n}", "password = input.password", "input \"size\" {\n  default = 3\n}",
		`stage "job" "main"`, `output "addresses"`, `stage "key" "key" {}`} {
		if !strings.Contains(d.Files[MainFile], want) {
			t.Errorf("%s lacks %q:\n%s", MainFile, want, d.Files[MainFile])
		}
	}
}

func TestADraftIsHeldToATemplatesLimits(t *testing.T) {
	deep := strings.Repeat("[", 100_000)
	for _, value := range []string{"1e999999999", deep} {
		if _, err := Open(map[string]string{MainFile: `stage "key" "k" { length = ` + value + " }"}, kinds); err == nil {
			t.Errorf("a draft with %.20s was opened", value)
		}
	}
	if err := open(t, `stage "key" "k" {}`).Set("k", "length", deep, true); err == nil || !strings.Contains(err.Error(), "nesting") {
		t.Errorf("got %v, want the limit on nesting", err)
	}
}
