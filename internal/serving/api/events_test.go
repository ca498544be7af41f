package api

import (
	"io"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/usherq/usher/internal/client"
)

func TestARequestsStreamGivesPositionsEndsWithItAndResumes(t *testing.T) {
	rig := newJobRig(t)
	ctx, server := rig.listen()
	ahead, own := rig.post(`{"template":"lab"}`), rig.post(`{"template":"lab"}`)
	var names, ids []string
	err := server.Stream(ctx, "/job/"+own.ID+"/events", url.Values{"position": {"true"}}, func(event client.Event) error {
		names, ids = append(names, event.Name), append(ids, event.ID)
		if strings.Contains(string(event.Data), `"position":2`) {
			rig.call("DELETE", "/job/"+ahead.ID, "").want(200)
		} else if strings.Contains(string(event.Data), `"position":1`) {
			rig.call("DELETE", "/job/"+own.ID, "").want(200)
		}
		return nil
	})
	// Positions are read apart from the events, so they may overtake the first of those.
	if i := slices.Index(names, "waiting"); i == 1 || i == 2 {
		names[0], names[i] = names[i], names[0]
	}
	if want := []string{"waiting", "position", "position", "stopping", "released"}; err != nil || !slices.Equal(names, want) {
		t.Fatalf("got %v and %v, want %v", names, err, want)
	}

	rest := rig.call("GET", "/job/"+own.ID+"/events", "", "Last-Event-ID", ids[3]).want(200, "event: released")
	if strings.Count(rest.Body.String(), "event:") != 1 {
		t.Errorf("the resumed stream repeats events: %s", rest.Body)
	}
	rig.call("GET", "/job/"+own.ID+"/events", "", "Last-Event-ID", ids[4]).want(204)
	rig.call("GET", "/job/"+own.ID+"/events", "", "Last-Event-ID", "soon").want(422, "Last-Event-ID")
}

func TestTheSharedStreamFiltersAndResumes(t *testing.T) {
	rig := newJobRig(t)
	ctx, server := rig.listen()
	before := rig.post(`{"template":"lab","owner":"ana","labels":{"team":"x"}}`)
	rig.call("DELETE", "/job/"+rig.post(`{"template":"lab","owner":"bo","labels":{"team":"x"}}`).ID, "").want(200)
	rig.call("DELETE", "/job/"+rig.post(`{"template":"lab","owner":"ana"}`).ID, "").want(200)
	rig.call("DELETE", "/job/"+before.ID, "").want(200)

	query := url.Values{"owner": {"ana"}, "label": {"team=x"}, "type": {"ended", "waiting"}, "after": {before.LastEvent}}
	var first client.Event
	err := server.Stream(ctx, "/events", query, func(event client.Event) error {
		first = event
		return client.ErrStop
	})
	if err != nil || first.Name != "released" || !strings.Contains(string(first.Data), before.ID) {
		t.Errorf("got %s %s and %v, want the release of %s", first.Name, first.Data, err, before.ID)
	}
	rig.call("GET", "/events?type=claimd", "").want(422, `did you mean "claimed"?`)
}

func TestDrainEndsStreamsAndLongPolls(t *testing.T) {
	rig := newJobRig(t)
	ctx, server := rig.listen()
	r := rig.post(`{"template":"lab"}`)
	stream, err := server.Open(ctx, client.Call{Method: "GET", Path: "/events"})
	if err != nil {
		t.Fatal(err)
	}
	defer stream.Body.Close()
	rig.Drain()
	if text, err := io.ReadAll(stream.Body); err != nil || string(text) != "id: "+r.LastEvent+"\n\n" {
		t.Errorf("got %q and %v, want only the ID to resume from", text, err)
	}
	if err := server.Get(ctx, "/job/"+r.ID, url.Values{"wait": {"10m"}}, &r); err != nil || r.State != "waiting" {
		t.Errorf("the long poll gave %q and %v", r.State, err)
	}
}

func TestAWebhooksSecretIsKeptAndNeverListed(t *testing.T) {
	rig := newJobRig(t)
	var hook struct{ Secret string }
	rig.call("PUT", "/webhooks/chat", `{"url":"http://u:hunter2@127.0.0.1:1/a"}`).want(200, "whsec_", `"released"`).into(&hook)
	rig.call("PUT", "/webhooks/chat", `{"url":"http://u:hunter2@127.0.0.1:1/b"}`).want(200, hook.Secret)
	if list := rig.call("GET", "/webhooks", "").want(200, "/b").Body.String(); strings.Contains(list, "whsec_") || strings.Contains(list, "hunter2") {
		t.Errorf("the list has a secret: %s", list)
	}
	rig.call("PUT", "/webhooks/chat", `{"url":"chat.example.com"}`).want(422, "url: ")
	rig.call("DELETE", "/webhooks/chat", "").want(204)
	rig.call("DELETE", "/webhooks/chat", "").want(404)
}
