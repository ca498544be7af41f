//go:build bench

package e2e

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"github.com/usherq/usher/internal/stack/devstack"
	"github.com/usherq/usher/internal/stack/teststack"
	"github.com/usherq/usher/queue"
	"github.com/usherq/usher/templates"
)

// connections is how many clients call at once in a burst.
const connections = 64

func must(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

// atMost and atLeast report a figure beside its target. A miss fails nothing:
// the machine may be to blame.
func atMost(b *testing.B, measure string, got, target float64, detail string, args ...any) {
	report(b, measure, got, "at most", target, got <= target, fmt.Sprintf(detail, args...))
}

func atLeast(b *testing.B, measure string, got, target float64, detail string, args ...any) {
	report(b, measure, got, "at least", target, got >= target, fmt.Sprintf(detail, args...))
}

func report(b *testing.B, measure string, got float64, bound string, target float64, met bool, detail string) {
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(got, measure)
	fmt.Printf("    %-28s %9.4g  %s %g: %s; %s\n", measure, got, bound, target, map[bool]string{true: "met", false: "MISSED"}[met], detail)
}

// samples is the times that one thing took.
type samples []time.Duration

func (s *samples) time(do func()) {
	began := time.Now()
	do()
	*s = append(*s, time.Since(began))
}

func (s samples) quantile(q float64) time.Duration {
	return slices.Sorted(slices.Values(s))[int(q*float64(len(s)-1)+0.5)]
}

func (s samples) median() time.Duration { return s.quantile(0.5) }
func (s samples) over(baseline samples) float64 {
	return float64(s.median()) / float64(baseline.median())
}

func (s samples) String() string {
	return fmt.Sprintf("%s (quartiles %s, %s)", brief(s.median()), brief(s.quantile(0.25)), brief(s.quantile(0.75)))
}

func brief(d time.Duration) time.Duration {
	unit := time.Nanosecond
	for d/unit >= 1000 {
		unit *= 10
	}
	return d.Round(unit)
}

// burst makes n calls from all connections at once, and returns how long they took.
func burst(b *testing.B, n int, connect func() func(i int) error) time.Duration {
	b.Helper()
	callers := make([]func(int) error, connections)
	for i := range callers {
		callers[i] = connect()
	}
	var next atomic.Int64
	var group errgroup.Group
	began := time.Now()
	for _, caller := range callers {
		group.Go(func() error {
			for i := int(next.Add(1)); i <= n; i = int(next.Add(1)) {
				if err := caller(i); err != nil {
					return err
				}
			}
			return nil
		})
	}
	must(b, group.Wait())
	return time.Since(began)
}

// connection is one kept connection. It shares the cores with what it measures, so it
// does less than an http.Client.
type connection struct {
	conn    net.Conn
	answers *bufio.Reader
	host    string
}

func dial(b *testing.B, addr, host string) *connection {
	b.Helper()
	conn, err := new(net.Dialer).DialContext(b.Context(), "tcp", addr)
	must(b, err)
	b.Cleanup(func() { _ = conn.Close() })
	return &connection{conn, bufio.NewReader(conn), host}
}

// call fails unless the answer is a success whose body holds want.
func (w *connection) call(method, path, body, want string) error {
	if _, err := fmt.Fprintf(w.conn, "%s %s HTTP/1.1\r\nHost: %s\r\nContent-Length: %d\r\n\r\n%s", method, path, w.host, len(body), body); err != nil {
		return err
	}
	answer, err := http.ReadResponse(w.answers, nil)
	if err != nil {
		return err
	}
	defer answer.Body.Close()
	text, err := io.ReadAll(answer.Body)
	if err == nil && (answer.StatusCode >= 300 || !strings.Contains(string(text), want)) {
		err = fmt.Errorf("%s %s answered %s: %.500s", method, path, answer.Status, text)
	}
	return err
}

func (u *installation) dial(b *testing.B) *connection {
	return dial(b, u.Replicas[0].Addr, u.Replicas[0].Addr)
}

// backDoor reaches an installation's Redis without going through a replica.
type backDoor struct {
	*queue.Queue
	redis *redis.Client
	store *templates.Store
}

// startOnAOF runs an installation on a Redis of its own that logs every write,
// and syncs that log each second.
func startOnAOF(b *testing.B) (*installation, backDoor) { return startOnAOFWith(b, usherOptions{}) }

func startOnAOFWith(b *testing.B, options usherOptions) (*installation, backDoor) {
	b.Helper()
	server := teststack.RedisServer(b, devstack.RedisOptions{Config: []string{
		"appendonly yes", "appendfsync everysec", "auto-aof-rewrite-percentage 0",
	}})
	options.Redis = "redis://" + server.Addr
	u := startUsher(b, options)
	client := redis.NewClient(&redis.Options{Addr: server.Addr, PoolSize: connections})
	b.Cleanup(func() { _ = client.Close() })
	prefix := "{" + u.Name + "}:"
	q, err := queue.New(queue.Options{Redis: client, Prefix: prefix})
	must(b, err)
	return u, backDoor{q, client, templates.NewStore(client, prefix)}
}

// submitter returns a caller of the script that POST /job ends in, with all that
// comes before it done once.
func (d backDoor) submitter(b *testing.B, name, wantState string, owners int) func() func(int) error {
	b.Helper()
	template, err := d.store.Resolve(b.Context(), name)
	must(b, err)
	inputs, err := template.Bind(nil)
	must(b, err)
	spec := queue.Spec{Template: name, Revision: template.Revision, Pins: template.Pins, Inputs: string(inputs), Shape: template.Shape(inputs, "")}
	submit := func(i int) error {
		r, _, err := d.Submit(context.Background(), queue.Submission{Spec: spec, Owner: fmt.Sprint("owner-", i%owners)})
		if err == nil && r.State != wantState {
			err = fmt.Errorf("the request is %s, not %s", r.State, wantState)
		}
		return err
	}
	return func() func(int) error { return submit }
}

// poster is submitter through the API.
func (u *installation) poster(b *testing.B, name, wantState string, owners int) func() func(int) error {
	return func() func(int) error {
		w := u.dial(b)
		return func(i int) error {
			return w.call(http.MethodPost, "/job", fmt.Sprintf(`{"template":%q,"owner":"owner-%d"}`, name, i%owners), `"state":"`+wantState+`"`)
		}
	}
}

// awaitWarm waits until the pools hold this many ready members.
func (d backDoor) awaitWarm(b *testing.B, n int) {
	b.Helper()
	teststack.Eventually(b, "the pool is full", func() bool {
		snapshot, err := d.Snapshot(b.Context(), queue.Range{})
		return err == nil && snapshot.Warm >= n
	})
}

func (d backDoor) set(b *testing.B, name, subject, value string) {
	b.Helper()
	must(b, d.Set(b.Context(), name, subject, value))
}
