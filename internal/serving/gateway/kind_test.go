package gateway

import (
	"context"
	"strings"
	"testing"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/internal/kinds"
	"github.com/usherq/usher/internal/stack/teststack"
	"github.com/usherq/usher/stages"
)

func TestTheKindDescribesItselfSoundly(t *testing.T) {
	if err := kinds.CheckDescription(must(kind{}.Describe(t.Context()))); err != nil {
		t.Error(err)
	}
}

func TestARouteLeadsOnlyToTheEnvironmentsOwnAllocations(t *testing.T) {
	t.Parallel()
	g := start(t, teststack.Redis(t), Options{})
	g.patience = 0
	own, _ := web(t, "own")
	strangers, _ := web(t, "a stranger's")
	c := call("env", "http", "", own, strangers)
	c.Endpoints = []string{own}
	if f := g.apply(c).Failure; f == nil || f.Class != failure.Permanent || !strings.Contains(f.Detail, strangers) {
		t.Fatalf("got %+v", f)
	}

	c = call("env", "http", "", own)
	c.Config = []byte(`{"to": {"address": "` + own + `"}}`)
	url := g.open(c)["url"]
	c.Previous, c.Endpoints = c.Config, nil
	reaction := must(g.Kind().Notify(t.Context(), c, stages.Event{Type: stages.EventFailed, Relation: "parent"}))
	c.State = reaction.State
	if result := g.apply(c); !reaction.Apply || result.Again == 0 || result.Outputs["url"] != url {
		t.Errorf("with its allocation gone: %+v, then %+v", reaction, result)
	}
	if got := g.post(url, ""); !strings.HasPrefix(got, "502") {
		t.Errorf("the old address is still forwarded to: %q", got)
	}
}

func TestARouteThatIsToldItsInstancesDoesNotPoll(t *testing.T) {
	t.Parallel()
	c := call("env", "http", "")
	c.State = []byte(troubled)
	if result := start(t, teststack.Redis(t), Options{}).apply(c); result.Status != stages.Done || result.Again != 0 {
		t.Errorf("got %+v", result)
	}
}

func TestAPlanSaysWhatTheGatewayLacks(t *testing.T) {
	off := must(New(t.Context(), nil, "", Options{}))
	noPorts := must(New(t.Context(), nil, "", Options{Listen: "127.0.0.1:0"}))
	defer noPorts.Close()
	for flag, g := range map[string]*Gateway{"--gateway-listen": off, "--gateway-ports": noPorts} {
		if f := must(g.Kind().Plan(t.Context(), call("", "tcp", ""))).Failure; f == nil || !strings.Contains(f.Detail, flag) {
			t.Errorf("got %+v, want a mention of %s", f, flag)
		}
	}
}

func TestARouteThatOutlivedItsEnvironmentIsSwept(t *testing.T) {
	t.Parallel()
	g := start(t, teststack.Redis(t), Options{Exists: func(_ context.Context, environment string) (bool, error) {
		return environment == "live", nil
	}})
	address, _ := web(t, "a")
	g.open(call("live", "http", "", address))
	g.open(call("gone", "http", "", address))
	if err := g.sweep(t.Context()); err != nil {
		t.Fatal(err)
	}
	for environment, missing := range map[string]bool{"live": false, "gone": true} {
		if got := must(g.Kind().Read(t.Context(), call(environment, "", ""))).Missing; got != missing {
			t.Errorf("%s: missing is %t", environment, got)
		}
	}
}

func TestBadSettingsAreRefused(t *testing.T) {
	for _, options := range []Options{
		{Domain: "apps.test"}, {Listen: "8080"},
		{Listen: "127.0.0.1:0", Domain: "127.0.0.1"}, {Listen: "127.0.0.1:0", Domain: "*.apps.test"},
		{Listen: "127.0.0.1:0", Domain: "ftp://apps.test"},
	} {
		if _, err := New(t.Context(), nil, "", options); err == nil || !strings.Contains(err.Error(), "--gateway-") {
			t.Errorf("%+v: got %v", options, err)
		}
	}
	for _, text := range []string{"80", "0-10", "20-10", "1-70000", "a-b"} {
		if ports, err := ParsePorts(text); err == nil {
			t.Errorf("%q was read as %v", text, ports)
		}
	}
}
