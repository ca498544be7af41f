package e2e

import (
	"bufio"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/usherq/usher/internal/stack/teststack"
)

// event is one server-sent event.
type event struct {
	ID, Name string
	Text     string // the data as sent
	Data     object // the same decoded, if it is a JSON object
}

// eventStream gathers the events of one connection in the background.
type eventStream struct {
	Close func()

	t      testing.TB
	mu     sync.Mutex
	events []event
	ended  bool
}

// Events follows a request's events.
func (u *installation) Events(id string) *eventStream {
	u.t.Helper()
	return u.Stream("/job/" + id + "/events")
}

// Stream follows any route that sends events, with headers such as Last-Event-ID.
func (u *installation) Stream(path string, headers ...string) *eventStream {
	u.t.Helper()
	ctx, cancel := context.WithCancel(u.t.Context())
	stream := &eventStream{Close: cancel, t: u.t}
	answer, err := open(ctx, http.MethodGet, u.URL()+path, nil, u.authorize(append(headers, "Accept", "text/event-stream"))...)
	if err != nil {
		u.t.Fatal(err)
	}
	if answer.StatusCode != http.StatusOK {
		body, _ := io.ReadAll(answer.Body)
		u.t.Fatalf("GET %s answered %s: %s", path, answer.Status, body)
	}
	go stream.read(answer.Body)
	return stream
}

func (s *eventStream) read(body io.ReadCloser) {
	defer body.Close()
	lines := bufio.NewScanner(body)
	lines.Buffer(nil, 1<<22)
	var next event
	for lines.Scan() {
		field, value, _ := strings.Cut(lines.Text(), ":")
		switch value = strings.TrimPrefix(value, " "); {
		case field == "id":
			next.ID = value
		case field == "event":
			next.Name = value
		case field == "data":
			next.Text = strings.TrimPrefix(next.Text+"\n"+value, "\n")
		case lines.Text() == "" && next.Text != "":
			_ = json.Unmarshal([]byte(next.Text), &next.Data)
			s.mu.Lock()
			s.events, next = append(s.events, next), event{}
			s.mu.Unlock()
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ended = true
}

// Seen returns the events so far, and whether the stream has ended.
func (s *eventStream) Seen() (events []event, ended bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.events), s.ended
}

// Await returns the first event, past or to come, that passes a check.
func (s *eventStream) Await(what string, check func(event) bool) (found event) {
	s.t.Helper()
	passed := false
	defer func() {
		if events, _ := s.Seen(); !passed {
			for _, e := range events {
				s.t.Logf("saw event %s %s %s", e.ID, e.Name, e.Text)
			}
		}
	}()
	teststack.Eventually(s.t, "the event: "+what, func() bool {
		events, ended := s.Seen()
		if i := slices.IndexFunc(events, check); i >= 0 {
			found, passed = events[i], true
		} else if ended {
			s.t.Fatalf("the stream ended without the event: %s", what)
		}
		return passed
	})
	return found
}

// AwaitEnd waits until the server closes the stream, and returns all its events.
func (s *eventStream) AwaitEnd() (events []event) {
	s.t.Helper()
	teststack.Eventually(s.t, "the end of the stream", func() (ended bool) {
		events, ended = s.Seen()
		return ended
	})
	return events
}
