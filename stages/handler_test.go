package stages_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/usherq/usher/stages"
)

func TestTheHandlerAnswersOnlyWhatUsherSigned(t *testing.T) {
	const body = `{"config":{"name":"Lund"}}`
	now := time.Now()
	sign := func(secret, key, method, body string, at time.Time) http.Header {
		return stages.Signer{Secret: secret, KeyID: key}.Sign(method, []byte(body), at)
	}
	otherKey := sign("new", "k1", "apply", body, now)
	otherKey.Set("Usher-Key", "k2")
	large := strings.Repeat(" ", stages.MaxMessage) + body
	handler := stages.Handler(greeting{}, stages.HandlerOptions{Secrets: []string{"new", "old", ""}})

	for _, test := range []struct {
		name, path, body string
		header           http.Header
		status           int
		says             string
	}{
		{"signed", "/apply", body, sign("new", "k1", "apply", body, now), 200, "Hello, Lund"},
		{"under a prefix", "/kinds/greeting/apply", body, sign("new", "k1", "apply", body, now), 200, "Hello"},
		{"after a rotation", "/apply", body, sign("new", "k9", "apply", body, now), 200, "Hello"},
		{"with the outgoing secret", "/apply", body, sign("old", "k1", "apply", body, now), 200, "Hello"},
		{"unsigned", "/apply", body, http.Header{}, 401, "not signed"},
		{"with another secret", "/apply", body, sign("other", "k1", "apply", body, now), 401, "same secret"},
		{"with an empty secret", "/apply", body, sign("", "k1", "apply", body, now), 401, "same secret"},
		{"with the key's ID changed", "/apply", body, otherKey, 401, "signature is wrong"},
		{"with the body changed", "/apply", body, sign("new", "k1", "apply", "{}", now), 401, "signature is wrong"},
		{"signed for another method", "/destroy", body, sign("new", "k1", "apply", body, now), 401, "signature is wrong"},
		{"too old", "/apply", body, sign("new", "k1", "apply", body, now.Add(-6*time.Minute)), 401, "clocks"},
		{"from the future", "/apply", body, sign("new", "k1", "apply", body, now.Add(time.Hour)), 401, "clocks"},
		{"too large", "/apply", large, sign("new", "k1", "apply", large, now), 413, "1 MiB"},
		{"not JSON", "/apply", "{", sign("new", "k1", "apply", "{", now), 400, "decode"},
		{"no such method", "/make", body, sign("new", "k1", "make", body, now), 404, "apply"},
		{"that the module cannot answer", "/apply", "{}", sign("new", "k1", "apply", "{}", now), 503, "unexpected end"},
	} {
		request := httptest.NewRequestWithContext(t.Context(), http.MethodPost, test.path, strings.NewReader(test.body))
		request.Header = test.header
		answer := httptest.NewRecorder()
		handler.ServeHTTP(answer, request)
		if answer.Code != test.status || !strings.Contains(answer.Body.String(), test.says) {
			t.Errorf("a call %s got %d %q, want %d with %q", test.name, answer.Code, answer.Body, test.status, test.says)
		}
	}
}
