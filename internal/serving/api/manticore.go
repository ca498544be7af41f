package api

import (
	"net/http"

	"github.com/gin-gonic/gin"

	"github.com/usherq/usher/internal/base/spelling"
	"github.com/usherq/usher/internal/serving/manticore"
)

// manticoreRoutes are public to the guard, because the protocol has tokens and
// errors of its own.
func (s *Server) manticoreRoutes() {
	route := func(method, path string, handler func(*manticore.Service, http.ResponseWriter, *http.Request)) {
		s.handleRaw(Route{Method: method, Path: path, Access: Public, Summary: "Manticore's protocol"}, func(c *gin.Context) {
			if s.Manticore == nil {
				s.fail(c, problem(http.StatusNotFound, "%s is part of Manticore's protocol, which --manticore-template turns on%s",
					path, spelling.DidYouMean(path, []string{"/healthz"})))
				return
			}
			handler(s.Manticore, c.Writer, c.Request)
		})
	}
	route(http.MethodGet, "/health", (*manticore.Service).Health)
	route(http.MethodGet, "/api/v2/job", (*manticore.Service).Offer)
	route(http.MethodPost, "/api/v2/job", (*manticore.Service).Submit)
	route(http.MethodDelete, "/api/v2/job", (*manticore.Service).Release)
	route(http.MethodPost, "/api/v2/info", (*manticore.Service).Info)
	route(http.MethodOptions, "/api/v2/job", (*manticore.Service).Preflight)
	route(http.MethodOptions, "/api/v2/info", (*manticore.Service).Preflight)
	route(http.MethodGet, "/api/v2/job/{passcode}", func(m *manticore.Service, w http.ResponseWriter, r *http.Request) {
		ctx, cancel := s.untilDrained(r.Context())
		defer cancel()
		m.Socket(w, r.WithContext(ctx))
	})
}
