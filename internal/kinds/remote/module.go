// Package remote calls a stage module that is served over HTTP.
package remote

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/usherq/usher/stages"
)

const (
	defaultTimeout     = 10 * time.Second
	defaultConcurrency = 32
)

// Options configures a Module.
type Options struct {
	URL    string
	Secret string
	// Name is what messages call the module. It defaults to the URL, which
	// is not for clients' eyes.
	Name string
	// KeyID names the current key of Usher's ring. Nil suits a caller that has
	// no ring.
	KeyID func(context.Context) (string, error)
	// WaitingList gives the counts that each call carries. Nil leaves a call its own.
	WaitingList func(context.Context) stages.WaitingList
	// Timeout bounds a call with its retries. The default is 10 seconds.
	Timeout time.Duration
	// Concurrency bounds the calls in flight. The default is 32.
	Concurrency int
}

// Module is a stages.Module at a URL. When it cannot give an answer, its error
// is a *failure.Failure with the reason module_away.
type Module struct {
	options Options
	client  *http.Client
	slots   chan struct{}
	breaker breaker
}

// New checks the options. It makes no call.
func New(options Options) (*Module, error) {
	address, err := url.Parse(options.URL)
	if err != nil || address.Host == "" || (address.Scheme != "http" && address.Scheme != "https") {
		return nil, fmt.Errorf("%q is not a URL such as https://modules.example.com/database", options.URL)
	}
	if address.User != nil || strings.ContainsAny(options.URL, "?#") {
		return nil, errors.New("a module's URL takes no user, query or fragment; its secret is what authenticates calls")
	}
	options.URL = strings.TrimRight(options.URL, "/")
	options.setDefaults()
	return &Module{options: options, slots: make(chan struct{}, options.Concurrency), client: &http.Client{
		Transport: &http.Transport{
			Proxy:               http.ProxyFromEnvironment,
			ForceAttemptHTTP2:   true,
			MaxIdleConnsPerHost: options.Concurrency,
			IdleConnTimeout:     30 * time.Second,
		},
		// A call holds secrets, so it goes to the registered address only.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}, nil
}

func (o *Options) setDefaults() {
	if o.Name == "" {
		o.Name = o.URL
	}
	if o.KeyID == nil {
		o.KeyID = func(context.Context) (string, error) { return "none", nil }
	}
	if o.Timeout <= 0 {
		o.Timeout = defaultTimeout
	}
	if o.Concurrency <= 0 {
		o.Concurrency = defaultConcurrency
	}
}

// Close drops idle connections. Calls in flight finish.
func (m *Module) Close() { m.client.CloseIdleConnections() }

func (m *Module) complete(ctx context.Context, call stages.Call) stages.Call {
	if m.options.WaitingList != nil {
		call.WaitingList = m.options.WaitingList(ctx)
	}
	return call
}

// Describe implements stages.Module.
func (m *Module) Describe(ctx context.Context) (stages.Description, error) {
	return ask[stages.Description](ctx, m, "describe", struct{}{}, nil)
}

// Read implements stages.Module.
func (m *Module) Read(ctx context.Context, call stages.Call) (stages.Reading, error) {
	return ask[stages.Reading](ctx, m, "read", m.complete(ctx, call), nil)
}

// Plan implements stages.Module.
func (m *Module) Plan(ctx context.Context, call stages.Call) (stages.Plan, error) {
	return ask(ctx, m, "plan", m.complete(ctx, call), checkPlan)
}

// Apply implements stages.Module.
func (m *Module) Apply(ctx context.Context, call stages.Call) (stages.Result, error) {
	return ask(ctx, m, "apply", m.complete(ctx, call), checkResult)
}

// Destroy implements stages.Module.
func (m *Module) Destroy(ctx context.Context, call stages.Call) (stages.Result, error) {
	return ask(ctx, m, "destroy", m.complete(ctx, call), checkResult)
}

// Notify implements stages.Module.
func (m *Module) Notify(ctx context.Context, call stages.Call, event stages.Event) (stages.Reaction, error) {
	return ask(ctx, m, "notify", struct {
		stages.Call
		Event stages.Event `json:"event"`
	}{m.complete(ctx, call), event}, checkReaction)
}
