package limits

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/usherq/usher/internal/stack/teststack"
)

func wantRefusal(t *testing.T, got, flag string) {
	t.Helper()
	if !strings.Contains(got, `caller "ana"`) || !strings.Contains(got, flag) {
		t.Errorf("got %.200q, want a refusal that names the caller and %s", got, flag)
	}
}

func opened(t *testing.T, l *Limiter, name string) *Call {
	t.Helper()
	call := &Call{limiter: l}
	if err := call.Open(Subject(name)); err != nil {
		t.Fatal(err)
	}
	return call
}

func TestOnlyAFewOfACallersCallsWorkAtOnce(t *testing.T) {
	l := New(Options{Turns: 2})
	l.turnWait = time.Millisecond
	work := func(name string, scans bool) (*Call, error) {
		call := opened(t, l, name)
		return call, call.Work(t.Context(), scans)
	}
	first, second, scan := must(work("ana", false)), must(work("ana", false)), must(work("ana", true))
	for _, scans := range []bool{false, true} {
		if _, err := work("ana", scans); err == nil {
			t.Fatal("a call worked beyond the turns")
		} else {
			wantRefusal(t, err.Error(), "--caller-turns")
		}
		must(work("bo", scans))
	}

	first.Wait(func() int { return 0 })
	must(work("ana", false))
	second.hold(1)
	large := opened(t, l, "ana")
	if large.add(heavyBytes + 1); large.Work(t.Context(), false) == nil {
		t.Error("a large body took a light turn")
	}
	must(work("ana", false))
	scan.end()
	must(work("ana", true))
}

func TestACallWaitsForItsTurnUnlessItsClientLeaves(t *testing.T) {
	l := New(Options{Turns: 1})
	l.turnWait = teststack.Patience
	first, second := opened(t, l, "ana"), opened(t, l, "ana")
	_ = first.Work(t.Context(), false)
	left, leave := context.WithCancel(t.Context())
	leave()
	if err := second.Work(left, false); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	go first.end()
	if err := second.Work(t.Context(), false); err != nil {
		t.Error(err)
	}
}

func TestACallThatWaitedIsRefusedIfTooMuchIsHeldByThen(t *testing.T) {
	l := New(Options{Turns: 1, Bytes: 1 << 20})
	first, second := opened(t, l, "ana"), opened(t, l, "ana")
	first.Wait(func() int { return 2 << 20 })
	if err := second.Work(t.Context(), false); err == nil {
		t.Fatal("it went on to make another reply")
	}
}

func TestACallersOpenCallsAreBounded(t *testing.T) {
	protocols(t, func(t *testing.T, http2 bool) {
		r := start(t, Options{Calls: 2}, http2, func(w http.ResponseWriter, request *http.Request) error {
			if request.URL.Path == "/stream" {
				w.(http.Flusher).Flush()
				<-request.Context().Done()
			}
			return nil
		})
		first, second := r.open("/stream?as=ana", nil), r.open("/stream?as=ana", nil)
		wantRefusal(t, r.call("/?as=ana", nil), "--caller-calls")
		if got := r.call("/?as=bo", nil); got != "200 " {
			t.Errorf("another caller got %q", got)
		}
		_, _ = first.Body.Close(), second.Body.Close()
		r.awaitNoCalls()
	})
}

func TestUnreadRepliesAndBodiesCountAgainstTheirCaller(t *testing.T) {
	protocols(t, func(t *testing.T, http2 bool) {
		const size = 16 << 20 // The buffers on the way take less.
		r := start(t, Options{Bytes: size + 1<<20}, http2, func(w http.ResponseWriter, request *http.Request) error {
			if request.URL.Path == "/large" {
				_, _ = w.Write(make([]byte, size))
			}
			_, err := io.Copy(io.Discard, request.Body)
			return err
		})
		first := r.open("/large?as=ana", nil)
		wantRefusal(t, r.call("/?as=ana", strings.NewReader(strings.Repeat("x", 1<<20+64<<10))), "--caller-bytes")
		second := r.open("/large?as=ana", nil)
		wantRefusal(t, r.call("/?as=ana", nil), "--caller-bytes")
		if got := r.call("/?as=bo", nil); got != "200 " {
			t.Errorf("another caller got %q", got)
		}
		_, _ = textOf(first), textOf(second)
		r.awaitNoCalls()
		if got := r.call("/?as=ana", strings.NewReader(strings.Repeat("x", 2*size))); got != "200 " {
			t.Errorf("a call on its own got %q", got)
		}
	})
}
