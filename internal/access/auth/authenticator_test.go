package auth

import (
	"crypto/ed25519"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"github.com/google/go-cmp/cmp"

	"github.com/usherq/usher/internal/access/keyring"
	"github.com/usherq/usher/internal/stack/teststack"
)

const (
	prefix = "{test}:"
	secret = "a secret that only these tests use"
)

func authenticator(t *testing.T, options Options) *Authenticator {
	t.Helper()
	client := teststack.Redis(t)
	options.Ring, options.Invitations = keyring.New(client, prefix), NewInvitations(client, prefix)
	options.Accounts = NewAccounts(client, prefix)
	return must(New(options))
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func signed(method jwt.SigningMethod, key any, c jwt.MapClaims) string {
	return must(jwt.NewWithClaims(method, c).SignedString(key))
}

func wantRefusal(t *testing.T, err error, status int, text string) {
	t.Helper()
	refusal, ok := errors.AsType[*Refusal](err)
	if !ok || refusal.Status != status || !strings.Contains(refusal.Message, text) {
		t.Errorf("got %v, want a refusal with status %d and %q", err, status, text)
	}
}

func request(method, url string, headers ...string) *http.Request {
	r := httptest.NewRequest(method, url, nil)
	for i := 0; i < len(headers); i += 2 {
		r.Header.Add(headers[i], headers[i+1])
	}
	return r
}

func TestATokenCarriesItsWholeGrant(t *testing.T) {
	a := authenticator(t, Options{Secret: secret})
	grant := Grant{Lifetime: time.Hour, Principal: Principal{
		Subject: "ci", Roles: []string{Author}, Groups: []string{"dba"}, OwnerPrefix: "pr-", Templates: []string{"web-*"}, MaxPriority: 70,
	}}
	for _, token := range []string{must(grant.SignWithSecret(secret)), must(grant.SignWithRing(t.Context(), a.options.Ring))} {
		if diff := cmp.Diff(grant.Principal, must(a.Verify(t.Context(), token))); diff != "" {
			t.Error(diff)
		}
	}
}

func TestABareSharedTokenIsAClientWithTheServersCeiling(t *testing.T) {
	a := authenticator(t, Options{Secret: secret, MaxPriority: 60})
	got := must(a.Verify(t.Context(), signed(jwt.SigningMethodHS256, []byte(secret), jwt.MapClaims{"sub": "ana", "groups": "dba"})))
	if diff := cmp.Diff(Principal{Subject: "ana", Groups: []string{"dba"}, MaxPriority: 60}, got); diff != "" {
		t.Error(diff)
	}
}

func TestBadTokensAreRefusedWithTheCause(t *testing.T) {
	a := authenticator(t, Options{Secret: secret})
	past, future := time.Now().Add(-time.Minute).Unix(), time.Now().Add(time.Hour).Unix()
	good := jwt.MapClaims{"sub": "ana", "iss": ownName, "aud": ownName, "exp": future}
	_, stranger, _ := ed25519.GenerateKey(nil)
	own := func(c jwt.MapClaims) string { return must(a.options.Ring.Sign(t.Context(), c)) }
	for name, c := range map[string]struct{ token, cause string }{
		"expired":           {signed(jwt.SigningMethodHS256, []byte(secret), jwt.MapClaims{"sub": "ana", "exp": past}), "expired"},
		"not yet valid":     {signed(jwt.SigningMethodHS256, []byte(secret), jwt.MapClaims{"sub": "ana", "nbf": future}), "not valid yet"},
		"unsigned":          {signed(jwt.SigningMethodNone, jwt.UnsafeAllowNoneSignatureType, good), "not signed"},
		"wrong secret":      {signed(jwt.SigningMethodHS256, []byte("another"), good), "signature is invalid"},
		"another algorithm": {signed(jwt.SigningMethodHS512, []byte(secret), good), "trusts"},
		"no subject":        {signed(jwt.SigningMethodHS256, []byte(secret), jwt.MapClaims{"roles": Operator}), "no subject"},
		"wrong key":         {signed(jwt.SigningMethodEdDSA, stranger, good), "not in the ring"},
		"own but expired":   {own(jwt.MapClaims{"sub": "ana", "iss": ownName, "aud": ownName, "exp": past}), "expired"},
		"own but not ours":  {own(jwt.MapClaims{"sub": "ana", "iss": ownName, "aud": "module", "exp": future}), "audience"},
		"not a JWT":         {"hello", "well-formed"},
		"made-up guest":     {"guest.aaaaaaaa.b.c", "invitation"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := a.Verify(t.Context(), c.token)
			wantRefusal(t, err, http.StatusUnauthorized, c.cause)
		})
	}
}

