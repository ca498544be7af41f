package console

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/internal/access/auth"
	"github.com/usherq/usher/internal/wire"
	"github.com/usherq/usher/queue"
)

// The API here is a fake that stands in only for states that take a lost node or store to reach.
func TestPagesSayWhatHasGoneWrong(t *testing.T) {
	now := time.Now()
	nightly := wire.Schedule{Name: "nightly", Owner: "ana", TimeZone: "UTC", LastError: &wire.ScheduleError{For: now, Detail: "lab:2 is retracted"}}
	answers := map[string]any{
		"/whoami":      auth.Anonymous(),
		"/job/r":       wire.Request{ID: "r", State: queue.Completed},
		"/job/r/files": wire.Files{Missing: map[string]string{"train": "the store was full"}},
		"/job": wire.RequestPage{Items: []wire.Request{{
			ID: "r", State: queue.Asleep, Failure: &failure.Failure{Detail: "it had no room"},
			ExpiresAt: now.Add(72 * time.Hour), SleepEndsAt: now.Add(30 * 24 * time.Hour),
		}}},
		"/volumes": wire.VolumePage{Next: "more", Items: []wire.Volume{
			{Name: "lost", State: wire.VolumeUnavailable, Reason: "the node is down", Requests: []string{"r"}},
			{Name: "spare", State: wire.VolumeUnavailable},
		}},
		"/schedules":           wire.SchedulePage{Items: []wire.Schedule{nightly}},
		"/schedules/nightly":   nightly,
		"/teams":               wire.List[wire.TeamStatus]{Items: []wire.TeamStatus{{Name: "vision", Warnings: []string{"its pool has no node"}}}},
		"/pools":               wire.Pools{Windows: []wire.Window{{ID: "w", From: now.Add(-time.Hour), Until: now.Add(time.Hour)}}},
		"/rollouts/x":          wire.Rollout{ID: "x", Template: "lab:2", State: "stopped", Undo: true, Reason: "a change failed", Counts: map[string]int{"not_reverted": 1}},
		"/rollouts/x/requests": wire.RolloutRequestPage{Items: []wire.RolloutRequest{{Request: "r", State: "not_reverted", Detail: "lab:1 is retracted"}}},
	}
	console := Wrap(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_ = json.NewEncoder(w).Encode(answers[r.URL.Path])
	}), Options{})
	for path, wanted := range map[string][]string{
		"/ui/requests/r/files": {"stage train cannot be had: the store was full"},
		"/ui/sleeping": {
			"it had no room", "in 3 days", "the node is down", `href="?volumes=more"`,
			`"DELETE /volumes/lost?if_state=unavailable&force=true"`, "r will go on with an empty one", `"DELETE /volumes/spare?if_state=unavailable"`,
		},
		"/ui/schedules":         {"a time was lost"},
		"/ui/schedules/nightly": {"lab:2 is retracted"},
		"/ui/teams":             {"Its pool has no node"},
		"/ui/pools":             {"open now"},
		"/ui/rollouts/x":        {"A change failed", "1 not reverted", "lab:1 is retracted", "Resume undoing the rollout to lab:2?"},
	} {
		got := httptest.NewRecorder()
		console.ServeHTTP(got, httptest.NewRequest(http.MethodGet, path, nil))
		for _, want := range wanted {
			if !strings.Contains(got.Body.String(), want) {
				t.Errorf("%s lacks %q: %s", path, want, got.Body)
			}
		}
	}
}
