package jobs

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/usherq/usher/failure"
)

const withVariables = `
variable "text" { type = string }
variable "shape" { type = object({ count = number, tags = list(string) }) }
job "j" {
  meta {
    text = var.text
    tag  = var.shape.tags[0]
  }
  group "g" { count = var.shape.count }
}`

func wantRefusal(t *testing.T, err error, text string) {
	t.Helper()
	if f, ok := errors.AsType[*failure.Failure](err); !ok || f.Reason != failure.InvalidJob || !strings.Contains(f.Detail, text) {
		t.Errorf("got %v, want a refusal with %q", err, text)
	}
}

func TestVariablesArriveAsTheyWereGiven(t *testing.T) {
	c, proxy := behindProxy(t, 0)
	for _, text := range []string{"", `"quoted" \b \\f \`, "two\nlines\t\b\f\r", "${1+1} $${x} %{if true}a%{endif} $", "日本語 <&> 😀 \u2028"} {
		vars := map[string]any{"text": text, "shape": map[string]any{"count": json.Number("3"), "tags": []string{text}}}
		for range 2 {
			job, err := c.Render(t.Context(), withVariables, vars)
			must(t, err)
			if job.Meta["text"] != text || job.Meta["tag"] != text || *job.TaskGroups[0].Count != 3 {
				t.Errorf("%q arrived as %q", text, job.Meta)
			}
			job.Meta["text"] = "changed by the caller"
		}
	}
	if got := proxy.Requests(); got != 5 {
		t.Errorf("Nomad parsed %d times, want once for each of 5 values", got)
	}
}

func TestABrokenFileIsRefusedWithItsLine(t *testing.T) {
	c, _ := behindProxy(t, 0)
	for source, want := range map[string]string{
		"job \"j\" {\n  colour = 1\n}":   ":2,",
		withVariables:                    "text",
		"{\n\"Job\": {\n\"Priority\": x": "line 3",
		`{"TaskGroups": [null]}`:         "null group",
	} {
		_, err := c.Render(t.Context(), source, nil)
		wantRefusal(t, err, want)
	}
}

// The client library is newer than the oldest Nomad that Usher supports, and
// would silently drop a field that it has forgotten.
func TestDecodingKeepsEveryFieldThatNomadParsed(t *testing.T) {
	c, _ := behindProxy(t, 0)
	source, err := os.ReadFile("testdata/everything.nomad.hcl")
	must(t, err)
	parsed, err := c.parse(t.Context(), string(source), "")
	must(t, err)
	for _, file := range []string{string(parsed), `{"Job":` + string(parsed) + `}`} {
		job, err := c.Render(t.Context(), file, nil)
		must(t, err)
		encoded, err := json.Marshal(job)
		must(t, err)
		if diff := cmp.Diff(leaves(t, parsed), leaves(t, encoded)); diff != "" {
			t.Errorf("-parsed +decoded:\n%s", diff)
		}
	}
}

// leaves maps the path of every value that is not empty to that value.
func leaves(t *testing.T, data []byte) map[string]any {
	var root any
	must(t, json.Unmarshal(data, &root))
	found := map[string]any{}
	var walk func(string, any)
	walk = func(path string, value any) {
		switch v := value.(type) {
		case map[string]any:
			for key, child := range v {
				walk(path+"."+key, child)
			}
		case []any:
			for i, child := range v {
				walk(fmt.Sprint(path, ".", i), child)
			}
		default:
			if v != nil && v != "" && v != false && v != 0.0 {
				found[path] = v
			}
		}
	}
	walk("", root)
	return found
}
