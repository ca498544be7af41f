package guestbook_test

import (
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/usherq/usher/internal/stack/guestbook"
	"github.com/usherq/usher/internal/stack/teststack"
)

func get(book http.Handler, path string) *httptest.ResponseRecorder {
	answer := httptest.NewRecorder()
	book.ServeHTTP(answer, httptest.NewRequest(http.MethodGet, path, nil))
	return answer
}

func sign(book http.Handler, entry string) int {
	answer := httptest.NewRecorder()
	form := httptest.NewRequest(http.MethodPost, "/", strings.NewReader(url.Values{"entry": {entry}}.Encode()))
	form.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	book.ServeHTTP(answer, form)
	return answer.Code
}

func TestAnEntryIsReadBackAsText(t *testing.T) {
	book := guestbook.Handler(teststack.Redis(t), "Guestbook")
	if status := sign(book, "<b>hello</b>"); status != http.StatusSeeOther {
		t.Fatalf("signing answered %d", status)
	}
	if page := get(book, "/").Body.String(); !strings.Contains(page, "<li>&lt;b&gt;hello&lt;/b&gt;</li>") {
		t.Errorf("the entry is not on the page as text:\n%s", page)
	}
}

func TestEmptyAndOverlongEntriesAreRefused(t *testing.T) {
	book := guestbook.Handler(teststack.Redis(t), "Guestbook")
	for _, entry := range []string{" ", strings.Repeat("é", 501)} {
		if status := sign(book, entry); status != http.StatusBadRequest {
			t.Errorf("an entry of %d bytes answered %d", len(entry), status)
		}
	}
}

func TestHealthFollowsRedis(t *testing.T) {
	store := teststack.Redis(t)
	book := guestbook.Handler(store, "Guestbook")
	before := get(book, "/health").Code
	_ = store.Close()
	if after := get(book, "/health").Code; before != http.StatusOK || after != http.StatusServiceUnavailable {
		t.Errorf("health was %d with Redis and %d without", before, after)
	}
}
