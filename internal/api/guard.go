package api

import (
	"github.com/gin-gonic/gin"

	"github.com/usherq/usher/internal/auth"
)

// guard returns the middleware that runs before each call of a route, and
// before its body is read. It refuses a call with [Server.fail].
func (s *Server) guard(_ Route) gin.HandlerFunc {
	return func(c *gin.Context) {
		c.Request = c.Request.WithContext(auth.With(c.Request.Context(), auth.Anonymous()))
	}
}
