package client

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

func serve(t *testing.T, handler http.HandlerFunc) *Client {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return New(Options{Addr: strings.TrimPrefix(server.URL, "http://") + "/", Token: "secret\n"})
}

func TestACallCarriesItsTokenPathAndQuery(t *testing.T) {
	c := serve(t, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, "%q", r.Header.Get("Authorization")+" "+r.RequestURI)
	})
	var got string
	if err := c.Get(t.Context(), Path("job", "a/b?"), url.Values{"owner": {"x y"}, "state": {""}}, &got); err != nil {
		t.Fatal(err)
	}
	if want := "Bearer secret /job/a%2Fb%3F?owner=x+y"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestErrorsAreReadable(t *testing.T) {
	c := serve(t, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/problem":
			http.Error(w, `{"detail":"inputs.size: too big"}`, http.StatusUnprocessableEntity)
		case "/proxy":
			http.Error(w, "<html>", http.StatusBadGateway)
		case "/hangup":
			panic(http.ErrAbortHandler)
		default:
			fmt.Fprint(w, "<html>")
		}
	})
	for path, want := range map[string]struct {
		text      string
		temporary bool
	}{
		"/problem": {"inputs.size: too big", false},
		"/proxy":   {"answered 502 Bad Gateway", true},
		"/hangup":  {"cannot reach Usher at", true},
		"/page":    {"is not Usher's", false},
	} {
		err := c.Get(t.Context(), path, nil, new(any))
		if err == nil || !strings.Contains(err.Error(), want.text) || Temporary(err) != want.temporary {
			t.Errorf("%s: got %v (temporary: %t), want %+v", path, err, Temporary(err), want)
		}
	}
}

func TestFollowResumesAfterTheLastWholeEvent(t *testing.T) {
	var calls atomic.Int32
	c := serve(t, func(w http.ResponseWriter, r *http.Request) {
		switch calls.Add(1) {
		case 1:
			fmt.Fprint(w, ":\n\nid: 1\nevent: a\ndata: \"first\"\n\nid: 2\ndata: \"cut")
		case 2:
			w.WriteHeader(http.StatusServiceUnavailable)
		default:
			fmt.Fprintf(w, "data: \"after %s\"\r\n\r\nevent: error\ndata: {\"status\":404,\"detail\":\"gone\"}\n\n", r.Header.Get("Last-Event-ID"))
		}
	})
	var got string
	err := c.Follow(t.Context(), "/events", nil, func(event Event) error {
		got += string(event.Data)
		return nil
	})
	if want := `"first""after 1"`; got != want || StatusOf(err) != http.StatusNotFound {
		t.Errorf("got %s and %v, want %s and the server's 404", got, err, want)
	}
}

func TestAFrozenReplicaIsLeft(t *testing.T) {
	for _, sent := range []string{"", `"half`} {
		frozen := serve(t, func(w http.ResponseWriter, r *http.Request) {
			if sent != "" {
				fmt.Fprint(w, sent)
				w.(http.Flusher).Flush()
			}
			<-r.Context().Done()
		})
		well := serve(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `"whole"`) })
		c := New(Options{Addr: frozen.Addr() + "," + well.Addr()})
		err := c.Do(t.Context(), Call{Method: http.MethodGet, Silence: 50 * time.Millisecond}, nil)
		if !Temporary(err) || !strings.Contains(err.Error(), "sent nothing") || c.Addr() != well.Addr() {
			t.Errorf("after %q got %v, and calls go to %s", sent, err, c.Addr())
		}
	}
}
