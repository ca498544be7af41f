package client_test

import (
	"errors"
	"fmt"
	"net/http"
	"os/exec"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/usherq/usher/client"
	"github.com/usherq/usher/internal/client/inside"
	"github.com/usherq/usher/internal/workload/shell"
)

// refuse answers as a replica does that cannot serve a call.
func refuse(w http.ResponseWriter) {
	w.Header().Set("Content-Type", "application/problem+json")
	w.WriteHeader(http.StatusServiceUnavailable)
	fmt.Fprint(w, `{"status": 503, "detail": "Redis cannot be reached"}`)
}

func exitWith(w http.ResponseWriter, r *http.Request, code int) {
	conn := must(websocket.Accept(w, r, nil))
	_ = conn.Write(r.Context(), websocket.MessageBinary, fmt.Appendf([]byte{inside.End}, `{"exit_code": %d}`, code))
	_ = conn.CloseNow()
}

func TestACommandWhoseUpgradeIsLostIsNotRunAgain(t *testing.T) {
	for _, proxySays := range []int{0, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout} {
		t.Run(fmt.Sprint(proxySays), func(t *testing.T) {
			t.Parallel()
			var calls atomic.Int32
			c := connect(t, func(w http.ResponseWriter, r *http.Request) {
				switch call := calls.Add(1); {
				case call == 1: // This leaves a used connection, on which net/http would repeat a GET by itself.
					refuse(w)
				case call > 2:
					exitWith(w, r, 0)
				case proxySays == 0:
					panic(http.ErrAbortHandler)
				default:
					w.WriteHeader(proxySays)
				}
			})
			err := c.Task("id", "", "").Exec(t.Context(), client.Command{Args: []string{"true"}})
			if !errors.Is(err, client.ErrUnavailable) || calls.Load() != 2 {
				t.Errorf("got %v after %d calls, of which the first was refused", err, calls.Load())
			}
		})
	}
}

func TestTheCommandAfterALostOneGoesToTheNextReplica(t *testing.T) {
	dying := listen(t, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	sound := listen(t, func(w http.ResponseWriter, r *http.Request) { exitWith(w, r, 0) })
	task := client.New(client.Options{Addr: dying.URL + "," + sound.URL, Patience: time.Millisecond}).Task("id", "", "")
	for _, want := range []error{client.ErrUnavailable, nil} {
		if err := task.Exec(t.Context(), client.Command{Args: []string{"true"}}); !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
}

func TestACopyOfAMissingPathIsNotFound(t *testing.T) {
	missing := t.TempDir() + "/absent"
	args := shell.Pack(missing).Args
	pack := exec.Command(args[0], args[1:]...)
	_ = pack.Run()
	c := connect(t, func(w http.ResponseWriter, r *http.Request) { exitWith(w, r, pack.ProcessState.ExitCode()) })
	if err := c.Task("id", "", "").CopyOut(t.Context(), missing, t.TempDir()); !errors.Is(err, client.ErrNotFound) {
		t.Errorf("got %v", err)
	}
}
