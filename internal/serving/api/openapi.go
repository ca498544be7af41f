package api

import (
	"net/http"
	"path"
	"reflect"
	"strconv"
	"strings"
	"sync"

	"github.com/danielgtaylor/huma/v2"
	"github.com/gin-gonic/gin"

	"github.com/usherq/usher/internal/wire"
)

// configureLibraries sets what gin and huma keep in package variables.
var configureLibraries = sync.OnceFunc(func() {
	gin.SetMode(gin.ReleaseMode)
	huma.NewError = fromHuma
})

// describe starts the OpenAPI document. It leaves out huma's defaults: a page
// that loads from a CDN, and a $schema link in every reply.
func describe(version string) huma.Config {
	schemas := huma.NewMapRegistry("#/components/schemas/", schemaName)
	schemas.RegisterTypeAlias(reflect.TypeFor[wire.Scalar](), reflect.TypeFor[scalarSchema]())
	schemas.RegisterTypeAlias(reflect.TypeFor[wire.Each](), reflect.TypeFor[eachSchema]())
	schemas.RegisterTypeAlias(reflect.TypeFor[wire.After](), reflect.TypeFor[afterSchema]())
	return huma.Config{
		OpenAPI: &huma.OpenAPI{
			OpenAPI: "3.1.0",
			Info:    &huma.Info{Title: "Usher", Version: version, Description: "A waiting list in front of a Nomad cluster."},
			Components: &huma.Components{
				Schemas: schemas,
				SecuritySchemes: map[string]*huma.SecurityScheme{
					"token": {Type: "http", Scheme: "bearer", BearerFormat: "JWT"},
				},
			},
		},
		Formats:       huma.DefaultFormats,
		DefaultFormat: jsonType,
		Transformers:  []huma.Transformer{neverNullItems},
	}
}

// promisedNames are the schemas whose released names do not follow from their types.
var promisedNames = map[reflect.Type]string{
	reflect.TypeFor[wire.Fit]():        "AdmitFit",
	reflect.TypeFor[wire.Pool]():       "AdmitPool",
	reflect.TypeFor[wire.Resources]():  "AdmitResources",
	reflect.TypeFor[wire.Window]():     "AdmitWindow",
	reflect.TypeFor[wire.Invitation](): "AuthInvitation",
	reflect.TypeFor[wire.Rendered]():   "PlanRendered",
}

// schemaName puts the package before the name of a type from elsewhere, since
// two packages may each have a Stage.
func schemaName(t reflect.Type, hint string) string {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if name, ok := promisedNames[t]; ok {
		return name
	}
	name := huma.DefaultSchemaNamer(t, hint)
	from := path.Base(t.PkgPath())
	if t.PkgPath() == "" || from == "api" || from == "wire" || strings.EqualFold(from, name) {
		return name
	}
	return strings.ToUpper(from[:1]) + from[1:] + name
}

// document describes an answer of a GET or a PATCH that huma cannot tell from
// the handler's type.
func (s *Server) document(method, path string, status int, description string, body any) {
	s.documentAs(jsonType, method, path, status, description, body)
}

// documentStream says that a GET answers with server-sent events that hold data.
func (s *Server) documentStream(path string, data any) {
	s.documentAs(eventStreamType, http.MethodGet, path, http.StatusOK, "Server-sent events, each with this as its data", data)
}

// documentBytes adds to the answers of a GET one that is text or a file.
func (s *Server) documentBytes(path, mediaType, description string) {
	schema := &huma.Schema{Type: huma.TypeString}
	if !strings.HasPrefix(mediaType, "text/") {
		schema.Format = "binary"
	}
	response := s.huma.OpenAPI().Paths[path].Get.Responses["200"]
	if response.Description = description; response.Content == nil {
		response.Content = map[string]*huma.MediaType{}
	}
	response.Content[mediaType] = &huma.MediaType{Schema: schema}
}

func (s *Server) documentAs(mediaType, method, path string, status int, description string, body any) {
	document := s.huma.OpenAPI()
	operation := document.Paths[path].Get
	if method == http.MethodPatch {
		operation = document.Paths[path].Patch
	}
	schema := document.Components.Schemas.Schema(reflect.TypeOf(body), true, "")
	operation.Responses[strconv.Itoa(status)] = &huma.Response{
		Description: description, Content: map[string]*huma.MediaType{mediaType: {Schema: schema}},
	}
}
