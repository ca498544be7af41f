package e2e

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"github.com/redis/go-redis/v9"

	"github.com/usherq/usher/internal/stack/devstack"
	"github.com/usherq/usher/internal/stack/teststack"
)

// amplifier is a template whose output is seven times its input.
const amplifier = `input "text" { type = string }
stage "secret" "key" {}
output "large" { value = join("", [input.text, input.text, input.text, input.text, input.text, input.text, input.text]) }
`

func (u *installation) AsClient(name string) *installation {
	return u.As(sharedToken(jwtSecret, jwt.MapClaims{"sub": name}))
}

// sendRaw writes to a new connection, and reads nothing from it.
func sendRaw(t testing.TB, addr, text string) net.Conn {
	t.Helper()
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", addr)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(teststack.Patience))
	if _, err := io.WriteString(conn, text); err != nil {
		t.Fatal(err)
	}
	return conn
}

// announcement is the head of a call whose body is yet to come.
func announcement(host, path string) string {
	return fmt.Sprintf("POST %s HTTP/1.1\r\nHost: %s\r\nContent-Length: 100\r\n\r\n", path, host)
}

func TestACallersLimitCoversTheAPITheConsoleAndManticore(t *testing.T) {
	t.Parallel()
	u := startGuarded(t, usherOptions{Flags: []string{"--caller-calls", "1", "--manticore-template", "key"}})
	u.Push("key", keyOnly)
	ana := u.As(sharedToken(jwtSecret, jwt.MapClaims{"sub": "ana", "user_id": "ana"}))
	ana.Call(http.MethodGet, "/", nil).Want(http.StatusOK) // A page is one call, however many it makes of the API.

	var stream *http.Response
	teststack.Eventually(t, "a stream opens", func() bool {
		var err error
		stream, err = open(t.Context(), http.MethodGet, u.URL()+"/events", nil, ana.authorize(nil)...)
		return err == nil && stream.StatusCode == http.StatusOK
	})
	for path, advice := range map[string]string{"/job": "--caller-calls", "/": "close some tabs", "/api/v2/job": "--caller-calls"} {
		wantMention(t, ana.Call(http.MethodGet, path, nil).Want(http.StatusTooManyRequests).Body, advice)
	}
	u.AsClient("bo").Call(http.MethodGet, "/job", nil).OK()

	_ = stream.Body.Close()
	teststack.Eventually(t, "the caller is let in again", func() bool {
		return ana.Call(http.MethodGet, "/job", nil).Status == http.StatusOK
	})
}

func TestABodyThatNeverComesEndsItsConnectionOnEveryRoute(t *testing.T) {
	t.Parallel()
	u := startGuarded(t, usherOptions{Flags: []string{"--stall-timeout", "2s"}})
	addr := u.Replicas[0].Addr
	signed := addr + "\r\nAuthorization: Bearer " + operatorToken()
	for status, conn := range map[string]net.Conn{
		"401": sendRaw(t, addr, announcement(addr, "/job")),
		"404": sendRaw(t, addr, announcement(addr, "/nowhere")),
		"408": sendRaw(t, addr, announcement(signed, "/job")),
		"400": sendRaw(t, addr, announcement(signed, "/ui/builder")),
	} {
		if got, err := io.ReadAll(conn); err != nil || !strings.HasPrefix(string(got), "HTTP/1.1 "+status) {
			t.Errorf("got %.200q and %v, want %s and the end", got, err, status)
		}
	}
}

func TestOutputsOverTheLimitFailTheirRequest(t *testing.T) {
	t.Parallel()
	u := startUsher(t, usherOptions{})
	pushStages(u, "amplifier", amplifier)
	u.Await(u.Submit("amplifier", object{"text": "small"}).ID, "claimed")
	r := u.Await(u.Submit("amplifier", object{"text": strings.Repeat("x", 200_000)}).ID, "failed")
	wantMention(t, r.Failure.Detail, "outputs", "--output-bytes")
}

func TestAnOperatorIsWarnedBeforeRedisFillsAndCanActOnceItHas(t *testing.T) {
	t.Parallel()
	server := teststack.RedisServer(t, devstack.RedisOptions{})
	store := redis.NewClient(&redis.Options{Addr: server.Addr})
	t.Cleanup(func() { _ = store.Close() })
	u := startGuarded(t, usherOptions{Redis: "redis://" + server.Addr, Flags: []string{"--rate-limit", "1000/m"}})
	u.Push("key", keyOnly)
	u.PushJob("huge", taskJob{MemoryMB: 1 << 24})
	ana, operator := u.AsClient("ana"), u.AsHolder("root", "--role", "operator")
	first, second := ana.Await(ana.Submit("key", nil).ID, "claimed"), ana.Await(ana.Submit("key", nil).ID, "claimed")
	waiting := ana.Submit("huge", nil)

	store.SetRange(t.Context(), "ballast", 50<<20, "x")
	used, _ := strconv.Atoi(store.InfoMap(t.Context(), "memory").Item("Memory", "used_memory"))
	awaitWarning := func(percent int, text string) {
		t.Helper()
		store.ConfigSet(t.Context(), "maxmemory", strconv.Itoa(used*100/percent))
		teststack.Eventually(t, "/readyz and the log say "+text, func() bool {
			ready := u.Call(http.MethodGet, "/readyz", nil).Want(http.StatusOK).Body
			return strings.Contains(ready, `"degraded"`) && strings.Contains(ready, text) && strings.Contains(u.Replicas[0].Log(), text)
		})
	}
	awaitWarning(88, "Redis is nearly out of memory")
	wantMention(t, fetch(t, u.URL()+"/metrics"), "usher_redis_memory_used_bytes", "usher_redis_memory_limit_bytes")
	wantMention(t, u.Call(http.MethodGet, "/doctor", nil).OK().Body, "when it is full, Redis refuses writes")

	awaitWarning(150, "Redis is out of memory")
	wantMention(t, u.Call(http.MethodGet, "/doctor", nil).OK().Body, "Redis is full")
	for _, caller := range []*installation{ana, operator} {
		refusal := caller.Call(http.MethodPost, "/job", object{"template": "key"}).Want(http.StatusServiceUnavailable)
		wantMention(t, refusal.Body, "Redis is out of memory")
	}
	operator.Call(http.MethodPost, "/session", nil).OK()
	operator.Call(http.MethodGet, "/", nil).OK()
	operator.Call(http.MethodGet, "/audit", nil).OK()
	operator.Call(http.MethodPost, "/queue/cancel", object{"owner": "ana"}).OK()
	operator.Await(waiting.ID, "released")
	operator.Release(first.ID)
	ana.Release(second.ID)
	operator.Call(http.MethodPost, "/tokens/rotate", object{}).OK()
	operator.Call(http.MethodPost, "/queue/pause", nil).OK()
	operator.Call(http.MethodPut, "/queue/settings/keep_ended", object{"value": "1m"}).OK()
	operator.Call(http.MethodPost, "/queue/resume", nil).OK()

	store.Del(t.Context(), "ballast")
	teststack.Eventually(t, "/readyz is ok", func() bool { return strings.Contains(fetch(t, u.URL()+"/readyz"), `"status":"ok"`) })
	wantMention(t, u.Call(http.MethodGet, "/audit", nil).OK().Body, "pause-queue", "cancel-requests")
}
