package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

// The server here is scripted, because a real one needs megabytes for each short page.
func TestAListReadsOnAfterShortAndEmptyPages(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, map[string]string{
			"3":  `{"total":9,"items":[{"id":"first"}],"next":"a"}`,
			"a2": `{"total":9,"items":[],"next":"b"}`,
			"b2": `{"total":9,"items":[{"id":"second"},{"id":"third"}],"next":"c"}`,
		}[r.FormValue("cursor")+r.FormValue("limit")])
	}))
	defer server.Close()
	for _, command := range []string{"queue", "queue --state claimed"} {
		out, notes, status := usher(t, append(strings.Fields(command), "--limit", "3", "--addr", server.URL)...)
		if status != 0 || !strings.Contains(out, "first") || !strings.Contains(out, "third") || !strings.Contains(notes, "3 of 9. For the next page: --cursor=c") {
			t.Errorf("usher %s: status %d\n%s%s", command, status, out, notes)
		}
	}
}
