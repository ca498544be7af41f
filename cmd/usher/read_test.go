package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
)

// The server here is scripted, because a real one needs a hundred items for each page.
func TestListsJoinTheirPages(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, map[string]string{
			"":  `{"items":[{"template":"first"}],"next":"a"}`,
			"a": `{"items":[],"next":"b"}`,
			"b": `{"items":[{"template":"second"}],"next":""}`,
		}[r.FormValue("cursor")])
	}))
	defer server.Close()
	for _, command := range []string{"schedule", "volume", "rollout"} {
		out, notes, status := usher(t, command, "list", "--addr", server.URL)
		if status != 0 || strings.Count(out, "first") != 1 || strings.Count(out, "second") != 1 {
			t.Errorf("usher %s list: status %d\n%s%s", command, status, out, notes)
		}
	}
}

func TestARolloutAsksForItsPlansAgainAfterAnOutage(t *testing.T) {
	var calls atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if calls.Add(1) == 1 {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		fmt.Fprint(w, `{"pins":"lab:2","items":[]}`)
	}))
	defer server.Close()
	out, notes, status := usher(t, "rollout", "lab:2", "--dry-run", "--addr", server.URL)
	if status != 0 || !strings.Contains(out, "needs moving to lab:2") {
		t.Errorf("status %d\n%s%s", status, out, notes)
	}
}
