package gateway

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/usherq/usher/internal/base/wait"
	"github.com/usherq/usher/queue"
	"github.com/usherq/usher/stages"
)

// oneRequest is a waiting list whose every environment has the same request.
type oneRequest struct {
	news wait.Registry

	mu      sync.Mutex
	request queue.Request
	// away fails every call, and full every wake.
	away, full bool
	wakes      int
}

func newRequest() *oneRequest {
	return &oneRequest{request: queue.Request{ID: "r1", Owner: "ana", State: queue.Claimed}}
}

func (o *oneRequest) set(change func(*queue.Request)) {
	o.mu.Lock()
	change(&o.request)
	o.mu.Unlock()
	o.news.WakeAll()
}

func (o *oneRequest) Of(context.Context, string) (*queue.Request, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.away {
		return nil, queue.ErrUnavailable
	}
	return new(o.request), nil
}

func (o *oneRequest) Wake(context.Context, string, string) (err error) {
	o.set(func(r *queue.Request) {
		if o.wakes++; o.full {
			err = queue.ErrLimit
		} else if r.State == queue.Asleep {
			r.State, r.Failure = queue.Waiting, nil
		}
	})
	return err
}

func (o *oneRequest) Await(ctx context.Context, id string, done func(queue.Request) bool) (queue.Request, error) {
	news, cancel := o.news.Listen(id)
	defer cancel()
	for {
		if request, _ := o.Of(ctx, ""); request != nil && done(*request) {
			return *request, nil
		}
		select {
		case <-news:
		case <-ctx.Done():
			return queue.Request{}, ctx.Err()
		}
	}
}

func (o *oneRequest) woken() (n int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.wakes
}

// with adds the fields of a JSON object to a route's config.
func with(c stages.Call, fields string) stages.Call {
	var config map[string]any
	for _, part := range [][]byte{c.Config, []byte(fields)} {
		if err := json.Unmarshal(part, &config); err != nil {
			panic(err)
		}
	}
	c.Config = must(json.Marshal(config))
	return c
}

// result is an answer, with "STATUS BODY" as its text.
type result struct {
	http.Header
	text string
}

// navigation has the headers with which a browser opens a page.
var navigation = []string{"Sec-Fetch-Dest", "document", "Sec-Fetch-Site", "none"}

// fetchWith takes headers as names and values in turn, and follows no redirect.
func fetchWith(ctx context.Context, client *http.Client, method, url string, headers ...string) result {
	request := must(http.NewRequestWithContext(ctx, method, url, nil))
	for i := 0; i < len(headers); i += 2 {
		request.Header.Add(headers[i], headers[i+1])
	}
	response, err := client.Transport.RoundTrip(request)
	if err != nil {
		return result{text: err.Error()}
	}
	defer response.Body.Close()
	return result{response.Header, fmt.Sprintf("%d %s", response.StatusCode, must(io.ReadAll(response.Body)))}
}

func (r replica) get(url string, headers ...string) result {
	return fetchWith(r.t.Context(), r.client(), http.MethodGet, url, headers...)
}

func (r result) has(status int, parts ...string) bool {
	for _, part := range parts {
		if !strings.Contains(r.text, part) {
			return false
		}
	}
	return strings.HasPrefix(r.text, fmt.Sprint(status, " "))
}

func (r result) want(t *testing.T, status int, parts ...string) result {
	t.Helper()
	if !r.has(status, parts...) {
		t.Fatalf("got %s\nwant %d with %q", r.text, status, parts)
	}
	return r
}
