package limits

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"
)

func TestACallerThatHeedsNoRefusalIsRefusedLate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := New(Options{Turns: 1})
		answer := func(name string, status int) time.Duration {
			began := time.Now()
			l.serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				call := From(r.Context())
				if call.Open(Subject(name)) != nil || call.Work(r.Context(), false) != nil {
					t.Errorf("%s got no turn", name)
				}
				w.WriteHeader(status)
			}), httptest.NewRecorder(), httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/", nil))
			return time.Since(began)
		}
		want := func(name string, status int, delay time.Duration) {
			if took := answer(name, status); took != delay {
				t.Errorf("%s got its %d after %s, want %s", name, status, took, delay)
			}
		}

		for range promptRefusals {
			want("ana", http.StatusTooManyRequests, 0)
		}
		go want("ana", http.StatusTooManyRequests, time.Second)
		synctest.Wait()
		want("ana", http.StatusOK, 0) // The call that is held has given its turn back.
		want("bo", http.StatusTooManyRequests, 0)

		time.Sleep(time.Second)
		want("ana", http.StatusTooManyRequests, 0)
	})
}
