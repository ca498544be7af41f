package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

const jwtSecret = "a secret that only these tests know"

// sharedToken signs claims as another holder of the secret would.
func sharedToken(secret string, claims jwt.MapClaims) string {
	token, err := jwt.NewWithClaims(jwt.SigningMethodHS256, claims).SignedString([]byte(secret))
	if err != nil {
		panic(err)
	}
	return token
}

// startGuarded runs an installation with a JWT secret, as seen by its operator "root".
func startGuarded(t *testing.T, options usherOptions) *installation {
	t.Helper()
	options.Env = append(options.Env, "USHER_JWT_SECRET="+jwtSecret)
	return startUsher(t, options).As(operatorToken())
}

func operatorToken() string {
	return sharedToken(jwtSecret, jwt.MapClaims{"sub": "root", "roles": []string{"operator"}})
}

// AsHolder is the view of whoever holds the token that `usher token` makes of these arguments.
func (u *installation) AsHolder(args ...string) *installation {
	u.t.Helper()
	return u.As(strings.TrimSpace(u.MustCLI(append([]string{"token"}, args...)...)))
}

// keyOnly is a template that is claimed without anything running in Nomad.
var keyOnly = map[string]string{"usher.hcl": `template "key" {}

stage "secret" "key" {}
`}

func TestClientsSeeAndActOnTheirOwnRequestsOnly(t *testing.T) {
	t.Parallel()
	root := startGuarded(t, usherOptions{Flags: []string{"--max-priority", "60"}})
	root.Push("key", keyOnly)
	ana, bo, ci := root.AsHolder("ana"), root.AsHolder("bo"), root.AsHolder("ci", "--owner-prefix", "pr-", "--priority-up-to", "80")

	own := ana.Post(object{"template": "key", "name": "mine", "priority": 60})
	if own.Owner != "ana" {
		t.Errorf("the owner is %q, want the token's subject", own.Owner)
	}
	ana.Call("POST", "/job", object{"template": "key", "priority": 61}).Want(403)
	ana.Call("POST", "/job", object{"template": "key", "owner": "bo"}).Want(403)
	for _, path := range []string{"/job/" + own.ID, "/job/mine?owner=ana"} {
		bo.Call("GET", path, nil).Want(403, 404)
		bo.Call("DELETE", path, nil).Want(403, 404)
	}
	if list := bo.Call("GET", "/job", nil).OK().Body; strings.Contains(list, own.ID) {
		t.Errorf("bo's list shows ana's request: %s", list)
	}
	ana.Await(own.ID, "claimed")
	root.Release(own.ID)

	preview := ci.Post(object{"template": "key", "owner": "pr-42", "priority": 80})
	ci.Call("POST", "/job", object{"template": "key", "owner": "prod"}).Want(403)
	ci.Call("GET", "/job/"+own.ID, nil).Want(404)
	ci.Release(preview.ID)
}

func TestExpiredUnsignedAndWrongKeyTokensAreRefused(t *testing.T) {
	t.Parallel()
	root := startGuarded(t, usherOptions{})
	claims := jwt.MapClaims{"sub": "root", "roles": []string{"operator"}}
	unsigned, _ := jwt.NewWithClaims(jwt.SigningMethodNone, claims).SignedString(jwt.UnsafeAllowNoneSignatureType)
	for cause, token := range map[string]string{
		"needs a token":        "",
		"expired":              sharedToken(jwtSecret, jwt.MapClaims{"sub": "root", "exp": time.Now().Add(-time.Minute).Unix()}),
		"not signed":           unsigned,
		"signature is invalid": sharedToken("another secret", claims),
		"not in the ring":      root.AsHolder("root", "--jwt-secret=", "--installation", root.Name+"-other").token,
	} {
		answer := root.As(token).Call("GET", "/job", nil).Want(401)
		if !strings.Contains(answer.Body, cause) || answer.Header.Get("WWW-Authenticate") == "" {
			t.Errorf("want a challenge and %q, got %v %s", cause, answer.Header, answer.Body)
		}
	}
}

func TestAnAuthorPushesOnlyTheNamesGrantedAndItIsAudited(t *testing.T) {
	t.Parallel()
	root := startGuarded(t, usherOptions{})
	author, client := root.AsHolder("bo", "--role", "author", "--templates", "web-*"), root.AsHolder("ana")
	folder := writeFiles(t, keyOnly)
	author.MustCLI("template", "push", folder, "--name", "web-shop")
	author.MustCLI("template", "tag", "web-shop:1", "stable")
	root.Push("billing", keyOnly)
	for _, refused := range []cliResult{
		author.CLI("template", "push", folder, "--name", "billing"),
		author.CLI("template", "tag", "billing:1", "stable"),
		client.CLI("template", "push", folder, "--name", "web-shop"),
		client.CLI("audit"),
	} {
		if refused.Code == 0 || !strings.Contains(refused.Stderr, "token") {
			t.Errorf("want a refusal that names the token, got %+v", refused)
		}
	}
	id := client.Submit("web-shop:stable", nil).ID
	client.Cancel(id)

	var log struct {
		Items []struct {
			Who, Target string
			Time        time.Time
		}
	}
	root.Call("GET", "/audit", nil).OK().Into(&log)
	got := map[string]int{}
	for _, entry := range log.Items {
		if got[entry.Who+" "+entry.Target]++; entry.Time.IsZero() {
			t.Errorf("%+v has no time", entry)
		}
	}
	want := map[string]int{"bo /templates/web-shop": 1, "bo /templates/web-shop:1/tags/stable": 1, "root /templates/billing": 1, "ana /job/" + id: 2}
	if fmt.Sprint(got) != fmt.Sprint(want) {
		t.Errorf("the audit log has %v, want %v", got, want)
	}
	if printed := root.MustCLI("audit", "--who", "ana"); !strings.Contains(printed, "release-request") || strings.Contains(printed, "billing") {
		t.Errorf("usher audit --who ana printed:\n%s", printed)
	}
}

