package e2e

import (
	"net/http"
	"testing"

	"github.com/usherq/usher/internal/stack/devstack"
	"github.com/usherq/usher/internal/stack/teststack"
)

func TestEveryRequestIsClaimedThoughNomadLosesItsLeaderAndThenAClient(t *testing.T) {
	t.Parallel()
	stack := teststack.Start(t, devstack.Options{NomadServers: 3, NoClient: true, FastHeartbeat: true})
	var clients []*devstack.Agent
	for range 2 {
		client, err := stack.AddClient(t.Context(), devstack.ClientOptions{})
		if err != nil {
			t.Fatal(err)
		}
		clients = append(clients, client)
	}
	kept, doomed := clients[0], clients[1]

	// As in production, Usher talks to a client agent, which finds the servers.
	u := startUsher(t, usherOptions{Stack: stack, Nomad: kept.URL})
	gate := t.TempDir() + "/open"
	preferDoomed := "affinity {\n attribute = \"${node.unique.id}\"\n value = \"" + doomed.NodeID + "\"\n weight = 100\n}"
	u.PushJob("web", taskJob{Provider: "nomad", Group: preferDoomed})
	u.PushJob("slow", taskJob{Provider: "nomad", Group: preferDoomed, Args: []string{"-gate", gate}})
	claimed := u.Await(u.Submit("web", nil).ID, "claimed")
	starting := u.AwaitStage(u.Submit("slow", nil).ID, "main", "running")
	for _, r := range []request{claimed, starting} {
		if on := u.Allocations(r)[0].NodeID; on != doomed.NodeID {
			t.Fatalf("the test needs request %s on the client that it will lose, not on %s", r.ID, on)
		}
	}

	leader, err := stack.Leader(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	leader.PowerOff()
	leaderless := u.Await(u.Submit("web", nil).ID, "claimed")

	doomed.PowerOff()
	openGate(t, gate)
	late := u.Submit("web", nil)

	requests := []request{claimed, starting, leaderless, late}
	for _, r := range requests {
		u.AwaitThat(r.ID, "be claimed at an address that answers", func(now request) bool {
			_, err := send(t.Context(), http.MethodGet, now.Output("url"), nil)
			return now.State == "claimed" && err == nil
		})
	}
	for _, r := range requests {
		u.Release(r.ID)
	}
}
