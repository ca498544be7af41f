package e2e

import (
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/usherq/usher/internal/stack/teststack"
)

// startWithGuestbook starts an installation that has the guestbook example, and the gateway for its route.
func startWithGuestbook(t *testing.T) *installation {
	t.Helper()
	u := startUsher(t, usherOptions{Flags: []string{"--gateway-listen", teststack.Ports(t).Addr(0)}})
	u.MustCLI("template", "push", "../templates/examples/guestbook")
	return u
}

// callRoute is call for a route's URL, NAME.localhost:PORT, which browsers and curl resolve and Go may not.
func callRoute(t *testing.T, method, route string, body any, headers ...string) response {
	t.Helper()
	host := pick(t, route, `^http://(\w+\.localhost:\d+)$`)
	_, port, _ := strings.Cut(host, ":")
	return call(t, method, "http://127.0.0.1:"+port, body, append(headers, "Host", host)...)
}

func fetchRoute(t *testing.T, route string) string {
	t.Helper()
	return callRoute(t, http.MethodGet, route, nil).OK().Body
}

func signGuestbook(t *testing.T, page, entry string) {
	t.Helper()
	form := url.Values{"entry": {entry}}.Encode()
	callRoute(t, http.MethodPost, page, form, "Content-Type", "application/x-www-form-urlencoded").Want(http.StatusSeeOther)
}

// awaitGuestbook waits for a page with this title, which must have the entry.
func awaitGuestbook(t *testing.T, page, title, entry string) {
	t.Helper()
	teststack.Eventually(t, page+" has the title "+title, func() bool { return strings.Contains(callRoute(t, http.MethodGet, page, nil).Body, title) })
	wantMention(t, fetchRoute(t, page), entry)
}

// Not parallel: forty tasks starting at once would starve the other tests.
func TestTwentyGuestbooksStartSideBySideEachWithItsOwnRedis(t *testing.T) {
	u := startWithGuestbook(t)
	var books []request
	u.Call(http.MethodPost, "/queue/pause", nil).OK()
	for range 20 {
		books = append(books, u.Submit("guestbook", nil))
	}
	u.Call(http.MethodPost, "/queue/resume", nil).OK()
	for i, book := range books {
		books[i] = u.Await(book.ID, "claimed")
		signGuestbook(t, books[i].Output("url"), "signed by "+book.ID)
	}

	var lastStart, firstClaim string
	for _, book := range books {
		page := fetchRoute(t, book.Output("url"))
		if strings.Count(page, "signed by") != 1 || !strings.Contains(page, "signed by "+book.ID) {
			t.Errorf("guestbook %s should hold its own entry and no other:\n%s", book.ID, page)
		}
		events := u.Events(book.ID)
		start := events.Await("starting", func(e event) bool { return e.Data["state"] == "starting" })
		claim := events.Await("claimed", func(e event) bool { return e.Data["state"] == "claimed" })
		// An event's ID begins with its time.
		if lastStart = max(lastStart, start.ID); firstClaim == "" || claim.ID < firstClaim {
			firstClaim = claim.ID
		}
	}
	if lastStart > firstClaim {
		t.Errorf("one started (event %s) only after another was claimed (event %s)", lastStart, firstClaim)
	}

	for _, book := range books {
		u.Cancel(book.ID)
	}
	for _, book := range books {
		u.Await(book.ID, "released")
	}
	u.AwaitNoJobs()
}
