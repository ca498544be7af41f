package client

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/usherq/usher/internal/base/wait"
)

const (
	maxEvent = 4 << 20
	// Silence is four of a stream's heartbeats.
	Silence = time.Minute
)

// ErrStop ends a stream without an error when its callback returns it.
var ErrStop = errors.New("stop reading events")

// Event is one server-sent event.
type Event struct {
	ID, Name string
	Data     json.RawMessage
}

// Stream passes each event at path to each, until the server ends the stream.
func (c *Client) Stream(ctx context.Context, path string, query url.Values, each func(Event) error) error {
	response, err := c.Open(ctx, StreamCall(path, query))
	if err != nil {
		return err
	}
	return c.Read(ctx, response, each)
}

// StreamCall is the call that opens a stream.
func StreamCall(path string, query url.Values) Call {
	return Call{Method: http.MethodGet, Path: path, Query: query, Header: http.Header{}, Silence: Silence}
}

// Read is Stream for a stream that is open. It closes it.
func (c *Client) Read(ctx context.Context, response *http.Response, each func(Event) error) error {
	defer response.Body.Close()
	if err := c.readEvents(ctx, response.Body, new(string), each); !errors.Is(err, ErrStop) {
		return err
	}
	return nil
}

// Follow is Stream for a resumable stream: whenever that breaks or ends, it
// carries on after the last event. It stops when each returns an error, or the
// server answers that there will be no more.
func (c *Client) Follow(ctx context.Context, path string, query url.Values, each func(Event) error) error {
	call := StreamCall(path, query)
	// The first call gets no second try, so that a wrong address shows at once.
	response, err := c.Open(ctx, call)
	if err != nil {
		return err
	}
	return c.Resume(ctx, call, response, each)
}

// Resume is Follow for a stream that a [StreamCall] has opened.
func (c *Client) Resume(ctx context.Context, call Call, response *http.Response, each func(Event) error) (err error) {
	for last := ""; err == nil; {
		err = c.readEvents(ctx, response.Body, &last, each)
		_ = response.Body.Close()
		if response.StatusCode == http.StatusNoContent {
			return nil
		}
		if last != "" {
			call.Header.Set("Last-Event-ID", last)
		}
		if err != nil && !Temporary(err) {
			break
		}
		if !wait.For(ctx, 250*time.Millisecond) {
			return context.Cause(ctx)
		}
		response, err = c.OpenPatiently(ctx, call)
	}
	if errors.Is(err, ErrStop) {
		return nil
	}
	return err
}

// readEvents keeps last at the newest ID, which may come without an event.
func (c *Client) readEvents(ctx context.Context, body io.Reader, last *string, each func(Event) error) error {
	lines := bufio.NewScanner(body)
	lines.Buffer(nil, maxEvent)
	var event Event
	for lines.Scan() {
		if len(lines.Bytes()) > 0 {
			event.set(lines.Bytes())
			continue
		}
		*last = cmp.Or(event.ID, *last)
		if err := deliver(event, each); err != nil {
			return err
		}
		event = Event{}
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return lines.Err()
}

func (e *Event) set(line []byte) {
	field, value, _ := bytes.Cut(line, []byte(":"))
	value = bytes.TrimPrefix(value, []byte(" "))
	switch string(field) {
	case "id":
		e.ID = string(value)
	case "event":
		e.Name = string(value)
	case "data":
		e.Data = append(e.Data, value...)
	}
}

func deliver(event Event, each func(Event) error) error {
	if event.Data == nil {
		return nil // a heartbeat
	}
	var problem Problem
	if event.Name == "error" && json.Unmarshal(event.Data, &problem) == nil {
		return &problem
	}
	return each(event)
}
