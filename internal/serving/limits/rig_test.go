package limits

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/usherq/usher/internal/access/auth"
	"github.com/usherq/usher/internal/stack/teststack"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// rig serves a handler to callers who name themselves in the parameter "as".
type rig struct {
	*Limiter
	t      *testing.T
	server *httptest.Server
}

// protocols runs a test over each version of HTTP.
func protocols(t *testing.T, test func(t *testing.T, http2 bool)) {
	t.Parallel()
	for name, http2 := range map[string]bool{"HTTP/1": false, "HTTP/2": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, http2)
		})
	}
}

func start(t *testing.T, options Options, http2 bool, handler func(http.ResponseWriter, *http.Request) error) rig {
	r := rig{New(options), t, httptest.NewUnstartedServer(nil)}
	r.server.Listener = r.Listener(r.server.Listener)
	r.server.Config = r.Server(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		err := From(request.Context()).Open(Subject(request.URL.Query().Get("as")))
		if err == nil {
			err = handler(w, request)
		}
		if refusal, ok := errors.AsType[*auth.Refusal](err); ok {
			http.Error(w, refusal.Message, refusal.Status)
		}
	}))
	if r.server.EnableHTTP2 = http2; http2 {
		r.server.StartTLS()
	} else {
		r.server.Start()
	}
	t.Cleanup(r.server.Close)
	return r
}

// open returns once the headers of the answer have come. The call ends with the test.
func (r rig) open(target string, body io.Reader) *http.Response {
	r.t.Helper()
	ctx, cancel := context.WithTimeout(r.t.Context(), teststack.Patience)
	r.t.Cleanup(cancel)
	response, err := r.server.Client().Do(must(http.NewRequestWithContext(ctx, http.MethodPost, r.server.URL+target, body)))
	if err != nil {
		r.t.Fatal(err)
	}
	return response
}

// call returns the status and the body, as "200 hello".
func (r rig) call(target string, body io.Reader) string {
	r.t.Helper()
	return textOf(r.open(target, body))
}

func textOf(response *http.Response) string {
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	return fmt.Sprintf("%d %s", response.StatusCode, text)
}

// announce sends the head of a call whose body never comes.
func (r rig) announce(target string) *bufio.Reader {
	conn := must(net.Dial("tcp", r.server.Listener.Addr().String()))
	r.t.Cleanup(func() { _ = conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(teststack.Patience))
	fmt.Fprintf(conn, "POST %s HTTP/1.1\r\nHost: usher\r\nContent-Length: 100\r\n\r\n", target)
	return bufio.NewReader(conn)
}

func (r rig) awaitNoCalls() {
	r.t.Helper()
	teststack.Eventually(r.t, "no call is open", func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		return len(r.accounts) == 0
	})
}
