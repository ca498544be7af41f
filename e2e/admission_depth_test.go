package e2e

import (
	"net/http"
	"testing"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"github.com/usherq/usher/internal/stack/teststack"
	"github.com/usherq/usher/queue"
)

func TestNomadHoldsOnlyAHandfulOfBlockedJobs(t *testing.T) {
	onOneSmallNode(t, map[string]func(*testing.T, *installation){
		"while 50,000 requests wait":             fiftyThousandWait,
		"when it cannot place what Usher admits": nomadDisagrees,
	})
}

func fiftyThousandWait(t *testing.T, u *installation) {
	u.PushJob("big", sized("main", 600))
	u.PushJob("small", sized("main", 100))
	holder := u.Await(u.Submit("big", nil).ID, "claimed").ID
	next := u.Submit("big", nil).ID
	u.Replicas[0].Stop() // or it would follow every arrival, under the race detector
	u.copyRequest(next, 49_999)
	u.Replicas[0].Start()

	var list struct{ Total int }
	if u.Call(http.MethodGet, "/queue?limit=1", nil).OK().Into(&list); list.Total != 50_000 {
		t.Fatalf("%d requests wait", list.Total)
	}
	u.Await(u.Submit("small", nil).ID, "claimed")
	u.Cancel(holder)
	u.Await(next, "claimed")
	if jobs, blocked := len(u.Jobs()), u.blockedJobs(); jobs != 2 || blocked != 0 {
		t.Errorf("Nomad has %d jobs, %d of them blocked", jobs, blocked)
	}
}

// copyRequest puts more of the same on the list. It goes round the API, through
// which this many would take minutes under the race detector.
func (u *installation) copyRequest(id string, copies int) {
	u.t.Helper()
	options, err := redis.ParseURL(u.Stack.RedisURL)
	if err != nil {
		u.t.Fatal(err)
	}
	client := redis.NewClient(options)
	defer client.Close()
	q, err := queue.New(queue.Options{Redis: client, Prefix: "{" + u.Name + "}:"})
	if err != nil {
		u.t.Fatal(err)
	}
	original, err := q.Get(u.t.Context(), id)
	if err != nil {
		u.t.Fatal(err)
	}
	var group errgroup.Group
	group.SetLimit(16)
	for range copies {
		group.Go(func() error {
			_, _, err := q.Submit(u.t.Context(), queue.Submission{Spec: original.Spec, Owner: original.Owner})
			return err
		})
	}
	if err := group.Wait(); err != nil {
		u.t.Fatal(err)
	}
}

func nomadDisagrees(t *testing.T, u *installation) {
	// Usher leaves distinct_property to Nomad, which finds no node with a rack.
	odd := sized("main", 50)
	odd.Group = `constraint { distinct_property = "${meta.rack}" }`
	u.PushJob("odd", odd)
	u.PushJob("plain", sized("main", 1000))
	u.setRule("paused", true)
	var last string
	for range 30 {
		last = u.Submit("odd", nil).ID
	}
	u.setRule("paused", false)

	u.awaitHeldUp(last, "Nomad has not yet found a place")
	teststack.Eventually(t, "at most four jobs are left, all blocked", func() bool {
		jobs := len(u.Jobs())
		return jobs <= 4 && jobs == u.blockedJobs()
	})
	u.Await(u.Submit("plain", nil).ID, "claimed")
}
