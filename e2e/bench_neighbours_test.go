//go:build bench

package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/usherq/usher/internal/stack/devstack"
	"github.com/usherq/usher/internal/stack/teststack"
	"github.com/usherq/usher/queue"
)

const (
	// quietClaims is how many claims are timed without the noise, and again beside it.
	quietClaims = 10
	// longestNoise ends the noise even if the claims beside it are stuck.
	longestNoise  = 30 * time.Second
	longestScript = 20 * time.Millisecond
	// largeInput leaves just enough of a body's 1 MiB for the rest of it.
	largeInput = 1_000_000
)

// BenchmarkNeighbours times one client's claims beside each kind of noise from another.
// Each kind has a replica and a Redis of its own, with authentication on and no setting changed.
func BenchmarkNeighbours(b *testing.B) {
	for _, kind := range []struct {
		name  string
		noise func(*neighbour)
	}{
		{"labels", scanLabelsAndEvents}, {"large", listLargeRequests}, {"fill", postAndCancel}, {"rounds", advanceRounds}, {"stalls", stall},
	} {
		b.Run(kind.name, func(b *testing.B) {
			n := newNeighbour(b)
			quiet := n.AsClient("quiet")
			timeClaims(quiet, 1) // The first parses the job file.
			alone := timeClaims(quiet, quietClaims)
			must(b, n.redis.SlowLogReset(b.Context()).Err())
			must(b, n.redis.ConfigResetStat(b.Context()).Err())
			kind.noise(n)
			beside := timeClaims(quiet, quietClaims)
			n.stop()
			atMost(b, "claim/quiet", float64(beside.mean())/float64(alone.mean()), 3,
				"a mean of %s against %s; the slowest took %s", brief(beside.mean()), brief(alone.mean()), brief(beside.quantile(1)))
			atMost(b, "replica-peak-MB", n.peakMB(), 300, "the noise was answered %v", n.answers)
			slowest, over := n.slowestCommand()
			atMost(b, "slowest-script-ms", slowest.Duration.Seconds()*1000, longestScript.Seconds()*1000,
				"%d took longer, of %s; the slowest was %.200s", over, n.scriptTotals(), strings.Join(slowest.Args, " "))
		})
	}
}

// mean is steadier than the median for claims, which Consul spreads evenly over a
// second by delaying each first check. It also shows a single claim that was held up.
func (s samples) mean() (sum time.Duration) {
	for _, took := range s {
		sum += took
	}
	return sum / time.Duration(len(s))
}

// timeClaims fails the benchmark unless every claim and release succeeds at its first try.
func timeClaims(u *installation, count int) (took samples) {
	for range count {
		var r request
		took.time(func() { r = u.Call(http.MethodPost, "/job?wait=30s", object{"template": "web"}).Request() })
		if r.State != "claimed" {
			u.t.Fatalf("the quiet client got %s", r)
		}
		if r = u.Call(http.MethodDelete, "/job/"+r.ID+"?wait=30s", nil).Request(); r.State != "released" {
			u.t.Fatalf("the quiet client's release gave %s", r)
		}
	}
	return took
}

// scanLabelsAndEvents searches 2,000 requests with 32 labels each, and all the events.
func scanLabelsAndEvents(n *neighbour) {
	labels := map[string]string{}
	for i := range 32 {
		labels[fmt.Sprintf("%063d", i)] = strings.Repeat("v", 255)
	}
	body := encode(object{"template": "huge", "labels": labels})
	for range 2000 {
		n.do(n.ctx, http.MethodPost, "/job", body)
	}
	n.repeat(connections, func() { n.do(n.ctx, http.MethodGet, "/job?label=a=b", nil) })
	n.repeat(connections, func() {
		ctx, cancel := context.WithTimeout(n.ctx, time.Second)
		defer cancel()
		n.do(ctx, http.MethodGet, "/events?after=0&label=a=b", nil)
	})
}

