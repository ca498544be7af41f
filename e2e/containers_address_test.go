//go:build containers

package e2e

import (
	"net/netip"
	"sync"
	"testing"

	"github.com/usherq/usher/internal/stack/teststack"
)

// The networks that a service's address can be on.
var (
	onNode      = netip.MustParsePrefix(nodeAddress + "/32")
	onSpare     = netip.MustParsePrefix(spareAddress + "/32")
	onDocker    = netip.MustParsePrefix("172.17.0.0/16")
	onDockerV6  = netip.MustParsePrefix("fd00:d0c::/64")
	onBridge    = netip.MustParsePrefix("172.26.0.0/15")
	onBridgeV6  = netip.MustParsePrefix("fd00:a11c::/64")
	hostNetwork = `network_mode = "host"`
)

func TestAContainerIsReachedThroughARouteInEveryAddressMode(t *testing.T) {
	const stated = `address = "` + spareAddress + `"` + "\n"
	cases := map[string]struct {
		job     containerJob
		label   string
		network netip.Prefix
	}{
		"port map auto":   {containerJob{Network: mappedPort, Config: publishPort, GroupService: checked("http", "auto")}, "http", onNode},
		"port map host":   {containerJob{Network: mappedPort, Config: publishPort, TaskService: checked("http", "host")}, "http", onNode},
		"port map driver": {containerJob{Network: mappedPort, Config: publishPort, TaskService: checked("http", "driver")}, "http", onDocker},
		"numeric driver":  {containerJob{TaskService: "port = 8080\naddress_mode = \"driver\""}, "8080", onDocker},
		"ipv6 driver": {containerJob{Network: mappedPort, Config: publishPort + "\nadvertise_ipv6_address = true",
			TaskService: checked("http", "driver")}, "http", onDockerV6},
		"ipv6 auto": {containerJob{Network: mappedPort, Config: publishPort + "\nadvertise_ipv6_address = true",
			TaskService: checked("http", "auto")}, "http", onDockerV6},
		"bridge auto":   {containerJob{Network: bridgedPort, GroupService: checked("http", "auto")}, "http", onNode},
		"bridge alloc":  {containerJob{Network: bridgedPort, GroupService: checked("http", "alloc")}, "http", onBridge},
		"numeric alloc": {containerJob{Network: `mode = "bridge"`, GroupService: checked("8080", "alloc")}, "8080", onBridge},
		"ipv6 alloc":    {containerJob{Network: bridgedPort, GroupService: checked("http", "alloc_ipv6")}, "http", onBridgeV6},
		"stated address": {containerJob{Network: `port "http" {}`, Config: hostNetwork, Script: serveAllocationID + "$NOMAD_PORT_http",
			GroupService: stated + `port = "http"`}, "http", onSpare},
	}
	onBothNomads(t, func(t *testing.T, u containerUsher) {
		for name, c := range cases {
			if c.network == onBridgeV6 && !u.cluster.newNomad {
				continue // The older Nomad's bridge has no IPv6.
			}
			u.Case(t, name, func(t *testing.T, u containerUsher, template string) {
				u.PushContainer(template, c.job, routeTo(`stage.main.services["`+c.label+`"]`))
				r := u.Await(u.Submit(template, nil).ID, "claimed")
				if address, err := netip.ParseAddrPort(r.Output("address")); err != nil || !c.network.Contains(address.Addr()) {
					t.Errorf("the service's address is %q, which is not in %s", r.Output("address"), c.network)
				}
				u.AwaitPage(r, u.AllocationIDs(r)[0])
				u.Cancel(r.ID)
			})
		}
	})
}

func TestARouteToAContainerThatIsNotTheRequestsOwnFails(t *testing.T) {
	onBothNomads(t, func(t *testing.T, u containerUsher) {
		for name, job := range map[string]containerJob{
			"driver": {Network: mappedPort, Config: publishPort, TaskService: checked("http", "driver")},
			"alloc":  {Network: bridgedPort, GroupService: checked("http", "alloc")},
		} {
			u.Case(t, name, func(t *testing.T, u containerUsher, template string) {
				u.PushContainer(template, job, routeTo("stage.main.services.http"))
				u.PushContainer(template+"-astray", job, `input "address" {}`,
					routeTo(`merge(stage.main.services.http, { address = replace(input.address, "OWN", stage.main.services.http.host) })`))
				neighbour := u.Await(u.Submit(template, nil).ID, "claimed")
				var astray []request
				for _, address := range []string{neighbour.Output("address"), u.Replicas[0].Addr, "OWN:8081"} {
					astray = append(astray, u.Submit(template+"-astray", object{"address": address}))
				}
				for _, r := range astray {
					wantMention(t, u.Await(r.ID, "failed").Failure.Detail, "not an address of this request")
				}
			})
		}
	})
}

// A container that Nomad restarts in place is a new one, and another may have taken its address meanwhile.
func TestARouteFollowsARestartedContainerToItsNewAddress(t *testing.T) {
	var creating sync.Mutex // Docker can give two networks that are made at once the same subnet.
	onBothNomads(t, func(t *testing.T, u containerUsher) {
		network := u.Name
		func() {
			creating.Lock()
			defer creating.Unlock()
			mustRun(t, "docker", "network", "create", network)
		}()
		door, host := registryDoor(t)
		u.PushContainer("restarted", containerJob{
			Image: host + "/" + publishedImage, Network: mappedPort, TaskService: checked("http", "driver"),
			Config: publishPort + "\nforce_pull = true\nnetwork_mode = \"" + network + "\"", Group: "restart {\n delay = \"1s\"\n}",
		}, routeTo("stage.main.services.http"))
		r := u.Await(u.Submit("restarted", nil).ID, "claimed")
		allocation := u.AllocationIDs(r)[0]
		u.AwaitPage(r, allocation)

		// Each start pulls the image, so holding the pull keeps the address free for the stranger.
		letGo, calls := holdPulls(door), door.Requests()
		mustRun(t, "docker", "kill", containersOf(t, allocation)[0])
		teststack.Eventually(t, "Nomad begins the restart", func() bool { return door.Requests() > calls })
		mustRun(t, "docker", "run", "--detach", "--network", network, busyboxImage, "sh", "-c", "echo stranger >index.html; exec httpd -f -p 8080")
		teststack.Eventually(t, "the stranger has the old address", func() bool {
			return gatewayAt("http://"+r.Output("address")).get(t, "stranger", "/") == "stranger\n"
		})
		letGo()
		u.AwaitThat(r.ID, "give a new address", func(now request) bool {
			return now.Output("address") != "" && now.Output("address") != r.Output("address")
		})
		u.AwaitPage(r, allocation)
	})
}
