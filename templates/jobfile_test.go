package templates

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
	"pgregory.net/rapid"
)

func job(body string) string { return "job \"app\" {\n" + body + "\n}\n" }

func jobText(t *testing.T, template *Template) string {
	t.Helper()
	var text string
	config := evaluate(t, template, template.Stages[0].Name, Scope{Inputs: template.SampleInputs()}).Config
	equal(t, json.Unmarshal(fieldsOf(config)["source"], &text), nil)
	return text
}

// written makes a folder of files, given as pairs of name and text.
func written(t *testing.T, files ...string) string {
	t.Helper()
	folder := filepath.Join(t.TempDir(), "Zoë's jobs")
	for name, data := range loose(files...).Files {
		equal(t, os.MkdirAll(filepath.Dir(filepath.Join(folder, name)), 0o755), nil)
		equal(t, os.WriteFile(filepath.Join(folder, name), data, 0o644), nil)
	}
	return folder
}

func read(t *testing.T, path ...string) Source {
	t.Helper()
	source, err := ReadPath(filepath.Join(path...))
	if err != nil {
		t.Fatal(err)
	}
	return source
}

func TestALoneJobsVariablesBecomeInputs(t *testing.T) {
	template := mustLoad(t, loose("any name.nomad", `
variable "image" {
  type        = string
  description = "What to run"
}
variable "ports" {
  type    = map(number)
  default = { http = 80 }
}
variable "count" { default = 2 }
variable "opaque" { default = uuidv4() }
variable "loose" {
  type    = object({ on = bool })
  default = { on = "1", extra = 2 }
}
variable "untyped" {}
variables { region = "eu" }
job "My App" {}`))
	equal(t, []string{template.Name, template.Stages[0].Name}, []string{"My-App", "main"})
	equal(t, string(encodeJSON(template.Inputs[:3])), `[{"name":"image","type":"string","description":"What to run","required":true},`+
		`{"name":"ports","type":"map(number)","required":false,"default":{"http":80}},{"name":"count","type":"number","required":false,"default":2}]`)
	config := evaluate(t, template, "main", Scope{Inputs: bind(t, template, `{"image": "redis", "count": "3", "untyped": [1]}`)}).Config
	equal(t, field(config, "vars"), `{"count":3,"image":"redis","loose":{"on":true},"ports":{"http":80},"region":"eu","untyped":[1]}`)
}

func TestALoneJobGivesItsAddresses(t *testing.T) {
	outputs, err := mustLoad(t, loose("web.hcl", webJob)).Outputs(Scope{Stages: map[string]Outcome{"main": served("h:1")}})
	equal(t, err, nil)
	equal(t, outputs.Values, map[string]any{"addresses": map[string]any{"http": "h:1"}})
}

func TestJobsThatCannotBeQueuedAreRefusedWithWhatToDo(t *testing.T) {
	for text, want := range map[string][]string{
		job(`type = "system"`):                  {":2:", "every node", `type = "service"`},
		job(`type = "sysbatch"`):                {":2:", "every node"},
		job(`periodic { cron = "@daily" }`):     {":2:", "periodic", `type = "batch"`},
		job(`parameterized {}`):                 {":2:", "parameterized", `type = "batch"`},
		job(`meta { "a.b" = "c" }`):             {":2:", "HCL1", "HCL2"},
		job("env {\n\"A\" = 1\n}"):              {":3:", "HCL1"},
		job("env {\na.b = 1\n}"):                {":3:", "HCL1"},
		job(`resources { cpu = 1 memory = 2 }`): {":2:", "HCL1"},
		job(`command = "${HOME:-/root}"`):       {":2:", "HCL1"},
		job("") + job(""):                       {":4:", "one job"},
		`client { enabled = true }`:             {"no job block"},
		"{\n\"Job\": {\n\"Type\": \"system\"}}": {":3:", "every node"},
		"{\"ID\": \"a\",\n\"ID\": \"b\"}":       {":2:", "given twice"},
		"{\n\"ID\": }":                          {":2:", "not valid JSON"},
		`{"name": "a package"}`:                 {"TaskGroups"},
		"job \"caf\xe9\" {}":                    {":1:", "save the file as UTF-8"},
	} {
		refused(t, loose("app.nomad", text), append(want, "app.nomad")...)
	}
	refused(t, loose("app.json", "// a comment\n{}"), "app.json:1:", "not valid JSON")
	refused(t, loose("a.nomad", job(""), "b.nomad", job("")), "several job files (a.nomad, b.nomad)")
}

