package e2e

import (
	"bytes"
	"net/http"
	"testing"

	"github.com/usherq/usher/internal/stack/teststack"
)

// There is no Docker engine to test on. A task waits for a template instead, and
// a proxy turns that event into the one that the Docker driver sends.
func TestAnImagePullShowsAsTheReasonAndHasItsOwnDeadline(t *testing.T) {
	t.Parallel()
	asPull := func(text []byte) []byte {
		return bytes.ReplaceAll(text, []byte(`"Type":"Template"`), []byte(`"Type":"Driver"`))
	}
	proxy := teststack.Proxy(t, teststack.Shared(t).NomadAddr)
	proxy.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.URL.Path == "/v1/event/stream" {
			r.Header.Del("Accept-Encoding")
			next.ServeHTTP(&lineEditor{ResponseWriter: w, edit: asPull}, r)
			return
		}
		reply := recordReply(r, next)
		reply.Body = bytes.NewBuffer(asPull(reply.Body.Bytes()))
		sendReply(w, reply)
	})
	u := startUsher(t, usherOptions{Nomad: proxy.URL})
	job := taskJob{Task: "template {\n data = \"{{ key \\\"no-such-image\\\" }}\"\n destination = \"local/never\"\n}"}
	pushTimed(u, "pull", job.HCL(), `pull_timeout = "1s"`)
	awaitFailure(u, u.Submit("pull", nil).ID, "pull_timeout", "pulling image")
}
