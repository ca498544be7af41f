package api

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/coder/websocket"
	"github.com/gin-gonic/gin"
	"github.com/redis/go-redis/v9"

	"github.com/usherq/usher/internal/base/backstage"
	"github.com/usherq/usher/internal/client/inside"
	"github.com/usherq/usher/internal/stack/teststack"
	"github.com/usherq/usher/internal/workload/shell"
	"github.com/usherq/usher/queue"
)

func TestASessionEndsWhenItsTokenIsRevoked(t *testing.T) {
	r := newJobRig(t)
	r.heartbeat = 5 * time.Millisecond
	ana := r.issue(`{"subject": "ana", "ttl": "1h"}`)
	ctx, cancel := context.WithTimeout(t.Context(), teststack.Patience)
	defer cancel()

	// The token is revoked once Nomad has the command, which never ends.
	revoked := make(chan error, 1)
	nomad := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, call *http.Request) {
		conn, err := websocket.Accept(w, call, nil)
		if err == nil {
			defer func() { _ = conn.CloseNow() }()
			_, err = r.Ring.Revoke(ctx)
		}
		select {
		case revoked <- err:
		case <-ctx.Done():
		}
		<-ctx.Done()
	}))
	defer nomad.Close()
	r.Nomad = backstage.Nomad{Address: nomad.URL}

	// The request cannot be read, which must not end the session.
	away := redis.NewClient(&redis.Options{Addr: nomad.Listener.Addr().String()})
	_ = away.Close()
	var err error
	if r.Queue, err = queue.New(queue.Options{Redis: away, Prefix: "{test}:"}); err != nil {
		t.Fatal(err)
	}
	r.handleRaw(Route{Method: http.MethodGet, Path: "/quiet/exec", Access: AnyCaller}, func(c *gin.Context) {
		r.serveSession(c, &queue.Request{ID: "quiet"}, located{}, shell.Command{Args: []string{"cat"}}, func(context.Context) {})
	})
	server := httptest.NewServer(r.Server)
	defer server.Close()

	_, err = inside.Target{URL: server.URL + "/quiet", Header: http.Header{ana[0]: {ana[1]}}}.Exec(ctx, inside.Command{})
	if refusal, ok := errors.AsType[*inside.Error](err); !ok || refusal.Status != http.StatusUnauthorized || !strings.Contains(refusal.Detail, "the token is refused") {
		t.Fatalf("the session ended with %v", err)
	}
	select {
	case err = <-revoked:
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err != nil {
		t.Errorf("revoke the token: %v", err)
	}
}

func TestAShortSessionReportsNoActivityWithoutAnIdleLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		defer func() {
			if recover() != nil {
				t.Error("it called the queue, which this server does not have")
			}
		}()
		ctx, cancel := context.WithTimeout(t.Context(), settling/2)
		defer cancel()
		(&Server{heartbeat: defaultHeartbeat}).keepInUse(ctx, "quiet", 0, func() {})
	})
}
