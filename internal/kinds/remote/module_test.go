package remote

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/internal/stack/teststack"
	"github.com/usherq/usher/stages"
)

const done = `{"status":"done"}`

func serve(t *testing.T, options Options, handler http.HandlerFunc) *Module {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	options.URL, options.Name = server.URL, "database"
	module, err := New(options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(module.Close)
	return module
}

func wantAway(t *testing.T, err error, says string) {
	t.Helper()
	f, ok := errors.AsType[*failure.Failure](err)
	if !ok || f.Class != failure.Pending || f.Reason != failure.ModuleAway || !strings.Contains(f.Detail, says) {
		t.Fatalf("got %#v, want a pending module_away that says %q", err, says)
	}
	if strings.Contains(f.Detail, "127.0.0.1") {
		t.Errorf("a client would read the module's address in %q", f.Detail)
	}
}

func TestAPassingErrorIsRetried(t *testing.T) {
	var calls atomic.Int32
	module := serve(t, Options{}, func(w http.ResponseWriter, _ *http.Request) {
		switch calls.Add(1) {
		case 1:
			panic(http.ErrAbortHandler)
		case 2:
			w.WriteHeader(http.StatusServiceUnavailable)
		default:
			fmt.Fprint(w, done)
		}
	})
	if result, err := module.Apply(t.Context(), stages.Call{}); err != nil || result.Status != stages.Done {
		t.Fatalf("got %+v, %v", result, err)
	}
}

func TestAWrongAnswerMakesTheRequestPendingAndSaysWhy(t *testing.T) {
	for _, test := range []struct {
		status     int
		body, says string
	}{
		{401, "", "check its secret"},
		{500, "the disk\nis full", "HTTP 500: the disk is full"},
		{307, "", "HTTP 307"},
		{200, "<html>", "wrong answer to apply"},
		{200, `{}`, `the status is ""`},
		{200, `{"status":"failed"}`, "needs a failure"},
		{200, `{"status":"done","failure":{"reason":"x"}}`, `goes with the status "failed"`},
		{200, `{"status":"failed","failure":{"class":"fatal","reason":"x"}}`, `class is "fatal"`},
		{200, `{"status":"failed","failure":{"reason":"it broke"}}`, "one word"},
		{200, `{"status":"done","again":"soon"}`, "not a duration"},
		{200, `{"status":"done","workload":{"job":{}}}`, "TaskGroups"},
		{200, `{"status":"done","state":"` + strings.Repeat("x", maxKept) + `"}`, "state is over 64 KiB"},
		{200, `{"status":"done","outputs":{"x":"` + strings.Repeat("x", maxKept) + `"}}`, "outputs are over 64 KiB"},
		{200, strings.Repeat(" ", stages.MaxMessage) + done, "more than 1 MiB"},
	} {
		module := serve(t, Options{}, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Location", "/elsewhere")
			w.WriteHeader(test.status)
			fmt.Fprint(w, test.body)
		})
		_, err := module.Apply(t.Context(), stages.Call{})
		wantAway(t, err, test.says)
	}
}

func TestATaskThatNobodyCouldApproveIsRefused(t *testing.T) {
	module := serve(t, Options{}, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"tasks":[{"key":"dba"}]}`) })
	_, err := module.Plan(t.Context(), stages.Call{})
	wantAway(t, err, "must name the groups")
}

func TestANullStateKeepsWhatIsThere(t *testing.T) {
	module := serve(t, Options{}, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"status":"done","state":null}`) })
	if result, err := module.Apply(t.Context(), stages.Call{}); err != nil || result.State != nil {
		t.Fatalf("got the state %q, %v", result.State, err)
	}
}

func TestAModuleThatHangsIsLeftAloneUntilItAnswersAProbe(t *testing.T) {
	var applies atomic.Int32
	back := make(chan struct{})
	module := serve(t, Options{Timeout: 300 * time.Millisecond}, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		if r.URL.Path == "/apply" {
			applies.Add(1)
		}
		select {
		case <-back:
			fmt.Fprint(w, done)
		case <-r.Context().Done():
		}
	})
	for range 50 {
		_, err := module.Apply(t.Context(), stages.Call{})
		wantAway(t, err, "does not answer")
	}
	if n := applies.Load(); n > 1 {
		t.Errorf("%d calls waited on the module, want only the first", n)
	}
	close(back)
	teststack.Eventually(t, "the module is called again", func() bool {
		_, err := module.Apply(t.Context(), stages.Call{})
		return err == nil
	})
}

func TestOneRequestsErrorDoesNotCutOffOthers(t *testing.T) {
	module := serve(t, Options{}, func(w http.ResponseWriter, r *http.Request) {
		if body, _ := io.ReadAll(r.Body); strings.Contains(string(body), "poison") {
			w.WriteHeader(http.StatusInternalServerError)
			return
		}
		fmt.Fprint(w, done)
	})
	_, err := module.Apply(t.Context(), stages.Call{Stage: "poison"})
	wantAway(t, err, "HTTP 500")
	if _, err := module.Apply(t.Context(), stages.Call{Stage: "sound"}); err != nil {
		t.Fatal(err)
	}
}

func TestCallsInFlightAreBounded(t *testing.T) {
	arrived, release := make(chan struct{}, 3), make(chan struct{})
	module := serve(t, Options{Concurrency: 2}, func(w http.ResponseWriter, _ *http.Request) {
		arrived <- struct{}{}
		<-release
		fmt.Fprint(w, done)
	})
	var calls sync.WaitGroup
	defer calls.Wait()
	defer close(release)
	for range 2 {
		calls.Go(func() { _, _ = module.Apply(t.Context(), stages.Call{}) })
		<-arrived
	}
	_, err := module.Apply(t.Context(), stages.Call{})
	wantAway(t, err, "busy with 2 calls")
}

func TestACallerWhoGivesUpDoesNotMarkTheModuleAway(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	module := serve(t, Options{}, func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		cancel()
		<-r.Context().Done()
	})
	if _, err := module.Apply(ctx, stages.Call{}); !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v, want the cancellation", err)
	}
	if module.breaker.cause != nil {
		t.Errorf("the module counts as away: %v", module.breaker.cause)
	}
}
