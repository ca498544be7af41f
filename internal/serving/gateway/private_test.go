package gateway

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/redis/go-redis/v9"

	"github.com/usherq/usher/internal/access/auth"
	"github.com/usherq/usher/internal/access/keyring"
	"github.com/usherq/usher/internal/stack/teststack"
	"github.com/usherq/usher/queue"
	"github.com/usherq/usher/stages"
)

const owned = `{"access": "owner"}`

// guarded is a gateway with authentication, and a private route of ana's.
type guarded struct {
	replica
	redis    redis.UniversalClient
	ring     *keyring.Ring
	requests *oneRequest
	app, url string
}

func startGuarded(t *testing.T, options Options) guarded {
	client := teststack.Redis(t)
	g := guarded{redis: client, ring: keyring.New(client, "{test}:"), requests: newRequest()}
	options.Auth = must(auth.New(auth.Options{Required: true, Ring: g.ring, Invitations: auth.NewInvitations(client, "{test}:")}))
	options.Passes, options.Requests, options.Console = auth.NewPasses(client, "{test}:"), g.requests, "http://console.test"
	g.replica = start(t, client, options, func(g *Gateway) { g.trust = 20 * time.Millisecond })
	g.app, _ = serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/socket" {
			conn := websocket.NetConn(context.Background(), must(websocket.Accept(w, r, nil)), websocket.MessageText)
			_, _ = io.Copy(conn, conn)
			_ = conn.Close()
			return
		}
		w.Header()["Set-Cookie"] = r.URL.Query()["set"]
		fmt.Fprintf(w, "%s %q %q %q", r.RequestURI, r.Header["Authorization"], r.Header[ownHeader], r.Header["Cookie"])
	})
	g.url = g.openFor("env", owned)
	return g
}

// openFor gives an http:// address, as behind a load balancer that ends TLS.
func (g guarded) openFor(environment, fields string) string {
	return strings.Replace(g.open(with(call(environment, "http", "", g.app), fields))["url"].(string), "https:", "http:", 1)
}

func (g guarded) token(subject string, roles ...string) string {
	return must(auth.Grant{Principal: auth.Principal{Subject: subject, Roles: roles}, Lifetime: time.Hour}.SignWithRing(g.t.Context(), g.ring))
}

func cookieIn(r result) string {
	cookie, _, _ := strings.Cut(r.Get("Set-Cookie"), ";")
	return cookie
}

// ticket goes to the console and back, and returns the browser's cookie and where it is sent.
func (g guarded) ticket(address, token string) (cookie, entrance string, _ error) {
	sent := g.get(address, navigation...).want(g.t, http.StatusSeeOther)
	console := must(url.Parse(sent.Get("Location")))
	entrance, err := g.Entrance(g.t.Context(), strings.Split(console.Path, "/")[3], []string{"", token}, console.Query())
	return cookieIn(sent), strings.Replace(entrance, "https:", "http:", 1), err
}

// signIn returns the route's cookie.
func (g guarded) signIn(address, token string) string {
	cookie, entrance, err := g.ticket(address, token)
	if err != nil {
		g.t.Fatal(err)
	}
	return cookieIn(g.get(entrance, "Cookie", cookie).want(g.t, http.StatusSeeOther))
}

func (g guarded) socket(headers http.Header) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(g.t.Context(), teststack.Patience)
	g.t.Cleanup(cancel)
	socket, _, err := websocket.Dial(ctx, g.url+"/socket", &websocket.DialOptions{HTTPClient: g.client(), HTTPHeader: headers})
	if err != nil {
		return nil, err
	}
	g.t.Cleanup(func() { _ = socket.CloseNow() })
	return websocket.NetConn(ctx, socket, websocket.MessageText), nil
}

func wantCut(t *testing.T, conn net.Conn) {
	t.Helper()
	if _, err := conn.Read(make([]byte, 1)); err == nil || errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("the connection stayed open: %v", err)
	}
}

