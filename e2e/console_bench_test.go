package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/usherq/usher/internal/store/redisconn"
	"github.com/usherq/usher/queue"
)

// BenchmarkFrontPage fetches, turn about, the front pages of a short and of a
// long waiting list, and reports the ratio of their medians.
func BenchmarkFrontPage(b *testing.B) {
	lists := []*installation{withWaiting(b, 100), withWaiting(b, 100_000)}
	if page := fetch(b, lists[1].URL()); !strings.Contains(page, "100,000") {
		b.Fatalf("the page does not count the list: %s", page)
	}
	var took [2][]time.Duration
	for b.Loop() {
		for i, u := range lists {
			start := time.Now()
			fetch(b, u.URL())
			took[i] = append(took[i], time.Since(start))
		}
	}
	median := func(times []time.Duration) float64 {
		slices.Sort(times)
		return times[len(times)/2].Seconds() * 1000
	}
	short, long := median(took[0]), median(took[1])
	b.ReportMetric(short, "short-ms")
	b.ReportMetric(long, "long-ms")
	if b.ReportMetric(long/short, "ratio"); long/short > 2 {
		b.Errorf("a list 1,000 times as long takes %.1f times as long to show", long/short)
	}
}

// withWaiting starts an installation that is paused with copies of one request.
func withWaiting(b *testing.B, n int) *installation {
	check := func(err error) {
		if err != nil {
			b.Fatal(err)
		}
	}
	u := startUsher(b, usherOptions{})
	u.pushText("key", keyTemplate)
	u.Call("POST", "/queue/pause", nil).OK()
	client, err := redisconn.Open(u.Stack.RedisURL)
	check(err)
	defer client.Close()
	q, err := queue.New(queue.Options{Redis: client, Prefix: "{" + u.Name + "}:"})
	check(err)
	first, err := q.Get(b.Context(), u.Submit("key", nil).ID)
	check(err)

	u.Replicas[0].Stop() // it would only slow the filling down
	var submitters errgroup.Group
	submitters.SetLimit(16)
	for i := range n - 1 {
		submitters.Go(func() error {
			_, _, err := q.Submit(b.Context(), queue.Submission{Owner: fmt.Sprint("owner-", i%100), Spec: first.Spec})
			return err
		})
	}
	check(submitters.Wait())
	u.Replicas[0].Start()
	return u
}
