package jobs

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2/hclsyntax"
	"github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/failure"
)

// Render turns a job file into a job. HCL2 goes through Nomad's parser with
// vars as its variables; JSON, bare or wrapped in "Job", takes none. Defaults
// are left for Nomad to fill in. The caller may change the result.
func (c *Client) Render(ctx context.Context, source string, vars map[string]any) (*api.Job, error) {
	if strings.HasPrefix(strings.TrimSpace(source), "{") {
		return Decode([]byte(source))
	}
	variables, err := variableFile(vars)
	if err != nil {
		return nil, err
	}
	key := sha256.Sum256(fmt.Appendf(nil, "%d:%s%s", len(source), source, variables))
	parsed, ok := c.renders.Get(key)
	if !ok {
		if parsed, err = c.parse(ctx, source, variables); err != nil {
			return nil, err
		}
		c.renders.Add(key, parsed)
	}
	return Decode(parsed)
}

func (c *Client) parse(ctx context.Context, source, variables string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	var parsed json.RawMessage
	request := api.JobsParseRequest{JobHCL: source, Variables: variables}
	_, err := c.nomad.Raw().Write("/v1/jobs/parse", request, &parsed, c.write(ctx, ""))
	if status, text := answer(err); status == http.StatusBadRequest {
		return nil, failure.New(failure.InvalidJob, "%s", oneLine(text))
	}
	if err != nil {
		return nil, fmt.Errorf("have Nomad parse a job: %w", err)
	}
	return parsed, nil
}

// Decode reads a job in the JSON form of Nomad's API, bare or wrapped in "Job".
func Decode(data []byte) (*api.Job, error) {
	var file struct {
		api.Job
		Wrapped *api.Job `json:"Job"`
	}
	if err := json.Unmarshal(data, &file); err != nil {
		return nil, failure.New(failure.InvalidJob, "%sthe job is not valid JSON for Nomad: %v", lineOf(data, err), err)
	}
	job := &file.Job
	if file.Wrapped != nil {
		job = file.Wrapped
	}
	for _, group := range job.TaskGroups {
		if group == nil || group.Name == nil || slices.Contains(group.Tasks, nil) {
			return nil, failure.New(failure.InvalidJob, "the job has a group without a name, or a null group or task")
		}
	}
	return job, nil
}

func lineOf(data []byte, err error) string {
	var offset int64
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		offset = syntax.Offset
	} else if mistyped, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		offset = mistyped.Offset
	} else {
		return ""
	}
	return fmt.Sprintf("line %d: ", 1+bytes.Count(data[:min(int(offset), len(data))], []byte("\n")))
}

// variableFile writes vars as HCL. JSON is a valid HCL expression once the
// openings of templates are escaped and the few escapes that HCL lacks are
// spelt out, and its strings are the only place where either can occur.
func variableFile(vars map[string]any) (string, error) {
	escape := strings.NewReplacer(`\\`, `\\`, `\b`, `\u0008`, `\f`, `\u000c`, "$", `\u0024`, "%", `\u0025`)
	var file strings.Builder
	for _, name := range slices.Sorted(maps.Keys(vars)) {
		if !hclsyntax.ValidIdentifier(name) {
			return "", failure.New(failure.InvalidJob, "%q is not a valid name for a job variable", name)
		}
		value, err := json.Marshal(vars[name])
		if err != nil {
			return "", failure.New(failure.InvalidJob, "job variable %q: %v", name, err)
		}
		fmt.Fprintf(&file, "%s = %s\n", name, escape.Replace(string(value)))
	}
	return file.String(), nil
}
