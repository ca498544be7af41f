package gateway

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/coder/websocket"
	"github.com/google/go-cmp/cmp"

	"github.com/usherq/usher/internal/stack/teststack"
)

func TestEveryReplicaServesARouteAndFollowsItsService(t *testing.T) {
	t.Parallel()
	client := teststack.Redis(t)
	here, there := start(t, client, Options{}), start(t, client, Options{})
	a, _ := web(t, "a")
	b, _ := web(t, "b")
	url := here.open(call("env", "http", "", a))["url"]
	if !regexp.MustCompile(`^http://[a-z2-7]{26}\.localhost:\d+$`).MatchString(url.(string)) {
		t.Errorf("the URL is %s", url)
	}
	if got := there.post(url, "hello"); got != "200 a:hello" {
		t.Errorf("the other replica answers %q", got)
	}
	if moved := here.open(call("env", "http", "", b))["url"]; moved != url {
		t.Errorf("the URL changed to %s", moved)
	}
	teststack.Eventually(t, "the other replica follows", func() bool { return there.post(url, "") == "200 b:" })
	here.destroy("env")
	teststack.Eventually(t, "the address closes", func() bool { return strings.HasPrefix(there.post(url, ""), "404") })
}

func TestCallsAreSpreadAndADeadInstanceIsPassedOver(t *testing.T) {
	t.Parallel()
	g := start(t, teststack.Redis(t), Options{})
	a, _ := web(t, "a")
	b, stopB := web(t, "b")
	url := g.open(call("env", "http", "balance", a, b))["url"]
	count := func() map[string]int {
		answers := map[string]int{}
		for range 6 {
			answers[g.post(url, "x")]++
		}
		return answers
	}
	if diff := cmp.Diff(map[string]int{"200 a:x": 3, "200 b:x": 3}, count()); diff != "" {
		t.Error(diff)
	}
	stopB()
	teststack.Eventually(t, "only a answers", func() bool { return count()["200 a:x"] == 6 })
}

func TestAPrimaryIsKeptUntilItFailsAndDoesNotComeBack(t *testing.T) {
	t.Parallel()
	g := start(t, teststack.Redis(t), Options{})
	a, _ := web(t, "a")
	b, _ := web(t, "b")
	url := g.open(call("env", "http", "primary", a, b))["url"]
	if got := g.post(url, "") + g.post(url, ""); got != "200 a:200 a:" {
		t.Errorf("got %q", got)
	}
	g.open(call("env", "http", "primary"))
	promoted := g.apply(call("env", "http", "primary", b))
	if promoted.Outputs["primary"] != b || !strings.Contains(promoted.Notice, "promoted the standby "+b) {
		t.Errorf("got %+v", promoted)
	}
	if again := g.apply(call("env", "http", "primary", a, b)); again.Notice != "" || g.post(url, "") != "200 b:" {
		t.Errorf("the old primary took over again: %+v", again)
	}
}

func TestTheServiceSeesTheOutsideNameAndNoForgedOrigin(t *testing.T) {
	t.Parallel()
	g := start(t, teststack.Redis(t), Options{Domain: "https://Apps.test"})
	address, _ := serve(t, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintln(w, r.Host, r.RequestURI, r.Header.Get("X-Forwarded-For"), r.Header.Get("X-Forwarded-Proto"))
	})
	outputs := g.open(call("env", "http", "", address))
	host := outputs["host"].(string)
	if outputs["url"] != "https://"+host || outputs["websocket_url"] != "wss://"+host || outputs["port"] != 443 {
		t.Errorf("the outputs are %v", outputs)
	}
	request := must(http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+host+"/a%2Fb?x=1;y", nil))
	request.Header.Set("X-Forwarded-For", "forged")
	got := string(must(io.ReadAll(must(g.client().Do(request)).Body)))
	if want := host + " /a%2Fb?x=1;y 127.0.0.1 https\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	for _, wrong := range []string{"apps.test", address, strings.Repeat("a", 26) + ".apps.test", host + ".other.test"} {
		if got := g.post("http://"+wrong, ""); !strings.HasPrefix(got, "404") {
			t.Errorf("%s answers %q", wrong, got)
		}
	}
}

func TestAWebsocketPassesCountsAsActivityAndEndsOnRelease(t *testing.T) {
	t.Parallel()
	client := teststack.Redis(t)
	var active sync.Map
	here := start(t, client, Options{})
	there := start(t, client, Options{Activity: func(_ context.Context, environment string) error {
		active.Store(environment, true)
		return nil
	}})
	address, _ := serve(t, func(w http.ResponseWriter, r *http.Request) {
		conn := websocket.NetConn(context.Background(), must(websocket.Accept(w, r, nil)), websocket.MessageText)
		_, _ = io.Copy(conn, conn)
		_ = conn.Close()
	})
	url := here.open(call("env", "http", "", address))["websocket_url"].(string)
	here.open(call("unused", "http", "", address))
	ctx, cancel := context.WithTimeout(t.Context(), teststack.Patience)
	defer cancel()
	socket, _, err := websocket.Dial(ctx, url, &websocket.DialOptions{HTTPClient: there.client()})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = socket.CloseNow() }()
	for range 2 { // the second report can only be for a message
		if got := say(websocket.NetConn(ctx, socket, websocket.MessageText), "hello"); got != "hello" {
			t.Fatalf("got %q", got)
		}
		teststack.Eventually(t, "activity", func() bool { _, ok := active.LoadAndDelete("env"); return ok })
	}
	if _, ok := active.Load("unused"); ok {
		t.Error("a route with no traffic was reported as active")
	}
	here.destroy("env")
	if _, _, err := socket.Read(ctx); err == nil || ctx.Err() != nil {
		t.Errorf("the socket stayed open: %v", err)
	}
}

func TestTrafficFlowsWhileRedisIsAway(t *testing.T) {
	t.Parallel()
	client := teststack.Redis(t)
	g := start(t, client, Options{})
	a, _ := web(t, "a")
	url := g.open(call("env", "http", "", a))["url"]
	_ = client.Close()
	if err := g.syncAll(t.Context()); err == nil {
		t.Fatal("Redis still answers")
	}
	if got := g.post(url, ""); got != "200 a:" {
		t.Errorf("got %q", got)
	}
}