// listLargeRequests leaves 200 requests of 1 MB waiting and lists them, and asks for a 7 MB output.
func listLargeRequests(n *neighbour) {
	n.do(n.ctx, http.MethodPost, "/job?wait=10s", largeRequest("amplifier"))
	n.postLarge(200)
	n.repeat(connections, func() { n.do(n.ctx, http.MethodGet, "/job?limit=500", nil) })
}

// postAndCancel posts 1 MB and cancels it, over and over, to a Redis of 100 MB.
func postAndCancel(n *neighbour) {
	must(n.b, n.redis.ConfigSet(n.ctx, "maxmemory", "100mb").Err())
	body, id := largeRequest("huge"), regexp.MustCompile(`"id":"(\w+)"`)
	once := func() {
		if found := id.FindSubmatch(n.do(n.ctx, http.MethodPost, "/job", body)); found != nil {
			n.do(n.ctx, http.MethodDelete, "/job/"+string(found[1]), nil)
		}
	}
	for range 120 {
		once()
	}
	n.repeat(connections, once)
}

// advanceRounds is a task that advances its environment's round, and raises flags, as fast as it can.
func advanceRounds(n *neighbour) {
	n.Push("key", keyOnly)
	noisy := n.AsClient("noisy")
	q, err := queue.New(queue.Options{Redis: n.redis, Prefix: "{" + n.Name + "}:"})
	must(n.b, err)
	r, err := q.Get(n.ctx, noisy.Await(noisy.Submit("key", nil).ID, "claimed").ID)
	must(n.b, err)
	work, err := q.Inspect(n.ctx, r.Environment)
	must(n.b, err)
	n.noisyToken = work.Token("key")
	n.repeat(connections-1, func() { n.do(n.ctx, http.MethodPost, "/environment/flags", []byte(`{"to": "children"}`)) })
	n.repeat(1, func() {
		var at struct{ Round int }
		_ = json.Unmarshal(n.do(n.ctx, http.MethodGet, "/environment", nil), &at) // A refusal leaves the round at 0.
		n.do(n.ctx, http.MethodPost, "/environment/round", encode(object{"from": at.Round}))
	})
}

// stall announces bodies with no token, on the API and the gateway, and reads none of
// its replies. Each connection asks for several, so that the kernel cannot take them all.
func stall(n *neighbour) {
	n.PushJob("routed", taskJob{}, `stage "route" "door" { to = stage.main.services.http }`, `output "outside" { value = stage.door.url }`)
	noisy, api := n.AsClient("noisy"), n.Replicas[0].Addr
	route, err := url.Parse(noisy.Await(noisy.Submit("routed", nil).ID, "claimed").Output("outside"))
	must(n.b, err)
	n.postLarge(10)
	for range 500 {
		sendRaw(n.b, api, announcement(api, "/job"))
		sendRaw(n.b, "127.0.0.1:"+route.Port(), announcement(route.Host, "/health"))
	}
	list := fmt.Sprintf("GET /job HTTP/1.1\r\nHost: %s\r\nAuthorization: Bearer %s\r\n\r\n", api, n.noisyToken)
	for range 40 {
		sendRaw(n.b, api, strings.Repeat(list, 10))
	}
}

// neighbour is an installation as its operator sees it, and a noisy client of it.
type neighbour struct {
	*installation
	b     *testing.B
	redis *redis.Client

	noisyToken string
	client     *http.Client
	// ctx bounds the noise, and stop ends it.
	ctx   context.Context
	stop  func()
	loops sync.WaitGroup

	mu sync.Mutex
	// answers counts the noisy calls by their status. 0 stands for no answer.
	answers map[int]int
}

