package api

import (
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humagin"
	"github.com/gin-gonic/gin"

	"github.com/usherq/usher/internal/base/spelling"
)

// Access says who may call a route. Whose requests a caller may then see is for
// the handler to decide.
type Access string

// The levels of access.
const (
	Public      Access = "public"
	AnyCaller   Access = "any caller"
	Author      Access = "author"
	Operator    Access = "operator"
	Environment Access = "environment token"
)

// Route is one method and path.
type Route struct {
	Method string
	// Path has its parameters in braces: /job/{id}.
	Path   string
	Access Access
	// ID names the operation in the OpenAPI document: submit-request.
	ID      string
	Summary string
	// Status is that of a success; the default is 200, or 204 without a body.
	Status int
	// MaxBody is the most bytes that a JSON body may have; the default is 1 MiB.
	MaxBody int64
	// Bulk says that only a list in `each` may take the body over the default.
	Bulk bool
}

// Routes lists every route in the order of declaration.
func (s *Server) Routes() []Route { return slices.Clone(s.routes) }

// reply is the output of a handler that answers with JSON and nothing else.
type reply[T any] struct{ Body T }

// handle declares a route. I and O are huma's input and output structs; a Body
// field in I is read as JSON. The handler returns errors as they come to it,
// and problemFor words them.
func handle[I, O any](s *Server, route Route, handler func(context.Context, *I) (*O, error)) {
	group, _, _ := strings.Cut(strings.TrimPrefix(route.Path, "/"), "/")
	operation := huma.Operation{
		Method:        route.Method,
		Path:          route.Path,
		OperationID:   route.ID,
		Summary:       route.Summary,
		Description:   "Access: " + string(route.Access) + ".",
		Tags:          []string{group},
		DefaultStatus: route.Status,
		Metadata:      map[string]any{"route": route},
		// readBody has done these by the time huma sees the body.
		SkipValidateBody: true,
		MaxBodyBytes:     -1,
		BodyReadTimeout:  -1,
	}
	if route.Access != Public {
		operation.Security = []map[string][]string{{"token": {}}}
	}
	huma.Register(s.huma, operation, func(ctx context.Context, input *I) (*O, error) {
		output, err := handler(ctx, input)
		if err != nil {
			return nil, s.explain(route.ID, err)
		}
		return output, nil
	})
}

// handleRaw declares a route that is not JSON and is left out of the OpenAPI
// document, such as a page or a websocket. It reports errors with [Server.fail].
func (s *Server) handleRaw(route Route, handlers ...gin.HandlerFunc) {
	if route.Access == "" {
		panic("api: " + route.Method + " " + route.Path + " has no access level")
	}
	s.routes = append(s.routes, route)
	path := strings.NewReplacer("{", ":", "}", "").Replace(route.Path)
	s.router.Handle(route.Method, path, append(gin.HandlersChain{s.measure(route), s.guard(route)}, handlers...)...)
}

// adapter mounts huma's operations through handleRaw, so that no route can go
// round the guard.
type adapter struct{ *Server }

func (a adapter) Handle(operation *huma.Operation, handler func(huma.Context)) {
	route, _ := operation.Metadata["route"].(Route)
	chain := gin.HandlersChain{a.checkQuery(operation)}
	if body := operation.RequestBody; body != nil && body.Content[jsonType] != nil {
		chain = append(chain, a.readBody(body.Content[jsonType].Schema, route))
	} else {
		chain = append(chain, a.takeTurn(route))
	}
	a.handleRaw(route, append(chain, func(c *gin.Context) { handler(humagin.NewContext(operation, c)) })...)
}

// checkQuery refuses a parameter that the route does not have: ?dryrun=true
// must not go ahead and make the change. A read does no harm, and proxies add
// parameters of their own, so there only a near miss is refused.
func (s *Server) checkQuery(operation *huma.Operation) gin.HandlerFunc {
	var known []string
	for _, parameter := range operation.Parameters {
		if parameter.In == "query" {
			known = append(known, parameter.Name)
		}
	}
	return func(c *gin.Context) {
		if c.Request.URL.RawQuery == "" {
			return
		}
		for name := range c.Request.URL.Query() {
			if slices.Contains(known, name) {
				continue
			}
			if hint := spelling.DidYouMean(name, known); hint != "" || operation.Method != http.MethodGet {
				s.fail(c, invalid(name, "unknown query parameter%s", hint))
				return
			}
		}
	}
}
