package templates

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

// webJob uses one variable for its size and two for its content.
const webJob = `variable "memory" {
  type    = number
  default = 64
}
variable "addr" { default = "" }
variable "peers" {
  type    = list(string)
  default = []
}
job "web" {
  group "web" {
    network {
      port "http" {}
    }
    service {
      name = "web"
      port = "http"
    }
    task "web" {
      driver = "raw_exec"
      config { args = var.peers }
      env { ADDR = var.addr }
      resources { memory = var.memory }
    }
  }
}
`

// named is a folder with usher.hcl and further files, as pairs of name and text.
func named(name, text string, files ...string) Source {
	source := loose(append(files, mainFile, text)...)
	source.Name = name
	return source
}

func loose(files ...string) Source {
	source := Source{Files: map[string][]byte{}}
	for pair := range slices.Chunk(files, 2) {
		source.Files[pair[0]] = []byte(pair[1])
	}
	return source
}

// shop is a template that can name webJob as web.hcl.
func shop(text string) Source { return named("shop", text, "web.hcl", webJob) }

func mustLoad(t *testing.T, source Source) *Template {
	t.Helper()
	template, err := Load(source)
	if err != nil {
		t.Fatal(err)
	}
	return template
}

func bind(t *testing.T, template *Template, given string) json.RawMessage {
	t.Helper()
	bound, err := template.Bind(fieldsOf([]byte(given)))
	if err != nil {
		t.Fatal(err)
	}
	return bound
}

func evaluate(t *testing.T, template *Template, stage string, scope Scope) Instance {
	t.Helper()
	instance, err := template.Evaluate(stage, scope)
	if err != nil {
		t.Fatal(err)
	}
	return instance
}

// field gives one field of a JSON object, as JSON.
func field(object json.RawMessage, name string) string { return string(fieldsOf(object)[name]) }

func equal[T any](t *testing.T, got, want T, options ...cmp.Option) {
	t.Helper()
	if diff := cmp.Diff(want, got, append(options, cmpopts.EquateEmpty())...); diff != "" {
		t.Errorf("(-want +got)\n%s", diff)
	}
}

func says(t *testing.T, err error, texts ...string) {
	t.Helper()
	if err == nil {
		t.Fatalf("no error; want one that says %q", texts)
	}
	for _, text := range texts {
		if !strings.Contains(err.Error(), text) {
			t.Errorf("the error lacks %q:\n%v", text, err)
		}
	}
}

func refused(t *testing.T, source Source, texts ...string) {
	t.Helper()
	_, err := Load(source)
	says(t, err, texts...)
	if !errors.As(err, new(*Error)) {
		t.Errorf("the error is a %T", err)
	}
}