func TestAnOwnersRateLimitHoldsAcrossReplicas(t *testing.T) {
	t.Parallel()
	root := startGuarded(t, usherOptions{Replicas: 2, Flags: []string{"--rate-limit", "4/24h"}})
	root.Push("key", keyOnly)
	ana := root.AsHolder("ana")
	var last request
	for i := range 4 {
		last = ana.Via(root.Replicas[i%2]).Submit("key", nil)
	}
	for _, replica := range root.Replicas {
		if answer := ana.Via(replica).Call("POST", "/job", object{"template": "key"}).Want(429); answer.Header.Get("Retry-After") == "" {
			t.Error("a 429 without Retry-After")
		}
	}
	ana.Release(last.ID)
	root.AsHolder("bo").Submit("key", nil)
}

func TestAnInvitationGivesEachBrowserOneLiveRequestUntilItIsRevoked(t *testing.T) {
	t.Parallel()
	root := startGuarded(t, usherOptions{Replicas: 2})
	root.Push("key", keyOnly)
	root.Push("other", keyOnly)
	link := strings.TrimSpace(root.MustCLI("invite", "key", "--seats", "2", "--expires", "1h"))
	// Each browser opens the link, and from then on sends its cookie to the other replica.
	browser := func() func(method, path string, body any, headers ...string) response {
		cookie, _, _ := strings.Cut(call(t, "GET", link, nil).Want(http.StatusSeeOther).Header.Get("Set-Cookie"), ";")
		return func(method, path string, body any, headers ...string) response {
			return call(t, method, root.Replicas[1].URL+path, body, append(headers, "Cookie", cookie)...)
		}
	}
	first, second, third := browser(), browser(), browser()
	ask := object{"template": "key"}

	first("POST", "/job", object{"template": "other"}).Want(403)
	first("POST", "/job", ask, "Origin", "http://elsewhere.test").Want(403)
	first("GET", "/registry", nil).Want(403)
	one := first("POST", "/job", ask).Request()
	first("POST", "/job", object{"template": "key", "name": "another"}).Want(409)
	two := second("POST", "/job", ask).Request()
	second("GET", "/job/"+one.ID, nil).Want(404)
	third("POST", "/job", ask).Want(403)
	call(t, "GET", link, nil).Want(403)

	first("DELETE", "/job/"+one.ID, nil).OK()
	again := first("POST", "/job?wait=30s", ask).Request()
	if !strings.Contains(again.String(), `"expires_at"`) {
		t.Errorf("a guest's request would outlive the invitation: %s", again)
	}

	listed := strings.Split(root.MustCLI("invite", "list"), "\n")[1]
	if !strings.Contains(listed, "2/2") {
		t.Errorf("usher invite list printed %q", listed)
	}
	root.MustCLI("invite", "revoke", strings.Fields(listed)[0])
	first("GET", "/job", nil).Want(401)
	call(t, "GET", link, nil).Want(404)
	root.Await(again.ID, "released")
	root.Await(two.ID, "released")
}

func TestASessionCookieStandsInForTheTokenOnUshersOwnPages(t *testing.T) {
	t.Parallel()
	root := startGuarded(t, usherOptions{})
	set := root.Call("POST", "/session", nil).OK().Header.Get("Set-Cookie")
	if !strings.Contains(set, "HttpOnly") || !strings.Contains(set, "SameSite=Lax") {
		t.Errorf("the cookie is %q", set)
	}
	cookie, _, _ := strings.Cut(set, ";")
	browser := root.As("")
	browser.Call("POST", "/queue/pause", nil, "Cookie", cookie, "Origin", "http://elsewhere.test").Want(403)
	browser.Call("POST", "/queue/pause", nil, "Cookie", cookie, "Origin", root.URL()).OK()
	if ended := browser.Call("DELETE", "/session", nil).OK().Header.Get("Set-Cookie"); !strings.Contains(ended, "=;") {
		t.Errorf("signing out sets %q", ended)
	}
}

func TestWithoutAuthenticationUsherStaysLocal(t *testing.T) {
	t.Parallel()
	u := startUsher(t, usherOptions{Flags: []string{"--allowed-hosts", "usher.test"}})
	if me := u.MustCLI("whoami"); !strings.Contains(me, "operator") {
		t.Errorf("usher whoami printed:\n%s", me)
	}
	u.Call("POST", "/queue/pause", nil, "Origin", "http://elsewhere.test").Want(403)
	u.Call("GET", "/job", nil, "Host", "rebound.test").Want(403)
	u.Call("GET", "/job", nil, "Host", "usher.test").OK()
	u.Call("POST", "/invitations", object{"template": "key", "seats": 1, "ttl": "1h"}).Want(409)

	// The port is the first replica's, so nothing is exposed even if the check is broken.
	_, port, _ := strings.Cut(u.Replicas[0].Addr, ":")
	if refused := u.CLI("serve", "--listen", ":"+port); refused.Code == 0 || !strings.Contains(refused.Stderr, "pass --allow-unauthenticated") {
		t.Errorf("serve beyond loopback: %+v", refused)
	}
	if let := u.CLI("serve", "--listen", ":"+port, "--allow-unauthenticated"); !strings.Contains(let.Stderr, "address already in use") {
		t.Errorf("with the flag it should get as far as the port: %+v", let)
	}
}
