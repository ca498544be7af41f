package webhook

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/usherq/usher/internal/stack/teststack"
	"github.com/usherq/usher/queue"
)

func newOptions(t *testing.T) Options {
	t.Helper()
	t.Parallel()
	options := Options{Redis: teststack.Redis(t), Prefix: "{test}:"}
	var err error
	if options.Queue, err = queue.New(queue.Options{Redis: options.Redis, Prefix: options.Prefix, Lease: time.Minute}); err != nil {
		t.Fatal(err)
	}
	start(t, func(ctx context.Context) { options.Queue.Run(ctx, nil) })
	return options
}

func start(t *testing.T, run func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { run(ctx) })
	t.Cleanup(running.Wait)
	return func() { cancel(); running.Wait() }
}

func submit(t *testing.T, options Options, owner string) string {
	t.Helper()
	r, _, err := options.Queue.Submit(t.Context(), queue.Submission{Owner: owner, Spec: queue.Spec{Template: "lab", Shape: "s"}})
	if err != nil {
		t.Fatal(err)
	}
	return r.ID
}

// receiver takes the "waiting" events of the owner ana, and checks their signatures.
type receiver struct {
	t        *testing.T
	status   atomic.Int32
	mu       sync.Mutex
	secret   string
	requests []string
}

func newReceiver(t *testing.T, hooks *Hooks, name string, status int32) *receiver {
	t.Helper()
	r := &receiver{t: t}
	r.status.Store(status)
	server := httptest.NewServer(r)
	t.Cleanup(server.Close)
	r.mu.Lock()
	defer r.mu.Unlock()
	hook, err := hooks.Put(t.Context(), Hook{Name: name, URL: server.URL, Events: []string{queue.Waiting}, Owner: "ana"})
	if err != nil {
		t.Fatal(err)
	}
	r.secret = hook.Secret
	return r
}

func (r *receiver) ServeHTTP(w http.ResponseWriter, call *http.Request) {
	body, _ := io.ReadAll(call.Body)
	r.mu.Lock()
	defer r.mu.Unlock()
	key, _ := base64.StdEncoding.DecodeString(strings.TrimPrefix(r.secret, "whsec_"))
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte(call.Header.Get("webhook-id") + "." + call.Header.Get("webhook-timestamp") + "." + string(body)))
	if got := call.Header.Get("webhook-signature"); got != "v1,"+base64.StdEncoding.EncodeToString(mac.Sum(nil)) {
		r.t.Errorf("the signature %q does not match", got)
	}
	status := int(r.status.Load())
	var event queue.Event
	if status == http.StatusOK && json.Unmarshal(body, &event) == nil {
		r.requests = append(r.requests, event.Request)
	}
	w.Header().Set("Location", "/elsewhere")
	w.WriteHeader(status)
}

func (r *receiver) await(requests ...string) {
	r.t.Helper()
	teststack.Eventually(r.t, "the receiver has the events in order", func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		return slices.Equal(slices.Compact(slices.Clone(r.requests)), requests)
	})
}

func awaitStatus(t *testing.T, hooks *Hooks, what string, check func(Status) bool) {
	t.Helper()
	teststack.Eventually(t, what, func() bool {
		list, err := hooks.List(t.Context())
		return err == nil && slices.ContainsFunc(list, check)
	})
}

func TestAFailingReceiverDelaysNoOtherAndMissesNothingAcrossATakeover(t *testing.T) {
	options := newOptions(t)
	hooks := New(options)
	submit(t, options, "ana") // before the hooks were added
	well, failing := newReceiver(t, hooks, "well", 200), newReceiver(t, hooks, "failing", 302)
	stop := start(t, hooks.Run)
	first, _, second := submit(t, options, "ana"), submit(t, options, "bo"), submit(t, options, "ana")
	well.await(first, second)
	awaitStatus(t, hooks, "the failure is reported", func(s Status) bool { return strings.Contains(s.Error, "302") })

	stop()
	third := submit(t, options, "ana")
	failing.status.Store(200)
	start(t, New(options).Run)
	failing.await(first, second, third)
	well.await(first, second, third)
	awaitStatus(t, hooks, "the failure is cleared", func(s Status) bool { return s.Name == "failing" && s.Error == "" && s.Delivered == 3 })
}

func TestAnEventThatIsRefusedForTooLongLetsLaterOnesThrough(t *testing.T) {
	options := newOptions(t)
	options.GiveUpAfter = time.Millisecond
	hooks := New(options)
	picky := newReceiver(t, hooks, "picky", 400)
	start(t, hooks.Run)
	submit(t, options, "ana")
	awaitStatus(t, hooks, "the event is dropped", func(s Status) bool { return s.Dropped == 1 })
	picky.status.Store(200)
	picky.await(submit(t, options, "ana"))
}

func TestARemovedHookLeavesNothingBehind(t *testing.T) {
	options := newOptions(t)
	hooks := New(options)
	newReceiver(t, hooks, "gone", 200)
	all, err := hooks.load(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	if err := hooks.Delete(t.Context(), "gone"); err != nil {
		t.Fatal(err)
	}
	hooks.save(t.Context(), new(all["gone"])) // a courier that has not yet noticed
	if n, err := options.Redis.Exists(t.Context(), hooks.keys.hooks, hooks.keys.progress).Result(); n != 0 || err != nil {
		t.Errorf("%d keys are left (%v)", n, err)
	}
}
