package console

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"

	"github.com/usherq/usher/internal/access/auth"
	"github.com/usherq/usher/internal/base/exact"
	"github.com/usherq/usher/internal/serving/api"
)

// visit is one call for a page. It reaches data only through the API.
type visit struct {
	*console
	request *http.Request
	query   url.Values
	me      auth.Principal
}

func (c *console) visit(r *http.Request) *visit {
	return &visit{console: c, request: r, query: r.URL.Query()}
}

// answer collects what the API writes.
type answer struct {
	bytes.Buffer
	header http.Header
	status int
}

func (a *answer) Header() http.Header    { return a.header }
func (a *answer) WriteHeader(status int) { a.status = status }

// send calls the API with the visitor's own headers, so that its guard judges
// the same cookie, host and origin. A refusal is an *api.Problem.
func (v *visit) send(method, target string, body any) (*answer, error) {
	address, err := url.ParseRequestURI(target)
	if err != nil {
		return nil, fmt.Errorf("call %s: %w", target, err)
	}
	var payload []byte
	if body != nil {
		if payload, err = json.Marshal(body); err != nil {
			return nil, fmt.Errorf("call %s: %w", target, err)
		}
	}
	call := v.request.Clone(v.request.Context())
	call.Method, call.URL, call.RequestURI = method, address, target
	call.Body, call.ContentLength = io.NopCloser(bytes.NewReader(payload)), int64(len(payload))
	call.Header.Set("Accept", "application/json")

	got := &answer{header: http.Header{}, status: http.StatusOK}
	v.api.ServeHTTP(got, call)
	if got.status < http.StatusBadRequest {
		return got, nil
	}
	return nil, got.refusal()
}

func (v *visit) call(method, target string, body, into any) error {
	got, err := v.send(method, target, body)
	if err != nil {
		return err
	}
	if err := exact.Unmarshal(got.Bytes(), into); err != nil {
		return fmt.Errorf("read the answer of %s: %w", target, err)
	}
	return nil
}

func (v *visit) get(target string, into any) error { return v.call(http.MethodGet, target, nil, into) }

// segment returns a part of the page's path, escaped for a path of the API.
func (v *visit) segment(name string) string { return url.PathEscape(v.request.PathValue(name)) }

// passOn returns those of the page's parameters that are set, for the API.
func (v *visit) passOn(names ...string) url.Values {
	values := url.Values{}
	for _, name := range names {
		if value := v.query.Get(name); value != "" {
			values.Set(name, value)
		}
	}
	return values
}

// inFull returns the address at which a browser reaches one of Usher's paths.
func inFull(r *http.Request, path string) string {
	address := url.URL{Scheme: "http", Host: r.Host, Path: path}
	if auth.OverHTTPS(r) {
		address.Scheme = "https"
	}
	return address.String()
}

func problem(status int, detail string) *api.Problem {
	return &api.Problem{Status: status, Title: http.StatusText(status), Detail: detail}
}
