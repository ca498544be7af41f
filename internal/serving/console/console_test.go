package console

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/usherq/usher/internal/access/auth"
	"github.com/usherq/usher/internal/serving/api"
	"github.com/usherq/usher/internal/serving/trend"
	"github.com/usherq/usher/internal/wire"
)

// The API here is a fake that stands in only for the length of the list.
func TestTheFrontPageAsksForOnePageOfALongList(t *testing.T) {
	rows := 0
	long := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var answer any = struct{}{}
		switch r.URL.Path {
		case "/whoami":
			answer = auth.Anonymous()
		case "/queue", "/job":
			limit, _ := strconv.Atoi(r.FormValue("limit"))
			rows += limit
			answer = wire.RequestPage{Total: 100_000, Items: make([]wire.Request, limit), Next: "more"}
		case "/queue/trend":
			answer = api.Trend{Items: []trend.Sample{{Time: time.Now().Add(-time.Minute), Depth: 9}}, Now: trend.Sample{Time: time.Now()}}
		}
		_ = json.NewEncoder(w).Encode(answer)
	})
	got := httptest.NewRecorder()
	Wrap(long, Options{}).ServeHTTP(got, httptest.NewRequest(http.MethodGet, "/?owner=ana", nil))
	for _, want := range []string{"100,000", "?cursor=more&amp;owner=ana", `<polyline points="0.0,0.0 240.0,40.0"`} {
		if !strings.Contains(got.Body.String(), want) {
			t.Errorf("the page lacks %q: %.2000s", want, got.Body)
		}
	}
	if rows == 0 || rows > 50 {
		t.Errorf("it asked for %d rows", rows)
	}
}

func TestNoRouteOfTheAPIIsHiddenByTheConsole(t *testing.T) {
	for _, route := range api.New(api.Options{}).Routes() {
		if first, _, _ := strings.Cut(route.Path[1:], "/"); first == "" || first == "ui" {
			t.Errorf("%s %s is a path of the console", route.Method, route.Path)
		}
	}
}

func TestSignInLeadsOnlyToTheConsolesOwnPages(t *testing.T) {
	for next, want := range map[string]string{
		"/ui/room/1?reveal=true": "/ui/room/1?reveal=true", "/?owner=ana": "/?owner=ana",
		"": "/", "//elsewhere.test": "/", "https://elsewhere.test/ui/": "/", `/ui/\elsewhere.test`: "/", "/ui/..//elsewhere.test": "/",
	} {
		if got := ownPath(next); got != want {
			t.Errorf("%q leads to %q, want %q", next, got, want)
		}
	}
}

func TestAGraphWithACycleIsStillDrawn(t *testing.T) {
	g := layOut([]node{{ID: "a", Parents: []string{"b", "gone"}}, {ID: "b", Parents: []string{"a"}}})
	if a, b := g.Nodes[0], g.Nodes[1]; len(g.Edges) != 2 || a.X == b.X && a.Y == b.Y {
		t.Errorf("got %+v", g)
	}
}
