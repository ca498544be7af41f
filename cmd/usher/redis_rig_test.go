package main

import (
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/usherq/usher/internal/authoring/plan"
	"github.com/usherq/usher/internal/kinds"
	"github.com/usherq/usher/internal/serving/api"
	"github.com/usherq/usher/internal/stack/teststack"
	"github.com/usherq/usher/queue"
	"github.com/usherq/usher/stages"
	"github.com/usherq/usher/templates"
)

// redisRig is the API on a real Redis. Nothing is admitted, so requests stay waiting.
type redisRig struct {
	*api.Server
	t   *testing.T
	url string
}

func newRedisRig(t *testing.T) redisRig {
	t.Helper()
	const prefix = "{test}:"
	redis := teststack.Redis(t)
	list, err := queue.New(queue.Options{Redis: redis, Prefix: prefix})
	if err != nil {
		t.Fatal(err)
	}
	catalog, err := kinds.New(t.Context(), kinds.Options{Redis: redis, Prefix: prefix, BuiltIn: []stages.Module{kinds.Secret{}}})
	if err != nil {
		t.Fatal(err)
	}
	handler := api.New(api.Options{Queue: list, Templates: templates.NewStore(redis, prefix), Kinds: catalog, Planner: plan.New(plan.Options{Kinds: catalog})})
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return redisRig{handler, t, server.URL}
}

// want runs a command, checks its status and that it says each text, and returns its standard output.
func (r redisRig) want(status int, args []string, texts ...string) string {
	r.t.Helper()
	stdout, stderr, got := usher(r.t, append([]string{"--addr", r.url}, args...)...)
	if got != status {
		r.t.Fatalf("usher %q exited with %d, want %d\n%s%s", args, got, status, stdout, stderr)
	}
	for _, text := range texts {
		if !strings.Contains(stdout+stderr, text) {
			r.t.Errorf("usher %q does not say %q:\n%s%s", args, text, stdout, stderr)
		}
	}
	return stdout
}

func (r redisRig) push(name, text string) {
	r.t.Helper()
	source := templates.Source{Name: name, Files: map[string][]byte{"usher.hcl": []byte(text)}}
	if _, err := r.Templates.Push(r.t.Context(), source, templates.PushOptions{}); err != nil {
		r.t.Fatal(err)
	}
}

const keyStage = "stage \"secret\" \"key\" {}\n"
