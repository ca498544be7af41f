package auth

import (
	"encoding/json"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"golang.org/x/oauth2"
)

func profileOf(t *testing.T, sets string) (account profile) {
	t.Helper()
	if err := json.Unmarshal([]byte(`[`+sets+`, {"sub": "1"}]`), &account); err != nil {
		t.Fatal(err)
	}
	return account
}

func TestTheFirstSourceThatHasAClaimCounts(t *testing.T) {
	account := profileOf(t, `{"resource_access": {}, "groups": []}, {"resource_access": {"usher.test": {"roles": ["author"]}}, "groups": ["x"]}`)
	p := must(OIDC{RolesClaim: "resource_access.usher.test.roles", GroupsClaim: "groups"}.admit(account))
	if !slices.Equal(p.Roles, []string{Author}) || len(p.Groups) > 0 {
		t.Errorf("got %+v", p)
	}
}

func TestADomainNeedsTheIssuersWord(t *testing.T) {
	for _, c := range []struct {
		issuer, sets string
		admitted     bool
	}{
		{google, `{"hd": "work.test", "email": "a@alias.test", "email_verified": true}`, true},
		{google, `{"email": "a@work.test", "email_verified": true}`, false},
		{"", `{"email": "a@Work.test", "email_verified": true}`, true},
		{"", `{"email": "a@work.test", "email_verified": "true"}`, true},
		{"", `{"email": "a@work.test"}, {"email": "a@work.test", "email_verified": true}`, true},
		{"", `{"email": "a@work.test"}, {"email": "a@home.test", "email_verified": true}`, false},
		{"", `{"email": "a@work.test", "email_verified": "false"}`, false},
		{"", `{"email": "a@work.test", "email_verified": ["true"], "hd": "work.test"}`, false},
		{"", `{"email": "a@homework.test", "email_verified": true}`, false},
		{"", `{"email": "a@wor\u212a.test", "email_verified": true}`, false},
		{"", `{"email": "\"a@work.test\"@home.test", "email_verified": true}`, false},
		{"", `{"email": "work.test", "email_verified": true}`, false},
	} {
		if _, err := (OIDC{Issuer: c.issuer, AllowedDomains: []string{"work.test"}}).admit(profileOf(t, c.sets)); (err == nil) != c.admitted {
			t.Errorf("%s from %q: got %v", c.sets, c.issuer, err)
		}
	}
}

func TestAChosenNameIsNeitherUshersOwnNorUnreadable(t *testing.T) {
	for _, name := range []string{"anonymous", "Guest-abc-1", "ana ", "a\nb", "a\u200bna", strings.Repeat("a", 256)} {
		_, err := OIDC{OwnerClaim: "name"}.ownerName(profile{{"name": name}})
		wantRefusal(t, err, http.StatusForbidden, "cannot be a name")
	}
}

func TestGoogleIsAskedForARefreshTokenInItsOwnWay(t *testing.T) {
	config := OIDC{Issuer: google, Scopes: []string{"profile", "offline_access"}, AllowedDomains: []string{"work.test"}}
	query := must(url.Parse(config.signInURL(oauth2.Endpoint{AuthURL: "/auth"}, Attempt{}))).Query()
	if query.Get("scope") != "openid profile email" || query.Get("access_type") != "offline" || query.Get("prompt") != "consent" {
		t.Errorf("got %v", query)
	}
	if issuer := (&Issuer{config: config}); !issuer.isNamed("accounts.google.com") || issuer.isNamed("google.com") {
		t.Error("Google's two names are not told from others")
	}
}

func TestKeycloaksAccessTokenIsABearerTokenOnlyForItsOwnClient(t *testing.T) {
	issuer := startIssuer(t)
	a := authenticator(t, Options{OIDC: OIDC{Issuer: issuer.url, Audience: "usher-client", RolesClaim: "realm_access.roles"}})
	claims := jwt.MapClaims{"aud": "account", "typ": "Bearer", "azp": "usher-client", "realm_access": map[string]any{"roles": []string{Author}}}
	if p := must(a.Verify(t.Context(), issuer.token(claims))); !p.Is(Author) {
		t.Errorf("got %+v", p)
	}
	claims["azp"] = "another-application"
	_, err := a.Verify(t.Context(), issuer.token(claims))
	wantRefusal(t, err, http.StatusUnauthorized, "audience")
}

func TestABearerTokenIsAdmittedAndNamedAsASignInIs(t *testing.T) {
	issuer := startIssuer(t)
	a := authenticator(t, Options{OIDC: OIDC{Issuer: issuer.url, Audience: "usher-client", OwnerClaim: "name", AllowedGroups: []string{"staff"}}})
	// The first release kept the ID token itself in the session's cookie.
	cookie := "usher_session=" + issuer.token(jwt.MapClaims{"sub": "1", "name": "ana", "groups": "staff"})
	for _, p := range []Principal{
		must(a.Authenticate(request("GET", "/whoami", "Cookie", cookie))),
		must(a.Verify(t.Context(), issuer.token(jwt.MapClaims{"sub": "1", "groups": "staff"}))),
	} {
		if p.Subject != "ana" {
			t.Errorf("got %+v", p)
		}
	}
	_, err := a.Verify(t.Context(), issuer.token(jwt.MapClaims{"sub": "2", "name": "ana", "groups": "staff"}))
	wantRefusal(t, err, http.StatusForbidden, "another account")
	_, err = a.Verify(t.Context(), issuer.token(jwt.MapClaims{"sub": "3", "name": "bo"}))
	wantRefusal(t, err, http.StatusForbidden, "staff")
}

func TestARefreshNeedNotBringAnIDTokenAndCannotChangeTheAccount(t *testing.T) {
	local := startIssuer(t)
	issuer := must(newIssuer(OIDC{Issuer: local.url, Audience: "usher-client", ClaimsFrom: ClaimSources[:2]}, &Accounts{}))
	s := session{Client: "usher-client", RefreshToken: "r"}
	learn := func(id, access string) error {
		granted := (&oauth2.Token{AccessToken: access}).WithExtra(map[string]any{"id_token": id})
		return issuer.learn(t.Context(), must(issuer.discover(t.Context())), &s, granted)
	}
	wantRefusal(t, learn("", "opaque"), http.StatusForbidden, "no ID token")
	wantRefusal(t, learn(local.token(jwt.MapClaims{"aud": "another-application"}), "opaque"), http.StatusUnauthorized, "another client")

	err := learn(local.token(jwt.MapClaims{"groups": "old"}), local.token(jwt.MapClaims{"sub": "bo", "roles": Operator}))
	if err != nil || s.Profile.text("groups") != "old" || s.Profile.text("roles") != "" {
		t.Errorf("with another's access token: %v, %v", s.Profile, err)
	}
	s.StaleAt = time.Time{}
	if err := learn("", local.token(jwt.MapClaims{"groups": "new"})); err != nil || s.Profile.text("groups") != "new" || s.StaleAt.IsZero() {
		t.Errorf("with no ID token: %+v, %v", s, err)
	}
	wantRefusal(t, learn(local.token(jwt.MapClaims{"sub": "bo"}), "opaque"), http.StatusUnauthorized, "or account")
}

func TestAnEmailAddressDoesNotChooseHowANameBegins(t *testing.T) {
	name, err := OIDC{OwnerClaim: "email", NamePrefix: "sso-"}.ownerName(profile{{"email": "ci-x@home.test", "email_verified": true}})
	if name != "sso-ci-x@home.test" || err != nil {
		t.Errorf("got %q, %v", name, err)
	}
}
