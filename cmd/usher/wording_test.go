package main

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/usherq/usher/internal/wire"
	"github.com/usherq/usher/queue"
)

// answering returns a rig whose server gives a fixed answer for each pattern.
func answering(t *testing.T, answers map[string]string) redisRig {
	mux := http.NewServeMux()
	for pattern, answer := range answers {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			_ = json.NewEncoder(w).Encode(json.RawMessage(answer))
		})
	}
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return redisRig{t: t, url: server.URL}
}

func TestTeamSetSaysWhomItRemoved(t *testing.T) {
	answering(t, map[string]string{
		"GET /teams/speech": `{"name": "speech", "members": ["bo", "cy", "di"], "groups": ["asr"]}`,
		"PUT /teams/speech": `{"name": "speech", "members": ["cy"], "groups": ["tts"]}`,
	}).want(0, strings.Fields("team set speech --member cy --group tts"),
		"Removed from team speech, since --member replaces the list: bo, di", "since --group replaces the list: asr")
}

func TestAChangeNamesTheTemplateThatItMovesTo(t *testing.T) {
	const request = `{"id": "r1", "template": "hello", "revision": 1, "state": "claimed", "change": {"id": "c", "state": "applied"}}`
	answering(t, map[string]string{"/job/": request}).want(0, strings.Fields("change mine --template hello:2"), "Changing request r1 to hello:2")
}

func TestAnEventOfNewOutputsSaysSo(t *testing.T) {
	if subject, text := describeEvent(&queue.Event{Type: queue.EventOutputs}); subject != "outputs" || text != "changed" {
		t.Errorf("it is described as %q, %q", subject, text)
	}
}

func TestARolloutThatKeepsEveryStageSaysWhatItDoes(t *testing.T) {
	r := answering(t, map[string]string{
		"POST /rollouts/plans": `{"pins": "lab:2", "items": [{"request": "r1", "from": "lab:1", "steps": [{"stage": "web", "action": "keep"}]}]}`,
		"POST /rollouts":       `{"id": "o1"}`,
	})
	r.want(0, strings.Fields("rollout lab:2 --dry-run"), "No stage changes", "1 request would be moved")
	r.want(0, strings.Fields("rollout lab:2 --yes --detach"), "such as its lease", "1 request will be moved")
}

func TestReleasingWhatHasFailedSaysThatNothingIsLeft(t *testing.T) {
	answering(t, map[string]string{"DELETE /job/r1": `{"id": "r1", "state": "failed"}`}).
		want(0, strings.Fields("cancel r1"), "Request r1 has failed, and nothing is left to stop.")
}

func TestLogsTakesItsStageAsAFlagToo(t *testing.T) {
	asked := make(chan string, 1)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !strings.HasSuffix(r.URL.Path, "/logs") {
			w.Header().Set("Content-Type", "application/json")
			_ = json.NewEncoder(w).Encode(wire.Request{ID: "r1"})
			return
		}
		asked <- r.URL.Query().Get("stage")
		w.WriteHeader(http.StatusForbidden)
	}))
	defer server.Close()
	for _, command := range []string{"logs r1 migrate", "logs r1 --stage migrate"} {
		redisRig{t: t, url: server.URL}.want(1, strings.Fields(command))
		if stage := <-asked; stage != "migrate" {
			t.Errorf("usher %s asked for the stage %q", command, stage)
		}
	}
}
