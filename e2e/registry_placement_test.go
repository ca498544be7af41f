package e2e

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"testing"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/internal/stack/devstack"
	"github.com/usherq/usher/internal/stack/teststack"
)

// twoNodes is an installation of its own, and so a registry of its own, on a
// cluster of two Nomad clients.
type twoNodes struct {
	*installation
	large, small string
}

func TestPlacementByRequirement(t *testing.T) {
	t.Parallel()
	stack := teststack.Start(t, devstack.Options{})
	second, err := stack.AddClient(t.Context(), devstack.ClientOptions{CPU: 1000, MemoryMB: 1000, Class: "kiosk", Meta: map[string]string{"floor": "3"}})
	if err != nil {
		t.Fatal(err)
	}
	start := func(t *testing.T) twoNodes {
		u := twoNodes{startUsher(t, usherOptions{Stack: stack}), stack.NomadServer.NodeID, second.NodeID}
		t.Cleanup(u.purgeJobs)
		u.awaitKeys("nomad/status/ready", u.large, u.small)
		return u
	}
	// This one changes the cluster, so it runs alone, and first.
	t.Run("a lost or drained node is replaced by one that matches now", func(t *testing.T) { followsTheRegistryOffItsNode(t, start(t)) })
	for name, test := range map[string]func(*testing.T, twoNodes){
		"requests land on the node that they name":      landsOnTheNamedNode,
		"one that waits starts when a node matches":     startsWhenANodeGainsTheAttribute,
		"an expired attribute attracts none":            expiredAttributeAttractsNone,
		"admission counts only the matching nodes":      admissionCountsMatchingNodes,
		"a preference outweighs packing":                preferenceOutweighsPacking,
		"on a mismatch the template chooses what to do": staysOrMovesOnMismatch,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, start(t))
		})
	}
}

// pushPlaced stores a one-stage template with the input "where".
func (u *installation) pushPlaced(name string, job taskJob, fields ...string) {
	u.t.Helper()
	text := strings.Replace(oneStage, `file = "main.nomad.hcl"`, strings.Join(append(fields, `file = "main.nomad.hcl"`), "\n"), 1)
	u.Push(name, map[string]string{"usher.hcl": text + "input \"where\" {\n type = string\n}\n", "main.nomad.hcl": job.HCL()})
}

func (u *installation) submitTo(template, where string) string {
	u.t.Helper()
	return u.Submit(template, object{"where": where}).ID
}

// claimedOn waits for the claim, and returns the request's one allocation.
func (u *installation) claimedOn(id, node string) (allocation string) {
	u.t.Helper()
	allocations := u.Allocations(u.Await(id, "claimed"))
	if len(allocations) != 1 || allocations[0].NodeID != node {
		text, _ := json.Marshal(allocations)
		u.t.Fatalf("request %s should have one allocation, on %s, but has %s", id, node, text)
	}
	return allocations[0].ID
}

// awaitAnswerFrom waits until the request's address leads to its one allocation, on the node.
func (u *installation) awaitAnswerFrom(id, node string) request {
	u.t.Helper()
	return u.AwaitThat(id, "answer from "+node, func(r request) bool {
		answer, err := send(u.t.Context(), http.MethodGet, r.Output("url")+"/env/NOMAD_ALLOC_ID", nil)
		allocations := u.Allocations(r)
		return err == nil && len(allocations) == 1 && allocations[0].NodeID == node && strings.Contains(answer.Body, allocations[0].ID)
	})
}

func (u *installation) awaitWaitingFor(id, reason string) {
	u.t.Helper()
	r := u.AwaitThat(id, "wait for "+reason, func(r request) bool { return r.State != "waiting" || strings.Contains(r.Reason, reason) })
	if r.State != "waiting" {
		u.t.Fatalf("request %s should wait for %s, but is: %s", id, reason, r)
	}
}

func landsOnTheNamedNode(_ *testing.T, u twoNodes) {
	u.MustCLI("registry", "set", u.large, "address/se/skane/lund")
	u.MustCLI("registry", "set", u.small, "address/no/oslo")
	u.MustCLI("registry", "set", u.large, "capability/display/height", "720")
	u.MustCLI("registry", "set", u.small, "capability/display/height", "1080")
	u.MustCLI("registry", "set", u.large, "position", `{"lat": 55.70, "lon": 13.19}`)
	u.MustCLI("registry", "set", u.small, "position", `{"lat": 59.91, "lon": 10.75}`)
	u.pushPlaced("place", taskJob{}, `require = ["address/${input.where}"]`)
	u.pushPlaced("display", taskJob{}, `require = ["capability/display/height >= ${input.where}", "nomad/class/kiosk"]`)
	u.pushPlaced("near", taskJob{}, `require = ["position within ${input.where}km of (55.6, 13.0) fresh 1h"]`)

	notSyntax := u.submitTo("place", "dk or address")
	inSkane, inNorway := u.submitTo("place", "se/skane"), u.submitTo("place", "no")
	tall, near := u.submitTo("display", "1080"), u.submitTo("near", "25")
	u.claimedOn(inSkane, u.large)
	u.claimedOn(inNorway, u.small)
	u.claimedOn(tall, u.small)
	u.claimedOn(near, u.large)
	u.awaitWaitingFor(notSyntax, `"address/dk%20or%20address"`)

	u.awaitKeys("nomad/meta/floor > 2 and nomad/driver/raw_exec and nomad/total/memory = 1000 and nomad/free/memory <= 936", u.small)
	u.awaitKeys("usher/node/"+u.small, inNorway, tall)
	u.awaitKeys("usher/template/place and usher/service/main/http and owner/anonymous", inSkane, inNorway)
	u.Release(inNorway)
	u.awaitKeys("usher/template/place", inSkane)
}