func newNeighbour(b *testing.B) *neighbour {
	server := teststack.RedisServer(b, devstack.RedisOptions{Config: []string{
		"appendonly yes", "appendfsync everysec", "auto-aof-rewrite-percentage 0", "slowlog-log-slower-than 1000", "slowlog-max-len 100000",
	}})
	u := startUsher(b, usherOptions{
		Redis: "redis://" + server.Addr, Env: []string{"USHER_JWT_SECRET=" + jwtSecret}, Flags: []string{"--gateway-listen", "127.0.0.1:0"},
	}).As(operatorToken())
	u.PushJob("web", taskJob{})
	u.PushJob("huge", taskJob{MemoryMB: 1 << 24}, "input \"text\" {\n  type    = string\n  default = \"\"\n}")
	pushStages(u, "amplifier", amplifier)

	n := &neighbour{
		installation: u, b: b, redis: redis.NewClient(&redis.Options{Addr: server.Addr}), answers: map[int]int{},
		noisyToken: u.AsClient("noisy").token, client: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 2 * connections}},
	}
	ctx, cancel := context.WithCancel(b.Context())
	n.ctx, n.stop = ctx, func() { cancel(); n.loops.Wait() }
	b.Cleanup(func() {
		n.stop()
		n.client.CloseIdleConnections()
		_ = n.redis.Close()
	})
	return n
}

// do makes a noisy call, and returns the start of its answer. It heeds no Retry-After.
func (n *neighbour) do(ctx context.Context, method, path string, body []byte) (start []byte) {
	call, _ := http.NewRequestWithContext(ctx, method, n.URL()+path, bytes.NewReader(body)) // The address is well formed.
	call.Header.Set("Authorization", "Bearer "+n.noisyToken)
	status := 0
	if answer, err := n.client.Do(call); err == nil {
		status = answer.StatusCode
		start, _ = io.ReadAll(io.LimitReader(answer.Body, 256))
		_, _ = io.Copy(io.Discard, answer.Body)
		_ = answer.Body.Close()
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.answers[status]++
	return start
}

// repeat makes noise from several connections until it is stopped.
func (n *neighbour) repeat(count int, noise func()) {
	end := time.Now().Add(longestNoise)
	for range count {
		n.loops.Go(func() {
			for n.ctx.Err() == nil && time.Now().Before(end) {
				noise()
			}
		})
	}
}

func (n *neighbour) postLarge(count int) {
	body := largeRequest("huge")
	for range count {
		n.do(n.ctx, http.MethodPost, "/job", body)
	}
}

func largeRequest(template string) []byte {
	return encode(object{"template": template, "inputs": object{"text": strings.Repeat("x", largeInput)}})
}

func encode(body object) []byte {
	encoded, _ := json.Marshal(body) // It is plain data.
	return encoded
}

// peakMB is the most resident memory that the replica has had. Only Linux tells.
func (n *neighbour) peakMB() float64 {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", n.Replicas[0].PID()))
	must(n.b, err)
	kilobytes, err := strconv.ParseFloat(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]), 64)
	must(n.b, err)
	return kilobytes / 1024
}

// slowestCommand also counts those over the target. Redis times them by the wall clock,
// which includes any wait for a core.
func (n *neighbour) slowestCommand() (slowest redis.SlowLog, over int) {
	entries, err := n.redis.SlowLogGet(n.b.Context(), -1).Result()
	must(n.b, err)
	for _, entry := range entries {
		if entry.Duration > slowest.Duration {
			slowest = entry
		}
		if entry.Duration > longestScript {
			over++
		}
	}
	return slowest, over
}

// scriptTotals gives the number of scripts and their mean time, which a few waits for a core hardly move.
func (n *neighbour) scriptTotals() string {
	var calls, microseconds int64
	_, err := fmt.Sscanf(n.redis.InfoMap(n.b.Context(), "commandstats").Item("Commandstats", "cmdstat_evalsha"), "calls=%d,usec=%d", &calls, &microseconds)
	must(n.b, err)
	return fmt.Sprintf("%d scripts with a mean of %s", calls, brief(time.Duration(microseconds/calls)*time.Microsecond))
}