func TestAPrivateRouteLetsInItsOwnerThoseItIsSharedWithAndOperators(t *testing.T) {
	t.Parallel()
	g := startGuarded(t, Options{})
	g.requests.set(func(r *queue.Request) { r.Labels = map[string]string{"shared-with": "bo, team-*"} })
	client := g.client() // Each call on a connection is judged by itself.
	for _, c := range []struct {
		token  string
		status int
	}{
		{g.token("ana"), 200}, {"", 401}, {g.token("bo"), 200}, {g.token("cy"), 403}, {g.token("team-a"), 200},
		{"nonsense", 401}, {g.token("root", auth.Operator), 200}, {g.token("di", auth.Author), 403},
	} {
		fetchWith(t.Context(), client, "GET", g.url, "Authorization", "Bearer "+c.token).want(t, c.status)
		if _, _, err := g.ticket(g.url, c.token); (err == nil) != (c.status == 200) {
			t.Errorf("a token that gets %d signs in with %v", c.status, err)
		}
	}
	shared := g.token("bo")
	g.get(g.url, "Authorization", "Bearer "+shared).want(t, 200)
	g.requests.set(func(r *queue.Request) { r.Labels = nil })
	teststack.Eventually(t, "the sharing ends", func() bool { return g.get(g.url, "Authorization", "Bearer "+shared).has(403) })
}

func TestTheApplicationGetsItsOwnCredentialsAndNoneOfUshers(t *testing.T) {
	t.Parallel()
	g := startGuarded(t, Options{})
	token := g.token("ana")
	bearer, pass := "Bearer "+token, g.signIn(g.url, token)
	for want, headers := range map[string][]string{
		`[] [] []`:                   {"Authorization", bearer},
		`["token app"] [] []`:        {"Authorization", "token app", ownHeader, bearer},
		`["Bearer app"] [] []`:       {"Authorization", "Bearer app", "Cookie", pass},
		`[] [] ["a=1; b=\"2\""]`:     {"Cookie", `usher_session=x; a=1; ` + pass + `; __Host-usher_session_seats=y; b="2"`},
		`[] [] ["not_usher_route="]`: {"Authorization", "Bearer " + g.token("stranger"), "Cookie", pass + ";not_usher_route="},
	} {
		if got := g.get(g.url, headers...).text; got != "200 / "+want {
			t.Errorf("with %q the application saw %s, want %s", headers, got, want)
		}
	}
	g.get(g.url, "Authorization", "token app", "Authorization", bearer, "Cookie", pass).want(t, 400, "more than one")

	set := url.Values{"set": {"app=1", "usher_route=x", "__HOST-usher_session=x", "=usher_route=x"}}
	if got := g.get(g.url+"/?"+set.Encode(), "Cookie", pass).Values("Set-Cookie"); !slices.Equal(got, []string{"app=1"}) {
		t.Errorf("the application set %q", got)
	}
	g.openFor("env", `{"access": "link"}`)
	g.get(g.url, "Cookie", pass).want(t, 200, "[] [] []")
	g.get(g.url, "Authorization", bearer).want(t, 200, "[] [] []")
	g.get(g.url, "Authorization", "Bearer app").want(t, 200, `["Bearer app"] [] []`)
	g.get(g.openFor("open", "{}"), "Cookie", "usher_x=1", ownHeader, "x").want(t, 200, `[] ["x"] ["usher_x=1"]`)
}

