package api

import (
	"context"
	"net/http"
	"reflect"
	"strings"
	"testing"

	"github.com/usherq/usher/internal/wire"
)

func TestTheDocumentGivesEachFieldOneType(t *testing.T) {
	var document struct {
		Paths map[string]map[string]struct {
			Responses map[string]struct{ Content map[string]any }
		}
		Components struct {
			Schemas map[string]struct{ Properties map[string]node }
		}
	}
	ask(t, New(Options{}), "GET", "/openapi.json", "").want(200).into(&document)
	for field, want := range map[string]string{
		"Submission.priority": "integer", "Submission.ttl": "string", "Submission.max_wait": "string", "Declaration.time_limit": "string",
		"Extension.ttl": "string", "NewPriority.priority": "integer", "Request.inputs": "object", "Request.warnings": "array", "RequestPage.items": "array",
	} {
		schema, name, _ := strings.Cut(field, ".")
		if got := document.Components.Schemas[schema].Properties[name]; got["type"] != want || got["anyOf"] != nil {
			t.Errorf("%s is %v, want only %s", field, got, want)
		}
	}
	if got := document.Components.Schemas["SettingValue"].Properties["value"]; !reflect.DeepEqual(got["anyOf"], anyScalar) {
		t.Errorf("a setting's value is %v", got)
	}
	for path, kinds := range map[string][]string{"/job/{id}/logs": {"text/plain", eventStreamType}, "/job/{id}/files/{stage}": {binaryType}} {
		for _, kind := range kinds {
			if document.Paths[path]["get"].Responses["200"].Content[kind] == nil {
				t.Errorf("%s is not said to answer with %s", path, kind)
			}
		}
	}
}

func TestAnEmptyListHasItems(t *testing.T) {
	s := New(Options{})
	handle(s, Route{Method: http.MethodGet, Path: "/none", Access: Public},
		func(context.Context, *struct{}) (*reply[wire.Timeline], error) { return &reply[wire.Timeline]{}, nil })
	ask(t, s, "GET", "/none", "").want(200, `{"items":[]}`)
}

func TestEveryFormOfANumberIsAccepted(t *testing.T) {
	r := newJobRig(t)
	for _, fields := range []string{
		`"priority": 70, "ttl": "1m"`, `"priority": "70", "ttl": "60"`, `"priority": 70.0, "ttl": 60.0`,
		`"priority": 7e1, "ttl": 6E+1`, `"priority": "70.0", "ttl": 60, "after": null`,
	} {
		if got := r.post(`{"template": "lab", ` + fields + `}`); got.Priority != 70 || got.TTL != "1m0s" {
			t.Errorf("%s gave priority %d and ttl %s", fields, got.Priority, got.TTL)
		}
	}
	array := r.post(`{"template": "lab", "max_running": 2.0, "inputs": {"colour": "<1.0>"}, "each": {"size": {"from": 1.0, "to": 5.0, "step": 2.0}}}`)
	if array.MaxRunning != 2 || array.Members.Total != 3 {
		t.Errorf("got max_running %d and %+v", array.MaxRunning, array.Members)
	}
	for fields, detail := range map[string]string{
		`"priority": 70.5`: "expected a whole number", `"max_running": 2.5`: "expected integer", `"each": {"size": {"from": 1.5, "to": 3}}`: "whole numbers",
	} {
		r.call("POST", "/job", `{"template": "lab", `+fields+`}`).want(422, detail)
	}
}

func TestOnlyAnIntegerFieldIsRewritten(t *testing.T) {
	type body struct {
		Counts map[string][]int `json:"counts"`
		Raw    any              `json:"raw"`
	}
	registry := describe("").Components.Schemas
	schema := registry.Schema(reflect.TypeFor[body](), true, "")
	got := withWholeNumbers(registry, schema, []byte(`{"counts": {"a": [1.0, 9007199254740993]}, "raw": [1.0, "<2.0>"]}`))
	if want := `{"counts":{"a":[1,9007199254740993]},"raw":[1.0,"<2.0>"]}`; strings.TrimSpace(string(got)) != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
