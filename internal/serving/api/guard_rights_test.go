package api

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/usherq/usher/internal/access/auth"
	"github.com/usherq/usher/internal/stack/teststack"
)

func TestAStreamEndsWhenItsCallerLosesRights(t *testing.T) {
	r := newJobRig(t)
	r.heartbeat = 5 * time.Millisecond
	now := r.issue(`{"subject": "ana", "ttl": "1h"}`)
	call := httptest.NewRequest(http.MethodGet, "/events", nil)
	call.Header.Set(now[0], now[1])
	patience, cancel := context.WithTimeout(t.Context(), teststack.Patience)
	defer cancel()
	for _, before := range []auth.Principal{{Subject: "ana", Roles: []string{auth.Operator}}, {Subject: "ana", OwnerPrefix: "ci-"}} {
		ctx, stop := r.whileAuthenticated(auth.With(patience, before), call)
		<-ctx.Done()
		if stop(); refusalOf(ctx) == nil {
			t.Errorf("the stream of %+v went on", before)
		}
	}
}
