package kinds

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/internal/access/keyring"
	"github.com/usherq/usher/internal/stack/teststack"
	"github.com/usherq/usher/stages"
)

const (
	testPrefix  = "{test}:"
	firstSecret = "the first module's secret"
	otherSecret = "the other module's secret"
)

// named is a module that only has a description.
type named struct {
	stages.Base
	description stages.Description
}

func (n named) Describe(context.Context) (stages.Description, error) { return n.description, nil }

func (named) Apply(context.Context, stages.Call) (stages.Result, error) {
	return stages.Result{Status: stages.Done}, nil
}

func moduleHandler(kind, secret string) http.Handler {
	schema := json.RawMessage(`{"properties": {"size": {"type": "integer", "maximum": 9}}}`)
	return stages.Handler(named{description: stages.Description{Kind: kind, Schema: schema}}, stages.HandlerOptions{Secrets: []string{secret}})
}

func serveModule(t *testing.T, kind, secret string) *httptest.Server {
	t.Helper()
	server := httptest.NewServer(moduleHandler(kind, secret))
	t.Cleanup(server.Close)
	return server
}

func newCatalog(t *testing.T, client redis.UniversalClient) *Catalog {
	t.Helper()
	ring := keyring.New(client, testPrefix)
	catalog, err := New(t.Context(), Options{
		Redis: client, Prefix: testPrefix, BuiltIn: []stages.Module{Job{}, Approval{}, HTTP{}, Secret{}},
		KeyID: func(ctx context.Context) (string, error) {
			key, err := ring.Current(ctx)
			return key.ID, err
		},
	})
	must(t, err)
	return catalog
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestEveryReplicaSeesAModuleComeAndGo(t *testing.T) {
	client, ctx := teststack.Redis(t), t.Context()
	one, other := newCatalog(t, client), newCatalog(t, client)
	server := serveModule(t, "topic", firstSecret)
	_, err := one.Register(ctx, Registration{URL: server.URL + "/", Secret: firstSecret}, false)
	must(t, err)

	module, _, err := other.Module(ctx, "topic")
	must(t, err)
	if result, err := module.Apply(ctx, stages.Call{Config: []byte(`{}`)}); err != nil || result.Status != stages.Done {
		t.Fatalf("apply gave %+v, %v", result, err)
	}
	result, err := module.Apply(ctx, stages.Call{Config: []byte(`{"size": 10}`)})
	if err != nil || result.Failure == nil || result.Failure.Reason != failure.InvalidConfig {
		t.Errorf("a config that breaks the schema gave %+v, %v", result, err)
	}

	server.Close()
	all, err := other.List(ctx)
	if err != nil || len(all) != 5 || all[4].Kind != "topic" {
		t.Errorf("with the module away the kinds are %+v, %v", all, err)
	}
	must(t, one.Remove(ctx, "topic"))
	if _, _, err := other.Module(ctx, "topic"); !errors.Is(err, ErrUnknown) {
		t.Errorf("a removed kind gave %v", err)
	}
}

func TestARegistrationThatWouldMisleadIsRefused(t *testing.T) {
	catalog := newCatalog(t, teststack.Redis(t))
	first, second := serveModule(t, "topic", firstSecret).URL, serveModule(t, "topic", otherSecret).URL
	for range 2 {
		_, err := catalog.Register(t.Context(), Registration{URL: first, Secret: firstSecret}, false)
		must(t, err)
	}
	for says, r := range map[string]Registration{
		"at least 16":      {URL: first, Secret: "short"},
		"not a URL":        {URL: "modules:4801", Secret: otherSecret},
		"check its secret": {URL: first, Secret: otherSecret},
		"--replace":        {URL: second, Secret: otherSecret},
		"the same secret":  {URL: serveModule(t, "bucket", firstSecret).URL, Secret: firstSecret},
		"built in":         {URL: serveModule(t, "job", otherSecret).URL, Secret: otherSecret},
		"is not a name":    {URL: serveModule(t, "two words", otherSecret).URL, Secret: otherSecret},
	} {
		_, err := catalog.Register(t.Context(), r, false)
		if refused, ok := errors.AsType[*RefusedError](err); !ok || !strings.Contains(refused.Message, says) {
			t.Errorf("got %v, want a refusal that says %q", err, says)
		}
	}
	_, err := catalog.Register(t.Context(), Registration{URL: second, Secret: otherSecret}, true)
	must(t, err)
}

func TestCallsFollowTheRingThroughAnyNumberOfRotations(t *testing.T) {
	client, ctx := teststack.Redis(t), t.Context()
	var keys sync.Map
	handler := moduleHandler("topic", firstSecret)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		keys.Store(r.Header.Get("Usher-Key"), true)
		handler.ServeHTTP(w, r)
	}))
	defer server.Close()
	lagging := newCatalog(t, client)
	_, err := lagging.Register(ctx, Registration{URL: server.URL, Secret: firstSecret}, false)
	must(t, err)

	for range 5 {
		positions, err := keyring.New(client, testPrefix).Rotate(ctx)
		must(t, err)
		for _, catalog := range []*Catalog{lagging, newCatalog(t, client)} {
			module, _, err := catalog.Module(ctx, "topic")
			must(t, err)
			_, err = module.Apply(ctx, stages.Call{Config: []byte(`{}`)})
			must(t, err)
		}
		if _, used := keys.Load(positions.Current); !used {
			t.Errorf("no call was signed with the new key %s", positions.Current)
		}
	}
}

func TestAWrongDescriptionIsRefused(t *testing.T) {
	file := filepath.Join(t.TempDir(), "schema.json")
	must(t, os.WriteFile(file, []byte(`{}`), 0o600))
	for says, source := range map[string]string{
		"schema is not valid": `"schema": {"type": "strnig"}`,
		"no URLLoader":        `"schema": {"$ref": "file://` + file + `"}`,
		"keeps for itself":    `"schema": {"properties": {"timeout": {}}}`,
		"lists no types":      `"takes": [{"field": "to"}]`,
		"min 2 and max 1":     `"takes": [{"field": "to", "types": ["url"], "min": 2, "max": 1}]`,
		"has no type":         `"gives": [{"name": "url"}]`,
		"is repeated":         `"gives": [{"name": "url", "type": "url"}, {"name": "url", "type": "url"}]`,
	} {
		var description stages.Description
		must(t, json.Unmarshal([]byte(`{"kind": "topic", `+source+`}`), &description))
		if err := CheckDescription(description); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("%s gave %v, want %q", source, err, says)
		}
	}
}
