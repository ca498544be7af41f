package e2e

import (
	"context"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/usherq/usher/internal/stack/teststack"
	"github.com/usherq/usher/queue"
)

// proxyTo puts a proxy between an installation's next replicas and Nomad or Consul.
func proxyTo(t *testing.T, server string, options *usherOptions) *teststack.FaultProxy {
	stack := teststack.Shared(t)
	proxy := teststack.Proxy(t, map[string]string{"nomad": stack.NomadAddr, "consul": stack.ConsulAddr}[server])
	*map[string]*string{"nomad": &options.Nomad, "consul": &options.Consul}[server] = proxy.URL
	return proxy
}

type readiness struct {
	Away      []string
	StoodDown bool `json:"stood_down"`
}

func (u *installation) awaitReadiness(r *replica, what string, check func(readiness) bool) {
	u.t.Helper()
	teststack.Eventually(u.t, what, func() bool {
		var got readiness
		answer := u.Via(r).Call(http.MethodGet, "/readyz", nil).Want(http.StatusOK, http.StatusServiceUnavailable)
		answer.Into(&got)
		return answer.Status == http.StatusOK && check(got)
	})
}

func hasStoodDown(r readiness) bool { return r.StoodDown }
func isAtWork(r readiness) bool     { return !r.StoodDown }

func TestCutOffReplicaGivesItsWorkToOneThatIsNot(t *testing.T) {
	t.Parallel()
	for _, server := range []string{"nomad", "consul"} {
		t.Run(server, func(t *testing.T) {
			t.Parallel()
			options := usherOptions{Flags: []string{"--takeover", "1h"}} // so no lease runs out by itself
			proxy := proxyTo(t, server, &options)
			u := startUsher(t, options)
			gate := filepath.Join(t.TempDir(), "gate")
			u.PushJob("web", taskJob{Args: []string{"-gate", gate}})
			early := u.AwaitStage(u.Submit("web", nil).ID, "main", "running")
			u.options.Nomad, u.options.Consul = "", ""
			cutOff, well := u.Replicas[0], u.AddReplica()

			proxy.Down()
			u.awaitReadiness(cutOff, "the replica stands down", hasStoodDown)
			wantMention(t, cutOff.Log(), "standing down")
			openGate(t, gate)
			u.Await(u.Submit("web", nil).ID, "claimed")
			if r := u.Await(early.ID, "claimed"); r.Epoch != 1 {
				t.Errorf("it started over: %s", r)
			}
			u.Await(u.Post(object{"template": "web", "ttl": "1s"}).ID, "released")

			well.Stop()
			u.awaitReadiness(cutOff, "it takes work again, as nobody is better off", isAtWork)
			proxy.Up()
			u.Await(u.Submit("web", nil).ID, "claimed")
			u.Release(early.ID)
		})
	}
}

func TestNoReplicaStandsDownWhenAServerIsAwayForAll(t *testing.T) {
	t.Parallel()
	options := usherOptions{Replicas: 2}
	proxy := proxyTo(t, "nomad", &options)
	u := startUsher(t, options)
	u.pushWeightless("light", "")
	u.Await(u.Submit("light", nil).ID, "claimed")

	proxy.Down()
	time.Sleep(6 * time.Second) // the outage itself, which outlasts a replica's patience
	proxy.Up()
	u.Await(u.Submit("light", nil).ID, "claimed")
	for i, r := range u.Replicas {
		if strings.Contains(r.Log(), "standing down") {
			t.Errorf("replica %d stood down", i)
		}
	}
}

func TestIdleAndMaxWaitFireWhileAReplicaIsCutOffOrConsulIsDead(t *testing.T) {
	t.Parallel()
	for _, server := range []string{"nomad", "consul"} {
		t.Run(server, func(t *testing.T) {
			t.Parallel()
			var options usherOptions
			proxy := proxyTo(t, server, &options)
			u := startUsher(t, options)
			u.pushWeightless("brief", `lease { idle = "1s" }`)
			u.Await(u.Submit("brief", nil).ID, "claimed", "released") // by now it has reached both
			if server == "nomad" {
				u.options.Nomad = ""
				u.AddReplica()
			}
			proxy.Down()
			teststack.Eventually(t, "the outage is noticed", func() bool { return strings.Contains(u.Replicas[0].Log(), "a server is away") })

			wantMention(t, u.Await(u.Submit("brief", nil).ID, "released").Reason, "idle")
			u.MustCLI("queue", "pause")
			wantMention(t, u.Await(u.Post(object{"template": "brief", "max_wait": "1s"}).ID, "failed").Failure.Detail, "max_wait")
		})
	}
}

func TestProgramThatFollowsTheListSpendsNoIdleTimeWhileEveryReplicaIsDown(t *testing.T) {
	t.Parallel()
	const idle = 5 * time.Second
	store := teststack.Redis(t)
	u := startUsher(t, usherOptions{Redis: urlOfRedis(store)})
	u.pushWeightless("brief", `lease { idle = "`+idle.String()+`" }`)
	list, err := queue.New(queue.Options{Redis: store, Prefix: "{" + u.Name + "}:"})
	if err != nil {
		t.Fatal(err)
	}
	id := u.Await(u.Submit("brief", nil).ID, "claimed").ID
	u.Replicas[0].Kill()

	ctx, cancel := context.WithTimeout(t.Context(), idle+time.Second)
	defer cancel()
	list.Run(ctx, nil)
	if r, err := list.Get(t.Context(), id); err != nil || r.State != queue.Claimed {
		t.Fatalf("the request is %s (%s), %v", r.State, r.Reason, err)
	}
	u.Replicas[0].Start()
	wantMention(t, u.Await(id, "released").Reason, "idle")
}
