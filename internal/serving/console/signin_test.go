package console

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/usherq/usher/internal/access/auth"
	"github.com/usherq/usher/internal/stack/teststack"
)

func TestSigningInAtARealProvider(t *testing.T) {
	t.Parallel()
	issuer := startIssuer(t)
	for name, test := range map[string]func(*testing.T, string){
		"roles in the access token": rolesInTheAccessToken,
		"claims in UserInfo":        claimsInUserInfo,
		"chosen sources":            chosenSources,
		"chosen names":              chosenNames,
		"addresses and domains":     addressesAndDomains,
		"the longest session":       longestSession,
		"refreshing":                refreshing,
		"the end of a session":      endOfASession,
	} {
		t.Run(name, func(t *testing.T) { test(t, issuer) })
	}
}

func rolesInTheAccessToken(t *testing.T, issuer string) {
	o := newOffice(t, auth.OIDC{Issuer: issuer, Audience: "keycloak", RolesClaim: "realm_access.roles"})
	o.enter("kim", `{"realm_access": {"roles": ["operator"]}}`).see("/whoami", `"subject":"kim"`, `"roles":["operator"]`)
}

func claimsInUserInfo(t *testing.T, issuer string) {
	o := newOffice(t, auth.OIDC{Issuer: issuer, Audience: "plain", AuthorGroups: []string{"web"}})
	moreThanACookieHolds := strings.Repeat(`"a group with a long name", `, 300)
	b := o.enter("uma", `{"groups": [`+moreThanACookieHolds+`"web"]}`)
	b.at(o.otherReplica).see("/whoami", `"roles":["author"]`)
}

func chosenSources(t *testing.T, issuer string) {
	o := newOffice(t, auth.OIDC{Issuer: issuer, Audience: "plain", ClaimsFrom: []string{"id_token"}})
	if me := o.enter("ida", `{"roles": ["operator"]}`).see("/whoami", `"ida"`); strings.Contains(me, "operator") {
		t.Errorf("UserInfo was read: %s", me)
	}
}

func chosenNames(t *testing.T, issuer string) {
	o := newOffice(t, auth.OIDC{Issuer: issuer, Audience: "plain", OwnerClaim: "preferred_username", NamePrefix: "sso-"})
	o.enter("n1", `{"preferred_username": "Ana"}`).see("/whoami", `"subject":"sso-ana"`)
	o.enter("n1", `{"preferred_username": "bo"}`).see("/whoami", `"subject":"sso-ana"`)
	o.enter("n2", `{"preferred_username": "bo"}`).see("/whoami", `"subject":"sso-bo"`)
	o.wantRefused("n3", `{"preferred_username": "ana"}`, "belongs to another account")
	o.wantRefused("n4", `{}`, "preferred_username")

	first, _ := o.signIn(200, "n1")
	first.call(403, "DELETE", "/account-names/sso-bo", "")
	root := o.signedIn("root", auth.Operator)
	root.call(404, "DELETE", "/account-names/nobody", "")
	root.call(204, "DELETE", "/account-names/sso-ana", "")
	first.call(401, "GET", "/whoami", "")
	o.enter("n3", `{"preferred_username": "ana"}`).see("/whoami", `"subject":"sso-ana"`)
	first.call(401, "GET", "/whoami", "")
}

func addressesAndDomains(t *testing.T, issuer string) {
	o := newOffice(t, auth.OIDC{Issuer: issuer, Audience: "plain", OwnerClaim: "email", NamePrefix: "sso-", AllowedDomains: []string{"example.test"}})
	o.wantRefused("e1", `{"email": "eve@example.test", "email_verified": false}`, "verified")
	o.wantRefused("e2", `{"email": "eve@elsewhere.test", "email_verified": true}`, "example.test")
	o.enter("e3", `{"email": "Eve@Example.test", "email_verified": true}`).see("/whoami", `"subject":"sso-eve@example.test"`)
}

func longestSession(t *testing.T, issuer string) {
	o := newOffice(t, auth.OIDC{Issuer: issuer, Audience: "brief", Scopes: []string{"offline_access"}, Prompt: "consent", SessionLife: 2 * time.Second})
	o.enter("lee", `{}`).awaitCaller(401, "has ended")
}

func refreshing(t *testing.T, issuer string) {
	o := newOffice(t, auth.OIDC{Issuer: issuer, Audience: "brief", Scopes: []string{"offline_access"}, Prompt: "consent"})
	b := o.enter("ray", `{}`)
	// The provider ends the session if a refresh token is used twice.
	for round := range 2 {
		group := fmt.Sprintf(`["round-%d"]`, round)
		o.setAccount("ray", `{"groups": `+group+`}`)
		teststack.Eventually(t, "the new group is seen", func() bool {
			var calls sync.WaitGroup
			for i := range 8 {
				calls.Go(func() {
					if status, body := b.at([]string{o.url, o.otherReplica}[i%2]).whoami(); status == 401 {
						t.Errorf("the session ended: %s", body)
					}
				})
			}
			calls.Wait()
			_, body := b.whoami()
			return t.Failed() || strings.Contains(body, group)
		})
	}

	o.setAccount("ray", `{"outage": true}`)
	b.awaitCaller(503, "issuer cannot be reached")
	o.setAccount("ray", `{"groups": ["back"]}`)
	b.awaitCaller(200, `["back"]`)
}

func endOfASession(t *testing.T, issuer string) {
	o := newOffice(t, auth.OIDC{Issuer: issuer, Audience: "brief", Scopes: []string{"offline_access"}, Prompt: "consent", AllowedGroups: []string{"staff"}})
	const staff = `{"groups": ["staff"]}`
	o.wantRefused("s0", `{"groups": ["visitors"]}`, "staff")
	leaves, moves, removed := o.enter("s1", staff), o.enter("s2", staff), o.enter("s3", staff)

	copied := leaves.sessionCookie()
	o.browser().call(200, "GET", "/whoami", "", "Cookie", copied)
	leaves.call(204, "DELETE", "/session", "")
	o.browser().at(o.otherReplica).call(401, "GET", "/whoami", "", "Cookie", copied)

	o.setAccount("s2", `{"groups": ["alumni"]}`)
	o.browser().at(issuer).call(204, "DELETE", "/accounts/s3", "")
	moves.awaitCaller(401, "")
	removed.awaitCaller(401, "")
}
