package client_test

import (
	"context"
	"crypto/rand"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/usherq/usher/client"
	"github.com/usherq/usher/internal/access/keyring"
	"github.com/usherq/usher/internal/serving/api"
	"github.com/usherq/usher/internal/stack/devstack"
	"github.com/usherq/usher/internal/stack/teststack"
	"github.com/usherq/usher/queue"
	"github.com/usherq/usher/templates"
)

const labTemplate = `template "lab" {}

input "size" {
  type    = number
  default = 1
}

input "password" {
  default   = ""
  sensitive = true
}

stage "secret" "key" {}
`

var sharedRedis *redis.Client

// TestMain gives the examples an Usher of their own, at USHER_ADDR.
func TestMain(m *testing.M) {
	folder := must(os.MkdirTemp("", "usher-client-"))
	defer os.RemoveAll(folder)
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	server := must(devstack.StartRedis(ctx, folder, devstack.RedisOptions{}))
	defer server.Close()
	sharedRedis = redis.NewClient(&redis.Options{Addr: server.Addr})
	examples := httptest.NewServer(newAPI(ctx))
	defer examples.Close()
	if err := os.Setenv("USHER_ADDR", examples.URL); err != nil {
		log.Panic(err)
	}
	m.Run()
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Panic(err)
	}
	return value
}

// newAPI is the API on a real Redis with no engine, so requests stay waiting. The tests in e2e have the rest.
func newAPI(ctx context.Context) http.Handler {
	prefix := "{" + rand.Text()[:8] + "}:"
	list := must(queue.New(queue.Options{Redis: sharedRedis, Prefix: prefix}))
	go list.Run(ctx, nil)
	store := templates.NewStore(sharedRedis, prefix)
	must(store.Push(ctx, templates.Source{Name: "lab", Files: map[string][]byte{"usher.hcl": []byte(labTemplate)}}, templates.PushOptions{}))
	return api.New(api.Options{Queue: list, Templates: store, Ring: keyring.New(sharedRedis, prefix)})
}

// begin gives a test an installation, and a context that bounds it.
func begin(t *testing.T) (context.Context, http.Handler) {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), teststack.Patience)
	t.Cleanup(cancel)
	return ctx, newAPI(ctx)
}

func listen(t *testing.T, handler http.HandlerFunc) *httptest.Server {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server
}

func connect(t *testing.T, handler http.HandlerFunc) *client.Client {
	return client.New(client.Options{Addr: listen(t, handler).URL})
}

// loseReply has a call take effect, and then breaks its connection.
func loseReply(usher http.Handler, r *http.Request) {
	usher.ServeHTTP(httptest.NewRecorder(), r)
	panic(http.ErrAbortHandler)
}
