package contract

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/stages"
)

const secret = "a secret for the test"

// flawed keeps the contract but for one flaw.
type flawed struct {
	stages.Base
	flaw string
	made map[string]bool
}

func (flawed) Describe(context.Context) (stages.Description, error) {
	return stages.Description{
		Kind:   "topic",
		Schema: json.RawMessage(`{"required": ["size"], "examples": [{"size": 1}, {"size": 2}]}`),
		Gives:  []stages.Output{{Name: "name", Type: "text"}},
	}, nil
}

func (f flawed) Apply(_ context.Context, call stages.Call) (stages.Result, error) {
	if f.flaw == "fails if it exists" && f.made[call.Environment] {
		return stages.Result{Status: stages.Failed, Failure: failure.New("exists", "it exists")}, nil
	}
	f.made[call.Environment] = true
	result := stages.Result{Status: stages.Done, Outputs: map[string]any{"name": call.Environment}}
	switch f.flaw {
	case "random output":
		result.Outputs["name"] = rand.Text()
	case "extra output":
		result.Outputs["port"] = 1
	case "surprise workload":
		result.Workload = &stages.Workload{Job: json.RawMessage(`{"TaskGroups":[{}]}`)}
	}
	return result, nil
}

func (f flawed) Read(context.Context, stages.Call) (stages.Reading, error) {
	if f.flaw == "ignores updates" {
		return stages.Reading{Config: map[string]any{"size": 1}}, nil
	}
	return stages.Reading{}, nil
}

func (f flawed) Destroy(_ context.Context, call stages.Call) (stages.Result, error) {
	if f.flaw == "fails if it is gone" && !f.made[call.Environment] {
		return stages.Result{Status: stages.Failed, Failure: failure.New("gone", "it is gone")}, nil
	}
	delete(f.made, call.Environment)
	return stages.Result{Status: stages.Done}, nil
}

// trusting signs whatever arrives, and so stands for a module that checks nothing.
func trusting(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		r.Header = stages.Signer{Secret: secret}.Sign(path.Base(r.URL.Path), body, time.Now())
		r.Body = io.NopCloser(strings.NewReader(string(body)))
		next.ServeHTTP(w, r)
	})
}

func TestEachFlawFailsItsOwnCheckAndNothingIsLeftBehind(t *testing.T) {
	for flaw, want := range map[string][]string{
		"none":                nil,
		"checks no signature": {"refuses calls that Usher did not sign"},
		"fails if it exists":  {"applies, also after a lost answer"},
		"random output":       {"applies again with the same result"},
		"extra output":        {"gives the outputs that it declares"},
		"surprise workload":   {"declares its workload in its plan"},
		"ignores updates":     {"updates"},
		"fails if it is gone": {"destroys what was never made", "destroys again"},
	} {
		module := flawed{flaw: flaw, made: map[string]bool{}}
		handler := stages.Handler(module, stages.HandlerOptions{Secrets: []string{secret}})
		if flaw == "checks no signature" {
			handler = trusting(handler)
		}
		server := httptest.NewServer(handler)
		var failed []string
		err := Run(t.Context(), Options{URL: server.URL, Secret: secret}, func(result Result) {
			if result.Status == Failed {
				failed = append(failed, result.Check)
			}
		})
		server.Close()
		if diff := cmp.Diff(want, failed); err != nil || diff != "" {
			t.Errorf("flaw %q: %v %s", flaw, err, diff)
		}
		if len(module.made) > 0 {
			t.Errorf("flaw %q: the resource was left behind", flaw)
		}
	}
}
