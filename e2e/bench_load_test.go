//go:build bench

package e2e

import (
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/usherq/usher/internal/stack/devstack"
	"github.com/usherq/usher/internal/stack/teststack"
)

const (
	owners = 100
	// standIn is a template whose environments run nothing, for pools larger than
	// the machine could hold.
	standIn = `stage "secret" "key" {}` + "\n"
)

func perSecond(n int, took samples) float64 { return float64(n) / took.median().Seconds() }

// pushUnplaceable stores a template whose requests wait, as on a full cluster.
func pushUnplaceable(u *installation) { u.PushJob("huge", taskJob{MemoryMB: 1 << 24}) }

func BenchmarkAcceptedPosts(b *testing.B) {
	const n = 15_000
	u, door := startOnAOF(b)
	pushUnplaceable(u)
	var script, api samples
	for range 3 {
		u.Replicas[0].Freeze() // the script alone: no replica reads its events
		script = append(script, burst(b, n, door.submitter(b, "huge", "waiting", owners)))
		u.Replicas[0].Kill()
		u.Replicas[0].Start()
		api = append(api, burst(b, n, u.poster(b, "huge", "waiting", owners)))
	}
	atLeast(b, "posts/script", script.over(api), 0.35, "%.0f against %.0f a second", perSecond(n, api), perSecond(n, script))
}

func BenchmarkWarmBurst(b *testing.B) {
	const n = 2000
	var script, api samples
	for round := range 6 {
		u, door := startOnAOF(b)
		pushStages(u, "warm", standIn+fmt.Sprintf("pool { size = %d }", n))
		door.awaitWarm(b, n)
		if round%2 == 0 {
			u.Replicas[0].Kill()
			script = append(script, burst(b, n, door.submitter(b, "warm", "claimed", owners)))
		} else {
			api = append(api, burst(b, n, u.poster(b, "warm", "claimed", owners)))
			u.Replicas[0].Kill()
		}
	}
	atLeast(b, "warm-claims/script", script.over(api), 0.2, "%.0f against %.0f a second", perSecond(n, api), perSecond(n, script))
}

func BenchmarkGateway(b *testing.B) {
	const n = 15_000
	u := startUsher(b, usherOptions{Flags: []string{"--gateway-listen", "127.0.0.1:0"}})
	u.PushJob("web", taskJob{}, `stage "route" "door" { to = stage.main.services.http }`, `output "outside" { value = stage.door.url }`)
	r := u.Await(u.Submit("web", nil).ID, "claimed")
	outside, err := url.Parse(r.Output("outside"))
	must(b, err)
	getter := func(addr, host string) func() func(int) error {
		return func() func(int) error {
			w := dial(b, addr, host)
			return func(int) error { return w.call(http.MethodGet, "/health", "", "") }
		}
	}
	inside := strings.TrimPrefix(r.Output("url"), "http://")
	caddy := startCaddy(b, inside)
	var straight, through, peer samples
	for range 5 {
		straight = append(straight, burst(b, n, getter(inside, inside)))
		through = append(through, burst(b, n, getter("127.0.0.1:"+outside.Port(), outside.Host)))
		peer = append(peer, burst(b, n, getter(caddy, caddy)))
	}
	atLeast(b, "gateway/straight", straight.over(through), 0.3, "%.0f against %.0f a second", perSecond(n, through), perSecond(n, straight))
	atLeast(b, "gateway/caddy", peer.over(through), 0.8, "%.0f against %.0f a second", perSecond(n, through), perSecond(n, peer))
}

// caddyfile is a plain proxy on loopback that calls nobody else. It may keep as many
// connections to the service as there are clients, as the gateway does.
const caddyfile = `{
	admin off
	auto_https off
	persist_config off
}

http://%s {
	bind 127.0.0.1
	reverse_proxy %s {
		transport http {
			keepalive_idle_conns_per_host %d
		}
	}
}
`

// startCaddy proxies a service until the benchmark ends, and returns the proxy's address.
func startCaddy(b *testing.B, service string) string {
	b.Helper()
	program, err := filepath.Abs("../.tools/caddy/bin/caddy")
	must(b, err)
	if _, err := os.Stat(program); err != nil {
		b.Fatalf("%v; scripts/tools.sh caddy fetches it", err)
	}
	addr, folder := teststack.Ports(b).Addr(0), b.TempDir()
	must(b, os.WriteFile(filepath.Join(folder, "Caddyfile"), fmt.Appendf(nil, caddyfile, addr, service, connections), 0o600))
	process, err := devstack.StartProcess(devstack.Command{
		Path: program, Args: []string{"run", "--config", "Caddyfile"}, Dir: folder, Log: filepath.Join(folder, "log"),
		Env: []string{"HOME=" + folder, "XDG_DATA_HOME=" + folder, "XDG_CONFIG_HOME=" + folder},
	})
	must(b, err)
	b.Cleanup(process.Close)
	teststack.Eventually(b, "Caddy answers", func() bool {
		answer, err := send(b.Context(), http.MethodGet, "http://"+addr+"/health", nil)
		return err == nil && answer.Status == http.StatusOK
	})
	return addr
}

// settle gives a replica time to catch up with what was put behind its back.
func settle() { time.Sleep(2 * time.Second) }
