package e2e

import (
	"context"
	"crypto/rand"
	"crypto/rsa"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coreos/go-oidc/v3/oidc/oidctest"
	"github.com/golang-jwt/jwt/v5"

	"github.com/usherq/usher/internal/stack/devstack"
	"github.com/usherq/usher/internal/stack/teststack"
	"github.com/usherq/usher/stages"
)

// idleModule is a kind of stage that is done as soon as it is asked.
type idleModule struct{ stages.Base }

func (idleModule) Describe(context.Context) (stages.Description, error) {
	return stages.Description{Kind: "idle"}, nil
}

func (idleModule) Apply(context.Context, stages.Call) (stages.Result, error) {
	return stages.Result{Status: stages.Done}, nil
}

// serveIdleModule fails the test on any call that the module refuses, which
// Usher's retries would hide, and collects the keys that calls were signed with.
func serveIdleModule(t *testing.T, secret string, keys *sync.Map) string {
	t.Helper()
	module := stages.Handler(idleModule{}, stages.HandlerOptions{Secrets: []string{secret}})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answer := httptest.NewRecorder()
		if module.ServeHTTP(answer, r); answer.Code == http.StatusUnauthorized || answer.Code == http.StatusForbidden {
			t.Errorf("the module refused %s: %s", r.URL.Path, answer.Body)
		}
		keys.Store(r.Header.Get("Usher-Key"), true)
		w.WriteHeader(answer.Code)
		_, _ = answer.Body.WriteTo(w)
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func TestKeysRotateTwiceUnderLoadOnTwoReplicasWithNoFailedCall(t *testing.T) {
	t.Parallel()
	var moduleKeys sync.Map
	moduleSecret := rand.Text() + rand.Text()
	moduleURL := serveIdleModule(t, moduleSecret, &moduleKeys)
	root := startUsher(t, usherOptions{Replicas: 2, Flags: []string{"--require-token"}}).AsHolder("root", "--role", "operator")
	root.Call("POST", "/modules", object{"url": moduleURL, "secret": moduleSecret}).OK()
	root.Push("idle", map[string]string{"usher.hcl": "template \"idle\" {}\nstage \"idle\" \"only\" {}\n"})

	// Each round has one replica issue a token and the other accept it.
	var rounds atomic.Int64
	var done atomic.Bool
	var load sync.WaitGroup
	defer load.Wait()
	defer done.Store(true)
	for worker := range 4 {
		issuer, other := root.Replicas[worker%2].URL, root.Replicas[1-worker%2].URL
		try := func(token, method, url string, body, into any) bool {
			answer, err := send(t.Context(), method, url, body, "Authorization", "Bearer "+token)
			if answer.t = t; err != nil || answer.Status >= 300 {
				t.Errorf("%s %s: %d %s %v", method, url, answer.Status, answer.Body, err)
				return false
			}
			answer.Into(into)
			return true
		}
		load.Go(func() {
			for ok := true; ok && !done.Load(); rounds.Add(1) {
				var issued struct{ Token string }
				var r request
				ok = try(root.token, "POST", issuer+"/tokens", object{"subject": "ana", "ttl": "1h"}, &issued) &&
					try(issued.Token, "POST", other+"/job?wait=60s", object{"template": "idle"}, &r)
				if ok && r.State != "claimed" {
					t.Errorf("not claimed: %s", r)
				}
				ok = ok && try(issued.Token, "DELETE", issuer+"/job/"+r.ID, nil, &r)
			}
		})
	}
	underLoad := func() {
		target := rounds.Load() + 12
		teststack.Eventually(t, "the load goes on", func() bool { return rounds.Load() >= target || t.Failed() })
	}
	underLoad()
	root.MustCLI("token", "rotate", "--redis=")
	var ring struct{ Current string }
	root.Via(root.Replicas[1]).Call("POST", "/tokens/rotate", nil).OK().Into(&ring)
	teststack.Eventually(t, "module calls use the newest key", func() bool {
		_, used := moduleKeys.Load(ring.Current)
		return used || t.Failed()
	})
	underLoad()
	done.Store(true)
	load.Wait()

	root.MustCLI("token", "rotate", "--revoke")
	for _, replica := range root.Replicas {
		teststack.Eventually(t, "a revoked key is refused", func() bool { return root.Via(replica).Call("GET", "/whoami", nil).Status == 401 })
	}
}

func TestAnOIDCIssuersTokenGetsInWithTheRoleOfItsGroup(t *testing.T) {
	t.Parallel()
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		t.Fatal(err)
	}
	issuer := &oidctest.Server{PublicKeys: []oidctest.PublicKey{{PublicKey: key.Public(), KeyID: "1", Algorithm: "RS256"}}}
	server := httptest.NewServer(issuer)
	t.Cleanup(server.Close)
	issuer.SetIssuer(server.URL)
	u := startUsher(t, usherOptions{Flags: []string{"--oidc-issuer", server.URL, "--oidc-audience", "usher", "--oidc-operator-groups", "platform"}})
	as := func(audience, group string) *installation {
		token, _ := jwt.NewWithClaims(jwt.SigningMethodRS256, jwt.MapClaims{
			"iss": server.URL, "aud": audience, "sub": "ana", "groups": []string{group}, "exp": time.Now().Add(time.Hour).Unix(),
		}).SignedString(key)
		return u.As(token)
	}
	as("usher", "platform").Call("GET", "/audit", nil).OK()
	as("usher", "sales").Call("GET", "/audit", nil).Want(403)
	as("another-application", "platform").Call("GET", "/audit", nil).Want(401)
}

func TestTheAPIIsServedOverTLSFromCertificateFiles(t *testing.T) {
	t.Parallel()
	files, err := devstack.NewCertificates(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	u := startUsher(t, usherOptions{})
	replica := u.Replicas[0]
	replica.Stop()
	replica.Command.Args = append(replica.Command.Args, "--tls-cert", files.CertFile, "--tls-key", files.KeyFile)
	replica.URL = "https://" + replica.Addr
	replica.Launch()
	teststack.Eventually(t, "a client that trusts the authority gets in", func() bool { return u.CLI("whoami", "--ca-cert", files.CAFile).Code == 0 })
	if untrusting := u.CLI("whoami"); !strings.Contains(untrusting.Stderr, "certificate") {
		t.Errorf("without the authority: %+v", untrusting)
	}
	call(t, "GET", "http://"+replica.Addr+"/healthz", nil).Want(400)
}
