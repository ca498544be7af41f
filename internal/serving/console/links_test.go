package console

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/usherq/usher/internal/access/auth"
	"github.com/usherq/usher/internal/wire"
	"github.com/usherq/usher/queue"
	"github.com/usherq/usher/templates"
)

func TestTheRoomLeadsOnOnlyToTheVisitorsOwnSensitiveLink(t *testing.T) {
	const room, plain, sensitive = "/ui/room/a", "http://plain.test", "http://sensitive.test"
	for _, test := range []struct{ visitor, output, want string }{
		{"ana", "sensitive", sensitive},
		{"ana", "plain", room},
		{"root", "sensitive", room},
		{"root", "plain", room},
	} {
		fake := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			outputs := map[string]any{"plain": plain, "sensitive": templates.Mask}
			if r.URL.Query().Has("reveal") {
				outputs["sensitive"] = sensitive
			}
			_ = json.NewEncoder(w).Encode(map[string]any{
				"/whoami": auth.Principal{Subject: test.visitor},
				"/job/a":  wire.Request{ID: "a", Owner: "ana", State: queue.Claimed, Outputs: outputs},
			}[r.URL.Path])
		})
		got := httptest.NewRecorder()
		Wrap(fake, Options{}).ServeHTTP(got, httptest.NewRequest(http.MethodGet, room+"?open="+test.output, nil))
		if to := got.Header().Get("Location"); to != test.want {
			t.Errorf("the %s link leads %s to %q, want %q", test.output, test.visitor, to, test.want)
		}
	}
}
