package kinds

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/internal/base/exact"
	"github.com/usherq/usher/stages"
)

const (
	// httpFailed is the reason when the answer is missing or not as expected.
	httpFailed = "http_failed"

	httpTimeout  = 10 * time.Second
	maxRedirects = 5
	maxBodyRead  = 1 << 20
	maxBodyKept  = 16 << 10
)

// HTTP is the kind "http": one call with an expected answer.
type HTTP struct {
	stages.Base
	Allow Hosts
}

type httpConfig struct {
	URL          string            `json:"url"`
	Method       string            `json:"method"`
	Headers      map[string]string `json:"headers"`
	Body         string            `json:"body"`
	ExpectStatus int               `json:"expect_status"`
	ExpectBody   string            `json:"expect_body"`
	Wait         bool              `json:"wait"`
}

// Describe implements stages.Module.
func (HTTP) Describe(context.Context) (stages.Description, error) { return describeBuiltIn("http") }

// Plan refuses a host that is not allowed, once the host is known.
func (h HTTP) Plan(ctx context.Context, call stages.Call) (stages.Plan, error) {
	if call.Provisional || call.Action == stages.Destroy {
		return stages.Plan{}, nil
	}
	_, _, f := h.prepare(ctx, call)
	return stages.Plan{Failure: f}, nil
}

// Apply makes the call.
func (h HTTP) Apply(ctx context.Context, call stages.Call) (stages.Result, error) {
	config, request, f := h.prepare(ctx, call)
	if f != nil {
		return failed(f), nil
	}
	status, body, err := h.exchange(request)
	if ctx.Err() != nil {
		return stages.Result{}, fmt.Errorf("call %s: %w", request.URL.Host, ctx.Err())
	}
	if refused, ok := errors.AsType[*failure.Failure](err); ok {
		return failed(refused), nil
	}
	if err == nil {
		err = config.expect(status, body)
	}
	if err == nil {
		return stages.Result{Status: stages.Done, Outputs: httpOutputs(status, body)}, nil
	}
	// Only the host is named, since a path or a query may hold a credential.
	detail := fmt.Sprintf("%s to %s: %v", request.Method, request.URL.Host, err)
	if config.Wait {
		return stages.Result{Status: stages.Working, Reason: detail}, nil
	}
	return failed(failure.New(httpFailed, "%s", detail)), nil
}

func (h HTTP) prepare(ctx context.Context, call stages.Call) (httpConfig, *http.Request, *failure.Failure) {
	config := httpConfig{Method: http.MethodGet}
	if f := decodeConfig(call, &config); f != nil {
		return config, nil, f
	}
	request, err := http.NewRequestWithContext(ctx, config.Method, config.URL, strings.NewReader(config.Body))
	if err == nil {
		err = h.Allow.check(request.URL)
	}
	if err != nil {
		return config, nil, failure.New(failure.InvalidConfig, "url: %v", withoutURL(err))
	}
	// A replica that takes over makes the call again; this lets the host tell.
	sum := sha256.Sum256(call.Config)
	request.Header.Set("Idempotency-Key", fmt.Sprintf("%s-%s-%x", call.Environment, call.Stage, sum[:8]))
	for name, value := range config.Headers {
		request.Header.Set(name, value)
	}
	request.Close = true
	return config, request, nil
}

func (h HTTP) exchange(request *http.Request) (int, string, error) {
	client := http.Client{Timeout: httpTimeout, CheckRedirect: h.checkRedirect}
	response, err := client.Do(request)
	if err != nil {
		return 0, "", withoutURL(err)
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxBodyRead))
	if err != nil {
		return 0, "", fmt.Errorf("read the answer: %w", err)
	}
	return response.StatusCode, string(body), nil
}

func (h HTTP) checkRedirect(next *http.Request, earlier []*http.Request) error {
	if len(earlier) > maxRedirects {
		return fmt.Errorf("more than %d redirects", maxRedirects)
	}
	if err := h.Allow.check(next.URL); err != nil {
		return failure.New(httpFailed, "%s redirected the call: %v", earlier[len(earlier)-1].URL.Host, err)
	}
	return nil
}

func (c httpConfig) expect(status int, body string) error {
	switch {
	case c.ExpectStatus == 0 && status/100 != 2:
		return fmt.Errorf("the status is %d, not 2xx", status)
	case c.ExpectStatus != 0 && status != c.ExpectStatus:
		return fmt.Errorf("the status is %d, not %d", status, c.ExpectStatus)
	case !strings.Contains(body, c.ExpectBody):
		return fmt.Errorf("the answer does not contain %q", c.ExpectBody)
	}
	return nil
}

func httpOutputs(status int, body string) map[string]any {
	body = strings.ToValidUTF8(body[:min(len(body), maxBodyKept)], "")
	outputs := map[string]any{"status": status, "body": body}
	var decoded any
	if exact.Unmarshal([]byte(body), &decoded) == nil {
		outputs["json"] = decoded
	}
	return outputs
}

func withoutURL(err error) error {
	if outer, ok := errors.AsType[*url.Error](err); ok {
		return outer.Err
	}
	return err
}
