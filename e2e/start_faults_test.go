package e2e

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/usherq/usher/internal/stack/devstack"
	"github.com/usherq/usher/internal/stack/teststack"
)

// recordReply gets the server's whole answer, for an interceptor to hold or change.
func recordReply(r *http.Request, next http.Handler) *httptest.ResponseRecorder {
	reply := httptest.NewRecorder()
	r.Header.Del("Accept-Encoding")
	next.ServeHTTP(reply, r)
	return reply
}

func sendReply(w http.ResponseWriter, reply *httptest.ResponseRecorder) {
	maps.Copy(w.Header(), reply.Header())
	w.Header().Del("Content-Length")
	w.WriteHeader(reply.Code)
	_, _ = io.Copy(w, reply.Body)
}

func TestARequestIsClaimedThoughNomadRestartsWhileItStarts(t *testing.T) {
	t.Parallel()
	stack := teststack.Start(t, devstack.Options{})
	u := startUsher(t, usherOptions{Stack: stack})
	gate := filepath.Join(t.TempDir(), "gate")
	pushCoreAndUI(u, "two", taskJob{Args: []string{"-gate", gate}}, taskJob{}, "")
	r := u.AwaitStage(u.Submit("two", nil).ID, "core", "running")

	stack.NomadServer.Stop()
	openGate(t, gate)
	if err := stack.NomadServer.Start(t.Context()); err != nil {
		t.Fatal(err)
	}
	if r = u.Await(r.ID, "claimed"); r.Epoch != 1 {
		t.Errorf("the outage cost the request a start: %s", r)
	}
	fetch(t, r.Output("url"))
}

// lineEditor changes a stream line by line.
type lineEditor struct {
	http.ResponseWriter
	edit    func(line []byte) []byte
	partial []byte
}

func (e *lineEditor) Unwrap() http.ResponseWriter { return e.ResponseWriter }

func (e *lineEditor) Write(data []byte) (int, error) {
	e.partial = append(e.partial, data...)
	for {
		end := bytes.IndexByte(e.partial, '\n') + 1
		if end == 0 {
			return len(data), nil
		}
		if _, err := e.ResponseWriter.Write(e.edit(e.partial[:end])); err != nil {
			return 0, err
		}
		e.partial = e.partial[end:]
	}
}

func TestAStageAdvancesOnceThoughEventsComeTwice(t *testing.T) {
	t.Parallel()
	var repeated atomic.Int64
	proxy := teststack.Proxy(t, teststack.Shared(t).NomadAddr)
	proxy.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.URL.Path == "/v1/event/stream" {
			r.Header.Del("Accept-Encoding")
			var previous []byte
			w = &lineEditor{ResponseWriter: w, edit: func(line []byte) []byte {
				repeated.Add(1)
				stutter := slices.Concat(line, line, previous)
				previous = line
				return stutter
			}}
		}
		next.ServeHTTP(w, r)
	})
	u := startUsher(t, usherOptions{Nomad: proxy.URL})
	pushCoreAndUI(u, "two", taskJob{}, taskJob{}, "")
	events := u.Events(u.Submit("two", nil).ID)
	events.Await("claimed", func(e event) bool { return e.Data["state"] == "claimed" })

	seen, _ := events.Seen()
	states := map[any][]any{}
	for _, e := range seen {
		if e.Data["type"] == "stage" {
			states[e.Data["stage"]] = append(states[e.Data["stage"]], e.Data["stage_state"])
		}
	}
	for _, stage := range []string{"core", "ui"} {
		if got := fmt.Sprint(states[stage]); got != "[applying submitted placed running healthy done]" {
			t.Errorf("%s went %s", stage, got)
		}
	}
	if repeated.Load() < 4 {
		t.Errorf("only %d events were repeated", repeated.Load())
	}
}

func TestAnAllocationThatStartsWhileUsherIsListingIsNoticed(t *testing.T) {
	t.Parallel()
	proxy := teststack.Proxy(t, teststack.Shared(t).NomadAddr)
	u := startUsher(t, usherOptions{Nomad: proxy.URL})
	gate := filepath.Join(t.TempDir(), "gate")
	u.PushJob("web", taskJob{Provider: "nomad", Group: `task "first" {
      driver = "raw_exec"
      lifecycle { hook = "prestart" }
      config {
        command = "@TASK@"
        args    = ["-gate", "` + gate + `", "-exit", "0"]
      }
    }`})
	r := u.AwaitStage(u.Submit("web", nil).ID, "main", "placed")

	// After a reconnect, the list is held until it is out of date. No later list gets through.
	listed, outdated := make(chan struct{}), make(chan struct{})
	var lists atomic.Int64
	proxy.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.URL.Path != "/v1/allocations" {
			next.ServeHTTP(w, r)
			return
		}
		reply, release := recordReply(r, next), outdated
		if lists.Add(1) == 1 {
			close(listed)
		} else {
			release = nil
		}
		select {
		case <-release:
			sendReply(w, reply)
		case <-r.Context().Done():
		}
	})
	proxy.Drop()
	awaitSignal(t, "the list", listed)
	openGate(t, gate)
	teststack.Eventually(t, "the task runs", func() bool {
		state := u.Allocations(r)[0].TaskStates["main"]
		return state != nil && state.State == "running"
	})
	close(outdated)
	u.Await(r.ID, "claimed")
}

