package limits

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/usherq/usher/internal/stack/teststack"
)

// shortStall outlasts any pause that a busy machine forces on a client that is still there.
// It also bounds the TLS handshake.
const shortStall = 3 * time.Second

// stalling has a route for each thing that a client can be slow at.
func stalling(w http.ResponseWriter, r *http.Request) error {
	switch r.URL.Path {
	case "/read":
		if _, err := io.ReadAll(r.Body); errors.Is(err, os.ErrDeadlineExceeded) {
			w.WriteHeader(http.StatusRequestTimeout)
		}
	case "/refuse":
		w.WriteHeader(http.StatusUnauthorized)
	case "/endless":
		for piece, err := make([]byte, 1<<20), error(nil); err == nil; {
			_, err = w.Write(piece)
		}
	}
	return nil
}

func TestABodyThatNeverComesEndsItsConnection(t *testing.T) {
	t.Parallel()
	r := start(t, Options{Stall: shortStall}, false, stalling)
	for path, status := range map[string]string{"/read": "408", "/refuse": "401", "/ignore": "200"} {
		got, err := io.ReadAll(r.announce(path))
		if err != nil || !strings.HasPrefix(string(got), "HTTP/1.1 "+status) {
			t.Errorf("%s: got %q and %v, want %s and the end", path, got, err, status)
		}
	}
}

func TestARefusalDoesNotAwaitTheBody(t *testing.T) {
	t.Parallel()
	r := start(t, Options{}, false, stalling)
	if line, err := r.announce("/refuse").ReadString('\n'); !strings.Contains(line, "401") {
		t.Errorf("got %q, %v", line, err)
	}
}

func TestABodyThatNeverComesEndsItsStream(t *testing.T) {
	t.Parallel()
	never, sender := io.Pipe()
	defer sender.Close()
	if got := start(t, Options{Stall: shortStall}, true, stalling).call("/read", never); got != "408 " {
		t.Errorf("got %q", got)
	}
}

func TestAReplyThatIsNeverReadIsCutOff(t *testing.T) {
	protocols(t, func(t *testing.T, http2 bool) {
		r := start(t, Options{Stall: shortStall}, http2, stalling)
		response := r.open("/endless", nil)
		r.awaitNoCalls()
		if _, err := io.Copy(io.Discard, response.Body); err == nil {
			t.Error("the reply looks whole")
		}
	})
}

// deaf is a connection that stops reading when it is told to.
type deaf struct {
	net.Conn
	stopped *atomic.Bool
	until   <-chan struct{}
}

func (d deaf) Read(p []byte) (int, error) {
	if d.stopped.Load() {
		<-d.until
	}
	return d.Conn.Read(p)
}

func TestAnHTTP2ConnectionThatIsNeverReadIsCutOff(t *testing.T) {
	t.Parallel()
	r := start(t, Options{Stall: shortStall}, true, stalling)
	var stopped atomic.Bool
	transport := r.server.Client().Transport.(*http.Transport)
	transport.HTTP2 = &http.HTTP2Config{MaxReceiveBufferPerStream: 1 << 30}
	transport.DialTLS = func(network, address string) (net.Conn, error) { //nolint:staticcheck // The test's context ends the reads.
		conn := tls.Client(deaf{must(net.Dial(network, address)), &stopped, t.Context().Done()}, &tls.Config{
			RootCAs: transport.TLSClientConfig.RootCAs, ServerName: "example.com", NextProtos: []string{"h2"},
		})
		return conn, conn.Handshake()
	}
	r.open("/endless", nil)
	stopped.Store(true)
	r.awaitNoCalls()
}

func TestLongPollsAndQuietStreamsOutliveTheStallTime(t *testing.T) {
	protocols(t, func(t *testing.T, http2 bool) {
		news := make(chan struct{})
		r := start(t, Options{Stall: shortStall}, http2, func(w http.ResponseWriter, request *http.Request) error {
			_, _ = io.ReadAll(request.Body)
			if request.URL.Path == "/stream" {
				_, _ = io.WriteString(w, "first ")
				w.(http.Flusher).Flush()
			}
			select {
			case <-news:
				_, _ = io.WriteString(w, "news")
			case <-request.Context().Done():
			}
			return nil
		})
		stream := r.open("/stream", nil)
		time.AfterFunc(2*shortStall, func() { close(news) })
		if poll, streamed := r.call("/poll", strings.NewReader("{}")), textOf(stream); poll != "200 news" || streamed != "200 first news" {
			t.Errorf("the poll got %q, and the stream %q", poll, streamed)
		}
	})
}

func TestAConnectionThatWasTakenOverCountsUntilItIsClosedOrStalls(t *testing.T) {
	t.Parallel()
	taken := make(chan net.Conn, 1)
	r := start(t, Options{Calls: 1, Stall: shortStall}, false, func(w http.ResponseWriter, _ *http.Request) error {
		conn, _, err := w.(http.Hijacker).Hijack()
		taken <- conn
		return err
	})
	r.announce("/?as=ana")
	conn := <-taken
	wantRefusal(t, r.call("/?as=ana", nil), "--caller-calls")
	teststack.Eventually(t, "a write fails", func() bool {
		_, err := conn.Write(make([]byte, 1<<20))
		return err != nil
	})
	_ = conn.Close()
	r.awaitNoCalls()
}
