package api

import (
	"encoding/json"
	"slices"

	"github.com/gin-gonic/gin"

	"github.com/usherq/usher/internal/serving/limits"
	"github.com/usherq/usher/queue"
)

// scanningRoutes read many records for one answer, so they take a heavy turn.
var scanningRoutes = []string{
	"GET /job", "GET /queue", "GET /job/{id}/timeline", "GET /approvals", "GET /graph", "GET /registry",
}

// takeTurn returns the middleware that holds a call back while its caller has too
// many others at work.
func (s *Server) takeTurn(route Route) gin.HandlerFunc {
	scans := slices.Contains(scanningRoutes, route.Method+" "+route.Path)
	return func(c *gin.Context) {
		ctx := c.Request.Context()
		if err := limits.From(ctx).Work(ctx, scans); err != nil {
			s.fail(c, err)
		}
	}
}

// sizeOf counts the parts of a request that can be large.
func sizeOf(r *queue.Request) int {
	encoded, _ := json.Marshal([]any{r.Outputs, r.Revealed, r.Stages}) // They came from JSON.
	return len(r.Inputs) + len(encoded)
}
