package e2e

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/usherq/usher/internal/stack/devstack"
)

// trySignIn needs no working issuer, since Usher's own tokens do not. The console's tests sign in at one.
func trySignIn(t *testing.T, p *page) {
	issuer := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(issuer.Close)
	u, addr := unserved(t, "https")
	sh := u.Terminal(nil, "USHER_CA_CERT=ca.pem")
	if _, err := devstack.NewCertificates(sh.Dir); err != nil {
		t.Fatal(err)
	}
	sh.Run(p.Take("usher serve"), "0.0.0.0", "127.0.0.1", "redis://redis.example.com:6379", "$USHER_REDIS", "https://sso.example.com", issuer.URL)
	awaitListener(t, addr)
	wantMention(t, sh.Run("usher whoami"), "admin", "operator")
	wantMention(t, sh.Run("usher whoami --token $(USHER_REDIS= usher token sso-ana@example.com --expires 168h)"), "sso-ana@example.com")
}
