package gateway

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"go.uber.org/goleak"

	"github.com/usherq/usher/internal/stack/devstack"
	"github.com/usherq/usher/internal/stack/teststack"
	"github.com/usherq/usher/stages"
)

func TestMain(m *testing.M) {
	goleak.VerifyTestMain(m)
}

func freePorts(t *testing.T, count int) Ports {
	t.Helper()
	reserved := must(devstack.ReservePorts())
	t.Cleanup(reserved.Release)
	if reserved.First+count-1 > reserved.Last {
		t.Fatalf("%d ports are more than are reserved, and the rest would be other tests'", count)
	}
	return Ports{reserved.First, reserved.First + count - 1}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// replica is a running gateway.
type replica struct {
	*Gateway
	t    *testing.T
	stop func()
}

func start(t *testing.T, client redis.UniversalClient, options Options, adjust ...func(*Gateway)) replica {
	t.Helper()
	options.Listen = "127.0.0.1:0"
	g := must(New(t.Context(), client, "{test}:", options))
	for _, change := range adjust {
		change(g)
	}
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { g.Run(ctx) })
	r := replica{g, t, func() { cancel(); running.Wait() }}
	t.Cleanup(r.stop)
	return r
}

// call describes a route to addresses that are all the environment's own.
func call(environment, protocol, mode string, addresses ...string) stages.Call {
	instances := []map[string]string{}
	for _, address := range addresses {
		instances = append(instances, map[string]string{"address": address})
	}
	config := map[string]any{"protocol": protocol, "mode": mode, "to": map[string]any{"instances": instances}}
	return stages.Call{Environment: environment, Stage: "front", Config: must(json.Marshal(config)), Endpoints: addresses}
}

func (r replica) apply(c stages.Call) stages.Result {
	r.t.Helper()
	return must(r.Kind().Apply(r.t.Context(), c))
}

func (r replica) open(c stages.Call) map[string]any {
	r.t.Helper()
	result := r.apply(c)
	if result.Status != stages.Done {
		r.t.Fatalf("the route did not open: %+v", result.Failure)
	}
	return result.Outputs
}

func (r replica) destroy(environment string) {
	r.t.Helper()
	must(r.Kind().Destroy(r.t.Context(), call(environment, "", "")))
}

// client sends every call to this replica, as wildcard DNS would.
func (r replica) client() *http.Client {
	transport := &http.Transport{DialContext: func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, r.listener.Addr().String())
	}}
	r.t.Cleanup(transport.CloseIdleConnections)
	return &http.Client{Transport: transport}
}

// post returns the status and the body, as "200 a:hello".
func (r replica) post(url any, body string) string {
	r.t.Helper()
	response := must(r.client().Post(fmt.Sprint(url), "text/plain", strings.NewReader(body)))
	defer response.Body.Close()
	return fmt.Sprintf("%d %s", response.StatusCode, must(io.ReadAll(response.Body)))
}

func serve(t *testing.T, handler http.HandlerFunc) (address string, stop func()) {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.Listener.Addr().String(), server.Close
}

// web answers each call with its own name and the call's body.
func web(t *testing.T, name string) (address string, stop func()) {
	t.Helper()
	return serve(t, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, "%s:%s", name, must(io.ReadAll(r.Body)))
	})
}

// echo answers each line with its own name and the line, and the end with "bye".
func echo(t *testing.T, name string) string {
	t.Helper()
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				for lines := bufio.NewScanner(conn); lines.Scan(); {
					fmt.Fprintf(conn, "%s:%s\n", name, lines.Text())
				}
				fmt.Fprintln(conn, "bye")
			}()
		}
	}()
	return listener.Addr().String()
}

func connect(t *testing.T, port any) *net.TCPConn {
	t.Helper()
	conn := must(net.DialTCP("tcp", nil, &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: port.(int)}))
	_ = conn.SetDeadline(time.Now().Add(teststack.Patience))
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func say(conn net.Conn, line string) string {
	fmt.Fprintln(conn, line)
	answer, _ := bufio.NewReader(conn).ReadString('\n')
	return strings.TrimSpace(answer)
}

func wantEnded(t *testing.T, conn net.Conn) {
	t.Helper()
	if rest, err := io.ReadAll(conn); len(rest) > 0 || err != nil {
		t.Errorf("want the connection closed, got %q, %v", rest, err)
	}
}
