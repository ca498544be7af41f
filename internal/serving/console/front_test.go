package console

import (
	"encoding/json"
	"fmt"
	"html"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/usherq/usher/internal/access/auth"
	"github.com/usherq/usher/internal/access/keyring"
	"github.com/usherq/usher/internal/registry"
	"github.com/usherq/usher/internal/serving/api"
	"github.com/usherq/usher/internal/serving/trend"
	"github.com/usherq/usher/internal/stack/teststack"
	"github.com/usherq/usher/internal/wire"
	"github.com/usherq/usher/queue"
	"github.com/usherq/usher/templates"
)

// newLobby is a school with a trend, a registry, and two revisions of lab. Its Nomad is away.
func newLobby(t *testing.T) *school {
	t.Parallel()
	const prefix = "{test}:"
	redis := teststack.Redis(t)
	list, err := queue.New(queue.Options{Redis: redis, Prefix: prefix})
	check(t, err)
	o := api.Options{
		Queue: list, Templates: templates.NewStore(redis, prefix), Ring: keyring.New(redis, prefix),
		Trend: trend.New(redis, prefix, list), Registry: registry.NewStore(redis, prefix),
	}
	o.Auth, err = auth.New(auth.Options{Secret: schoolSecret, Ring: o.Ring, Invitations: auth.NewInvitations(redis, prefix)})
	check(t, err)
	for _, stage := range []string{"one", "two"} {
		text := fmt.Appendf(nil, "template \"lab\" {}\nstage \"secret\" %q {}", stage)
		_, err = o.Templates.Push(t.Context(), templates.Source{Name: "lab", Files: map[string][]byte{"usher.hcl": text}}, templates.PushOptions{})
		check(t, err)
	}
	rest := api.New(o)
	server := httptest.NewServer(Wrap(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/queue/capacity" {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		rest.ServeHTTP(w, r)
	}), Options{}))
	t.Cleanup(server.Close)
	s := &school{t: t, url: server.URL, options: o}
	s.teacher = s.signedIn("root", auth.Operator)
	return s
}

func (b *browser) joinList(fields string) string {
	b.t.Helper()
	return decode[wire.Request](b.t, b.call(202, "POST", "/job", "{"+fields+"}")).ID
}

// pageFromAnswers renders a page from fixed answers of the API, by path and state. Any other call gets an empty object.
func pageFromAnswers(target string, answers map[string]any) string {
	fake := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answer, known := answers[strings.TrimSpace(r.URL.Path+" "+r.FormValue("state"))]
		if r.URL.Path == "/whoami" {
			answer = auth.Anonymous()
		} else if !known {
			answer = struct{}{}
		}
		_ = json.NewEncoder(w).Encode(answer)
	})
	got := httptest.NewRecorder()
	Wrap(fake, Options{}).ServeHTTP(got, httptest.NewRequest(http.MethodGet, target, nil))
	return got.Body.String()
}

var anyTag = regexp.MustCompile(`<[^>]*>`)

// wantWords looks for each text in a page's markup, and in its words as they are read.
func wantWords(t *testing.T, page string, texts ...string) {
	t.Helper()
	words := strings.Join(strings.Fields(html.UnescapeString(anyTag.ReplaceAllString(page, " "))), " ")
	for _, text := range texts {
		if !strings.Contains(words, text) && !strings.Contains(page, text) {
			t.Errorf("the page lacks %q: %s", text, words)
		}
	}
}

func TestTheWaitAtTheFrontIsThatOfTheFirstWhoIsFreeToStart(t *testing.T) {
	root := newLobby(t).teacher
	later := `"template": "lab", "priority": 90, "not_before": "` + time.Now().Add(72*time.Hour).Format(time.RFC3339) + `"`
	first := root.joinList(later)
	root.joinList(`"template": "lab", "priority": 90, "after": ["` + first + `"]`)
	wantWords(t, root.see("/"), "Wait at the front None due", "not before its start time, in 3 days")

	due := `id="front-wait" href="/ui/requests/` + root.joinList(`"template": "lab"`) + `"`
	root.see("/", due)
	for range 2 * waitingRows {
		root.joinList(later)
	}
	root.see("/", due)
	root.see("/?owner=nobody", due)
	teststack.Eventually(t, "the wait grows", func() bool { return !strings.Contains(root.see("/", due), due+">0 s<") })
}

func TestTheCountOfThoseWaitingIsThatOfTheList(t *testing.T) {
	root := newLobby(t).teacher
	root.joinList(`"template": "lab", "each": [{}` + strings.Repeat(", {}", 999) + `]`)
	listed := count(decode[wire.WaitingList](t, root.see("/queue")).Total)
	wantWords(t, root.see("/"), `id="depth">`+listed+"<", "In line "+listed+" ", "1,000 of 1,000 members wait")
}

func TestEachCountOnTheFrontPageLeadsToTheListThatItCounts(t *testing.T) {
	page := pageFromAnswers("/?owner=ana", map[string]any{
		"/job starting": wire.RequestPage{Total: 1, Items: []wire.Request{{ID: "a"}}},
		"/job pending":  wire.RequestPage{Total: 2, Items: []wire.Request{{ID: "b"}, {ID: "c"}}},
		"/job claimed":  wire.RequestPage{Total: 900, Approximate: true, Items: make([]wire.Request, activeRows), Next: "more"},
	})
	wantWords(t, page, "Starting or running 1 ", "Pending 2 ", "Claimed up to 900 ", "The newest 8 are shown",
		"/ui/requests?owner=ana&amp;state=starting", "/ui/requests?owner=ana&amp;state=pending", "/ui/requests?owner=ana&amp;state=claimed")
}

func TestFiltersAndSearchTakeWhatPeopleType(t *testing.T) {
	s := newLobby(t)
	ana, bo := s.signedIn("ana"), s.signedIn("bo")
	old := ana.joinList(`"template": "lab:1", "name": "pr-7", "labels": {"course": "bio 1"}`)
	other := bo.joinList(`"template": "lab", "name": "pr-8"`)
	for _, target := range []string{
		"/?template=lab:1", "/?template=+lab+:+1+", "/?owner=+ana+", "/?label=+course+%3D+bio+1+",
		"/ui/requests?template=lab:1+&owner=+", "/ui/requests?owner=ana%09&state=waiting", "/ui/requests?q=+pr-7+",
	} {
		if page := s.teacher.see(target, `id="request-`+old); strings.Contains(page, `id="request-`+other) {
			t.Errorf("%s lists what does not match", target)
		}
	}
	for _, path := range []string{"/", "/ui/requests"} {
		wantWords(t, s.teacher.see(path+"?template=lab:stable"), `value="lab:stable"`, "a revision such as lab:7")
		wantWords(t, ana.see(path+"?owner=bo"), "may not act for this owner", "Clear")
	}

	ana.see("/ui/requests?q=+"+old, `id="facts"`)
	for _, text := range []string{old, "pr-7", old + "/events", "..", strings.Repeat("x", 300)} {
		wantWords(t, bo.see("/ui/requests?q="+url.QueryEscape(text)), "No request has that name or ID")
	}
}

func TestASearchFindsANameBeyondWhatAListCanScan(t *testing.T) {
	page := pageFromAnswers("/ui/requests?q=old", map[string]any{
		"/job":     wire.RequestPage{Total: 1_000_000, Approximate: true, Next: "more"},
		"/job/old": wire.Request{ID: "a", Name: "old"},
	})
	wantWords(t, page, `href="/ui/requests/a"`)
}
