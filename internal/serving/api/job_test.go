package api

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/usherq/usher/internal/wire"
	"github.com/usherq/usher/templates"
)

func TestASubmissionIsStoredAndFoundByIDOrName(t *testing.T) {
	rig := newJobRig(t)
	got := rig.call("POST", "/job", `{"template":"lab","inputs":{"size":"3"},"priority":"70","name":"team/é","ttl":600,
		"max_wait":"1d","not_before":"2100-01-01T00:00:00Z","labels":{"a":"b"},"owner":null}`).
		want(202, `"size":3`, `"priority":70`, `"position":1`, `"ttl":"10m0s"`, `"max_wait":"24h0m0s"`, `"state":"waiting"`)
	id := got.request().ID
	rig.call("GET", got.Header().Get("Location"), "").want(200, id)
	rig.call("GET", "/job/team%2F%C3%A9?wait=10ms", "").want(200, id, `"state":"waiting"`)
	rig.call("POST", "/job", `{"template":"lab","name":"team/é"}`).want(409, id)
	rig.call("POST", "/job/"+id+"/extend", `{"ttl":"30m"}`).want(200, `"ttl":"30m0s"`)
	rig.call("POST", "/job/"+id+"/extend", `{"ttl":"2h"}`).want(422, "ttl: ")
	for range 2 {
		rig.call("DELETE", "/job/"+id, "").want(200, `"state":"released"`)
	}
	rig.call("GET", "/job/nobody", "").want(404, `"nobody"`)
}

func TestABadSubmissionNamesItsFieldAndStoresNothing(t *testing.T) {
	rig := newJobRig(t)
	for fields, want := range map[string]string{
		`"inputs":{"sise":1}`:      "inputs.sise",
		`"inputs":{"size":"big"}`:  "inputs.size",
		`"inputs":[]`:              "inputs",
		`"priority":0`:             "priority",
		`"priority":1.5`:           "priority",
		`"priority":{}`:            "priority",
		`"ttl":"2h"`:               "ttl",
		`"ttl":"-1s"`:              "ttl",
		`"max_wait":"NaN"`:         "max_wait",
		`"not_before":"tomorrow"`:  "not_before",
		`"name":".."`:              "name",
		`"owner":"a\nb"`:           "owner",
		`"owner":"${NOMAD_TOKEN}"`: "owner",
		`"labels":{"a=b":""}`:      "labels",
	} {
		var p Problem
		rig.call("POST", "/job", `{"template":"lab",`+fields+`}`).want(422).into(&p)
		if len(p.Errors) == 0 || p.Errors[0].Field != want {
			t.Errorf("%s: got %+v, want the field %s", fields, p, want)
		}
	}
	rig.call("POST", "/job", `{"template":"lab:9"}`).want(422, "template: ")
	rig.call("POST", "/job?wait=soon", `{"template":"lab"}`).want(422, "wait: ")
	rig.call("GET", "/job", "").want(200, `"total":0`, `"items":[]`)
}

func TestARepeatGivesTheSameRequestEvenAfterItsTemplateIsRetracted(t *testing.T) {
	rig := newJobRig(t)
	key := []string{"Idempotency-Key", "k"}
	first := rig.post(`{"template":"lab:1","inputs":{"size":2,"colour":"blue"}}`, key...)
	const again = `{ "inputs": {"colour": "blue", "size": 2}, "template": "lab:1" }`
	rig.call("POST", "/job", again, key...).want(202, first.ID)
	rig.call("POST", "/job", `{"template":"lab"}`, key...).want(409, "another body")

	pushLab(t, rig.Server, labTemplate)
	if _, err := rig.Templates.Retract(t.Context(), "lab:1", templates.RetractOptions{Reason: "it leaks"}); err != nil {
		t.Fatal(err)
	}
	rig.call("POST", "/job", again, key...).want(202, first.ID)
	rig.call("POST", "/job", again, "Idempotency-Key", "other").want(422, "it leaks")
}

