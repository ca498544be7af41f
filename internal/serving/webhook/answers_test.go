package webhook

import (
	"encoding/base64"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	standard "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/usherq/usher/internal/stack/teststack"
	"github.com/usherq/usher/queue"
)

func addHook(t *testing.T, hooks *Hooks, hook Hook, handler http.HandlerFunc) Hook {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	hook.URL, hook.Events = server.URL, []string{queue.Waiting}
	return putHook(t, hooks, hook)
}

func putHook(t *testing.T, hooks *Hooks, hook Hook) Hook {
	t.Helper()
	hook, err := hooks.Put(t.Context(), hook)
	if err != nil {
		t.Fatal(err)
	}
	return hook
}

func TestAReceiverThatAsksForPeaceGetsNoCallUntilItIsAddedAgain(t *testing.T) {
	for name, status := range map[string]int{"gone": http.StatusGone, "busy": http.StatusTooManyRequests} {
		t.Run(name, func(t *testing.T) {
			options := newOptions(t)
			hooks := New(options)
			var calls, retries atomic.Int32
			hook := addHook(t, hooks, Hook{Name: name}, func(w http.ResponseWriter, _ *http.Request) {
				if calls.Add(1) > 1 {
					return
				}
				if status != http.StatusGone {
					w.Header().Set("Retry-After", "1800")
				}
				w.WriteHeader(status)
			})
			// Its retries show that the other's would have come by now.
			addHook(t, hooks, Hook{Name: "pace"}, func(w http.ResponseWriter, _ *http.Request) {
				retries.Add(1)
				w.WriteHeader(http.StatusBadGateway)
			})
			stop := start(t, hooks.Run)
			submit(t, options, "ana")
			awaitStatus(t, hooks, "the answer is stored", func(s Status) bool { return s.Name == name && s.Error != "" })
			for _, when := range []string{"at first", "after a takeover"} {
				enough := retries.Load() + 3
				teststack.Eventually(t, "the other is retried", func() bool { return retries.Load() >= enough })
				if n := calls.Load(); n != 1 {
					t.Fatalf("%s it was called %d times", when, n)
				}
				stop()
				stop = start(t, New(options).Run)
			}

			submit(t, options, "ana")
			putHook(t, hooks, hook)
			awaitStatus(t, hooks, "it has missed nothing", func(s Status) bool { return s.Name == name && s.Error == "" && s.Delivered == 2 })
		})
	}
}

func TestDeliveryGoesOnAfterThePauseThatWasAskedFor(t *testing.T) {
	options := newOptions(t)
	hooks := New(options)
	var refusedAt atomic.Pointer[time.Time]
	addHook(t, hooks, Hook{Name: "busy"}, func(w http.ResponseWriter, _ *http.Request) {
		if refusedAt.CompareAndSwap(nil, new(time.Now())) {
			w.Header().Set("Retry-After", "1")
			w.WriteHeader(http.StatusServiceUnavailable)
		} else if pause := time.Since(*refusedAt.Load()); pause < time.Second {
			t.Errorf("it was called again after %s", pause)
		}
	})
	start(t, hooks.Run)
	submit(t, options, "ana")
	awaitStatus(t, hooks, "it is delivered", func(s Status) bool { return s.Delivered == 1 })
}

func TestRetryAfterIsSecondsOrADateAndAtMostAnHour(t *testing.T) {
	now := time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)
	in := func(d time.Duration) string { return now.Add(d).Format(http.TimeFormat) }
	for header, want := range map[[2]string]time.Duration{
		{"120"}: 2 * time.Minute, {in(time.Minute)}: time.Minute, {in(-time.Minute), in(-3 * time.Minute)}: 2 * time.Minute,
		{"86400"}: time.Hour, {"99999999999999999999999"}: time.Hour, {in(48 * time.Hour)}: time.Hour,
		{""}: 0, {"0"}: 0, {"-5"}: 0, {"soon"}: 0, {in(-time.Minute)}: 0,
	} {
		got := retryAt(http.Header{"Retry-After": {header[0]}, "Date": {header[1]}}, now)
		if got.IsZero() != (want == 0) || want > 0 && got.Sub(now) != want {
			t.Errorf("%q gives %s, want a pause of %s", header, got, want)
		}
	}
}

func TestTheOfficialLibraryVerifiesEveryKindOfSecret(t *testing.T) {
	options := newOptions(t)
	hooks := New(options)
	type call struct {
		header http.Header
		body   []byte
	}
	secrets, calls := map[string]string{}, map[string]chan call{}
	for name, secret := range map[string]string{
		"made":     "",
		"standard": "whsec_" + base64.StdEncoding.EncodeToString([]byte("thirty-two bytes, or about that")),
		"text":     "a secret of my own, é",
		"hex":      strings.Repeat("0f", 16), // which is also base64
	} {
		got := make(chan call, 10)
		calls[name], secrets[name] = got, addHook(t, hooks, Hook{Name: name, Secret: secret}, func(_ http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			got <- call{r.Header, body}
		}).Secret
	}
	start(t, hooks.Run)
	submit(t, options, "ana <é>")
	for name, secret := range secrets {
		teststack.Eventually(t, name+" is called", func() bool { return len(calls[name]) > 0 })
		got := <-calls[name]
		verifier, err := standard.NewWebhook(StandardSecret(secret))
		if err == nil {
			err = verifier.Verify(got.body, got.header)
		}
		if err != nil {
			t.Errorf("%s: %v", name, err)
			continue
		}
		if verifier.Verify(append(got.body, ' '), got.header) == nil {
			t.Errorf("%s: another body verifies too", name)
		}
		// Receivers that were written from the manual compare the whole header.
		if signature := got.header.Get("Webhook-Signature"); strings.Contains(signature, " ") {
			t.Errorf("%s: there are several signatures: %s", name, signature)
		}
	}
}
