package manticore

import (
	"net/http"
	"strings"
)

// AsRouted returns a call of the protocol as Manticore's router sees it, to which
// HEAD is a GET and a slash at the end means nothing. Any other call is left as it is.
func AsRouted(r *http.Request) *http.Request {
	path := strings.TrimSuffix(r.URL.Path, "/")
	if path != "/health" && !strings.HasPrefix(path, "/api/v2/") || path == r.URL.Path && r.Method != http.MethodHead {
		return r
	}
	r = r.Clone(r.Context()) // the server goes by the original, and so sends no body for a HEAD
	r.URL.Path, r.URL.RawPath = path, strings.TrimSuffix(r.URL.RawPath, "/")
	if r.Method == http.MethodHead {
		r.Method = http.MethodGet
	}
	return r
}