func TestOnlyTheOwnerSeesSensitiveInputs(t *testing.T) {
	rig := newJobRig(t)
	ana, bo, root := rig.signIn("ana"), rig.signIn("bo"), rig.signIn("root", "operator")
	path := "/job/" + rig.post(`{"template":"lab","inputs":{"password":"hunter2"}}`, ana...).ID
	for _, target := range []string{path, path + "/timeline", "/job", "/queue"} {
		if body := rig.call("GET", target, "", ana...).want(200, "ana").Body.String(); strings.Contains(body, "hunter2") {
			t.Errorf("%s shows the password: %s", target, body)
		}
	}
	rig.call("GET", path+"?reveal=true", "", ana...).want(200, "hunter2")
	rig.call("GET", path+"?reveal=true", "", root...).want(403, "owner")
	rig.call("GET", path+"?reveal=true", "", bo...).want(404)

	// A revision in which the input is no longer sensitive must not publish it.
	pushLab(t, rig.Server, strings.Replace(labTemplate, "sensitive = true", "", 1))
	rig.call("PATCH", path, `{"template":"lab"}`, root...).want(202, `"password":""`)
}

func TestAnotherOwnersRequestLooksAbsentOnEveryRoute(t *testing.T) {
	rig := newJobRig(t)
	ana, bo := rig.signIn("ana"), rig.signIn("bo")
	id := rig.post(`{"template":"lab","name":"mine"}`, ana...).ID
	for route, body := range map[string]string{
		"GET ": "", "DELETE ": "", "PATCH ": `{"inputs":{"size":2}}`, "PATCH ?dry_run=true": "", "GET /events": "",
		"GET /timeline": "", "GET /logs": "", "POST /activity": "", "POST /extend": `{"ttl":"1m"}`,
	} {
		method, rest, _ := strings.Cut(route, " ")
		rig.call(method, "/job/"+id+rest, body, bo...).want(404)
	}
	rig.call("GET", "/queue", "", bo...).want(200, `"total":0`)
	rig.call("GET", "/events?owner=ana", "", bo...).want(403)
	rig.call("PUT", "/job/"+id, `{"template":"lab"}`, bo...).want(422, "name: ")
	if other := rig.call("PUT", "/job/mine", `{"template":"lab"}`, rig.signIn("root", "operator")...).want(202).request(); other.ID == id {
		t.Error("an operator's PUT changed another owner's request of the same name")
	}
}

func TestPatchKeepsOtherInputsAndPutResetsThem(t *testing.T) {
	rig := newJobRig(t)
	id := rig.call("PUT", "/job/pr-1", `{"template":"lab","inputs":{"size":2,"colour":"blue"}}`).want(202).request().ID
	pushLab(t, rig.Server, labTemplate)
	rig.call("PATCH", "/job/pr-1", `{"inputs":{"size":3}}`).want(202, `"size":3`, `"colour":"blue"`, `"revision":1`, `"state":"applied"`)
	rig.call("PATCH", "/job/pr-1", `{"inputs":{"size":null}}`).want(202, `"size":1`, `"colour":"blue"`)
	rig.call("PUT", "/job/pr-1", `{"template":"lab"}`).want(202, id, `"colour":"red"`, `"revision":2`)
	rig.call("PATCH", "/job/pr-1", `{"replace":["kye"]}`).want(422, `did you mean "key"?`)
	rig.call("PATCH", "/job/pr-1", `{}`).want(422, "give inputs")

	rig.call("DELETE", "/job/pr-1", "").want(200)
	rig.call("PATCH", "/job/pr-1", `{"inputs":{"size":3}}`).want(409, "released")
	if next := rig.call("PUT", "/job/pr-1", `{"template":"lab"}`).want(202).request(); next.ID == id || next.State != "waiting" {
		t.Errorf("PUT after a release gave %+v", next)
	}
}

func TestConcurrentPutsMakeOneRequestAndConcurrentPatchesAllCount(t *testing.T) {
	rig := newJobRig(t)
	together := func(method string, bodies ...string) {
		var calls sync.WaitGroup
		for _, body := range bodies {
			calls.Go(func() {
				if got := rig.call(method, "/job/pr-1", body); got.Code != http.StatusAccepted {
					t.Errorf("%s %s: %s", method, body, got.Body)
				}
			})
		}
		calls.Wait()
	}
	together("PUT", slices.Repeat([]string{`{"template":"lab"}`}, 8)...)
	together("PATCH", `{"inputs":{"size":5}}`, `{"inputs":{"colour":"green"}}`, `{"inputs":{"password":"p"}}`)
	rig.call("GET", "/job", "").want(200, `"total":1`)
	rig.call("GET", "/job/pr-1?reveal=true", "").want(200, `"size":5`, `"colour":"green"`, `"password":"p"`)
}

