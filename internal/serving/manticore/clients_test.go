package manticore

import (
	"context"
	"encoding/json"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/golang-jwt/jwt/v5"

	"github.com/usherq/usher/internal/stack/teststack"
	"github.com/usherq/usher/queue"
)

func TestAFormIsReadLikeJSON(t *testing.T) {
	t.Parallel()
	r := start(t, Options{})
	form := []string{"Content-Type", "application/x-www-form-urlencoded; charset=UTF-8"}
	answer := r.call("POST", job, "id=w1&core%5Bversion%5D=8.2.0&core[build]=default", form...)
	r.want(answer, "200")
	r.want(r.call("POST", "/api/v2/info", `{"id":"w1"}`, form...), answer) // as curl -d sends it
	r.want(r.call("POST", "/api/v2/info", "\ufeff"+`{"id":"w1"}`), answer)
	r.want(r.call("POST", job, "id=w2&core[version]=0.1&core[build]=default", form...), `400 {"error":"input \"core\" must be one of`)
	r.want(r.call("POST", job, "id=w2&id=w3", form...), idError)
	r.want(r.call("POST", job, `{"id":`, form...), `400 {"error":"The body must be a JSON object`)
	for _, body := range []string{"id=%zz", "id=w2&core=1&core[build]=x", "id=w2&a" + strings.Repeat("[a]", 50) + "=1"} {
		r.want(r.call("POST", job, body, form...), `400 {"error":"The form`)
	}
	r.want(r.call("DELETE", job, "id=w1", form...), "200 OK")
	r.want(r.call("POST", "/api/v2/info", "id=w1", form...), idError)
}

func TestDeadDoesNotSayWhichStageIsStopping(t *testing.T) {
	got := farewell(queue.Request{State: queue.Stopping, Reason: `released on request; stage "hmi_user": stopping`})
	if got["reason"] != "released on request" {
		t.Errorf("got %q", got)
	}
}

// passcodeUntil asks with a token that ends then, or never.
func (r rig) passcodeUntil(user string, end time.Time) string {
	claims := jwt.MapClaims{"user_id": user}
	if !end.IsZero() {
		claims["exp"] = end.Unix()
	}
	token := must(jwt.NewWithClaims(jwt.SigningMethodHS256, claims).SignedString([]byte(r.options.Secret)))
	var answer address
	_ = json.NewDecoder(r.send("POST", job, "", "Authorization", "Bearer "+token).Body).Decode(&answer)
	return answer.Passcode
}

func TestASocketEndsWithItsUsersLastToken(t *testing.T) {
	t.Parallel()
	r := start(t, Options{Secret: "secret"})
	var passcode string
	teststack.Eventually(t, "a short token is still good when it arrives", func() bool {
		passcode = r.passcodeUntil("w1", time.Now().Add(2*time.Second))
		return passcode != ""
	})
	for range 2 { // The second finds the token over.
		ctx, cancel := context.WithTimeout(t.Context(), teststack.Patience)
		conn, _, err := websocket.Dial(ctx, r.url+socketPath+passcode, nil)
		for err == nil {
			_, _, err = conn.Read(ctx)
		}
		cancel()
		if websocket.CloseStatus(err) != websocket.StatusPolicyViolation {
			t.Fatalf("the socket ended with %v", err)
		}
	}
	if again := r.passcodeUntil("w1", time.Now().Add(time.Hour)); again != passcode {
		t.Fatalf("a new token gives the passcode %q, not %q", again, passcode)
	}
	r.want(r.listen(passcode)(), `{"type":"position"`)
}

func TestANewerTokenPutsASocketsEndOff(t *testing.T) {
	t.Parallel()
	r := start(t, Options{Secret: "secret"})
	inAnHour := time.Now().Add(time.Hour).Truncate(time.Second)
	for user, c := range map[string]struct{ second, want time.Time }{
		"later": {inAnHour.Add(time.Hour), inAnHour.Add(time.Hour)}, "sooner": {inAnHour.Add(-time.Minute), inAnHour}, "endless": {want: never},
	} {
		r.passcodeUntil(user, inAnHour)
		id := must(r.requestOf(t.Context(), r.passcodeUntil(user, c.second))).ID
		if got := must(r.passcodeEnd(t.Context(), id)); !got.Equal(c.want) {
			t.Errorf("%s: it ends at %s, want %s", user, got, c.want)
		}
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(100*time.Millisecond, cancel)
		if r.awaitEnd(ctx, id, time.Now().Add(50*time.Millisecond)) {
			t.Errorf("%s: a socket ended with the token that it began under", user)
		}
		cancel()
	}
}

func TestHeadAndALastSlashAreForgivenOnlyInTheProtocol(t *testing.T) {
	for call, want := range map[string]string{
		"HEAD /api/v2/job": "GET /api/v2/job", "DELETE /api/v2/job/": "DELETE /api/v2/job", "HEAD /health/": "GET /health",
		"GET /api/v2/job/ABC/": "GET /api/v2/job/ABC", "HEAD /job/": "HEAD /job/", "GET /healthz/": "GET /healthz/",
	} {
		method, path, _ := strings.Cut(call, " ")
		if r := AsRouted(httptest.NewRequest(method, path, nil)); r.Method+" "+r.URL.Path != want {
			t.Errorf("%s is routed as %s %s", call, r.Method, r.URL.Path)
		}
	}
}
