package manticore

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/golang-jwt/jwt/v5"

	"github.com/usherq/usher/internal/access/auth"
	"github.com/usherq/usher/internal/stack/teststack"
	"github.com/usherq/usher/queue"
	"github.com/usherq/usher/templates"
)

const (
	job     = "/api/v2/job"
	idError = `400 {"error":"Invalid or missing id"}`
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// rig serves the example template from a list that nothing admits from.
type rig struct {
	*Service
	t   *testing.T
	url string
	// client is the server's own, since closing any test's server cuts off the default one.
	client *http.Client
}

func start(t *testing.T, options Options) rig {
	t.Helper()
	options.Template, options.Redis, options.Prefix = "manticore", teststack.Redis(t), "{test}:"
	options.Queue = must(queue.New(queue.Options{Redis: options.Redis, Prefix: options.Prefix}))
	options.Templates = templates.NewStore(options.Redis, options.Prefix)
	must(options.Templates.Push(t.Context(), must(templates.ReadPath("../../../templates/examples/manticore")), templates.PushOptions{}))
	var running sync.WaitGroup
	running.Go(func() { options.Queue.Run(t.Context(), func() bool { return false }) })
	t.Cleanup(running.Wait)

	s := must(New(options))
	mux := http.NewServeMux()
	for pattern, handler := range map[string]http.HandlerFunc{
		"GET " + job: s.Offer, "POST " + job: s.Submit, "DELETE " + job: s.Release, "OPTIONS " + job: s.Preflight,
		"POST /api/v2/info": s.Info, "GET " + socketPath: s.Socket,
	} {
		mux.Handle(pattern, handler)
	}
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return rig{s, t, server.URL, server.Client()}
}

func (r rig) send(method, path, body string, headers ...string) *http.Response {
	request := must(http.NewRequestWithContext(r.t.Context(), method, r.url+path, strings.NewReader(body)))
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response := must(r.client.Do(request))
	r.t.Cleanup(func() { _ = response.Body.Close() })
	return response
}

// call returns the status and the body, as `200 OK`.
func (r rig) call(method, path, body string, headers ...string) string {
	response := r.send(method, path, body, headers...)
	return fmt.Sprintf("%d %s", response.StatusCode, must(io.ReadAll(response.Body)))
}

func (r rig) want(got, start string) {
	r.t.Helper()
	if !strings.HasPrefix(got, start) {
		r.t.Errorf("got %s, want %s", got, start)
	}
}

func (r rig) passcode(user string) string {
	var answer address
	_ = json.NewDecoder(r.send("POST", job, `{"id":"`+user+`"}`).Body).Decode(&answer)
	return answer.Passcode
}

// listen returns a function that gives the next message, or "closed".
func (r rig) listen(passcode string) func() string {
	ctx, cancel := context.WithTimeout(r.t.Context(), teststack.Patience)
	r.t.Cleanup(cancel)
	conn, _, err := websocket.Dial(ctx, r.url+socketPath+passcode, nil)
	if err != nil {
		r.t.Fatal(err)
	}
	r.t.Cleanup(func() { _ = conn.CloseNow() })
	return func() string {
		_, message, err := conn.Read(ctx)
		if websocket.CloseStatus(err) == websocket.StatusNormalClosure {
			return "closed"
		}
		return string(message)
	}
}

func TestAUserHasOneRequestAndOnePasscodeUntilTheyDelete(t *testing.T) {
	t.Parallel()
	r := start(t, Options{})
	r.want(r.call("POST", "/api/v2/info", `{"id":"w1"}`), idError)
	r.want(r.call("DELETE", job, `{"id":"w1"}`), "200 OK")

	answers := make([]string, 8)
	var posting sync.WaitGroup
	for i := range answers {
		posting.Go(func() { answers[i] = r.call("POST", job, `{"id":"w1","core":{"version":"8.2.0","build":"default"}}`) })
	}
	posting.Wait()
	if !regexp.MustCompile(`^200 \{"path":"/api/v2/job/","protocol":"ws","passcode":"[A-Za-z0-9]{16}"\}$`).MatchString(answers[0]) {
		t.Fatalf("got %s", answers[0])
	}
	for _, answer := range append(answers, r.call("POST", "/api/v2/info", `{"id":"w1"}`)) {
		r.want(answer, answers[0])
	}

	r.want(r.call("DELETE", job, `{"id":"w1"}`), "200 OK")
	if again := r.call("POST", job, `{"id":"w1"}`); again == answers[0] || !strings.HasPrefix(again, "200") {
		t.Errorf("after DELETE, POST gives %s", again)
	}
}

func TestBadIDsAndOptionsAreRefusedInManticoresWords(t *testing.T) {
	t.Parallel()
	r := start(t, Options{})
	for _, body := range []string{``, `{}`, `null`, `{"id":7}`, `{"id":""}`, `{"id":"a b"}`, `{"id":"a\n"}`, `{"id":["a"]}`} {
		r.want(r.call("POST", job, body), idError)
		r.want(r.call("DELETE", job, body), idError)
	}
	r.want(r.call("POST", job, `{"id":"w1","core":{"version":"0.1","build":"default"}}`), `400 {"error":"input \"core\" must be one of`)
	r.want(r.call("POST", job, `{"id":`), `400 {"error":"The body must be a JSON object`)
	r.want(r.call("GET", job, ""), `200 {"core":{"builds":["default"],"versions":["8.2.0"]},"hmis":[{"type":"generic"`)
}

func TestWithASecretTheTokensUserReplacesTheBodys(t *testing.T) {
	t.Parallel()
	r := start(t, Options{Secret: "secret", SocketURL: "wss://manticore.test:444"})
	bearer := func(secret string, claims jwt.MapClaims) []string {
		return []string{"Authorization", "Bearer " + must(jwt.NewWithClaims(jwt.SigningMethodHS256, claims).SignedString([]byte(secret)))}
	}
	for _, route := range [][2]string{{"GET", job}, {"POST", job}, {"DELETE", job}, {"POST", "/api/v2/info"}} {
		for _, headers := range [][]string{nil, bearer("another", jwt.MapClaims{"user_id": "w1"}), bearer("secret", jwt.MapClaims{"sub": "w1"})} {
			r.want(r.call(route[0], route[1], `{"id":"w1"}`, headers...), "401")
		}
	}
	answer := r.call("POST", job, `{"id":"w1"}`, bearer("secret", jwt.MapClaims{"user_id": 12345678})...)
	if !strings.Contains(answer, `"protocol":"wss"`) || !strings.HasSuffix(answer, `"port":444,"domain":"manticore.test"}`) {
		t.Errorf("got %s", answer)
	}
	r.want(r.call("POST", "/api/v2/info", "", bearer("secret", jwt.MapClaims{"user_id": "12345678"})...), answer)
	r.want(r.call("POST", "/api/v2/info", "", bearer("secret", jwt.MapClaims{"user_id": "w1"})...), idError)
}

func TestOnlyListedOriginsMayCall(t *testing.T) {
	t.Parallel()
	r := start(t, Options{Origins: []string{"https://portal.test"}})
	allowed := r.send("OPTIONS", job, "", "Origin", "https://portal.test", "Access-Control-Request-Headers", "authorization").Header
	if allowed.Get("Access-Control-Allow-Origin") != "https://portal.test" || allowed.Get("Access-Control-Allow-Headers") != "authorization" {
		t.Errorf("the preflight gives %v", allowed)
	}
	r.want(r.call("POST", job, `{"id":"w1"}`, "Origin", "https://elsewhere.test"), "403")
	r.want(r.call("POST", "/api/v2/info", `{"id":"w1"}`, "Origin", "https://portal.test"), idError)
}

func TestOnlyNewRequestsCountAgainstTheRate(t *testing.T) {
	t.Parallel()
	r := start(t, Options{Limiter: auth.NewLimiter(teststack.Redis(t), "{test}:", auth.Rate{Calls: 1, Period: time.Hour})})
	for _, method := range []string{"POST", "POST", "DELETE"} {
		r.want(r.call(method, job, `{"id":"w1"}`), "200")
	}
	r.want(r.call("POST", job, `{"id":"w1"}`), "429")
}

func TestEverySocketOfAUserHearsOfItsPositionAndItsEnd(t *testing.T) {
	t.Parallel()
	r := start(t, Options{})
	r.passcode("ahead")
	passcode := r.passcode("w1")
	sockets := []func() string{r.listen(passcode), r.listen(passcode)}
	everyone := func(message string) {
		t.Helper()
		for _, next := range sockets {
			r.want(next(), message)
		}
	}
	everyone(`{"type":"position","data":{"position":1,"wait":true}}`)
	r.call("DELETE", job, `{"id":"ahead"}`)
	everyone(`{"type":"position","data":{"position":0,"wait":true}}`)
	r.call("DELETE", job, `{"id":"w1"}`)
	everyone(`{"type":"dead","data":{"reason":"released on request"}}`)
	everyone("closed")
	r.want(r.listen(passcode)(), "closed")
	r.want(r.listen("AAAAAAAAAAAAAAAA")(), "closed")
}

func TestTheSweepRemovesOnlyThePasscodesOfReleasedRequests(t *testing.T) {
	t.Parallel()
	r := start(t, Options{})
	r.passcode("gone")
	r.call("DELETE", job, `{"id":"gone"}`)
	live := r.passcode("live")
	if err := r.runOnce(t.Context()); err != nil {
		t.Fatal(err)
	}
	client := r.options.Redis
	if n := client.HLen(t.Context(), r.keys.ends).Val(); n != 1 {
		t.Errorf("%d ends are left", n)
	}
	if left := fmt.Sprint(client.HKeys(t.Context(), r.keys.passcodes).Val(), client.HVals(t.Context(), r.keys.requests).Val()); left != fmt.Sprintf("[%s] [%[1]s]", live) {
		t.Errorf("left: %s", left)
	}
}

func TestHealthFollowsRecentRequests(t *testing.T) {
	now := time.Now()
	ago := func(minutes int) time.Time { return now.Add(-time.Duration(minutes) * time.Minute) }
	failed := queue.Request{State: queue.Failed, EndedAt: ago(2)}
	waiting := queue.Request{State: queue.Waiting, CreatedAt: ago(6)}
	claimed := queue.Request{State: queue.Claimed, AdmittedAt: ago(1), ClaimedAt: ago(1)}
	for name, c := range map[string]struct {
		requests []queue.Request
		want     health
	}{
		"no requests":             {nil, health{IsHealthy: true}},
		"the last one failed":     {[]queue.Request{failed}, health{}},
		"one was claimed since":   {[]queue.Request{failed, claimed}, health{IsHealthy: true}},
		"it failed long ago":      {[]queue.Request{{State: queue.Failed, EndedAt: ago(11)}}, health{IsHealthy: true}},
		"the list stands still":   {[]queue.Request{waiting}, health{IsHealthy: true, StuckWaiting: true}},
		"it is long but it moves": {[]queue.Request{waiting, claimed}, health{IsHealthy: true}},
	} {
		if got := judge(c.requests, now); got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}

func TestUsersGetThePriorityThatIsSet(t *testing.T) {
	r := start(t, Options{Priority: 20})
	if got := must(r.requestOf(t.Context(), r.passcode("w1"))).Priority; got != 20 {
		t.Errorf("got the priority %d", got)
	}
}