func TestWithNoSecretAnEmptyOneSignsNothing(t *testing.T) {
	a := authenticator(t, Options{Required: true})
	_, err := a.Verify(t.Context(), signed(jwt.SigningMethodHS256, []byte{}, jwt.MapClaims{"sub": "ana"}))
	wantRefusal(t, err, http.StatusUnauthorized, "trusts")
}

func TestACookieCountsOnlyFromUshersOwnPages(t *testing.T) {
	a := authenticator(t, Options{Secret: secret})
	token := signed(jwt.SigningMethodHS256, []byte(secret), jwt.MapClaims{"sub": "ana"})
	plain, secure := plainCookie+"="+token, secureCookie+"="+token
	for name, c := range map[string]struct {
		request *http.Request
		status  int
	}{
		"own page":           {request("POST", "http://usher.test/job", "Cookie", plain, "Sec-Fetch-Site", "same-origin"), 0},
		"own page, HTTPS":    {request("POST", "https://usher.test/job", "Cookie", secure, "Origin", "https://usher.test"), 0},
		"a followed link":    {request("GET", "http://usher.test/job", "Cookie", plain, "Sec-Fetch-Site", "cross-site", "Sec-Fetch-Dest", "document"), 0},
		"a foreign form":     {request("POST", "http://usher.test/job", "Cookie", plain, "Sec-Fetch-Site", "cross-site", "Sec-Fetch-Dest", "document"), 403},
		"a route's page":     {request("POST", "http://usher.test/job", "Cookie", plain, "Sec-Fetch-Site", "same-site"), 403},
		"a foreign socket":   {request("GET", "http://usher.test/job", "Cookie", plain, "Origin", "http://usher.test:81"), 403},
		"a planted cookie":   {request("GET", "http://usher.test/job", "Cookie", plain+"; "+plain), 401},
		"a plain one, HTTPS": {request("GET", "https://usher.test/job", "Cookie", plain), 401},
		"a foreign bearer":   {request("POST", "http://usher.test/job", "Authorization", "bearer "+token, "Origin", "http://other.test"), 0},
	} {
		t.Run(name, func(t *testing.T) {
			p, err := a.Authenticate(c.request)
			if c.status != 0 {
				wantRefusal(t, err, c.status, "")
			} else if err != nil || p.Subject != "ana" {
				t.Errorf("got %+v, %v", p, err)
			}
		})
	}
}

func TestWithoutAuthenticationForeignPagesAndNamesAreRefused(t *testing.T) {
	a := must(New(Options{Hosts: []string{"usher.test"}}))
	for _, r := range []*http.Request{
		request("POST", "http://127.0.0.1:4700/job"),
		request("POST", "http://[::1]:4700/job"),
		request("POST", "http://USHER.test/job"),
		request("POST", "http://localhost:4700/job", "Origin", "http://localhost:4700"),
	} {
		if p, err := a.Authenticate(r); err != nil || !p.Is(Operator) {
			t.Errorf("%s %v: got %+v, %v", r.Host, r.Header, p, err)
		}
	}
	for _, r := range []*http.Request{
		request("POST", "http://127.0.0.1:4700/job", "Origin", "http://other.test"),
		request("POST", "http://127.0.0.1:4700/job", "Origin", "null"),
		request("GET", "http://127.0.0.1:4700/job", "Origin", "http://127.0.0.1:8080"),
		request("GET", "http://127.0.0.1:4700/job", "Sec-Fetch-Site", "cross-site", "Sec-Fetch-Dest", "iframe"),
		request("GET", "http://rebound.test:4700/job", "Sec-Fetch-Site", "same-origin"),
		request("GET", "http://localhost.rebound.test:4700/job"),
	} {
		_, err := a.Authenticate(r)
		wantRefusal(t, err, http.StatusForbidden, "")
	}
}

func TestOnlyLoopbackIsSafeToListenOn(t *testing.T) {
	for address, safe := range map[string]bool{
		"127.0.0.1:4700": true, "localhost:4700": true, "[::1]:4700": true,
		":4700": false, "0.0.0.0:4700": false, "[::]:4700": false, "usher.test:4700": false,
	} {
		if err := CheckListen(address); (err == nil) != safe {
			t.Errorf("%s: %v", address, err)
		}
	}
}
