//go:build containers

package e2e

import (
	"context"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/usherq/usher/internal/stack/teststack"
)

const shopTemplate = `template "shop" {}

input "greeting" {
  default = "hello"
}

stage "job" "db" {
  file = "db.nomad.hcl"
}

stage "job" "web" {
  file = "web.nomad.hcl"
  vars = {
    greeting = input.greeting
    db       = "${stage.db.services.redis.host} ${stage.db.services.redis.port}"
  }
}
`

// pushShop stores a Redis and two web servers in bridge mode. Their page is the greeting and what Redis said to them.
func pushShop(u containerUsher, addressMode string) {
	db := containerJob{
		Name: "db", Image: redisImage, Script: "exec redis-server --protected-mode no",
		Network: "mode = \"bridge\"\nport \"redis\" { to = 6379 }", GroupService: checked("redis", addressMode),
	}
	web := containerJob{
		Name: "web", Network: bridgedPort, GroupService: checked("http", addressMode),
		File:   "variable \"greeting\" {}\nvariable \"db\" {}",
		Group:  "count = 2\nshutdown_delay = \"3s\"\nupdate {\n min_healthy_time = \"2s\"\n}",
		Task:   "env {\n GREETING = var.greeting\n DB = var.db\n}",
		Script: `echo -n "$GREETING $(printf 'PING\r\nQUIT\r\n' | nc $DB | grep -o PONG)" >/local/index.html; sleep 2; exec httpd -f -h /local -p 8080`,
	}
	u.Push(addressMode, map[string]string{
		"usher.hcl": shopTemplate + routeTo("stage.web.services.http"), "db.nomad.hcl": db.HCL(u.cluster), "web.nomad.hcl": web.HCL(u.cluster),
	})
}

// keepCalling calls a route from several clients until stop, which returns how often each answer came.
func keepCalling(u containerUsher, r request) (stop func() map[string]int) {
	ctx, cancel := context.WithCancel(u.t.Context())
	var callers sync.WaitGroup
	var mu sync.Mutex
	answers := map[string]int{}
	for range 3 {
		callers.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(40 * time.Millisecond) {
				answer := u.gateway.get(u.t, r.Output("route"), "/")
				mu.Lock()
				answers[answer]++
				mu.Unlock()
			}
		})
	}
	return func() map[string]int {
		cancel()
		callers.Wait()
		return answers
	}
}

func TestTwoStagesOfContainersAreChangedUnderLoadAndLeaveNothing(t *testing.T) {
	onBothNomads(t, func(t *testing.T, u containerUsher) {
		for _, addressMode := range []string{"host", "alloc"} {
			u.Case(t, addressMode, func(t *testing.T, u containerUsher, template string) {
				pushShop(u, addressMode)
				r := u.Await(u.Post(object{"template": template}).ID, "claimed")
				u.AwaitPage(r, "hello PONG")
				db, oldWeb := u.AllocationIDs(r, "db"), u.AllocationIDs(r, "web")

				stop := keepCalling(u, r)
				r = changeTo(u.installation, r.ID, object{"inputs": object{"greeting": "hej"}}, "applied")
				u.AwaitPage(r, "hej PONG")
				teststack.Eventually(t, "the old web servers are gone", func() bool { return len(containersOf(t, oldWeb...)) == 0 })
				if answers := stop(); len(answers) != 2 || answers["hello PONG"] == 0 || answers["hej PONG"] == 0 {
					t.Errorf("want the old page and the new one and nothing else, got %v", answers)
				} else {
					t.Logf("the answers were %v", answers)
				}
				if now := u.AllocationIDs(r, "db"); !slices.Equal(now, db) {
					t.Errorf("the database moved from %s to %s", db, now)
				}

				all := u.AllocationIDs(r)
				if running := containersOf(t, all...); len(running) != 6 {
					t.Errorf("want three tasks and the holders of their three networks, got %v", running)
				}
				u.Release(r.ID)
				teststack.Eventually(t, "no container is left", func() bool { return len(containersOf(t, all...)) == 0 })
				if page := u.gateway.get(t, r.Output("route"), "/"); !strings.HasPrefix(page, "404") {
					t.Errorf("after the release the route gives %q", page)
				}
			})
		}
	})
}

// awaitFirstVisit calls the page of the example visits until the gateway knows of it.
func awaitFirstVisit(t *testing.T, gateway gatewayAt, url string) {
	t.Helper()
	host, page := strings.TrimPrefix(url, "http://"), ""
	teststack.Eventually(t, "the route is open", func() bool {
		page = gateway.get(t, host, "/")
		return !strings.HasPrefix(page, "404")
	})
	if page += gateway.get(t, host, "/"); page != "Visits: 1\nVisits: 2\n" {
		t.Errorf("two visits gave %q", page)
	}
}

func TestTheContainerExampleCountsVisitsInItsDatabase(t *testing.T) {
	onBothNomads(t, func(t *testing.T, u containerUsher) {
		u.MustCLI("template", "push", "../templates/examples/visits")
		for _, r := range []request{u.Submit("visits", nil), u.Submit("visits", object{"one_node": false})} {
			awaitFirstVisit(t, u.gateway, u.Await(r.ID, "claimed").Output("url"))
		}
	})
}
