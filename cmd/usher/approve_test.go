package main

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/usherq/usher/internal/wire"
	"github.com/usherq/usher/queue"
)

// serveTasks is a replica at which request r has a task for each digest, named by its first letter.
// It refuses a decision on a task that was not seen as it is.
func serveTasks(t *testing.T, digests ...string) *httptest.Server {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var decision wire.Decision
		_ = json.NewDecoder(r.Body).Decode(&decision)
		page := wire.Approvals{Total: len(digests)}
		for _, digest := range digests {
			task := wire.Approval{Task: queue.Task{ID: digest[:1], Request: "r"}, Name: "pr-43", Owner: r.URL.Query().Get("owner")}
			switch {
			case r.Method == http.MethodGet:
				task.Awaiting, task.Seen = []string{"finance"}, digest
			case decision.Task != "" && decision.Task != task.ID:
				continue
			case !slices.Contains(decision.Seen, digest):
				w.WriteHeader(http.StatusConflict)
			}
			page.Items = append(page.Items, task)
		}
		_ = json.NewEncoder(w).Encode(page)
	}))
	t.Cleanup(server.Close)
	return server
}

func TestWhatWasSeenOutlastsAnotherTasksDecisionAndAFailover(t *testing.T) {
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	t.Setenv("HOME", t.TempDir())
	before, after := serveTasks(t, "a1", "b1"), serveTasks(t, "b2")
	r := redisRig{t: t, url: before.URL + "," + after.URL}
	r.want(0, strings.Fields("approvals"), "pr-43")
	r.want(0, strings.Fields("approve r --task a"))
	before.Close()
	r.want(1, strings.Fields("approve r"), "409")
	r.want(0, strings.Fields("approvals pr-43 --owner ada"), "for ada")
	r.want(0, strings.Fields("approve r"))
}
