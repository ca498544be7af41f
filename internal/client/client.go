// Package client calls Usher's API: JSON in and out, and server-sent events. It
// knows no route, so a new one needs nothing here. The command line and the public
// package client both stand on it.
package client

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/usherq/usher/internal/base/exact"
)

// DefaultAddr is where usher serve and usher dev listen unless told otherwise.
const DefaultAddr = "http://127.0.0.1:4700"

// Options says where Usher is and who is calling.
type Options struct {
	// Addr is a URL, or HOST:PORT for plain HTTP. It may be those of several replicas, with commas between.
	Addr  string
	Token string
	// CAFile holds the PEM certificates to trust in place of the system's.
	CAFile string
	// Patience is how long an outage is put up with, if not two minutes.
	Patience time.Duration
}

// Client calls one installation.
type Client struct {
	options Options
	// setup gives the same mistake in the options to every call.
	setup error
	http  *http.Client
	replicas
}

// Call is one HTTP request.
type Call struct {
	Method string
	// Path is escaped already; [Path] builds one.
	Path string
	// Query may have empty values, which are left out.
	Query  url.Values
	Header http.Header
	// Body is sent as JSON unless it is nil.
	Body any
	// Silence, unless it is zero, is how long a replica may send nothing before it is taken for dead.
	Silence time.Duration
}

// New returns a client. A mistake in the options is the error of its first call.
func New(options Options) *Client {
	options.Token = strings.TrimSpace(options.Token)
	transport := &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: 10 * time.Second}).DialContext,
		TLSHandshakeTimeout: 10 * time.Second,
		IdleConnTimeout:     30 * time.Second,
		MaxIdleConnsPerHost: 64,
		ForceAttemptHTTP2:   true,
	}
	c := &Client{options: options, http: &http.Client{Transport: transport}}
	if c.addrs, c.setup = parseAddrs(options.Addr); c.setup == nil && options.CAFile != "" {
		transport.TLSClientConfig, c.setup = trusting(options.CAFile)
	}
	return c
}

func trusting(file string) (*tls.Config, error) {
	certificates, err := os.ReadFile(file)
	if err != nil {
		return nil, fmt.Errorf("read CA certificates: %w", err)
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(certificates) {
		return nil, fmt.Errorf("%s holds no PEM certificate", file)
	}
	return &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}, nil
}

// Path joins segments into a path, escaping each.
func Path(segments ...string) string {
	var path strings.Builder
	for _, segment := range segments {
		path.WriteString("/" + url.PathEscape(segment))
	}
	return path.String()
}

// Get reads path into out.
func (c *Client) Get(ctx context.Context, path string, query url.Values, out any) error {
	return c.Do(ctx, Call{Method: http.MethodGet, Path: path, Query: query}, out)
}

// Post sends body, which may be nil, and reads the answer into out.
func (c *Client) Post(ctx context.Context, path string, body, out any) error {
	return c.Do(ctx, Call{Method: http.MethodPost, Path: path, Body: body}, out)
}

// Delete deletes path and reads the answer into out.
func (c *Client) Delete(ctx context.Context, path string, out any) error {
	return c.Do(ctx, Call{Method: http.MethodDelete, Path: path}, out)
}

// Do makes the call and reads the answer into out, unless that is nil. A
// refusal is a [*Problem].
func (c *Client) Do(ctx context.Context, call Call, out any) error {
	response, err := c.Open(ctx, call)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return err
	}
	if out == nil || len(body) == 0 {
		return nil
	}
	if err := exact.Unmarshal(body, out); err != nil {
		return fmt.Errorf("the answer from %s is not Usher's; check the address: %w", c.Addr(), err)
	}
	return nil
}

// Open makes the call and returns a successful response, whose body the caller
// closes.
func (c *Client) Open(ctx context.Context, call Call) (*http.Response, error) {
	return onAnyReplica(c, func(addr string) (*http.Response, error) { return c.openAt(ctx, addr, call) })
}

func (c *Client) openAt(ctx context.Context, addr string, call Call) (*http.Response, error) {
	attempt := c.newAttempt(ctx, addr, call.Silence)
	request, err := c.newRequest(attempt.ctx, addr, call)
	if err != nil {
		attempt.cancel(nil)
		return nil, err
	}
	response, err := attempt.send(request)
	if err == nil && response.StatusCode >= http.StatusMultipleChoices {
		defer response.Body.Close()
		return nil, readProblem(response)
	}
	return response, err
}

func (c *Client) newRequest(ctx context.Context, addr string, call Call) (*http.Request, error) {
	if c.setup != nil {
		return nil, c.setup
	}
	var body []byte
	if call.Body != nil {
		var err error
		if body, err = exact.Marshal(call.Body); err != nil {
			return nil, fmt.Errorf("encode the call: %w", err)
		}
	}
	request, err := http.NewRequestWithContext(ctx, call.Method, addr+call.Path, bytes.NewReader(body))
	if err != nil {
		return nil, fmt.Errorf("build the call: %w", err)
	}
	query := maps.Clone(call.Query)
	maps.DeleteFunc(query, func(_ string, values []string) bool { return strings.Join(values, "") == "" })
	if len(query) > 0 {
		request.URL.RawQuery = query.Encode()
	}
	maps.Copy(request.Header, call.Header)
	if call.Body != nil {
		request.Header.Set("Content-Type", "application/json")
	}
	if c.options.Token != "" {
		request.Header.Set("Authorization", "Bearer "+c.options.Token)
	}
	return request, nil
}
