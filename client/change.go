package client

import (
	"context"
	"fmt"
	"net/http"

	transport "github.com/usherq/usher/internal/client"
)

// Change is what to change of a live request.
type Change struct {
	// Template is by default the revision that it has.
	Template string `json:"template,omitempty"`
	// Inputs that are left out keep their values, and nil stands for the default.
	Inputs map[string]any `json:"inputs,omitzero"`
	// Replace names stages to destroy and create again.
	Replace []string `json:"replace,omitempty"`
	// Labels are edited at once. Those left out stay, and nil removes one.
	Labels map[string]*string `json:"labels,omitempty"`
}

// Change changes a request, and waits until that is over and then as [Client.Wait] does.
// If the change is rolled back, or a newer one takes its place, the request comes with
// [ErrNotApplied]. One that is asleep gets the change when it wakes.
//
// A change is not repeated once it may have arrived, so it can end with [ErrUnavailable]
// at once. One of labels alone is repeated, and waits for nothing.
func (c *Client) Change(ctx context.Context, id string, change Change) (*Request, error) {
	r, err := c.Get(ctx, id)
	if err != nil {
		return nil, err
	}
	var accepted struct {
		Request
		Change ChangeReport `json:"change"`
	}
	call := transport.Call{Method: http.MethodPatch, Path: transport.Path("job", r.ID), Body: change, Silence: transport.Silence}
	if change.Template == "" && change.Inputs == nil && len(change.Replace) == 0 {
		return c.request(ctx, call)
	}
	if err := c.do(ctx, call, false, &accepted); err != nil {
		return nil, err
	}
	report, err := c.awaitChange(ctx, &accepted.Request, accepted.Change)
	if err != nil {
		return &accepted.Request, err
	}
	if r, err = c.Wait(ctx, r.ID); err != nil || !report.over() || report.State == "applied" {
		return r, err
	}
	if report.Failure != nil {
		return r, fmt.Errorf("%w: the change to request %s is %s: %w", ErrNotApplied, r.ID, report.State, report.Failure)
	}
	return r, fmt.Errorf("%w: the change to request %s is %s: %s", ErrNotApplied, r.ID, report.State, report.Detail)
}

// awaitChange reads events, since the request itself tells only of its newest change.
func (c *Client) awaitChange(ctx context.Context, r *Request, report ChangeReport) (ChangeReport, error) {
	if report.over() || r.State == Asleep {
		return report, nil
	}
	for event, err := range c.Follow(ctx, r.ID, r.LastEvent) {
		if event.Change != nil && event.Change.ID == report.ID {
			report = *event.Change
		}
		if err != nil || report.over() || event.State == Asleep {
			return report, err
		}
	}
	return report, nil
}

// Release cancels or releases a request, in any state, and waits until its jobs have
// stopped. It is safe to repeat. Once Usher has taken the call, the release goes on
// even if the wait is given up.
func (c *Client) Release(ctx context.Context, id string) (*Request, error) {
	r, err := c.act(ctx, http.MethodDelete, id, "")
	if err != nil {
		return nil, err
	}
	return c.await(ctx, r, State.ended)
}

// Sleep stops a claimed request's jobs and keeps all else of it, and waits as [Client.Wait] does.
func (c *Client) Sleep(ctx context.Context, id string) (*Request, error) {
	r, err := c.act(ctx, http.MethodPost, id, "/sleep")
	if err != nil || r.State == Asleep { // An earlier wake that failed is no failure of this call.
		return r, err
	}
	return c.settle(ctx, r)
}

// Wake puts a request that is asleep on the waiting list, and waits as [Client.Wait] does.
// If it cannot start and is asleep again, it comes with [ErrNotApplied].
func (c *Client) Wake(ctx context.Context, id string) (*Request, error) {
	r, err := c.act(ctx, http.MethodPost, id, "/wake")
	if err != nil {
		return nil, err
	}
	return c.settle(ctx, r)
}

// act looks the request up first, so that a repeat cannot reach a later one of the same name.
func (c *Client) act(ctx context.Context, method, id, action string) (*Request, error) {
	r, err := c.Get(ctx, id)
	if err != nil {
		return nil, err
	}
	return c.request(ctx, transport.Call{Method: method, Path: transport.Path("job", r.ID) + action})
}
