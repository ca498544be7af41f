package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/usherq/usher/internal/stack/teststack"
)

// object is a JSON object, for bodies and inputs.
type object = map[string]any

// request is the API's document, written out here so that a change to it breaks a test.
type request struct {
	ID, Name, Owner, Template, State, Reason string
	Revision, Epoch, Position, Priority      int
	Inputs, Outputs                          object
	Labels                                   map[string]string
	NomadJobs                                []string `json:"nomad_jobs"`
	Stages                                   map[string]struct {
		State, Reason string
		Outputs       object
	}
	Failure *struct{ Class, Reason, Stage, Detail string }

	Raw json.RawMessage `json:"-"` // for the other fields
}

func (r *request) UnmarshalJSON(text []byte) error {
	type fields request
	r.Raw = slices.Clone(text)
	return json.Unmarshal(text, (*fields)(r))
}

func (r request) String() string { return string(r.Raw) }

// Output is an output as text, or "" if there is none.
func (r request) Output(name string) string {
	if r.Outputs[name] == nil {
		return ""
	}
	return fmt.Sprint(r.Outputs[name])
}

// Ended reports whether the request is in a final state.
func (r request) Ended() bool {
	return r.State == "released" || r.State == "completed" || r.State == "failed"
}

// response is a whole HTTP answer.
type response struct {
	Status int
	Header http.Header
	Body   string

	t    testing.TB
	call string
}

// Want fails the test unless the status is one of these.
func (r response) Want(statuses ...int) response {
	r.t.Helper()
	if !slices.Contains(statuses, r.Status) {
		r.t.Fatalf("%s answered %d, want %v: %s", r.call, r.Status, statuses, r.Body)
	}
	return r
}

// OK fails the test unless the status is 2xx.
func (r response) OK() response {
	r.t.Helper()
	return r.Want(http.StatusOK, http.StatusCreated, http.StatusAccepted, http.StatusNoContent)
}

// Into decodes the body.
func (r response) Into(value any) {
	r.t.Helper()
	if err := json.Unmarshal([]byte(r.Body), value); err != nil {
		r.t.Fatalf("%s: %v in %s", r.call, err, r.Body)
	}
}

// Request decodes a successful answer as a request.
func (r response) Request() (decoded request) {
	r.t.Helper()
	r.OK().Into(&decoded)
	return decoded
}

var httpClient = &http.Client{
	Transport:     &http.Transport{MaxIdleConnsPerHost: 16, IdleConnTimeout: 5 * time.Second},
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

// open starts a call. A string or []byte body is sent as it is, any other as
// JSON. Headers are name, value, name, value; an empty value is left out.
func open(ctx context.Context, method, url string, body any, headers ...string) (*http.Response, error) {
	var payload []byte
	switch body := body.(type) {
	case nil:
	case string:
		payload = []byte(body)
	case []byte:
		payload = body
	default:
		var err error
		if payload, err = json.Marshal(body); err != nil {
			return nil, err
		}
	}
	call, err := http.NewRequestWithContext(ctx, method, url, bytes.NewReader(payload))
	if err != nil {
		return nil, err
	}
	if body != nil {
		call.Header.Set("Content-Type", "application/json")
	}
	for header := range slices.Chunk(headers, 2) {
		if header[0] == "Host" {
			call.Host = header[1]
		} else if header[1] != "" {
			call.Header.Set(header[0], header[1])
		}
	}
	return httpClient.Do(call)
}

// send makes a call and reads the answer. It fails no test, so any goroutine may use it.
func send(ctx context.Context, method, url string, body any, headers ...string) (response, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*teststack.Patience)
	defer cancel()
	answer, err := open(ctx, method, url, body, headers...)
	if err != nil {
		return response{}, err
	}
	defer answer.Body.Close()
	text, err := io.ReadAll(answer.Body)
	return response{Status: answer.StatusCode, Header: answer.Header, Body: string(text), call: method + " " + url}, err
}

// call is send for a test that cannot go on without an answer.
func call(t testing.TB, method, url string, body any, headers ...string) response {
	t.Helper()
	answer, err := send(t.Context(), method, url, body, headers...)
	if err != nil {
		t.Fatal(err)
	}
	answer.t = t
	return answer
}

// fetch returns the body of a page that must answer 2xx.
func fetch(t testing.TB, url string) string {
	t.Helper()
	return call(t, http.MethodGet, url, nil).OK().Body
}

// Call calls the API; see open for the body and headers.
func (u *installation) Call(method, path string, body any, headers ...string) response {
	u.t.Helper()
	return call(u.t, method, u.URL()+path, body, u.authorize(headers)...)
}

func (u *installation) authorize(headers []string) []string {
	if u.token == "" {
		return headers
	}
	return append([]string{"Authorization", "Bearer " + u.token}, headers...)
}

// Post posts a body to /job, which must accept it.
func (u *installation) Post(body object) request {
	u.t.Helper()
	return u.Call(http.MethodPost, "/job", body).Request()
}

// Submit asks for a template with inputs, which may be nil.
func (u *installation) Submit(template string, inputs object) request {
	u.t.Helper()
	if inputs == nil {
		return u.Post(object{"template": template})
	}
	return u.Post(object{"template": template, "inputs": inputs})
}

// Get reads a request.
func (u *installation) Get(id string) request {
	u.t.Helper()
	return u.Call(http.MethodGet, "/job/"+id, nil).Request()
}

// Cancel deletes a request, and does not wait.
func (u *installation) Cancel(id string) {
	u.t.Helper()
	u.Call(http.MethodDelete, "/job/"+id, nil).OK()
}

// Release deletes a request and waits until it is released.
func (u *installation) Release(id string) request {
	u.t.Helper()
	u.Cancel(id)
	return u.Await(id, "released")
}

// Await waits until a request is in one of these states.
func (u *installation) Await(id string, states ...string) request {
	u.t.Helper()
	return u.AwaitThat(id, fmt.Sprint("be ", states), func(r request) bool { return slices.Contains(states, r.State) })
}

// AwaitStage waits until a stage is in one of these states.
func (u *installation) AwaitStage(id, stage string, states ...string) request {
	u.t.Helper()
	return u.AwaitThat(id, fmt.Sprint("have ", stage, " ", states), func(r request) bool {
		return slices.Contains(states, r.Stages[stage].State)
	})
}

// AwaitThat waits until a request passes a check, riding out outages. It gives
// up at once on a request that ends without passing.
func (u *installation) AwaitThat(id, what string, check func(request) bool) request {
	u.t.Helper()
	deadline := time.Now().Add(teststack.Patience)
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		answer, err := send(u.t.Context(), http.MethodGet, u.URL()+"/job/"+id, nil, u.authorize(nil)...)
		if answer.t = u.t; err == nil && answer.Status != http.StatusServiceUnavailable {
			r := answer.Request()
			if check(r) {
				return r
			}
			if r.Ended() {
				u.t.Fatalf("request %s should %s, but has ended: %s", id, what, r)
			}
		}
		if time.Now().After(deadline) {
			u.t.Fatalf("request %s should %s, but after %s it is: %s (error %v)", id, what, teststack.Patience, answer.Body, err)
		}
		time.Sleep(pause)
	}
}
