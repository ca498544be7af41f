//go:build bench

package e2e

import (
	"fmt"
	"net/http"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/usherq/usher/internal/stack/teststack"
	"github.com/usherq/usher/queue"
)

// deepList is an installation with many requests waiting.
type deepList struct {
	*installation
	door  backDoor
	wire  *connection
	times map[string]*samples
	// middle is the ID of a request halfway down, and bytes what each request takes in Redis.
	middle string
	bytes  float64
}

func startDeepList(b *testing.B, depth, teams int) *deepList {
	u, door := startOnAOF(b)
	pushUnplaceable(u)
	pushStages(u, "small", standIn)
	door.set(b, "unplaceable_after", "", "24h")
	for team := range teams {
		var members []string
		for owner := team; owner < owners; owner += teams {
			members = append(members, fmt.Sprint("owner-", owner))
		}
		u.Call(http.MethodPut, fmt.Sprint("/teams/team-", team), object{"members": members}).OK()
	}
	teststack.Eventually(b, "the list is regrouped, while that is quick", func() bool {
		return !door.redis.HExists(b.Context(), "{"+u.Name+"}:meta", "regroup").Val()
	})
	list := &deepList{installation: u, door: door, times: map[string]*samples{}}

	u.Replicas[0].Stop()
	before := door.usedMemory(b)
	fill := door.submitter(b, "huge", "waiting", owners)
	burst(b, depth/2, fill)
	newest, err := door.List(b.Context(), queue.Filter{}, "", 1)
	must(b, err)
	burst(b, depth/2, fill)
	list.middle, list.bytes = newest.Items[0].ID, (door.usedMemory(b)-before)/float64(depth)
	u.Replicas[0].Start()
	return list
}

func (d backDoor) usedMemory(b *testing.B) float64 {
	info, err := d.redis.InfoMap(b.Context(), "memory").Result()
	must(b, err)
	used, err := strconv.ParseFloat(info["Memory"]["used_memory"], 64)
	must(b, err)
	return used
}

// probe times each operation once. The admission is that of a request that
// passes the whole list, from its POST to its claim.
func (l *deepList) probe(b *testing.B) {
	for name, call := range map[string][4]string{
		"post":      {http.MethodPost, "/job", `{"template":"huge","owner":"owner-1"}`, `"position"`},
		"position":  {http.MethodGet, "/job/" + l.middle, "", `"position"`},
		"page":      {http.MethodGet, "/queue?limit=50", "", `"position":50`},
		"admission": {http.MethodPost, "/job?wait=30s", `{"template":"small","priority":1}`, `"claimed"`},
	} {
		if l.times[name] == nil {
			l.times[name] = new(samples)
		}
		l.times[name].time(func() { must(b, l.wire.call(call[0], call[1], call[2], call[3])) })
	}
}

func BenchmarkMillionWaiting(b *testing.B) {
	compareDepths(b, 0).openStreams(b, 5000)
}

func BenchmarkMillionInTeams(b *testing.B) { compareDepths(b, 25) }

// compareDepths returns the deeper list.
func compareDepths(b *testing.B, teams int) *deepList {
	deep, shallow := startDeepList(b, 1_000_000, teams), startDeepList(b, 1000, teams)
	deep.wire, shallow.wire = deep.dial(b), shallow.dial(b)
	settle()
	for range 200 {
		deep.probe(b)
		shallow.probe(b)
	}
	for _, name := range []string{"post", "position", "page", "admission"} {
		atMost(b, name+"-deep/shallow", deep.times[name].over(*shallow.times[name]), 1.5, "%s against %s", deep.times[name], shallow.times[name])
	}
	atMost(b, "redis-bytes/request", deep.bytes, 1024, "with %d owners", owners)
	return deep
}

// openStreams opens event streams that nobody reads, of which one in fifty
// follows every request, and then makes far more events than their buffers hold.
func (l *deepList) openStreams(b *testing.B, n int) {
	cursor := ""
	for opened := 0; opened < n; {
		page, err := l.door.List(b.Context(), queue.Filter{}, cursor, 500)
		must(b, err)
		for _, r := range page.Items[:min(len(page.Items), n-opened)] {
			path := "/job/" + r.ID + "/events"
			if opened++; opened%50 == 0 {
				path = "/events"
			} else if r.Ended() {
				b.Fatalf("request %s has ended, and so would its stream", r.ID)
			}
			w := l.dial(b)
			_, err := fmt.Fprintf(w.conn, "GET %s HTTP/1.1\r\nHost: %s\r\n\r\n", path, w.host)
			must(b, err)
			if status, err := w.answers.ReadString('\n'); !strings.Contains(status, "200") {
				b.Fatalf("GET %s answered %q: %v", path, status, err)
			}
		}
		cursor = page.Next
	}
	attentive := l.Stream("/events?owner=last")
	burst(b, 30_000, l.poster(b, "huge", "waiting", owners))
	l.Post(object{"template": "huge", "owner": "last"})
	attentive.awaitNth(1, "waiting")

	kilobytes, err := exec.CommandContext(b.Context(), "ps", "-o", "rss=", "-p", strconv.Itoa(l.Replicas[0].PID())).Output()
	must(b, err)
	resident, err := strconv.ParseFloat(strings.TrimSpace(string(kilobytes)), 64)
	must(b, err)
	atMost(b, "replica-MB", resident/1024, 300, "with %d streams that nobody reads; one that is read kept up", n)
}
