package api

import (
	"bufio"
	"context"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/usherq/usher/internal/registry"
	"github.com/usherq/usher/internal/stack/teststack"
)

func registryServer(t *testing.T) *Server {
	t.Helper()
	return New(Options{Registry: registry.NewStore(teststack.Redis(t), "{test}:")})
}

func TestRegistryValuesAndSetsComeBackAsGiven(t *testing.T) {
	s := registryServer(t)
	ask(t, s, "GET", "/registry/values/a%2Fb", "").want(404, `"a/b" has no value`)
	ask(t, s, "PUT", "/registry/values/a%2Fb", `{"value": {"n": 9007199254740993, "none": []}, "ttl": "1h"}`).want(200, `"expires_at"`)
	ask(t, s, "GET", "/registry/values/a%2Fb", "").want(200, `{"n":9007199254740993,"none":[]}`, `"key":"a/b"`)
	ask(t, s, "DELETE", "/registry/values/a%2Fb", "").want(200, `"removed":1`)
	ask(t, s, "PUT", "/registry/values/nothing", `{"value": null}`).want(200, `"value":null`)

	ask(t, s, "POST", "/registry/sets/rooms", `{"members": ["b", "a", "a/1 or 2", "b"]}`).want(200)
	ask(t, s, "DELETE", "/registry/sets/rooms?member=a", "").want(200, `"removed":1`)
	ask(t, s, "GET", "/registry/sets/rooms", "").want(200, `["a/1 or 2","b"]`)
	ask(t, s, "GET", "/registry?q=member/b", "").want(200, `"key":"rooms"`)
}

func TestRegistryRefusalsNameTheField(t *testing.T) {
	s := registryServer(t)
	ask(t, s, "POST", "/registry/entries/n", `{"path": "address/lund"}`).want(422, "path: ", "address/COUNTRY/REGION")
	ask(t, s, "POST", "/registry/entries/n", `{"path": "a", "ttl": "0s"}`).want(422, "ttl: ")
	ask(t, s, "DELETE", "/registry/entries/n?path=nomad", "").want(422, "Usher itself keeps")
	ask(t, s, "GET", "/registry?q=a+and", "").want(422, "q: expected a path")
	ask(t, s, "GET", "/registry/changes?prefix=a//b", "").want(422, "a segment is empty")
}

func TestARegistryStreamResumesAfterTheLastEvent(t *testing.T) {
	s := registryServer(t)
	server := httptest.NewServer(s)
	defer server.Close()
	for _, path := range []string{"site/a", "other", "site/b"} {
		ask(t, s, "POST", "/registry/entries/n", `{"path": "`+path+`"}`).want(200)
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	request, _ := http.NewRequestWithContext(ctx, http.MethodGet, server.URL+"/registry/changes?prefix=site", nil)
	request.Header.Set("Last-Event-ID", "1")
	response, err := server.Client().Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	ask(t, s, "DELETE", "/registry/entries/n?path=site/a", "").want(200)

	want := []string{"id: 1", "event: ready", "id: 3", "event: set", "id: 4", "event: removed"}
	var got []string
	for lines := bufio.NewScanner(response.Body); len(got) < len(want) && lines.Scan(); {
		if line := lines.Text(); strings.HasPrefix(line, "id") || strings.HasPrefix(line, "event") {
			got = append(got, line)
		}
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
