package gateway

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/usherq/usher/internal/kinds"
	"github.com/usherq/usher/internal/stack/teststack"
	"github.com/usherq/usher/queue"
)

// startCounting returns a gateway that does nothing by itself, and what reports whether its routes were used.
func startCounting(t *testing.T, client redis.UniversalClient, options Options) (replica, func() bool) {
	var active atomic.Bool
	options.Activity = func(context.Context, string) error { active.Store(true); return nil }
	g := deaf(t, client, options)
	go acceptClients(t.Context(), g.listener, g.serveHTTP)
	return g, func() bool {
		_ = g.tend(t.Context())
		return active.Swap(false)
	}
}

func TestARouteCountsWhatItsTemplateSays(t *testing.T) {
	t.Parallel()
	client := teststack.Redis(t)
	const ignore = `"ignore": ["GET /api/*", "/healthz"]`
	for _, c := range []struct {
		rules, call       string
		counts, whileOpen bool
	}{
		{ignore, "GET /page", true, true},
		{ignore, "GET /api/kernels?1700000000", false, false},
		{ignore, "PUT /api/contents/a", true, true},
		{ignore, "POST /healthz?a", false, false},
		{ignore, "GET /healthz/deep", true, true},
		{ignore, "SOCKET /api/events", false, false},
		{ignore, "SOCKET /terminal", true, true},
		{`"count": "calls"`, "GET /page", true, false},
		{`"count": "calls"`, "SOCKET /terminal", false, false},
		{`"count": "calls", ` + ignore, "GET /api/kernels", false, false},
		{`"count": "none"`, "GET /page", false, false},
	} {
		t.Run(c.rules+c.call, func(t *testing.T) {
			t.Parallel()
			g, used := startCounting(t, client, Options{})
			s := g.sceneThrough(t, nil)
			g.open(with(call(t.Name(), "http", "", s.listener.Addr().String()), `{"activity": {`+c.rules+`}}`))
			path, isSocket := strings.CutPrefix(c.call, "SOCKET")
			if isSocket {
				s.play(up(ask("GET"+path, "Upgrade: websocket")), down(answer("101 Switching Protocols")))
			} else {
				s.play(up(ask(c.call)))
			}
			if got := used(); got != c.counts {
				t.Errorf("the call counts: %t", got)
			}
			if isSocket {
				s.play(up("ping"), down("pong"))
			}
			if got := used(); got != c.whileOpen {
				t.Errorf("it counts while it is open: %t", got)
			}
		})
	}
}

func TestOnlyAnIgnoredCallIsMarked(t *testing.T) {
	t.Parallel()
	g, _ := startCounting(t, teststack.Redis(t), Options{})
	app, _ := serve(t, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.RequestURI) })
	url := g.open(with(call("env", "http", "", app), `{"activity": {"ignore": ["/api/*"], "mark": "quiet=1"}}`))["url"].(string)
	for path, want := range map[string]string{"/api/a": "/api/a?quiet=1", "/api/a?17": "/api/a?17&quiet=1", "/lab?a": "/lab?a"} {
		if got := g.get(url + path).text; got != "200 "+want {
			t.Errorf("%s arrives as %s", path, got)
		}
	}
}

func TestAnApplicationIsAskedAndItsTrafficCountsOnlyWhileItGivesNoAnswer(t *testing.T) {
	t.Parallel()
	requests := newRequest()
	requests.set(func(r *queue.Request) { r.IdleAt = time.Now() })
	g, used := startCounting(t, teststack.Redis(t), Options{Requests: requests})
	var asked, last atomic.Int64
	last.Store(time.Now().Add(-time.Hour).Unix())
	app, _ := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/api/status" && r.Header.Get("Authorization") == "token right" {
			fmt.Fprintf(w, `{"last_activity": %d}`, last.Load())
			asked.Add(1)
		} else if r.URL.Path != "/" {
			w.WriteHeader(http.StatusForbidden)
		}
	})
	open := func(token string) string {
		rules := `{"activity": {"ask": "/api/status", "headers": {"Authorization": "token ` + token + `"}}}`
		return g.open(with(call("env", "http", "", app), rules))["url"].(string)
	}
	trafficCounts := func(url string) bool {
		requests.set(func(r *queue.Request) { r.IdleAt = time.Now() })
		g.get(url).want(t, 200)
		return used()
	}
	url := open("right")
	teststack.Eventually(t, "only the application's word counts", func() bool { return !trafficCounts(url) })
	before := asked.Load()
	teststack.Eventually(t, "it is asked again", func() bool {
		if trafficCounts(url) {
			t.Fatal("the same time counted twice")
		}
		return asked.Load() > before
	})
	last.Add(1) // It is still long ago by this clock.
	teststack.Eventually(t, "a later time is use", used)
	open("wrong")
	teststack.Eventually(t, "the gateway is refused", g.only().unanswered.Load)
	if !trafficCounts(url) {
		t.Error("nothing counts while the application refuses")
	}
	g.putToSleep("env", requests)
	if r := g.only(); r.stopAsking != nil {
		t.Error("an application that is asleep is asked")
	}
}

