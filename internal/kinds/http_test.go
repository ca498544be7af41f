package kinds

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/usherq/usher/stages"
)

func callWith(t *testing.T, config map[string]any) stages.Call {
	t.Helper()
	encoded, err := json.Marshal(config)
	must(t, err)
	return stages.Call{Environment: "e1", Stage: "main", Action: stages.Create, Config: encoded}
}

func allowing(t *testing.T, server *httptest.Server) HTTP {
	t.Helper()
	hosts, err := ParseHosts([]string{server.Listener.Addr().String()})
	must(t, err)
	return HTTP{Allow: hosts}
}

// No call is made here: the rules only read the URL.
func TestHostsAllowOnlyWhatIsListed(t *testing.T) {
	hosts, err := ParseHosts([]string{"API.example.com", "*.ci.example.com:443", "192.0.2.0/24", "[2001:db8::1]:8080"})
	must(t, err)
	for address, want := range map[string]bool{
		"http://api.example.com:81/x":           true,
		"https://a.b.ci.example.com":            true,
		"http://192.0.2.9:5000":                 true,
		"http://[2001:db8::1]:8080":             true,
		"http://a.ci.example.com":               false,
		"https://ci.example.com":                false,
		"https://notci.example.com":             false,
		"http://api.example.com.example.org":    false,
		"http://api.example.com@example.org":    false,
		"http://198.51.100.1":                   false,
		"http://[2001:db8::1]":                  false,
		"ftp://api.example.com":                 false,
		"http:///api.example.com":               false,
		"http://example.org/?h=api.example.com": false,
	} {
		target, err := url.Parse(address)
		must(t, err)
		if err := hosts.check(target); (err == nil) != want {
			t.Errorf("%s: got %v, want allowed to be %t", address, err, want)
		}
	}
	for _, pattern := range []string{"", "*", "https://api.example.com", "api.example.com/v1", "a.*.example.com"} {
		if _, err := ParseHosts([]string{pattern}); err == nil {
			t.Errorf("the pattern %q was accepted", pattern)
		}
	}
}

func TestAHostThatIsNotAllowedIsNeverCalled(t *testing.T) {
	var calls atomic.Int32
	closed := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { calls.Add(1) }))
	defer closed.Close()
	open := httptest.NewServer(http.RedirectHandler(closed.URL, http.StatusFound))
	defer open.Close()

	direct := callWith(t, map[string]any{"url": closed.URL})
	if plan, err := (HTTP{}).Plan(t.Context(), direct); err != nil || plan.Failure == nil {
		t.Errorf("with no host allowed the plan is %+v, %v", plan, err)
	}
	for _, call := range []stages.Call{direct, callWith(t, map[string]any{"url": open.URL, "wait": true})} {
		result, err := allowing(t, open).Apply(t.Context(), call)
		if err != nil || result.Status != stages.Failed || !strings.Contains(result.Failure.Detail, "--http-allow") {
			t.Errorf("%s gave %+v, %v", call.Config, result, err)
		}
	}
	if calls.Load() > 0 {
		t.Error("the host was called")
	}
}

func TestAnHTTPStageChecksTheAnswer(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/missing" {
			w.WriteHeader(http.StatusNotFound)
		}
		body, _ := io.ReadAll(r.Body)
		_ = json.NewEncoder(w).Encode(map[string]string{"got": fmt.Sprint(r.Method, " ", r.Header.Get("X-Team"), " ", string(body))})
	}))
	defer server.Close()
	kind := allowing(t, server)

	result, err := kind.Apply(t.Context(), callWith(t, map[string]any{
		"url": server.URL, "method": "PUT", "headers": map[string]string{"X-Team": "a"}, "body": "hi", "expect_body": "PUT",
	}))
	must(t, err)
	want := map[string]any{"status": 200, "body": `{"got":"PUT a hi"}` + "\n", "json": map[string]any{"got": "PUT a hi"}}
	if diff := cmp.Diff(want, result.Outputs); diff != "" {
		t.Error(diff)
	}

	missing := server.URL + "/missing?token=hush"
	for _, test := range []struct {
		config map[string]any
		status stages.Status
		says   string
	}{
		{map[string]any{"url": missing}, stages.Failed, "404, not 2xx"},
		{map[string]any{"url": missing, "expect_status": 404}, stages.Done, ""},
		{map[string]any{"url": missing, "wait": true}, stages.Working, "404, not 2xx"},
		{map[string]any{"url": server.URL, "expect_status": 201}, stages.Failed, "200, not 201"},
		{map[string]any{"url": server.URL, "expect_body": "ready"}, stages.Failed, `does not contain "ready"`},
	} {
		result, err := kind.Apply(t.Context(), callWith(t, test.config))
		must(t, err)
		said := result.Reason
		if result.Failure != nil {
			said = result.Failure.Detail
		}
		if result.Status != test.status || !strings.Contains(said, test.says) || strings.Contains(said, "hush") {
			t.Errorf("%v gave %s: %s", test.config, result.Status, said)
		}
	}
}
