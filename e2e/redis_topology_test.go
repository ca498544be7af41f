package e2e

import (
	"crypto/rand"
	"net/http"
	"testing"

	"github.com/usherq/usher/internal/stack/teststack"
)

// submitUntilAccepted makes one request, and asks again for as long as the answer is 503.
func (u *installation) submitUntilAccepted(template string) (accepted request) {
	u.t.Helper()
	key := rand.Text()
	teststack.Eventually(u.t, "a request is accepted", func() bool {
		answer := u.Call(http.MethodPost, "/job", object{"template": template}, "Idempotency-Key", key)
		if answer.Status != http.StatusServiceUnavailable {
			accepted = answer.Request()
		}
		return accepted.ID != ""
	})
	return accepted
}

func TestRequestsSurviveAFailoverOfRedis(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(testing.TB) *teststack.RedisGroup{"Sentinel": teststack.Sentinel, "Cluster": teststack.Cluster} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			group := start(t)
			u := startUsher(t, usherOptions{Redis: group.URL})
			gate := t.TempDir() + "/open"
			u.PushJob("web", taskJob{})
			u.PushJob("slow", taskJob{Args: []string{"-gate", gate}})
			claimed := u.Await(u.Submit("web", nil).ID, "claimed")
			starting := u.AwaitStage(u.Submit("slow", nil).ID, "main", "running")
			events := u.Events(starting.ID)

			group.Primary().Kill()
			openGate(t, gate)

			late := u.submitUntilAccepted("web")
			events.Await("claimed, on a stream opened before the failover", func(e event) bool { return e.Data["state"] == "claimed" })
			for _, before := range []request{claimed, starting, late} {
				after := u.Await(before.ID, "claimed")
				if after.Epoch != 1 || len(u.Allocations(after)) != 1 {
					t.Errorf("the request did not keep its one environment: %s", after)
				}
				fetch(t, after.Output("url"))
				u.Release(after.ID)
			}
			u.AwaitNoJobs()
		})
	}
}

func TestAnAcknowledgementCanWaitForARedisReplica(t *testing.T) {
	t.Parallel()
	group := teststack.Sentinel(t)
	u := startUsher(t, usherOptions{Redis: group.URL, Flags: []string{"--redis-replicas", "1"}})
	u.PushJob("web", taskJob{})
	u.Cancel(u.submitUntilAccepted("web").ID)

	group.Servers[1].Kill()
	refusal := u.Call(http.MethodPost, "/job", object{"template": "web"}).Want(http.StatusServiceUnavailable)
	if refusal.Header.Get("Retry-After") == "" {
		t.Errorf("the refusal has no Retry-After: %s", refusal.Body)
	}
}
