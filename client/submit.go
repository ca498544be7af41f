package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	transport "github.com/usherq/usher/internal/client"
)

// abandonWithin bounds the work that Claim does after its context has ended.
const abandonWithin = 10 * time.Second

// Submission asks for an environment. Only Template is required.
type Submission struct {
	// Template is name, name:revision or name:tag.
	Template string         `json:"template"`
	Inputs   map[string]any `json:"inputs,omitempty"`
	// Owner is by default the caller.
	Owner string `json:"owner,omitempty"`
	// Priority is from 1 to 100, higher first; by default 50.
	Priority int `json:"priority,omitempty"`
	// Name is unique among the owner's live requests.
	Name   string            `json:"name,omitempty"`
	Labels map[string]string `json:"labels,omitempty"`

	// TTL is how long it lives once claimed.
	TTL time.Duration `json:"-"`
	// MaxWait fails it if it has not started by then, and TimeLimit if its batch stages run for longer.
	MaxWait   time.Duration `json:"-"`
	TimeLimit time.Duration `json:"-"`
	NotBefore time.Time     `json:"not_before,omitzero"`
	// After has the IDs or names of requests that must complete first.
	After []string `json:"after,omitempty"`

	// Each makes it an array, with a member for each item, which is laid over Inputs.
	// At most MaxRunning are admitted at once.
	Each       []map[string]any `json:"each,omitzero"`
	MaxRunning int              `json:"max_running,omitempty"`

	// IdempotencyKey makes a repeat of this submission, by any process, give the same
	// request. By default each call has a random one.
	IdempotencyKey string `json:"-"`
}

func (s Submission) call() transport.Call {
	text := func(d time.Duration) string {
		if d == 0 {
			return ""
		}
		return d.String()
	}
	body := struct {
		Submission
		TTL       string `json:"ttl,omitempty"`
		MaxWait   string `json:"max_wait,omitempty"`
		TimeLimit string `json:"time_limit,omitempty"`
	}{s, text(s.TTL), text(s.MaxWait), text(s.TimeLimit)}
	header := http.Header{"Idempotency-Key": {cmp.Or(s.IdempotencyKey, rand.Text())}}
	return transport.Call{Method: http.MethodPost, Path: "/job", Header: header, Body: body}
}

// Submit puts a request on the waiting list, and returns it without waiting. However
// often the call has to be repeated, it makes one request.
func (c *Client) Submit(ctx context.Context, s Submission) (*Request, error) {
	return c.request(ctx, s.call())
}

// Claim is [Client.Submit] and then [Client.Wait]. If it gives up waiting, as when ctx
// ends, it cancels the request, unless an IdempotencyKey lets the caller come back to it.
func (c *Client) Claim(ctx context.Context, s Submission) (*Request, error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	// A submission that is under way is seen through, or nobody would know what to cancel.
	lingering, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(abandonWithin, cancel) })()
	r, err := c.Submit(lingering, s)
	if err != nil {
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	if r, err = c.await(ctx, r, State.settled); err == nil {
		return r, r.verdict()
	}
	if s.IdempotencyKey == "" {
		if left := c.transport.Delete(lingering, transport.Path("job", r.ID), nil); left != nil {
			err = errors.Join(err, fmt.Errorf("request %s could not be cancelled: %w", r.ID, public(left)))
		}
	}
	return r, err
}

// Get reads a request.
func (c *Client) Get(ctx context.Context, id string) (*Request, error) {
	return c.get(ctx, id, nil)
}

// Reveal is [Client.Get] with the sensitive inputs and outputs. Only the owner may call it.
func (c *Client) Reveal(ctx context.Context, id string) (*Request, error) {
	return c.get(ctx, id, url.Values{"reveal": {"true"}})
}

// Wait returns the request once it is claimed or asleep, or has ended. If it has failed or
// been released, it comes with [ErrEnded]. Giving up the wait cancels nothing.
func (c *Client) Wait(ctx context.Context, id string) (*Request, error) {
	r, err := c.Get(ctx, id)
	if err != nil {
		return nil, err
	}
	return c.settle(ctx, r)
}

func (c *Client) settle(ctx context.Context, r *Request) (*Request, error) {
	r, err := c.await(ctx, r, State.settled)
	if err != nil {
		return r, err
	}
	return r, r.verdict()
}

// await polls until done, which must hold in every settled state that the request can come to.
// With an error it returns the request as last seen.
func (c *Client) await(ctx context.Context, r *Request, done func(State) bool) (*Request, error) {
	for !done(r.State) {
		// A replica that is shutting down answers at once.
		soonest := time.After(100 * time.Millisecond)
		latest, err := c.get(ctx, r.ID, url.Values{"wait": {"30s"}})
		if err != nil {
			return r, err
		}
		if r = latest; !done(r.State) {
			<-soonest
		}
	}
	return r, nil
}

func (c *Client) get(ctx context.Context, id string, query url.Values) (*Request, error) {
	if id == "" {
		return nil, fmt.Errorf("%w: the request's ID or name is empty", ErrInvalid)
	}
	return c.request(ctx, transport.Call{Method: http.MethodGet, Path: transport.Path("job", id), Query: query})
}

// request makes a call that is safe to repeat, and whose answer is a request.
func (c *Client) request(ctx context.Context, call transport.Call) (*Request, error) {
	r, err := transport.Fetch[Request](ctx, c.transport, call)
	if err == nil && r.ID == "" {
		err = fmt.Errorf("the answer from %s is not Usher's; check the address", c.transport.Addr())
	}
	if err != nil {
		return nil, public(err)
	}
	return &r, nil
}
