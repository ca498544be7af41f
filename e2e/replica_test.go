package e2e

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/usherq/usher/internal/stack/teststack"
)

func TestStandbyAdoptsTheJobsOfAReplicaThatIsKilled(t *testing.T) {
	t.Parallel()
	u := startUsher(t, usherOptions{})
	dir := t.TempDir()
	gate, starts := filepath.Join(dir, "gate"), filepath.Join(dir, "starts")
	jobs := chainJobs()
	for i := range jobs {
		jobs[i].Args = []string{"-record", starts}
	}
	jobs[1].Args = append(jobs[1].Args, "-gate", gate)
	pushStages(u, "chain", chainBlocks, jobs...)
	u.PushJob("web", taskJob{})
	before := u.AwaitStage(u.Submit("chain", nil).ID, "front", "running")

	events := u.Via(u.AddReplica()).Events(before.ID)
	u.Replicas[0].Kill()
	openGate(t, gate)
	late := u.Submit("web", nil)

	after := u.Await(before.ID, "claimed")
	if after.Epoch != 1 || !slices.Equal(after.NomadJobs, before.NomadJobs) {
		t.Errorf("before the takeover: %s\nafter: %s", before, after)
	}
	wantStarts(t, starts, 3)
	u.Await(late.ID, "claimed") // the admitter's role has moved too
	events.awaitNth(1, "claimed")
	if events.countOf("waiting") != 1 || events.countOf("starting") != 1 {
		t.Errorf("the standby did not serve the request's whole history once")
	}
}

func TestSIGTERMHandsOverWithoutWaitingForALease(t *testing.T) {
	t.Parallel()
	u := startUsher(t, usherOptions{Flags: []string{"--takeover", "1h"}})
	gate := filepath.Join(t.TempDir(), "gate")
	u.PushJob("web", taskJob{Args: []string{"-gate", gate}})
	early := u.AwaitStage(u.Submit("web", nil).ID, "main", "running")

	u.AddReplica()
	if code := u.Replicas[0].Stop(); code != 0 {
		t.Errorf("the replica exited with %d", code)
	}
	openGate(t, gate)
	u.Await(u.Submit("web", nil).ID, "claimed")
	u.Await(early.ID, "claimed")
}

func TestFrozenReplicaChangesNothingAndItsLateJobIsSwept(t *testing.T) {
	t.Parallel()
	nomad := teststack.Proxy(t, teststack.Shared(t).NomadAddr)
	held, land := make(chan func(), 1), make(chan struct{})
	nomad.Intercept(func(w http.ResponseWriter, call *http.Request, next http.Handler) {
		if call.URL.Path != "/v1/jobs" || call.Method == http.MethodGet {
			next.ServeHTTP(w, call)
			return
		}
		// The registration is on its way when the replica freezes, and arrives late.
		body, _ := io.ReadAll(call.Body)
		late := call.Clone(context.WithoutCancel(t.Context()))
		late.Body = io.NopCloser(bytes.NewReader(body))
		select {
		case held <- func() { next.ServeHTTP(httptest.NewRecorder(), late) }:
		default:
		}
		select {
		case <-land:
		case <-t.Context().Done():
		}
		panic(http.ErrAbortHandler)
	})
	u := startUsher(t, usherOptions{Nomad: nomad.URL, Flags: []string{"--takeover", "2s", "--sweep-every", "200ms"}})
	u.PushJob("web", taskJob{})
	id := u.Submit("web", nil).ID
	teststack.Eventually(t, "the job is being registered", func() bool { return len(held) == 1 })
	frozen := u.Replicas[0]
	frozen.Freeze()
	nomad.Intercept(nil)

	standby := u.AddReplica()
	job := u.Await(id, "claimed").NomadJobs[0]
	ended := u.Release(id)
	u.AwaitNoJobs()

	(<-held)()
	close(land)
	frozen.Thaw()
	teststack.Eventually(t, "the late job is stopped", func() bool {
		return strings.Contains(standby.Log()+frozen.Log(), `should not be running" job=`+job)
	})
	u.AwaitNoJobs()
	if now := u.Via(frozen).Get(id); now.String() != ended.String() {
		t.Errorf("the request was %s\nand is now %s", ended, now)
	}
}

func TestWorkIsPickedUpWhenRedisEvictsItsLeases(t *testing.T) {
	t.Parallel()
	store := teststack.Redis(t)
	if err := store.ConfigSet(t.Context(), "maxmemory-policy", "allkeys-lru").Err(); err != nil {
		t.Fatal(err)
	}
	u := startUsher(t, usherOptions{Redis: urlOfRedis(store)})
	teststack.Eventually(t, "the policy draws a warning", func() bool { return strings.Contains(u.Replicas[0].Log(), "noeviction") })
	gate := filepath.Join(t.TempDir(), "gate")
	u.PushJob("web", taskJob{Args: []string{"-gate", gate}})
	r := u.AwaitStage(u.Submit("web", nil).ID, "main", "running")

	if n, err := store.Del(t.Context(), "{"+u.Name+"}:leases", "{"+u.Name+"}:role:admitter").Result(); n != 2 {
		t.Fatalf("deleted %d keys: %v", n, err)
	}
	openGate(t, gate)
	u.Await(u.Submit("web", nil).ID, "claimed")
	if now := u.Await(r.ID, "claimed"); now.Epoch != 1 {
		t.Errorf("it started over: %s", now)
	}
}

func urlOfRedis(client redis.UniversalClient) string {
	return "redis://" + client.(*redis.Client).Options().Addr
}

func TestANewReplicaKnowsTheClusterWhenItFirstAnswers(t *testing.T) {
	t.Parallel()
	var options usherOptions
	proxyTo(t, "nomad", &options).Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.URL.Path == "/v1/nodes" {
			time.Sleep(500 * time.Millisecond) // as a larger cluster would take
		}
		next.ServeHTTP(w, r)
	})
	startUsher(t, options).Call(http.MethodGet, "/queue/capacity", nil).OK()
}
