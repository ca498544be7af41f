package e2e

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/usherq/usher/internal/stack/teststack"
)

func TestALogIsWholeWhileItIsBeingStored(t *testing.T) {
	t.Parallel()
	proxy := teststack.Proxy(t, teststack.Shared(t).NomadAddr)
	halfStored, resume := make(chan struct{}), make(chan struct{})
	var reads atomic.Int64
	proxy.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		// Usher reads stderr for the store once it has stored stdout.
		if strings.HasSuffix(r.URL.Query().Get("path"), ".stderr.0") && reads.Add(1) == 1 {
			close(halfStored)
			select {
			case <-resume:
			case <-r.Context().Done():
			}
		}
		next.ServeHTTP(w, r)
	})
	u := startUsher(t, usherOptions{Nomad: proxy.URL})
	u.PushJob("batch", taskJob{Batch: true, Args: []string{"-say", "out", "-complain", "err", "-exit", "0"}})
	id := u.Submit("batch", nil).ID
	wantWhole := func(when string) {
		t.Helper()
		if logs := u.Call(http.MethodGet, "/job/"+id+"/logs", nil).OK().Body; logs != "[main/main] out\n[main/main] err\n" {
			t.Errorf("%s, the logs are %q", when, logs)
		}
	}

	awaitSignal(t, "the read of stderr", halfStored)
	wantWhole("with only stdout in the store")
	close(resume)
	u.Await(id, "completed")
	wantWhole("in the end")
}