func TestOperatorsReorderLimitAndCancel(t *testing.T) {
	rig := newJobRig(t)
	var ids []string
	for i := range 4 {
		ids = append(ids, rig.post(fmt.Sprintf(`{"template":"lab","owner":"ana","labels":{"odd":"%d"}}`, i%2)).ID)
	}
	rig.call("POST", "/job/"+ids[2]+"/priority", `{"priority":90}`).want(200, `"position":1`)
	rig.call("POST", "/job/"+ids[3]+"/front", "").want(200, `"position":1`)
	rig.call("POST", "/job/"+ids[3]+"/retry", "").want(409, "only a failed request")
	var order []string
	for page := (wire.WaitingList{}); len(order) == 0 || page.Next != ""; {
		rig.call("GET", "/queue?limit=3&cursor="+page.Next, "").want(200, `"total":4`).into(&page)
		for _, r := range page.Items {
			order = append(order, r.ID)
		}
	}
	if want := []string{ids[3], ids[2], ids[0], ids[1]}; !slices.Equal(order, want) {
		t.Errorf("the order is %v, want %v", order, want)
	}
	rig.call("GET", "/queue?cursor=x", "").want(422, "cursor: ")

	rig.call("PUT", "/queue/settings/owner_waiting?owner=ana", `{"value":4}`).want(200)
	if got := rig.call("POST", "/job", `{"template":"lab","owner":"ana"}`).want(429, "4 of 4"); got.Header().Get("Retry-After") == "" {
		t.Error("a 429 with no Retry-After")
	}
	rig.call("PUT", "/queue/settings/owner_waiting?template=lab", `{"value":4}`).want(422, "template: ")
	rig.call("PUT", "/queue/settings/strict", `{"value":"very"}`).want(422, "true or false")
	rig.call("PUT", "/queue/settings/stric", `{"value":true}`).want(404, `did you mean "strict"?`)
	rig.call("POST", "/queue/pause", `{"template":"lob"}`).want(422, "template: ")
	rig.call("POST", "/queue/pause", "").want(200)
	rig.call("GET", "/queue", "").want(200, `"paused":true`, "is paused")

	rig.call("POST", "/queue/cancel", `{}`).want(422, "all: ")
	rig.call("POST", "/queue/cancel?dry_run=true", `{"all":true}`).want(200, ids...)
	rig.call("POST", "/queue/cancel", `{"labels":{"odd":"1"}}`).want(200, ids[1], ids[3])
	rig.call("GET", "/job?state=waiting&label=odd=0", "").want(200, `"total":2`, ids[0], ids[2])
	rig.call("GET", "/job?state=released", "").want(200, `"total":2`)
}

// FuzzSubmissionBody checks that no body gets anything but an acceptance that
// can be read back, or a refusal that says why.
func FuzzSubmissionBody(f *testing.F) {
	for _, seed := range []string{
		`{"template":"lab","inputs":{"size":"3","colour":"a\"b\\"},"priority":70,"ttl":"1m","labels":{"a":"b"},"owner":"é"}`,
		`{"template":"lab","not_before":"2100-01-01T00:00:00+01:00","max_wait":1e-9,"name":"n"}`,
		`{"template":"lab","template":"x"}`, "\xff\xfe{\x00}\x00", `{"template":"lab","labels":{"a":null}}`, `[{"":{}}]`, "null", "",
	} {
		f.Add(seed)
	}
	s := jobServer(f)
	f.Fuzz(func(t *testing.T, body string) {
		got := ask(t, s, "POST", "/job", body)
		if got.Code == http.StatusAccepted {
			ask(t, s, "DELETE", "/job/"+got.request().ID, "").want(200)
			return
		}
		var p Problem
		if got.into(&p); p.Status < 400 || p.Status >= 500 || p.Detail == "" {
			t.Errorf("%q got %d: %s", body, got.Code, got.Body)
		}
	})
}

// BenchmarkSubmit counts the allocations of POST /job, on a real Redis.
func BenchmarkSubmit(b *testing.B) {
	s := jobServer(b)
	b.ReportAllocs()
	for b.Loop() {
		recorder := httptest.NewRecorder()
		s.ServeHTTP(recorder, httptest.NewRequest(http.MethodPost, "http://127.0.0.1/job", strings.NewReader(`{"template":"lab","inputs":{"size":2}}`)))
		if recorder.Code != http.StatusAccepted {
			b.Fatal(recorder.Body)
		}
	}
}
