//go:build bench

package e2e

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"
)

// BenchmarkLargeArray accepts 100,000 members as a list, while another client posts without a pause.
func BenchmarkLargeArray(b *testing.B) {
	const members = 100_000
	n := newNeighbour(b)
	usedBytes := func() float64 {
		used, err := strconv.ParseFloat(n.redis.InfoMap(b.Context(), "memory").Item("Memory", "used_memory"), 64)
		must(b, err)
		return used
	}
	items := make([]string, members)
	for i := range items {
		items[i] = fmt.Sprintf(`{"text":"samples/%06d.fastq"}`, i)
	}
	body := []byte(`{"template":"huge","name":"sweep","each":[` + strings.Join(items, ",") + "]}")

	quiet := n.AsClient("quiet")
	post := func(took *samples) {
		took.time(func() { quiet.Call(http.MethodPost, "/job", object{"template": "huge"}).OK() })
		time.Sleep(10 * time.Millisecond)
	}
	var alone, beside, accept samples
	for range 100 {
		post(&alone)
	}
	must(b, n.redis.SlowLogReset(b.Context()).Err())
	before, done := usedBytes(), make(chan struct{})
	go func() {
		defer close(done)
		accept.time(func() { n.do(n.ctx, http.MethodPost, "/job", body) })
	}()
	for open := true; open; {
		select {
		case <-done:
			open = false
		default:
			post(&beside)
		}
	}
	if n.answers[http.StatusAccepted] != 1 {
		b.Fatalf("the array was answered %v", n.answers)
	}
	atMost(b, "bytes-a-member", (usedBytes()-before)/members, 200, "with the other client's %d requests; accepted in %s", len(beside), brief(accept[0]))
	atMost(b, "post/quiet", beside.over(alone), 3, "%s against %s; the slowest took %s", beside, alone, brief(beside.quantile(1)))
	noisy := n.AsClient("noisy")
	noisy.Release(noisy.Get("sweep").ID)
	slowest, _ := n.slowestCommand()
	atMost(b, "slowest-script-ms", slowest.Duration.Seconds()*1000, longestScript.Seconds()*1000,
		"its cancel included: %.200s", strings.Join(slowest.Args, " "))
	atMost(b, "replica-peak-MB", n.peakMB(), 300, "for a body of %.1f MB", float64(len(body))/1e6)
}
