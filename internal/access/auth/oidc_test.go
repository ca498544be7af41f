package auth

import (
	"crypto/rand"
	"crypto/rsa"
	"errors"
	"maps"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	"github.com/coreos/go-oidc/v3/oidc/oidctest"
	"github.com/golang-jwt/jwt/v5"
	"github.com/google/go-cmp/cmp"

	"github.com/usherq/usher/internal/stack/teststack"
)

// localIssuer serves discovery and keys on loopback.
type localIssuer struct {
	url string

	mu   sync.Mutex
	key  *rsa.PrivateKey
	id   string
	away bool
}

func startIssuer(t *testing.T) *localIssuer {
	t.Helper()
	i := &localIssuer{}
	i.changeKey()
	server := httptest.NewServer(i)
	t.Cleanup(server.Close)
	i.url = server.URL
	return i
}

func (i *localIssuer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.away {
		http.Error(w, "away", http.StatusBadGateway)
		return
	}
	server := oidctest.Server{PublicKeys: []oidctest.PublicKey{{PublicKey: i.key.Public(), KeyID: i.id, Algorithm: "RS256"}}}
	server.SetIssuer(i.url)
	server.ServeHTTP(w, r)
}

func (i *localIssuer) changeKey() {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.key, i.id = must(rsa.GenerateKey(rand.Reader, 2048)), rand.Text()
}

func (i *localIssuer) setAway(away bool) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.away = away
}

func (i *localIssuer) token(extra jwt.MapClaims) string {
	c := jwt.MapClaims{"iss": i.url, "aud": "usher-client", "sub": "ana", "exp": time.Now().Add(time.Hour).Unix()}
	maps.Copy(c, extra)
	token := jwt.NewWithClaims(jwt.SigningMethodRS256, c)
	token.Header["kid"] = i.id
	return must(token.SignedString(i.key))
}

func TestAnIssuersClaimsAndGroupsGiveRoles(t *testing.T) {
	issuer := startIssuer(t)
	a := authenticator(t, Options{OIDC: OIDC{
		Issuer: issuer.url, Audience: "usher-client", OperatorGroups: []string{"platform"},
		RolesClaim: "realm_access.roles", GroupsClaim: "https://example.test/groups",
	}})
	got := must(a.Verify(t.Context(), issuer.token(jwt.MapClaims{
		"realm_access": map[string]any{"roles": []string{Author}}, "https://example.test/groups": []string{"platform"},
	})))
	want := Principal{Subject: "ana", Roles: []string{Author, Operator}, Groups: []string{"platform"}, MaxPriority: DefaultMaxPriority}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestAnIssuersTokenMustBeCurrentGenuineAndForUsher(t *testing.T) {
	issuer, other := startIssuer(t), startIssuer(t)
	a := authenticator(t, Options{OIDC: OIDC{Issuer: issuer.url, Audience: "usher-client"}})
	for cause, token := range map[string]string{
		"expired":   issuer.token(jwt.MapClaims{"exp": time.Now().Add(-time.Hour).Unix()}),
		"audience":  issuer.token(jwt.MapClaims{"aud": "another-application"}),
		"trusts":    other.token(nil),
		"signature": other.token(jwt.MapClaims{"iss": issuer.url}),
		"HS256":     signed(jwt.SigningMethodHS256, []byte("k"), jwt.MapClaims{"iss": issuer.url, "aud": "usher-client", "sub": "ana"}),
	} {
		_, err := a.Verify(t.Context(), token)
		wantRefusal(t, err, http.StatusUnauthorized, cause)
	}
}

func TestAnIssuerThatIsAwayIsAnOutageAndItsNewKeysArePickedUp(t *testing.T) {
	issuer := startIssuer(t)
	a := authenticator(t, Options{OIDC: OIDC{Issuer: issuer.url, Audience: "usher-client"}})
	for _, when := range []string{"before discovery", "when its key changes"} {
		issuer.changeKey()
		issuer.setAway(true)
		if _, err := a.Verify(t.Context(), issuer.token(nil)); !errors.Is(err, ErrIssuerAway) {
			t.Errorf("%s: got %v, want an outage", when, err)
		}
		issuer.setAway(false)
		teststack.Eventually(t, "the token is accepted", func() bool {
			_, err := a.Verify(t.Context(), issuer.token(nil))
			return err == nil
		})
	}
}

func TestAnIssuerNeedsHTTPSAndAnAudience(t *testing.T) {
	for _, config := range []OIDC{
		{Issuer: "http://sso.test", Audience: "a"}, {Issuer: "https://sso.test"}, {Audience: "a"}, {AllowedGroups: []string{"staff"}},
		{Issuer: "https://sso.test", Audience: "a", ClaimsFrom: []string{"cookie"}},
		{Issuer: "https://sso.test", Audience: "a", AllowedDomains: []string{"@example.test"}},
		{Issuer: "https://sso.test", Audience: "a", SessionLife: -time.Hour},
	} {
		if _, err := newIssuer(config, &Accounts{}); err == nil {
			t.Errorf("%+v was accepted", config)
		}
	}
}
