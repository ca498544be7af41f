package inside

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/coder/websocket"
)

func TestASessionGivesUpOnAFrozenReplica(t *testing.T) {
	for _, upgrades := range []bool{false, true} {
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
		arrived := make(chan struct{}, 1)
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			arrived <- struct{}{}
			if upgrades {
				if conn, err := websocket.Accept(w, r, nil); err == nil {
					defer func() { _ = conn.CloseNow() }()
				}
			}
			<-ctx.Done()
		}))
		_, err := Target{URL: server.URL, Silence: 100 * time.Millisecond}.Exec(ctx, Command{Args: []string{"true"}})
		// On a slow machine, the limit may pass before there is a connection.
		if ctx.Err() != nil || err == nil || len(arrived) > 0 && !errors.Is(err, ErrCutOff) {
			t.Errorf("upgraded %t: got %v", upgrades, err)
		}
		cancel()
		server.Close()
	}
}
