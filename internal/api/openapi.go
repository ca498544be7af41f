package api

import (
	"path"
	"reflect"
	"strings"
	"sync"

	"github.com/danielgtaylor/huma/v2"
	"github.com/gin-gonic/gin"
)

// configureLibraries sets what gin and huma keep in package variables.
var configureLibraries = sync.OnceFunc(func() {
	gin.SetMode(gin.ReleaseMode)
	huma.NewError = fromHuma
})

// describe starts the OpenAPI document. It leaves out huma's defaults: a page
// that loads from a CDN, and a $schema link in every reply.
func describe(version string) huma.Config {
	return huma.Config{
		OpenAPI: &huma.OpenAPI{
			OpenAPI: "3.1.0",
			Info:    &huma.Info{Title: "Usher", Version: version, Description: "A waiting list in front of a Nomad cluster."},
			Components: &huma.Components{
				Schemas: huma.NewMapRegistry("#/components/schemas/", schemaName),
				SecuritySchemes: map[string]*huma.SecurityScheme{
					"token": {Type: "http", Scheme: "bearer", BearerFormat: "JWT"},
				},
			},
		},
		Formats:       huma.DefaultFormats,
		DefaultFormat: jsonType,
	}
}

// schemaName puts the package before the name of a type from elsewhere, since
// two packages may each have a Stage.
func schemaName(t reflect.Type, hint string) string {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	name := huma.DefaultSchemaNamer(t, hint)
	from := path.Base(t.PkgPath())
	if t.PkgPath() == "" || from == "api" || strings.EqualFold(from, name) {
		return name
	}
	return strings.ToUpper(from[:1]) + from[1:] + name
}
