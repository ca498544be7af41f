package api

import "testing"

func TestAnActionHoldsOnlyInTheStateThatWasSeen(t *testing.T) {
	r := newJobRig(t)
	r.post(`{"template": "lab"}`)
	before := r.post(`{"template": "lab"}`)
	path := "/job/" + before.ID
	for _, call := range []struct{ method, action, body string }{
		{"DELETE", "", ""}, {"POST", "/front", ""}, {"POST", "/priority", `{"priority": 90}`},
		{"POST", "/sleep", ""}, {"POST", "/wake", ""}, {"POST", "/retry", ""},
	} {
		r.call(call.method, path+call.action+"?if_state=claimed", call.body).want(409, before.ID+" is waiting now, not claimed")
		r.call(call.method, path+call.action+"?if_state=wating", call.body).want(422, "if_state")
	}
	if after := r.call("GET", path, "").want(200).request(); after.LastEvent != before.LastEvent || after.Position != 2 {
		t.Errorf("the request was %+v, and is %+v", before, after)
	}
	r.call("POST", path+"/front?if_state=waiting", "").want(200, `"position":1`)
	r.call("POST", path+"/priority?if_state=waiting", `{"priority": 90}`).want(200, `"priority":90`)
	r.call("DELETE", path+"?if_state=waiting", "").want(200, `"state":"released"`)

	owner := r.signIn("ana")
	own := r.post(`{"template": "lab"}`, owner...)
	r.call("POST", "/job/"+own.ID+"/retry?if_state=failed", "", owner...).want(409, "is waiting now, not failed")
}

func TestATagIsRemovedOnlyFromTheRevisionThatWasSeen(t *testing.T) {
	s := templateServer(t)
	ask(t, s, "POST", "/templates/shop", pushBody(secretStage)).want(201)
	ask(t, s, "POST", "/templates/shop", pushBody(secretStage)).want(201)
	ask(t, s, "PUT", "/templates/shop/tags/stable", `{"revision": 2}`).want(200)
	ask(t, s, "DELETE", "/templates/shop/tags/stable?if_revision=1", "").want(412, "shop:stable has moved to revision 2")
	ask(t, s, "DELETE", "/templates/shop/tags/stable?if_revision=2", "").want(200)
	ask(t, s, "DELETE", "/templates/shop/tags/stable?if_revision=2", "").want(404)
}
