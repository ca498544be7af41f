package e2e

import (
	"net/http"
	"net/url"
	"strings"
	"testing"
)

func signGuestbook(t *testing.T, page, entry string) {
	t.Helper()
	form := url.Values{"entry": {entry}}.Encode()
	call(t, http.MethodPost, page, form, "Content-Type", "application/x-www-form-urlencoded").Want(http.StatusSeeOther)
}

// Not parallel: forty tasks starting at once would starve the other tests.
func TestTwentyGuestbooksStartSideBySideEachWithItsOwnRedis(t *testing.T) {
	u := startUsher(t, usherOptions{})
	u.MustCLI("template", "push", "../templates/examples/guestbook")
	var books []request
	for range 20 {
		books = append(books, u.Submit("guestbook", nil))
	}
	for i, book := range books {
		books[i] = u.Await(book.ID, "claimed")
		signGuestbook(t, books[i].Output("url"), "signed by "+book.ID)
	}

	var lastStart, firstClaim string
	for _, book := range books {
		page := fetch(t, book.Output("url"))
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