func TestABrowserComesBackToItsPathWithACookieForOneRoute(t *testing.T) {
	t.Parallel()
	g := startGuarded(t, Options{Domain: "https://apps.test"})
	token, other := g.token("ana"), g.openFor("other", owned)
	browser, entrance, _ := g.ticket(g.url+"/a%20b?c=d&e", token)
	otherBrowser, otherEntrance, _ := g.ticket(other, token)

	g.get(entrance).want(t, 401, "not begun in this browser")
	g.get(entrance, "Cookie", otherBrowser).want(t, 401)
	_, query, _ := strings.Cut(entrance, "?")
	otherPath, _, _ := strings.Cut(otherEntrance, "?")
	g.get(otherPath+"?"+query, "Cookie", browser).want(t, 401)

	back := g.get(entrance, "Cookie", browser).want(t, 303)
	if got := back.Get("Location"); got != strings.Replace(g.url, "http:", "https:", 1)+"/a%20b?c=d&e" {
		t.Errorf("it comes back to %s", got)
	}
	if c := must(http.ParseSetCookie(back.Get("Set-Cookie"))); c.Name != "__Host-usher_route" || c.Domain != "" || !c.Secure || !c.HttpOnly {
		t.Errorf("the cookie is %s", c)
	}
	pass := cookieIn(back)
	_, value, _ := strings.Cut(pass, "=")
	g.get(g.url, "Cookie", pass).want(t, 200)
	g.get(g.url, "Cookie", "__Host-usher_route=planted; "+pass).want(t, 200)
	g.get(other, "Cookie", pass).want(t, 401)
	g.get(g.url, "Cookie", "usher_route="+value).want(t, 401)
	g.get(g.url, "Cookie", "__Host-usher_route="+must(url.ParseQuery(query)).Get("ticket")).want(t, 401)
	if _, err := g.options.Auth.Verify(t.Context(), value); err == nil {
		t.Error("the API takes a pass")
	}
	for _, path := range []string{"//elsewhere.test", "@elsewhere.test", ".elsewhere.test", "https://elsewhere.test", "/\r\nA: b"} {
		address := strings.Replace(entrance, "?path=", "?path="+url.QueryEscape(path)+"&was=", 1)
		if to := must(url.Parse(g.get(address, "Cookie", browser).want(t, 303).Get("Location"))); "http://"+to.Host != g.url {
			t.Errorf("the path %q leads to %s", path, to)
		}
	}
}

func TestAnotherRoutesPageCannotUseTheCookie(t *testing.T) {
	t.Parallel()
	g := startGuarded(t, Options{})
	pass, sibling := g.signIn(g.url, g.token("ana")), g.openFor("other", "{}")
	for _, c := range []struct {
		method  string
		headers []string
		status  int
	}{
		{"POST", []string{"Sec-Fetch-Site", "same-origin", "Origin", g.url}, 200},
		{"GET", []string{"Sec-Fetch-Site", "same-site", "Sec-Fetch-Dest", "document"}, 200},
		{"GET", []string{"Sec-Fetch-Site", "same-site", "Sec-Fetch-Dest", "iframe"}, 403},
		{"GET", []string{"Sec-Fetch-Site", "same-site", "Sec-Fetch-Dest", "script"}, 403},
		{"POST", []string{"Sec-Fetch-Site", "same-site", "Sec-Fetch-Dest", "document"}, 403},
		{"POST", []string{"Origin", sibling}, 403},
	} {
		fetchWith(t.Context(), g.client(), c.method, g.url, append(c.headers, "Cookie", pass)...).want(t, c.status)
	}
	if _, err := g.socket(http.Header{"Cookie": {pass}, "Origin": {sibling}}); err == nil || !strings.Contains(err.Error(), "403") {
		t.Errorf("another page's websocket got %v", err)
	}
}

func TestSigningOutAndRevokingEndCallsAndOpenWebsockets(t *testing.T) {
	t.Parallel()
	g := startGuarded(t, Options{})
	token := g.token("ana")
	pass := g.signIn(g.url, token)
	byCookie := must(g.socket(http.Header{"Cookie": {pass}, "Origin": {g.url}}))
	byToken := must(g.socket(http.Header{"Authorization": {"Bearer " + token}}))
	if got := say(byCookie, "a"); got != "a" {
		t.Fatalf("got %q", got)
	}
	if err := g.options.Passes.End(t.Context(), token); err != nil {
		t.Fatal(err)
	}
	wantCut(t, byCookie)
	g.signIn(g.url, token)
	teststack.Eventually(t, "the old cookie is refused", func() bool { return g.get(g.url, "Cookie", pass).has(401) })
	if got := say(byToken, "b"); got != "b" {
		t.Fatalf("got %q", got)
	}
	must(g.ring.Revoke(t.Context()))
	wantCut(t, byToken)
}

func TestInAnOutageThoseWhoWereLetInStayAndNobodyElseComes(t *testing.T) {
	t.Parallel()
	g := startGuarded(t, Options{})
	known := "Bearer " + g.token("ana")
	g.get(g.url, "Authorization", known).want(t, 200)
	g.requests.set(func(*queue.Request) { g.requests.away = true })
	time.Sleep(g.trust)
	g.get(g.url, "Authorization", known).want(t, 200)
	g.get(g.url, "Authorization", "Bearer "+g.token("root", auth.Operator)).want(t, 503)
}

