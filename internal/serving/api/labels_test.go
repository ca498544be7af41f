package api

import (
	"fmt"
	"maps"
	"strings"
	"sync"
	"testing"
)

func TestLabelsAreEditedInPlace(t *testing.T) {
	r := newJobRig(t)
	first := r.post(`{"template": "lab", "labels": {"keep": "1", "drop": "2", "edit": "3"}}`)
	r.post(`{"template": "lab"}`)
	path := "/job/" + first.ID
	got := r.call("PATCH", path, `{"labels": {"drop": null, "absent": null, "edit": "<é/>", "empty": ""}}`).want(202).request()
	if want := map[string]string{"keep": "1", "edit": "<é/>", "empty": ""}; !maps.Equal(got.Labels, want) || got.Position != 1 || got.Change != nil {
		t.Errorf("got %+v", got)
	}
	r.call("GET", "/job?label=edit=%3C%C3%A9/%3E", "").want(200, `"total":1`)
	r.call("GET", "/job?label=drop=2", "").want(200, `"items":[]`)
	r.call("GET", path+"/timeline", "").want(200, `"type":"labels"`)

	r.call("PATCH", path, `{"labels": {"a=b": "c"}, "inputs": {"size": 5}}`).want(422, "labels")
	r.call("PATCH", path, `{"labels": {"a": 1}}`).want(422, "labels")
	r.call("PATCH", path, `{"labels": {"a": "b"}, "inputs": {"size": "huge"}}`).want(422, "size")
	if after := r.call("GET", path, "").want(200, `"size":1`).request(); after.LastEvent != got.LastEvent {
		t.Errorf("a refused edit left %+v", after)
	}
	if got := r.call("PATCH", path, `{"labels": {"keep": null, "edit": null, "empty": null}}`).want(202).request(); len(got.Labels) > 0 {
		t.Errorf("got %v", got.Labels)
	}
	array := r.post(`{"template": "lab", "each": [{"size": 1}]}`).ID
	r.call("PATCH", "/job/"+array, `{"labels": {"a": "b"}}`).want(409, "array")
	r.call("DELETE", path, "").want(200)
	r.call("PATCH", path, `{"labels": {"a": "b"}}`).want(409, "released")
}

func TestEditsOfLabelsMadeAtOnceAreAllKeptUpToTheLimit(t *testing.T) {
	r := newJobRig(t)
	var labels []string
	for i := range maxLabels - 5 {
		labels = append(labels, fmt.Sprintf(`"old%d": ""`, i))
	}
	path := "/job/" + r.post(`{"template": "lab", "labels": {`+strings.Join(labels, ",")+`}}`).ID
	var edits sync.WaitGroup
	for i := range 5 {
		edits.Go(func() { r.call("PATCH", path, fmt.Sprintf(`{"labels": {"new%d": ""}}`, i)) })
	}
	edits.Wait()
	if got := r.call("GET", path, "").request().Labels; len(got) != maxLabels {
		t.Errorf("got %v", got)
	}
	r.call("PATCH", path, `{"labels": {"more": ""}}`).want(422, "at most")
}

func TestSubmittingALiveNameAppliesLabelsTTLAndPriorityOrWarns(t *testing.T) {
	r := newJobRig(t)
	r.post(`{"template": "lab"}`)
	r.post(`{"template": "lab", "name": "pr", "labels": {"shared-with": "qa", "commit": "a"}}`)
	got := r.call("PUT", "/job/pr", `{"template": "lab", "labels": {"commit": "b"}, "ttl": "30m", "priority": 70}`).want(202).request()
	want := map[string]string{"shared-with": "qa", "commit": "b"}
	if !maps.Equal(got.Labels, want) || got.TTL != "30m0s" || got.Priority != 70 || got.Position != 1 || len(got.Warnings) > 0 {
		t.Errorf("got %+v", got)
	}
	r.call("PUT", "/job/pr", `{"template": "lab", "ttl": "2h", "max_wait": "5m"}`).
		want(202, `"ttl":"30m0s"`, `"priority":70`, "ttl was not applied", "max_wait was not applied")
}
