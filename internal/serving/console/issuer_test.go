package console

import (
	"bufio"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/usherq/usher/internal/access/auth"
	"github.com/usherq/usher/internal/access/keyring"
	"github.com/usherq/usher/internal/serving/api"
	"github.com/usherq/usher/internal/stack/teststack"
)

// startIssuer runs testdata/issuer.mjs, and returns its address.
func startIssuer(t *testing.T) string {
	node, err := exec.LookPath("node")
	if err != nil {
		node = "../../../.tools/node/bin/node"
	}
	_, err = os.Stat("testdata/issuer.mjs") // so that go test notices a change
	check(t, err)
	command := exec.CommandContext(t.Context(), node, "testdata/issuer.mjs")
	var complaints strings.Builder
	command.Stderr = &complaints
	_, err = command.StdinPipe()
	check(t, err)
	output, err := command.StdoutPipe()
	check(t, err)
	if err := command.Start(); err != nil {
		t.Fatalf("%v; run make test-tools", err)
	}
	t.Cleanup(func() { _ = command.Wait() })
	for lines := bufio.NewScanner(output); lines.Scan(); {
		if strings.HasPrefix(lines.Text(), "http://") {
			return lines.Text()
		}
	}
	t.Fatalf("the OIDC provider did not start (%v); run make test-tools\n%s", command.Wait(), &complaints)
	return ""
}

// office is two replicas on one Redis, at which people sign in through the issuer.
type office struct {
	*school
	issuer, otherReplica string
}

func newOffice(t *testing.T, config auth.OIDC) office {
	t.Parallel()
	const prefix = "{test}:"
	redis := teststack.Redis(t)
	config.Scopes = append(config.Scopes, "profile")
	if config.Audience != "keycloak" {
		config.ClientSecret = "hush"
	}
	replica := func() string {
		o := api.Options{Ring: keyring.New(redis, prefix), Invitations: auth.NewInvitations(redis, prefix)}
		var err error
		o.Auth, err = auth.New(auth.Options{
			Secret: schoolSecret, OIDC: config, Ring: o.Ring, Invitations: o.Invitations, Accounts: auth.NewAccounts(redis, prefix),
		})
		check(t, err)
		server := httptest.NewServer(Wrap(api.New(o), Options{OIDC: o.Auth.Issuer()}))
		t.Cleanup(server.Close)
		return server.URL
	}
	return office{&school{t: t, url: replica()}, config.Issuer, replica()}
}

// at returns the browser, cookies and all, at another server.
func (b *browser) at(address string) *browser {
	return &browser{&school{t: b.t, url: address}, b.client}
}

func (o office) setAccount(id, claims string) {
	o.t.Helper()
	o.browser().at(o.issuer).call(204, "PUT", "/accounts/"+id, claims)
}

// signIn goes through the issuer in a new browser, and returns that and the last page.
func (o office) signIn(status int, account string) (*browser, string) {
	o.t.Helper()
	b := o.browser()
	issuer, err := url.Parse(o.issuer)
	check(o.t, err)
	b.client.Jar.SetCookies(issuer, []*http.Cookie{{Name: "account", Value: account}})
	return b, b.call(status, "GET", "/ui/oidc?next=/ui/static/"+anyStaticFile(o.t), "")
}

// anyStaticFile is a page that needs nothing of the API.
func anyStaticFile(t *testing.T) string {
	files, err := os.ReadDir("static")
	check(t, err)
	return files[0].Name()
}

func (o office) enter(account, claims string) *browser {
	o.t.Helper()
	o.setAccount(account, claims)
	b, _ := o.signIn(200, account)
	return b
}

func (o office) wantRefused(account, claims, why string) {
	o.t.Helper()
	o.setAccount(account, claims)
	b, page := o.signIn(403, account)
	if !strings.Contains(page, why) {
		o.t.Errorf("the refusal of %s lacks %q: %s", claims, why, page)
	}
	b.call(401, "GET", "/whoami", "")
}

// whoami returns the status and the body. It may be called from any goroutine.
func (b *browser) whoami() (int, string) {
	response, err := b.client.Get(b.url + "/whoami")
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return response.StatusCode, string(body)
}

func (b *browser) awaitCaller(status int, text string) {
	b.t.Helper()
	teststack.Eventually(b.t, "/whoami says "+text, func() bool {
		got, body := b.whoami()
		return got == status && strings.Contains(body, text)
	})
}

func (b *browser) sessionCookie() string {
	address, _ := url.Parse(b.url)
	for _, cookie := range b.client.Jar.Cookies(address) {
		if cookie.Name == "usher_session" {
			return cookie.String()
		}
	}
	b.t.Fatal("the browser has no session")
	return ""
}