func TestARouteThatBecomesPrivateCutsOffThoseWhoCameByItsLink(t *testing.T) {
	t.Parallel()
	g := startGuarded(t, Options{})
	g.openFor("env", "{}")
	socket := must(g.socket(nil))
	if url := g.openFor("env", owned); url != g.url {
		t.Errorf("the address changed to %s", url)
	}
	wantCut(t, socket)
	g.get(g.url).want(t, 401)
}

func TestTheFirstReleaseFindsNoTargetInAPrivateRoute(t *testing.T) {
	t.Parallel()
	g := startGuarded(t, Options{})
	var old struct {
		Environment, Primary string
		Targets              []string
	}
	stored := must(g.redis.HVals(t.Context(), g.store.keys.routes).Result())[0]
	if err := json.Unmarshal([]byte(stored), &old); err != nil || old.Environment != "env" || old.Targets != nil || old.Primary == "" || old.Primary == g.app {
		t.Errorf("it reads %+v in %s: %v", old, stored, err)
	}
}

func TestARefusedCallNeitherWakesNorCounts(t *testing.T) {
	t.Parallel()
	g := startGuarded(t, Options{Activity: func(context.Context, string) error {
		t.Error("a refused call counted")
		return nil
	}})
	for range 2 {
		g.get(g.url).want(t, 401)
		g.get(g.url, navigation...).want(t, 303)
		g.get(g.url+ownPath(g.only().name)+"wake", "Authorization", "Bearer "+g.token("cy")).want(t, 403)
		g.putToSleep("env", g.requests)
	}
	if err := g.tend(t.Context()); err != nil || g.requests.woken() > 0 {
		t.Errorf("%d wakes, %v", g.requests.woken(), err)
	}
}

func TestAPlanSaysWhatCannotBePrivate(t *testing.T) {
	g := must(New(t.Context(), nil, "", Options{Listen: "127.0.0.1:0", Ports: Ports{1, 1}}))
	defer g.Close()
	for fields, want := range map[string]string{owned: "TCP route cannot", `{"activity": {"ask": "/"}}`: "no calls or paths"} {
		if f := must(g.Kind().Plan(t.Context(), with(call("", "tcp", ""), fields))).Failure; f == nil || !strings.Contains(f.Detail, want) {
			t.Errorf("%s: got %+v", fields, f)
		}
	}
	if plan := must(g.Kind().Plan(t.Context(), with(call("", "http", ""), owned))); plan.Failure != nil || !strings.Contains(fmt.Sprint(plan.Warnings), "no authentication") {
		t.Errorf("got %+v", plan)
	}
}

func TestAReleasedRouteSaysSoAndOffersOnlyItsOwnerToAskAgain(t *testing.T) {
	t.Parallel()
	g := startGuarded(t, Options{})
	g.requests.set(func(r *queue.Request) { r.Labels = map[string]string{"shared-with": "bo"} })
	name, owner, other := g.only().name, g.signIn(g.url, g.token("ana")), g.signIn(g.url, g.token("bo"))
	c := call("env", "http", "")
	c.Request = stages.Request{ID: "request-1", Owner: "ana", Template: "secret-plans"}
	must(g.Kind().Destroy(t.Context(), c))

	g.get(g.url).want(t, 404, routeReleased)
	g.get(g.url, append(navigation, "Cookie", owner)...).want(t, 404, "has been released", `href="http://console.test/ui/routes/`+name+`">Ask again`)
	if got := g.get(g.url, append(navigation, "Cookie", other)...).want(t, 404, "has been released"); strings.Contains(got.text, "<a ") {
		t.Errorf("someone else is shown %s", got.text)
	}
	if got := g.get(g.url, navigation...).want(t, 404, "If it was yours"); strings.Contains(got.text, "request-1") || strings.Contains(got.text, "secret-plans") {
		t.Errorf("a stranger is shown %s", got.text)
	}
	if was := must(g.RequestAt(t.Context(), name)); was.ID != "request-1" || was.Template != "secret-plans" {
		t.Errorf("the console is told %+v", was)
	}
	for _, key := range []string{g.store.keys.releasedAt(name), g.store.keys.released} {
		if left := must(g.redis.TTL(t.Context(), key).Result()); left <= 0 || left > releasedTime {
			t.Errorf("%s is kept for %s", key, left)
		}
	}
}
