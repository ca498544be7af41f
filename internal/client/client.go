// Package client calls Usher's API: JSON in and out, and server-sent events. It
// knows no route, so a new one needs nothing here.
package client

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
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
	// Addr is a URL, or HOST:PORT for plain HTTP.
	Addr  string
	Token string
	// CAFile holds the PEM certificates to trust in place of the system's.
	CAFile string
}

// Client calls one installation.
type Client struct {
	options Options
	// setup gives the same mistake in the options to every call.
	setup error
	http  *http.Client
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
}

// New returns a client. A mistake in the options is the error of its first call.
func New(options Options) *Client {
	options.Addr = strings.TrimRight(cmp.Or(strings.TrimSpace(options.Addr), DefaultAddr), "/")
	if !strings.Contains(options.Addr, "://") {
		options.Addr = "http://" + options.Addr
	}
	options.Token = strings.TrimSpace(options.Token)
	transport := &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: 10 * time.Second}).DialContext,
		TLSHandshakeTimeout: 10 * time.Second,
		IdleConnTimeout:     30 * time.Second,
		ForceAttemptHTTP2:   true,
	}
	c := &Client{options: options, http: &http.Client{Transport: transport}}
	if u, err := url.Parse(options.Addr); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		c.setup = fmt.Errorf("%q is not an address; give one like %s", options.Addr, DefaultAddr)
	} else if options.CAFile != "" {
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

// Addr returns the base URL, with no final slash.
func (c *Client) Addr() string { return c.options.Addr }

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
		return &unreachable{c.options.Addr, err}
	}
	if out == nil || len(body) == 0 {
		return nil
	}
	if err := exact.Unmarshal(body, out); err != nil {
		return fmt.Errorf("the answer from %s is not Usher's; check --addr: %w", c.options.Addr, err)
	}
	return nil
}

// Open makes the call and returns a successful response, whose body the caller
// closes.
func (c *Client) Open(ctx context.Context, call Call) (*http.Response, error) {
	request, err := c.newRequest(ctx, call)
	if err != nil {
		return nil, err
	}
	response, err := c.http.Do(request)
	if ctx.Err() != nil && err != nil {
		return nil, context.Cause(ctx)
	}
	if err != nil {
		return nil, &unreachable{c.options.Addr, errors.Unwrap(err)}
	}
	if response.StatusCode >= http.StatusMultipleChoices {
		defer response.Body.Close()
		return nil, readProblem(response)
	}
	return response, nil
}

func (c *Client) newRequest(ctx context.Context, call Call) (*http.Request, error) {
	if c.setup != nil {
		return nil, c.setup
	}
	var body bytes.Buffer
	if call.Body != nil {
		encoder := json.NewEncoder(&body)
		encoder.SetEscapeHTML(false)
		if err := encoder.Encode(call.Body); err != nil {
			return nil, fmt.Errorf("encode the call: %w", err)
		}
	}
	request, err := http.NewRequestWithContext(ctx, call.Method, c.options.Addr+call.Path, &body)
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
