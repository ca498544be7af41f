package api

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

// answer is what a call in a test got.
type answer struct {
	*httptest.ResponseRecorder
	t *testing.T
}

// ask calls the handler from loopback. The headers are pairs of name and value.
func ask(t *testing.T, handler http.Handler, method, target, body string, headers ...string) answer {
	t.Helper()
	request := httptest.NewRequestWithContext(t.Context(), method, "http://127.0.0.1:4700"+target, strings.NewReader(body))
	request.RemoteAddr = "127.0.0.1:50000"
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	recorder := httptest.NewRecorder()
	handler.ServeHTTP(recorder, request)
	return answer{recorder, t}
}

// want checks the status, and that the body, or a problem's detail, has each text.
func (a answer) want(status int, texts ...string) answer {
	a.t.Helper()
	body := a.Body.String()
	if a.Code != status {
		a.t.Fatalf("status %d, want %d: %s", a.Code, status, body)
	}
	if a.Header().Get("Content-Type") == problemType {
		var p Problem
		a.into(&p)
		body = p.Detail
	}
	for _, text := range texts {
		if !strings.Contains(body, text) {
			a.t.Errorf("the answer lacks %q: %s", text, body)
		}
	}
	return a
}

func (a answer) into(value any) {
	a.t.Helper()
	if err := json.Unmarshal(a.Body.Bytes(), value); err != nil {
		a.t.Fatalf("decode %s: %v", a.Body, err)
	}
}

func failingWith(err error) *Server {
	s := New(Options{})
	handle(s, Route{Method: http.MethodGet, Path: "/failing", Access: Public},
		func(context.Context, *struct{}) (*struct{}, error) {
			if err == nil {
				panic("boom")
			}
			return nil, err
		})
	return s
}

func TestRedisAwayIs503WithRetryAfter(t *testing.T) {
	away := fmt.Errorf("store: %w", &net.OpError{Op: "dial", Err: errors.New("10.1.2.3 refused")})
	got := ask(t, failingWith(away), "GET", "/failing", "").want(503, "Redis")
	if got.Header().Get("Retry-After") == "" || strings.Contains(got.Body.String(), "10.1.2.3") {
		t.Errorf("want Retry-After and no address, got %v %s", got.Header(), got.Body)
	}
}

func TestAnUnexpectedErrorOrPanicIs500WithoutItsText(t *testing.T) {
	for _, err := range []error{errors.New("boom"), nil} {
		got := ask(t, failingWith(err), "GET", "/failing", "").want(500, "its log")
		if strings.Contains(got.Body.String(), "boom") {
			t.Errorf("the cause leaked: %s", got.Body)
		}
	}
}

func TestAWrongPathOrMethodIsAProblem(t *testing.T) {
	s := New(Options{})
	ask(t, s, "GET", "/health", "").want(404, `did you mean "/healthz"?`)
	got := ask(t, s, "POST", "/healthz", "").want(405, "it takes GET")
	if kind := got.Header().Get("Content-Type"); kind != problemType {
		t.Errorf("content type %q", kind)
	}
}

func TestReadyzNamesWhatIsAway(t *testing.T) {
	var redisErr, nomadErr error
	s := New(Options{Dependencies: []Dependency{
		{Name: "redis", Ping: func(context.Context) error { return redisErr }},
		{Name: "nomad", Ping: func(context.Context) error { return nomadErr }, Optional: true},
	}})
	ask(t, s, "GET", "/readyz", "").want(200, `"status":"ok"`)
	nomadErr = errors.New("refused")
	ask(t, s, "GET", "/readyz", "").want(200, `"status":"degraded"`, `"away":["nomad"]`)
	redisErr = nomadErr
	ask(t, s, "GET", "/readyz", "").want(503, `"away":["redis","nomad"]`)
	ask(t, s, "GET", "/healthz", "").want(200)
	ask(t, s, "GET", "/metrics", "").want(200, `usher_http_request_seconds_count{code="503",route="GET /readyz"} 1`)
}

func TestOpenAPIDescribesEveryJSONRoute(t *testing.T) {
	s := New(Options{})
	var document struct {
		Paths map[string]map[string]struct{ Summary string }
	}
	ask(t, s, "GET", "/openapi.json", "").want(200).into(&document)
	for _, route := range s.Routes() {
		if route.ID != "" && document.Paths[route.Path][strings.ToLower(route.Method)].Summary == "" {
			t.Errorf("%s %s is missing or has no summary", route.Method, route.Path)
		}
	}
}