func TestADeadlineDoesNotPassOnNewsThatIsLate(t *testing.T) {
	t.Parallel()
	var held sync.RWMutex
	var overdue atomic.Bool
	release := sync.OnceFunc(held.Unlock)
	proxy := teststack.Proxy(t, teststack.Shared(t).NomadAddr)
	proxy.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		// The news comes at the worst moment: while Usher asks Nomad whether there is any.
		if overdue.Load() && strings.HasPrefix(r.URL.Path, "/v1/job/") && strings.HasSuffix(r.URL.Path, "/allocations") {
			release()
			time.Sleep(time.Second)
		}
		if r.URL.Path == "/v1/event/stream" {
			r.Header.Del("Accept-Encoding")
			w = &lineEditor{ResponseWriter: w, edit: func(line []byte) []byte {
				held.RLock()
				defer held.RUnlock()
				return line
			}}
		}
		next.ServeHTTP(w, r)
	})
	u := startUsher(t, usherOptions{Nomad: proxy.URL})
	pushTimed(u, "web", taskJob{}.HCL(), `place_timeout = "5s"`)
	held.Lock()
	defer release()
	id := u.AwaitStage(u.Submit("web", nil).ID, "main", "submitted", "placed", "running", "done").ID
	submitted := time.Now()
	u.AwaitThat(id, "outlast its deadline", func(request) bool { return time.Since(submitted) > 7*time.Second })
	overdue.Store(true)
	u.Await(id, "claimed")
}

func awaitSignal(t *testing.T, what string, signal <-chan struct{}) {
	t.Helper()
	select {
	case <-signal:
	case <-time.After(teststack.Patience):
		t.Fatalf("%s never came", what)
	}
}

func TestAServiceWhoseChecksAreNotListedYetIsNotHealthy(t *testing.T) {
	t.Parallel()
	proxy := teststack.Proxy(t, teststack.Shared(t).ConsulAddr)
	proxy.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		reply := recordReply(r, next)
		if strings.HasPrefix(r.URL.Path, "/v1/health/") {
			reply.Body = bytes.NewBufferString("[]")
		}
		sendReply(w, reply)
	})
	u := startUsher(t, usherOptions{Consul: proxy.URL})
	u.PushJob("web", taskJob{Name: u.Name})
	r := u.Submit("web", nil)
	teststack.Eventually(t, "the service passes in Consul", func() bool {
		passing, _, _ := u.Stack.Consul().Health().Service(u.Name, "", true, nil)
		return len(passing) == 1 && len(passing[0].Checks) == 2
	})
	u.AwaitThat(r.ID, "wait for its check", func(r request) bool {
		return r.State == "starting" && strings.Contains(r.Reason, "0 of 1 checks")
	})
	proxy.Intercept(nil)
	u.Await(r.ID, "claimed")
}

func TestConsulsIndexCanGoAnywhereWithoutAMissOrAFlood(t *testing.T) {
	t.Parallel()
	proxy := teststack.Proxy(t, teststack.Shared(t).ConsulAddr)
	var replies atomic.Int64
	proxy.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if !strings.HasPrefix(r.URL.Path, "/v1/health/") {
			next.ServeHTTP(w, r)
			return
		}
		r.URL.RawQuery = "" // Nothing blocks, and the index climbs and falls like a saw.
		reply := recordReply(r, next)
		reply.Header().Set("X-Consul-Index", fmt.Sprint(100+replies.Add(1)%3))
		sendReply(w, reply)
	})
	began := time.Now()
	u := startUsher(t, usherOptions{Consul: proxy.URL})
	pushCoreAndUI(u, "two", taskJob{}, taskJob{}, "")
	u.Await(u.Submit("two", nil).ID, "claimed")
	if got, allowed := replies.Load(), 20+20*time.Since(began).Seconds(); float64(got) > allowed {
		t.Errorf("%d queries, want at most %.0f", got, allowed)
	}
}

func TestCancellingAtAnyStepLeavesNoJob(t *testing.T) {
	t.Parallel()
	proxy := teststack.Proxy(t, teststack.Shared(t).NomadAddr)
	u := startUsher(t, usherOptions{Nomad: proxy.URL})
	gated := taskJob{Args: []string{"-gate", filepath.Join(t.TempDir(), "never")}}
	u.PushJob("unplaceable", taskJob{Group: needsAGPU})
	pushCoreAndUI(u, "two", taskJob{}, taskJob{}, "")
	pushCoreAndUI(u, "slow-core", gated, taskJob{}, "")
	pushCoreAndUI(u, "slow-ui", taskJob{}, gated, "")

	// While Nomad is taking the first job, then its rewrite; the reply is then lost.
	for write := int64(1); write <= 2; write++ {
		arrived, cancelled := make(chan struct{}), make(chan struct{})
		var writes atomic.Int64
		proxy.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if r.Method == http.MethodGet || r.URL.Path != "/v1/jobs" || writes.Add(1) != write {
				next.ServeHTTP(w, r)
				return
			}
			close(arrived)
			select {
			case <-cancelled:
			case <-t.Context().Done():
			}
			recordReply(r, next)
			http.Error(w, "rpc error: EOF", http.StatusInternalServerError)
		})
		id := u.Submit("two", nil).ID
		awaitSignal(t, "the write", arrived)
		u.Cancel(id)
		close(cancelled)
		u.Await(id, "released")
	}
	proxy.Intercept(nil)

	for _, step := range []func() request{
		func() request { return u.Submit("two", nil) },
		func() request { return awaitReason(u, u.Submit("unplaceable", nil).ID, "gpu") },
		func() request { return u.AwaitStage(u.Submit("slow-core", nil).ID, "core", "placed", "running") },
		func() request { return u.AwaitStage(u.Submit("slow-core", nil).ID, "core", "running") },
		func() request { return u.AwaitStage(u.Submit("slow-ui", nil).ID, "ui", "running") },
		func() request { return u.Await(u.Submit("two", nil).ID, "claimed") },
	} {
		u.Release(step().ID)
		if jobs, err := u.listJobs(t.Context()); len(jobs) > 0 || err != nil {
			t.Fatalf("a released request left %+v (error %v)", jobs, err)
		}
	}
}
