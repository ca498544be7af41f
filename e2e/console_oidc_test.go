package e2e

import (
	"crypto/rand"
	"crypto/rsa"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"net/url"
	"testing"
	"time"

	"github.com/coreos/go-oidc/v3/oidc/oidctest"
	"github.com/golang-jwt/jwt/v5"
	"golang.org/x/oauth2"
)

// startIssuer stands in for an identity provider at which "eve", an author, is
// signed in. Its code is the PKCE challenge, which spares it any memory.
func startIssuer(t *testing.T) string {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		t.Fatal(err)
	}
	discovery := &oidctest.Server{PublicKeys: []oidctest.PublicKey{{PublicKey: key.Public(), KeyID: "1", Algorithm: "RS256"}}}
	mux := http.NewServeMux()
	mux.Handle("/", discovery)
	mux.HandleFunc("/auth", func(w http.ResponseWriter, r *http.Request) {
		answer := url.Values{"state": {r.FormValue("state")}, "code": {r.FormValue("code_challenge")}}
		http.Redirect(w, r, r.FormValue("redirect_uri")+"?"+answer.Encode(), http.StatusFound)
	})
	mux.HandleFunc("/token", func(w http.ResponseWriter, r *http.Request) {
		client, secret, _ := r.BasicAuth()
		if secret != "hush" || r.FormValue("code") != oauth2.S256ChallengeFromVerifier(r.FormValue("code_verifier")) {
			http.Error(w, "invalid_grant", http.StatusBadRequest)
			return
		}
		token, _ := jwt.NewWithClaims(jwt.SigningMethodRS256, jwt.MapClaims{
			"iss": "http://" + r.Host, "aud": client, "sub": "eve", "roles": []string{"author"}, "exp": time.Now().Add(time.Hour).Unix(),
		}).SignedString(key)
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(object{"access_token": "unused", "token_type": "Bearer", "id_token": token})
	})
	server := httptest.NewUnstartedServer(mux)
	discovery.SetIssuer("http://" + server.Listener.Addr().String())
	server.Start()
	t.Cleanup(server.Close)
	return server.URL
}

func consoleSignsInByOIDC(t *testing.T, b *browser) {
	u := startUsher(t, usherOptions{Flags: []string{"--oidc-issuer", startIssuer(t), "--oidc-audience", "usher", "--oidc-client-secret", "hush"}})
	p := b.open(t, u.URL())
	p.Go("/ui/builder")
	p.Click("#oidc")
	p.See("#me", "eve")
	p.See("#canvas", "Drag a kind")

	// The issuer's answer is worth nothing to a browser that did not ask for it.
	atIssuer := u.Call("GET", "/ui/oidc", nil).Want(http.StatusSeeOther).Header.Get("Location")
	callback := call(t, "GET", atIssuer, nil).Want(http.StatusFound).Header.Get("Location")
	call(t, "GET", callback, nil).Want(http.StatusForbidden)
}
