package jobs

import (
	"cmp"
	"context"
	"crypto/tls"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/internal/base/wait"
)

const (
	// Nomad allows 100 connections from one address, and replicas may share one.
	maxConnections = 16
	throttledTries = 8
	throttledPause = 25 * time.Millisecond
)

// boundConnections gives config an HTTP client that keeps to maxConnections
// and waits out a 429.
func boundConnections(config *api.Config) error {
	if config.HttpClient != nil {
		client := *config.HttpClient
		client.Transport = patient{cmp.Or(client.Transport, http.DefaultTransport)}
		config.HttpClient = &client
		return nil
	}
	dialer := &net.Dialer{Timeout: 5 * time.Second, KeepAlive: 15 * time.Second}
	transport := &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         dialer.DialContext,
		TLSClientConfig:     &tls.Config{MinVersion: tls.VersionTLS12},
		TLSHandshakeTimeout: 10 * time.Second,
		MaxConnsPerHost:     maxConnections,
		MaxIdleConnsPerHost: maxConnections,
		IdleConnTimeout:     90 * time.Second,
	}
	if socket, ok := strings.CutPrefix(config.Address, "unix://"); ok {
		config.Address = "http://127.0.0.1"
		transport.DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) {
			return dialer.DialContext(ctx, "unix", socket)
		}
	}
	config.HttpClient = &http.Client{Transport: transport}
	if err := api.ConfigureTLS(config.HttpClient, config.TLSConfig); err != nil {
		return err
	}
	config.HttpClient.Transport = patient{transport}
	return nil
}

// patient repeats a request that got a 429. Nomad has not acted on such a
// request, so this is safe for writes too.
type patient struct{ next http.RoundTripper }

func (p patient) RoundTrip(req *http.Request) (*http.Response, error) {
	req = withoutGzip(req)
	for try := 1; ; try++ {
		resp, err := p.next.RoundTrip(req)
		repeatable := req.Body == nil || req.GetBody != nil
		if err != nil || resp.StatusCode != http.StatusTooManyRequests || try == throttledTries || !repeatable {
			return resp, err
		}
		_, _ = io.Copy(io.Discard, resp.Body)
		_ = resp.Body.Close()

		pause := throttledPause << (try - 1)
		if !wait.For(req.Context(), pause/2+rand.N(pause)) {
			return nil, req.Context().Err()
		}
		req = req.Clone(req.Context())
		if req.GetBody != nil {
			if req.Body, err = req.GetBody(); err != nil {
				return nil, err
			}
		}
	}
}

// withoutGzip leaves compression to the two listings that grow with the cluster. Nomad sets up
// a compressor for each reply, which costs it more than most calls do.
func withoutGzip(req *http.Request) *http.Request {
	if strings.HasSuffix(req.URL.Path, "/v1/allocations") || strings.HasSuffix(req.URL.Path, "/v1/nodes") {
		return req
	}
	req = req.Clone(req.Context())
	req.Header.Set("Accept-Encoding", "identity")
	return req
}

func (p patient) CloseIdleConnections() {
	(&http.Client{Transport: p.next}).CloseIdleConnections()
}
