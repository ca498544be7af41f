package metrics

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/internal/stack/teststack"
	"github.com/usherq/usher/queue"
)

func scrape(t *testing.T, m *Metrics, lines ...string) string {
	t.Helper()
	recorder := httptest.NewRecorder()
	promhttp.HandlerFor(m.Registry, promhttp.HandlerOpts{}).ServeHTTP(recorder, httptest.NewRequest(http.MethodGet, "/", nil))
	for _, line := range lines {
		if !strings.Contains(recorder.Body.String(), "\n"+line+"\n") {
			t.Errorf("the metrics lack %s", line)
		}
	}
	return recorder.Body.String()
}

func TestDepthComesFromRedisAndTheRestFromEvents(t *testing.T) {
	client := teststack.Redis(t)
	list, err := queue.New(queue.Options{Redis: client, Prefix: "{test}:"})
	if err != nil {
		t.Fatal(err)
	}
	if _, _, err := list.Submit(t.Context(), queue.Submission{Owner: "ana", Spec: queue.Spec{Template: "lab", Shape: "s"}}); err != nil {
		t.Fatal(err)
	}
	m := New(Options{Queue: list, Templates: func(context.Context) ([]string, error) { return []string{"lab"}, nil }})
	observe := func(kind, state string, data queue.EventData) {
		m.observe(&queue.Event{Type: kind, State: state, Template: "lab", EventData: data})
	}
	observe("starting", "starting", queue.EventData{WaitedMS: 1500})
	observe("pending", "pending", queue.EventData{Reason: failure.NoRoom})
	observe("starting", "starting", queue.EventData{})
	observe("stage", "starting", queue.EventData{Stage: "web", TookMS: 250})
	observe("waiting", "waiting", queue.EventData{Failure: failure.New(failure.NodeLost, "")})
	for i := range 2 * maxReasons {
		observe("failed", "failed", queue.EventData{Failure: failure.New(fmt.Sprint("invented_", i), "")})
	}
	scrape(t, m,
		`usher_queue_depth{template="lab"} 1`,
		`usher_requests{state="waiting"} 1`,
		`usher_wait_seconds_sum{template="lab"} 1.5`,
		`usher_wait_seconds_count{template="lab"} 1`,
		`usher_stage_seconds_sum{stage="web",template="lab"} 0.25`,
		`usher_transitions_total{state="starting",template="lab"} 2`,
		`usher_failures_total{class="pending",reason="no_room",template="lab"} 1`,
		`usher_failures_total{class="restart",reason="node_lost",template="lab"} 1`,
		`usher_failures_total{class="permanent",reason="other",template="lab"} 102`,
	)

	_ = client.Close()
	if text := scrape(t, m, "usher_redis_up 0"); strings.Contains(text, "usher_queue_depth") {
		t.Error("a depth is reported without Redis")
	}
}
