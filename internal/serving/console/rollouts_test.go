package console

import (
	"html"
	"net/http/httptest"
	"regexp"
	"testing"

	"github.com/usherq/usher/internal/access/auth"
	rollouts "github.com/usherq/usher/internal/rollout"
	"github.com/usherq/usher/internal/serving/api"
	"github.com/usherq/usher/internal/wire"
)

// newRollout starts one that no replica runs, so that only the test moves it. It returns its path in the API.
func newRollout(t *testing.T, order string) (*browser, string) {
	s := newSchool(t)
	s.options.Rollouts = rollouts.NewStore(s.options.Queue)
	server := httptest.NewServer(Wrap(api.New(s.options), Options{}))
	t.Cleanup(server.Close)
	s.url = server.URL
	root := s.signedIn("root", auth.Operator)
	return root, "/rollouts/" + decode[wire.Rollout](t, root.call(202, "POST", "/rollouts", order)).ID
}

func TestARolloutsButtonsActOnlyOnWhatWasSeen(t *testing.T) {
	root, path := newRollout(t, `{"template": "lab"}`)
	button := func(action string) string {
		t.Helper()
		found := regexp.MustCompile(`data-call="POST (` + path + "/" + action + `[^"]*)"`).FindStringSubmatch(root.see("/ui" + path))
		if found == nil {
			t.Fatalf("the page has no button to %s", action)
		}
		return html.UnescapeString(found[1])
	}
	pause := button("pause")
	root.call(200, "POST", pause, "")
	resume, undo := button("resume"), button("undo")

	root.call(200, "POST", path+"/undo", "")
	root.call(412, "POST", pause, "")
	root.call(200, "POST", path+"/pause", "")
	root.call(412, "POST", resume, "")
	root.call(412, "POST", undo, "")
	root.see(path, `"state":"paused"`)

	root.call(200, "POST", button("resume"), "")
	root.see(path, `"state":"undoing"`)
}

func TestALimitIsWrittenForPeopleAndNotRounded(t *testing.T) {
	for limit, want := range map[string]string{"15m": "15 min", "90s": "1 min 30 s", "24h": "24 h", "170h": "7 days 2 h", "1500ms": "1.5 s"} {
		t.Run(limit, func(t *testing.T) {
			root, path := newRollout(t, `{"template": "lab", "batch_timeout": "`+limit+`"}`)
			root.see("/ui"+path, "for up to "+want+"<")
		})
	}
}