func TestWhatDoesNotSuitManyCopiesDrawsAWarning(t *testing.T) {
	const db = `service { name = "db" }` + "\n"
	for text, want := range map[string]string{
		job(`port "http" { static = 80 }`):                                                                 `app:2: port "http" is static`,
		job(`volume "v" { source = "data" }`):                                                              `app:2: every request mounts the same volume "data"`,
		job("volume \"v\" {\nsource = \"db\"\naccess_mode = \"single-node-single-writer\"\n}"):             `app:2: the volume "db" takes one writer at a time`,
		job(`config { volumes = ["/srv:/data", "local/a:/a"] }`):                                           `app:2: every request mounts the same volume "/srv"`,
		job(db + `data = "{{ range service \"db\" }}"`):                                                    `app:3: the service name "db"`,
		job(db + "data = <<E\n{{range nomadService 1 $id \"db\"}}\nE"):                                     `app:4: the service name "db"`,
		job(db + `host = "db.service.consul"`):                                                             `app:3: the service name "db"`,
		job(db + `upstreams { destination_name = "db" }`):                                                  `app:3: the service name "db"`,
		`{"ID": "a", "TaskGroups": [{"Networks": [{"ReservedPorts": [{"Label": "http", "Value": 80}]}]}]}`: `app:1: port "http" is static`,

		job(`port "http" { to = 80 }`):                             "",
		job("volume \"v\" {\nsource = \"a\"\nread_only = true\n}"): "",
		job(`config { volumes = ["/etc/ssl:/etc/ssl:ro"] }`):       "",
		job(db + `data = "{{ range service \"company-ldap\" }}"`):  "",
	} {
		warnings := mustLoad(t, loose("app", text)).Warnings
		if got := strings.Join(warnings, "\n"); len(warnings) > 1 || !strings.HasPrefix(got, want) || want == "" && got != "" {
			t.Errorf("%s\ndrew %q, want %q", text, warnings, want)
		}
	}
}

func TestFileIsReadFromBesideTheJobAndKeepsLineNumbers(t *testing.T) {
	folder := written(t, "app.nomad", `variable "motd" { default = "motd.txt" }
locals { dir = "conf" }
job "app" {
  a = file(
    abspath("./${local.dir}/a.ini"),
  )
  b = "<${filebase64(".key")}>"
  c = fileexists("none")
  d = file(var.motd)
}`, "conf/a.ini", "x=\"${y}\"\r\n", ".key", "\xff", "motd.txt", "hi", "unrelated.txt", "private")
	source := read(t, folder, "app.nomad")
	equal(t, source.names(), []string{".key", "app.nomad", "conf/a.ini", "motd.txt"})
	equal(t, strings.Split(jobText(t, mustLoad(t, source)), "\n")[3:9], []string{
		`  a = ("x=\"\u0024{y}\"\n"`, ``, `)`,
		`  b = "<${("/w==")}>"`,
		`  c = (false)`,
		`  d = ({"conf/a.ini" = "x=\"\u0024{y}\"\n", "motd.txt" = "hi"}[trimprefix(var.motd, "./")])`,
	})
}

func TestFileNeverLeavesTheJobsFolder(t *testing.T) {
	folder := written(t, "secret", "private", "app/keep", "")
	equal(t, os.Symlink("../secret", filepath.Join(folder, "app/link")), nil)
	equal(t, os.Symlink(folder, filepath.Join(folder, "app/up")), nil)
	for name, want := range map[string]string{
		"../secret": "outside", "x/../../secret": "outside", filepath.Join(folder, "secret"): "outside",
		"link": "not followed", "up/secret": "not followed", "missing": "no such file",
	} {
		equal(t, os.WriteFile(filepath.Join(folder, "app/app.nomad"), []byte(job(`a = file("`+name+`")`)), 0o644), nil)
		for _, source := range []Source{read(t, folder, "app/app.nomad"), read(t, folder, "app")} {
			refused(t, source, "app.nomad:2:", want)
			for name, data := range source.Files {
				if string(data) == "private" {
					t.Errorf("%s was read", name)
				}
			}
		}
	}
}

func TestInlinedTextSurvivesHCL(t *testing.T) {
	pieces := rapid.SampledFrom([]string{"$", "%", "{", "}", `"`, `\`, "\n", "\r", "\t", "u0024", "é", "😀", "~", " "})
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Join(rapid.SliceOf(pieces).Draw(t, "pieces"), "")
		expr, diags := hclsyntax.ParseExpression([]byte(quote(text)), "", hcl.InitialPos)
		if got, _ := literal(expr); diags.HasErrors() || got != text {
			t.Fatalf("%q came back as %q: %v", text, got, diags)
		}
	})
}

func TestAFolderIsReadWithoutItsHiddenFiles(t *testing.T) {
	folder := written(t, mainFile, coreStage, "web.hcl", webJob, "web.hcl~", "", ".env", "", ".git/config", "")
	for _, source := range []Source{read(t, folder), read(t, folder, mainFile)} {
		equal(t, source.names(), []string{mainFile, "web.hcl"})
		equal(t, source.Name, "Zo-s-jobs")
	}
}