func startsWhenANodeGainsTheAttribute(_ *testing.T, u twoNodes) {
	u.pushPlaced("web", taskJob{}, `require = ["nomad/driver/raw_exec", "site/${input.where} valid 1h"]`)
	u.MustCLI("registry", "set", u.large, "site/lab", "--ttl", "30m")
	id := u.submitTo("web", "lab")
	u.awaitWaitingFor(id, `no node meets the requirement "site/lab valid 1h"`)
	u.MustCLI("registry", "set", u.small, "site/lab", "--ttl", "2h")
	u.claimedOn(id, u.small)
}

func expiredAttributeAttractsNone(_ *testing.T, u twoNodes) {
	u.pushPlaced("web", taskJob{}, `require = ["site/${input.where}"]`)
	changes := u.Stream("/registry/changes?prefix=site")
	u.MustCLI("registry", "set", u.small, "site/lab", "--ttl", "1h")
	u.claimedOn(u.submitTo("web", "lab"), u.small)

	u.MustCLI("registry", "set", u.small, "site/lab", "--ttl", "200ms")
	changes.Await("the expiry", func(e event) bool { return e.Name == "expired" })
	id := u.submitTo("web", "lab")
	u.AwaitThat(id, "name its requirement", func(r request) bool { return strings.Contains(r.Reason, `"site/lab"`) })
	u.MustCLI("registry", "set", u.large, "site/lab")
	u.claimedOn(id, u.large)
}

func admissionCountsMatchingNodes(t *testing.T, u twoNodes) {
	u.pushPlaced("big", taskJob{MemoryMB: 1500}, `require = ["site/${input.where}"]`)
	u.MustCLI("registry", "set", u.small, "site/lab")
	id := u.submitTo("big", "lab")
	u.awaitWaitingFor(id, "needs 1500 MB and the largest has 1000 MB")
	if jobs := u.Jobs(); len(jobs) > 0 {
		t.Errorf("Nomad was given %s, which fits on no matching node", jobs[0].ID)
	}
	u.MustCLI("registry", "set", u.large, "site/lab")
	u.claimedOn(id, u.large)
}

// Left alone, Nomad packs the small node first.
func preferenceOutweighsPacking(_ *testing.T, u twoNodes) {
	u.pushPlaced("web", taskJob{CPU: 600, MemoryMB: 600}, `prefer = ["site/${input.where}", "site/nowhere"]`)
	u.MustCLI("registry", "set", u.large, "site/lab")
	u.claimedOn(u.submitTo("web", "lab"), u.large)
}

func staysOrMovesOnMismatch(t *testing.T, u twoNodes) {
	u.pushPlaced("stays", taskJob{}, `require = ["site/${input.where}"]`, `prefer = ["site"]`)
	u.pushPlaced("moves", taskJob{}, `require = ["site/${input.where}"]`, `on_mismatch = "move"`)
	u.MustCLI("registry", "set", u.large, "site/lab")
	stays, moves := u.submitTo("stays", "lab"), u.submitTo("moves", "lab")
	staying := u.claimedOn(stays, u.large)
	u.claimedOn(moves, u.large)

	u.MustCLI("registry", "set", u.small, "site/lab")
	u.MustCLI("registry", "unset", u.large, "site")
	mismatch := func(e event) bool { return e.Name == "notice" && strings.Contains(e.Text, u.large+" no longer meets") }
	stayed := u.Events(stays)
	stayed.Await("the mismatch", mismatch)
	u.Events(moves).Await("the mismatch", mismatch)

	moved := u.awaitAnswerFrom(moves, u.small)
	if moved.State != "claimed" || moved.Epoch != 1 {
		t.Errorf("the move disturbed the request: %s", moved)
	}
	if u.claimedOn(stays, u.large) != staying {
		t.Error("the stage that was to stay was restarted")
	}
	if events, _ := stayed.Seen(); len(slices.DeleteFunc(events, func(e event) bool { return !mismatch(e) })) != 1 {
		t.Error("the mismatch was reported more than once")
	}
}

func followsTheRegistryOffItsNode(t *testing.T, u twoNodes) {
	doomed, err := u.Stack.AddClient(t.Context(), devstack.ClientOptions{})
	if err != nil {
		t.Fatal(err)
	}
	u.pushPlaced("web", taskJob{Provider: "nomad"}, `require = ["site/${input.where}"]`)
	u.MustCLI("registry", "set", doomed.NodeID, "site/lab")
	id := u.submitTo("web", "lab")
	u.claimedOn(id, doomed.NodeID)

	doomed.PowerOff()
	nodes := u.Stack.Nomad().Nodes()
	if _, _, err := nodes.Purge(doomed.NodeID, nil); err != nil {
		t.Fatal(err)
	}
	u.Events(id).Await("the notice that nothing matches", func(e event) bool {
		return e.Name == "notice" && strings.Contains(e.Text, "no node meets")
	})
	u.MustCLI("registry", "set", u.small, "site/lab")
	u.awaitAnswerFrom(id, u.small)
	u.AwaitStage(id, "main", "done")

	u.MustCLI("registry", "set", u.large, "site/lab")
	if _, err := nodes.UpdateDrain(u.small, &nomad.DrainSpec{Deadline: -1}, false, nil); err != nil {
		t.Fatal(err)
	}
	defer func() {
		if _, err := nodes.UpdateDrain(u.small, nil, true, nil); err != nil {
			t.Error(err)
		}
	}()
	u.awaitAnswerFrom(id, u.large)
}
