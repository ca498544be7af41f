package api

import (
	"encoding/json"
	"net/url"
	"slices"
	"testing"
	"time"

	"github.com/usherq/usher/internal/client"
	"github.com/usherq/usher/internal/wire"
	"github.com/usherq/usher/queue"
)

func TestFiltersTakeARevisionAndRefuseWhatWouldMatchNothing(t *testing.T) {
	r := newJobRig(t)
	first := r.post(`{"template": "lab"}`)
	pushLab(t, r.Server, labTemplate+`input "more" { default = 1 }`)
	second := r.post(`{"template": "lab"}`)
	future := time.Now().Add(time.Hour).UTC().Format(time.RFC3339)
	for query, want := range map[string][]string{
		"template=lab": {second.ID, first.ID}, "template=lab:1": {first.ID}, "template=lab:2&until=" + future: {second.ID}, "since=" + future: nil,
	} {
		var page wire.RequestPage
		r.call("GET", "/job?"+query, "").want(200).into(&page)
		if !slices.EqualFunc(page.Items, want, func(r wire.Request, id string) bool { return r.ID == id }) {
			t.Errorf("%s: got %+v", query, page)
		}
	}
	for _, query := range []string{"template=lab:stable", "template=lab:02", "template=lab:", "since=today", "since=" + future + "&until=" + future} {
		r.call("GET", "/job?"+query, "").want(422)
		r.call("GET", "/events?"+query, "").want(422)
	}

	ctx, usher := r.listen()
	var heard []string
	until := time.Now().Add(time.Millisecond).Format(time.RFC3339Nano)
	err := usher.Follow(ctx, "/events", url.Values{"template": {"lab:2"}, "until": {until}}, func(sent client.Event) error {
		var event queue.Event
		err := json.Unmarshal(sent.Data, &event)
		heard = append(heard, event.Request)
		return err
	})
	if err != nil || !slices.Equal(heard, []string{second.ID}) {
		t.Errorf("heard of %v, and then %v", heard, err)
	}
}

func TestAnOwnerCancelsOnlyTheirOwnByLabel(t *testing.T) {
	r := newJobRig(t)
	ann, bo := r.signIn("ann"), r.signIn("bo")
	const body = `{"template": "lab", "labels": {"run": "7"}}`
	anns, _ := r.post(body, ann...), r.post(body, bo...)
	r.post(`{"template": "lab"}`, ann...)
	r.call("POST", "/queue/cancel", `{}`, ann...).want(422)
	r.call("POST", "/queue/cancel", `{"owner": "bo"}`, ann...).want(403)
	var got wire.Cancelled
	if r.call("POST", "/queue/cancel", `{"labels": {"run": "7"}}`, ann...).want(200).into(&got); !slices.Equal(got.Cancelled, []string{anns.ID}) {
		t.Errorf("got %+v", got)
	}
}

func TestAnOwnersRetryObeysTheLimitsOnANewRequest(t *testing.T) {
	r := newJobRig(t)
	ann, operator := r.signIn("ann"), r.signIn("root", "operator")
	failed := func() string {
		id := r.post(`{"template": "lab", "max_wait": "1ms"}`, ann...).ID
		if state := r.call("GET", "/job/"+id+"?wait=1m", "", ann...).want(200).request().State; state != queue.Failed {
			t.Fatalf("the request is %s", state)
		}
		return "/job/" + id + "/retry"
	}
	one, two, three := failed(), failed(), failed()
	r.call("POST", one, "", r.signIn("bo")...).want(404)
	r.call("POST", one, "", ann...).want(200)

	r.post(`{"template": "lab"}`, ann...)
	r.call("PUT", "/queue/settings/owner_waiting", `{"value": 1}`, operator...).want(200)
	r.call("POST", two, "", ann...).want(429)
	r.call("POST", two, "", operator...).want(200)

	r.call("DELETE", "/queue/settings/owner_waiting", "", operator...).want(200)
	pushLab(t, r.Server, labTemplate+`input "more" { default = 1 }`)
	r.call("POST", "/templates/lab:1/retract", `{"reason": "it leaks"}`, operator...).want(200)
	r.call("POST", three, "", ann...).want(409)
	r.call("POST", three, "", operator...).want(200)
}
