package e2e

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/usherq/usher/internal/stack/teststack"
)

func TestStreamsAndWebhooksCarryOnWhenTheirReplicaIsKilled(t *testing.T) {
	t.Parallel()
	var mu sync.Mutex
	var delivered []string
	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, call *http.Request) {
		var sent struct{ Type string }
		if json.NewDecoder(call.Body).Decode(&sent) != nil || call.Header.Get("Webhook-Signature") == "" {
			w.WriteHeader(http.StatusBadRequest)
			return
		}
		mu.Lock()
		defer mu.Unlock()
		delivered = slices.Compact(append(delivered, sent.Type))
	}))
	defer receiver.Close()
	awaitDeliveries := func(types ...string) {
		teststack.Eventually(t, "the webhook has "+strings.Join(types, ", "), func() bool {
			mu.Lock()
			defer mu.Unlock()
			return slices.Equal(delivered[max(len(delivered)-len(types), 0):], types)
		})
	}

	u := startUsher(t, usherOptions{})
	u.Push("word", wordTemplate)
	u.transcript("webhook add test "+receiver.URL, 0, "whsec_")
	stream := u.Stream("/events?template=word")
	r := u.Submit("word", object{"word": "a"})
	claimed := stream.Await("claimed", func(e event) bool { return e.Name == "claimed" })
	awaitDeliveries("claimed")
	teststack.Eventually(t, "the claim is in the metrics", func() bool {
		return strings.Contains(fetch(t, u.URL()+"/metrics"), `usher_start_seconds_count{template="word"} 1`)
	})

	u.AddReplica()
	u.Replicas[0].Kill()
	changed := u.Call(http.MethodPatch, "/job/"+r.ID+"?wait=2m", object{"inputs": object{"word": "b"}}).Want(202).Request()
	if changed.Output("word") != "b" || !strings.Contains(changed.String(), `"state":"applied"`) {
		t.Errorf("PATCH with ?wait gave %s", changed)
	}
	u.Release(r.ID)
	awaitDeliveries("outputs", "released")
	u.transcript("webhook list", 0, "test", "ok")

	resumed := u.Stream("/events?template=word", "Last-Event-ID", claimed.ID)
	resumed.Await("released", func(e event) bool { return e.Name == "released" })
	got, _ := resumed.Seen()
	want := u.Stream("/job/"+r.ID+"/events", "Last-Event-ID", claimed.ID).AwaitEnd()
	if !slices.EqualFunc(got, want, func(a, b event) bool { return a.ID == b.ID }) || want[0].Name != "change" {
		t.Errorf("after the claim, /events gave %v and the request's own stream %v", got, want)
	}
}
