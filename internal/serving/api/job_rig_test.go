package api

import (
	"context"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	"github.com/usherq/usher/internal/access/auth"
	"github.com/usherq/usher/internal/access/keyring"
	"github.com/usherq/usher/internal/client"
	"github.com/usherq/usher/internal/serving/webhook"
	"github.com/usherq/usher/internal/stack/teststack"
	"github.com/usherq/usher/internal/wire"
	"github.com/usherq/usher/queue"
	"github.com/usherq/usher/templates"
)

const labTemplate = `template "lab" {}

lease { max = "1h" }

input "size" {
  type    = number
  default = 1
}

input "colour" {
  type    = string
  default = "red"
}

input "password" {
  type      = string
  default   = ""
  sensitive = true
}

stage "secret" "key" {}
`

// jobRig is the API on a real Redis with no engine, so requests stay waiting.
type jobRig struct {
	*Server
	t *testing.T
}

func newJobRig(t *testing.T) jobRig {
	t.Helper()
	t.Parallel()
	return jobRig{jobServer(t), t}
}

func jobServer(t testing.TB) *Server {
	t.Helper()
	const prefix = "{test}:"
	redis := teststack.Redis(t)
	list, err := queue.New(queue.Options{Redis: redis, Prefix: prefix})
	if err != nil {
		t.Fatal(err)
	}
	var running sync.WaitGroup
	running.Go(func() { list.Run(t.Context(), nil) })
	t.Cleanup(running.Wait)
	s := New(Options{
		Queue: list, Templates: templates.NewStore(redis, prefix), Ring: keyring.New(redis, prefix),
		Webhooks: webhook.New(webhook.Options{Redis: redis, Prefix: prefix, Queue: list}),
	})
	pushLab(t, s, labTemplate)
	return s
}

func pushLab(t testing.TB, s *Server, text string) {
	t.Helper()
	source := templates.Source{Name: "lab", Files: map[string][]byte{"usher.hcl": []byte(text)}}
	if _, err := s.Templates.Push(t.Context(), source, templates.PushOptions{}); err != nil {
		t.Fatal(err)
	}
}

func (r jobRig) call(method, target, body string, headers ...string) answer {
	r.t.Helper()
	return ask(r.t, r.Server, method, target, body, headers...)
}

func (r jobRig) post(body string, headers ...string) wire.Request {
	r.t.Helper()
	return r.call("POST", "/job", body, headers...).want(202).request()
}

func (a answer) request() (r wire.Request) {
	a.t.Helper()
	a.into(&r)
	return r
}

// signIn turns authentication on, and returns the header that makes a call the subject's.
func (r jobRig) signIn(subject string, roles ...string) []string {
	r.t.Helper()
	const secret = "a secret that only these tests know"
	var err error
	if r.Auth, err = auth.New(auth.Options{Secret: secret, Ring: r.Ring, Invitations: &auth.Invitations{}}); err != nil {
		r.t.Fatal(err)
	}
	grant := auth.Grant{Lifetime: time.Hour}
	grant.Subject, grant.Roles = subject, roles
	token, err := grant.SignWithSecret(secret)
	if err != nil {
		r.t.Fatal(err)
	}
	return []string{"Authorization", "Bearer " + token}
}

// listen serves the API on a socket, for streams. The context bounds the test.
func (r jobRig) listen() (context.Context, *client.Client) {
	server := httptest.NewServer(r.Server)
	r.t.Cleanup(server.Close)
	ctx, cancel := context.WithTimeout(r.t.Context(), teststack.Patience)
	r.t.Cleanup(cancel)
	return ctx, client.New(client.Options{Addr: server.URL})
}
