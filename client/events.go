package client

import (
	"context"
	"fmt"
	"iter"
	"net/url"
	"time"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/internal/base/exact"
	transport "github.com/usherq/usher/internal/client"
)

// Event is something that has happened to a request.
type Event struct {
	ID   string    `json:"id"`
	Time time.Time `json:"time"`
	// Type is the state that the request has entered, or stage, change, outputs, degraded,
	// warning and so on. It says which of the fields below State are set.
	Type     string            `json:"type"`
	Request  string            `json:"request"`
	Owner    string            `json:"owner"`
	Template string            `json:"template"`
	Labels   map[string]string `json:"labels,omitempty"`
	// State is the request's, after the event.
	State State `json:"state"`

	Stage      string           `json:"stage,omitempty"`
	StageState string           `json:"stage_state,omitempty"`
	Reason     string           `json:"reason,omitempty"`
	Detail     string           `json:"detail,omitempty"`
	Failure    *failure.Failure `json:"failure,omitempty"`
	Outputs    map[string]any   `json:"outputs,omitempty"`
	Change     *ChangeReport    `json:"change,omitempty"`
}

// ChangeReport says how far a change has got.
type ChangeReport struct {
	ID string `json:"id"`
	// State is queued, applying or rolling_back, and in the end applied, rolled_back, failed or superseded.
	State   string           `json:"state"`
	Detail  string           `json:"detail,omitempty"`
	Failure *failure.Failure `json:"failure,omitempty"`
}

func (r ChangeReport) over() bool {
	return r.State != "queued" && r.State != "applying" && r.State != "rolling_back"
}

// EventFilter picks events. The zero value is all that the caller may see, from now on.
type EventFilter struct {
	Owner, Template string
	Labels          map[string]string
	// Types may have "ended", for released, completed and failed.
	Types []string
	// After is the ID of the event to start after; "0" is before the oldest that is kept.
	After string
}

// Follow yields a request's events until it has ended: those after the one with this ID, or
// all if that is empty. It reconnects, and neither misses nor repeats one. An error comes last.
func (c *Client) Follow(ctx context.Context, id, after string) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		r, err := c.Get(ctx, id)
		if err != nil {
			yield(Event{}, err)
			return
		}
		stream[Event](ctx, c, transport.Path("job", r.ID, "events"), url.Values{"after": {after}}, true)(yield)
	}
}

// Events is [Client.Follow] for many requests. It goes on until ctx ends.
func (c *Client) Events(ctx context.Context, filter EventFilter) iter.Seq2[Event, error] {
	return stream[Event](ctx, c, "/events", url.Values{
		"owner": {filter.Owner}, "template": {filter.Template}, "label": pairs(filter.Labels), "type": filter.Types, "after": {filter.After},
	}, true)
}

// stream yields the data of server-sent events.
func stream[T any](ctx context.Context, c *Client, path string, query url.Values, resumable bool) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		each := func(sent transport.Event) error {
			var item T
			if err := exact.Unmarshal(sent.Data, &item); err != nil {
				return fmt.Errorf("read an event: %w", err)
			}
			if !yield(item, nil) {
				return transport.ErrStop
			}
			return nil
		}
		call := transport.StreamCall(path, query)
		response, err := c.transport.OpenPatiently(ctx, call) //nolint:bodyclose // Resume and Read close it.
		switch {
		case err == nil && resumable:
			err = c.transport.Resume(ctx, call, response, each)
		case err == nil:
			err = c.transport.Read(ctx, response, each)
		}
		if err != nil {
			yield(*new(T), public(err))
		}
	}
}
