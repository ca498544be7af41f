package api

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/usherq/usher/internal/access/auth"
	"github.com/usherq/usher/internal/serving/limits"
	"github.com/usherq/usher/internal/stack/teststack"
	"github.com/usherq/usher/queue"
)

// limited is the API behind a replica's limits.
type limited struct {
	jobRig
	handler http.Handler
}

func (r jobRig) limit(options limits.Options) limited {
	return limited{r, limits.New(options).Server(r.Server).Handler}
}

func (l limited) call(method, target, body string, headers ...string) answer {
	l.t.Helper()
	return ask(l.t, l.handler, method, target, body, headers...)
}

// begin makes a call that stays open until it is ended, or the test is. It tries
// again if it is refused.
func (l limited) begin(target string, header []string) (end func()) {
	server := httptest.NewServer(l.handler)
	l.t.Cleanup(server.Close)
	ctx, cancel := context.WithCancel(l.t.Context())
	go func() {
		for ctx.Err() == nil {
			request, _ := http.NewRequestWithContext(ctx, http.MethodGet, server.URL+target, http.NoBody)
			request.Header.Set(header[0], header[1])
			if response, err := server.Client().Do(request); err == nil {
				_, _ = io.Copy(io.Discard, response.Body)
				_ = response.Body.Close()
			}
		}
	}()
	return cancel
}

func (l limited) awaitStatus(status int, target string, header []string) (got answer) {
	l.t.Helper()
	teststack.Eventually(l.t, target+" answers "+http.StatusText(status), func() bool {
		got = l.call("GET", target, "", header...)
		return got.Code == status
	})
	return got
}

func TestStreamsAndLongPollsCountAsOpenCallsButKeepNoTurn(t *testing.T) {
	l := newJobRig(t).limit(limits.Options{Calls: 3, Turns: 1})
	ana, bo := l.signIn("ana"), l.signIn("bo")
	id := l.post(`{"template": "lab"}`, ana...).ID
	l.begin("/events", ana)
	l.begin("/job/"+id+"?wait=10m", ana)
	end := l.begin("/job/"+id+"/events", ana)

	got := l.awaitStatus(429, "/whoami", ana).want(429, `caller "ana" has 3 calls open`, "--caller-calls")
	if got.Header().Get("Retry-After") == "" {
		t.Error("there is no Retry-After")
	}
	l.call("POST", "/job", `{"template": "lab"}`, bo...).want(202)
	end()
	l.awaitStatus(200, "/whoami", ana)
	l.call("POST", "/job", `{"template": "lab"}`, ana...).want(202)
}

func TestALongPollCountsForTheRequestThatItHolds(t *testing.T) {
	l := newJobRig(t).limit(limits.Options{Bytes: 1 << 20})
	ana := l.signIn("ana")
	id := l.post(`{"template": "lab", "inputs": {"colour": "`+strings.Repeat("x", 600_000)+`"}}`, ana...).ID
	l.begin("/job/"+id+"?wait=10m", ana)
	l.begin("/job/"+id+"?wait=10m", ana)
	l.awaitStatus(429, "/whoami", ana).want(429, "--caller-bytes")
}

func TestOperatorsAreNotCounted(t *testing.T) {
	r := newJobRig(t)
	root := r.signIn("root", auth.Operator)
	server := httptest.NewServer(r.limit(limits.Options{Calls: 1}).handler)
	t.Cleanup(server.Close)
	for range 3 {
		request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, server.URL+"/events", http.NoBody)
		request.Header.Set(root[0], root[1])
		if response, err := server.Client().Do(request); err != nil || response.StatusCode != http.StatusOK {
			t.Fatalf("got %v, %v", response, err)
		}
	}
}

func TestTheStagesOfAnEnvironmentAreOneCaller(t *testing.T) {
	l := newJobRig(t).limit(limits.Options{Calls: 1})
	var works []queue.Work
	ctx, stop := context.WithCancel(t.Context())
	l.Queue.LeadAdmission(ctx, func(ctx context.Context, admission *queue.Admission) {
		defer stop()
		for range 2 {
			environment, _ := admission.Stock(ctx, queue.Spec{Template: "lab", Pins: "lab:1", Inputs: "{}", Shape: "shape"}, []byte("{}"))
			if work, err := l.Queue.Inspect(ctx, environment); err == nil {
				works = append(works, work)
			}
		}
	})
	if len(works) != 2 {
		t.Fatal("the environments could not be made")
	}
	header := func(work queue.Work, stage string) []string {
		return []string{"Authorization", "Bearer " + work.Token(stage)}
	}
	l.begin("/environment/events", header(works[0], "a"))
	l.awaitStatus(429, "/environment", header(works[0], "b")).want(429, "environment", "--caller-calls")
	l.call("GET", "/environment", "", header(works[1], "a")...).want(200)
}

func TestEveryScanningRouteExists(t *testing.T) {
	declared := map[string]bool{}
	for _, route := range New(Options{}).Routes() {
		declared[route.Method+" "+route.Path] = true
	}
	for _, name := range scanningRoutes {
		if !declared[name] {
			t.Errorf("there is no route %s", name)
		}
	}
}