func TestTheTimeOfLastUseIsFoundInWhatApplicationsSay(t *testing.T) {
	at := time.Date(2026, 12, 31, 3, 30, 0, 0, time.UTC)
	for _, c := range []struct {
		answer, field string
		want          time.Time
		found         bool
	}{
		{`{"connections": 0, "kernels": 0, "last_activity": "2026-12-31T03:30:00.000000Z", "started": "2026-12-31T03:00:00.000000Z"}`, defaultField, at, true},
		{`[{"last_activity": "2026-12-31T04:30:00+01:00"}, {"last_activity": "2026-01-01T00:00:00Z"}]`, defaultField, at, true},
		{`[]`, defaultField, time.Time{}, true},
		{fmt.Sprintf(`{"a": {"b": %d}}`, at.Unix()), "a.b", at, true},
		{fmt.Sprintf(`{"lastHeartbeat": %d}`, at.UnixMilli()), "lastHeartbeat", at, true},
		{`{"last_activity": "yesterday"}`, defaultField, time.Time{}, false},
		{`{"last_activity": null}`, defaultField, time.Time{}, false},
		{`{"other": 1}`, defaultField, time.Time{}, false},
	} {
		var document any
		_ = json.Unmarshal([]byte(c.answer), &document)
		if got, found := timeIn(document, c.field); found != c.found || !got.Equal(c.want) {
			t.Errorf("%s: got %s, %t", c.answer, got, found)
		}
	}
}

func TestAnApplicationIsAskedSeldomAndAlwaysBeforeItsTimeIsUp(t *testing.T) {
	asks, left := 0, time.Hour
	for ; left > 2*soonestAsk; left -= pauseBeforeAsking(left) {
		asks++
	}
	if asks > 75 || left <= 0 {
		t.Errorf("%d asks in an idle hour, the last %s before its end", asks, left)
	}
}

func TestABadActivityBlockIsRefusedByItsField(t *testing.T) {
	schema := must(kinds.CompileSchema(must(kind{}.Describe(t.Context())).Schema))
	for rules, want := range map[string]string{
		`"count": "call"`: "activity.count", `"ignore": ["api"]`: "activity.ignore", `"ignore": ["/a/*/b"]`: "activity.ignore",
		`"ask": "http://elsewhere.test/"`: "activity.ask", `"field": "a"`: "ask", `"mark": "a b", "ignore": []`: "activity.mark", `"path": "/"`: "path",
	} {
		if faults := schema.Check([]byte(`{"to": {}, "activity": {` + rules + `}}`)); !strings.Contains(fmt.Sprint(faults), want) {
			t.Errorf("%s: got %v", rules, faults)
		}
	}
}

func TestTheManualsRulesIgnoreAllThatAnUntouchedJupyterLabSends(t *testing.T) {
	var rules activity
	list := regexp.MustCompile(`ignore += (\[.*?\])`).FindSubmatch(must(os.ReadFile("../../../docs/reference/gateway.md")))[1]
	if err := json.Unmarshal(list, &rules.Ignore); err != nil {
		t.Fatal(err)
	}
	// From the log of JupyterLab 4.6.4, with a notebook open in Chromium.
	for line, untouched := range map[string]bool{
		"GET /api/terminals?1798689818772":                 true,
		"GET /lab/api/workspaces?1798689818773":            true,
		"GET /api/contents?content=1&hash=0&1798689822959": true,
		"PUT /lab/api/workspaces/default?1798689823475":    true,
		"GET /api/sessions?1798689823962":                  true,
		"GET /api/kernels?1798689823969":                   true,
		"PUT /api/contents/n.ipynb":                        false,
		"GET /lab/tree/n.ipynb":                            false,
	} {
		if got := rules.ignores(&request{head: head{first: line + " HTTP/1.1"}, method: firstWord(line)}); got != untouched {
			t.Errorf("%s is ignored: %t", line, got)
		}
	}
}
