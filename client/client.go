// Package client asks Usher for environments and works with them, over its HTTP API.
//
// A call that is safe to repeat is repeated while Usher is away, so a program carries on
// when a replica is killed. Where a method takes an id, the name of one of the caller's
// requests does as well. A number in a map[string]any is a [encoding/json.Number].
package client

import (
	"context"
	"net/http"
	"time"

	transport "github.com/usherq/usher/internal/client"
)

// Options says where Usher is and who is calling.
type Options struct {
	// Addr is a URL, or HOST:PORT for plain HTTP; by default http://127.0.0.1:4700. It may be
	// those of several replicas, with commas between. Calls then go to one until it fails.
	Addr  string
	Token string
	// CAFile holds the PEM certificates to trust in place of the system's.
	CAFile string
	// Patience is how long a call is repeated while Usher is away; by default two minutes.
	// A client that has never made a connection does not wait, since Addr may be wrong.
	Patience time.Duration
}

// Client calls one installation. It is safe for concurrent use.
type Client struct {
	transport *transport.Client
}

// New returns a client. A mistake in the options is the error of each of its calls.
func New(options Options) *Client {
	return &Client{transport.New(transport.Options{
		Addr: options.Addr, Token: options.Token, CAFile: options.CAFile, Patience: options.Patience,
	})}
}

// Do calls a route that has no method here. The path is escaped already, and may have a
// query. Unless they are nil, body is sent as JSON and the answer is read into out. Only a
// GET is repeated once it may have arrived.
func (c *Client) Do(ctx context.Context, method, path string, body, out any) error {
	return c.do(ctx, transport.Call{Method: method, Path: path, Body: body}, method == http.MethodGet, out)
}

func (c *Client) do(ctx context.Context, call transport.Call, idempotent bool, out any) error {
	repeatable := transport.Unsent
	if idempotent {
		repeatable = transport.Temporary
	}
	_, err := transport.Persist(ctx, c.transport, repeatable, func() (any, error) { return nil, c.transport.Do(ctx, call, out) })
	return public(err)
}
