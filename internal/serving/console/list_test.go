package console

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/usherq/usher/internal/access/auth"
	"github.com/usherq/usher/internal/wire"
)

// The API here is a fake whose pages have one request each, or with a label none.
func TestATableReadsOnAfterShortPages(t *testing.T) {
	short := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		page := wire.RequestPage{Total: 1000, Next: r.FormValue("cursor") + "x"}
		if r.FormValue("label") == "" {
			page.Items = []wire.Request{{ID: page.Next}}
		}
		var answer any = page
		if r.URL.Path == "/whoami" {
			answer = auth.Principal{Subject: "ana"}
		}
		_ = json.NewEncoder(w).Encode(answer)
	})
	last := strings.Repeat("x", mostPageCalls)
	for target, want := range map[string]string{
		"/": `id="request-` + last, "/ui/requests": `id="request-` + last,
		"/?label=a=b": "The search goes on", "/ui/requests?label=a=b": "The search goes on",
	} {
		got := httptest.NewRecorder()
		Wrap(short, Options{}).ServeHTTP(got, httptest.NewRequest(http.MethodGet, target, nil))
		if page := got.Body.String(); !strings.Contains(page, want) || !strings.Contains(page, "?cursor="+last) {
			t.Errorf("%s lacks %q, or the link to the next page: %s", target, want, page)
		}
	}
}
