package api

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"

	"github.com/danielgtaylor/huma/v2"
	"github.com/gin-gonic/gin"

	"github.com/usherq/usher/internal/base/spelling"
	"github.com/usherq/usher/internal/serving/limits"
	"github.com/usherq/usher/internal/wire"
)

const maxBody = 1 << 20

// readBody returns the middleware that leaves a call with a body of plain UTF-8
// JSON that fits the schema. The content type is ignored: curl -d calls
// everything a form. The call takes its turn once the body has come, so that a
// slow upload holds up no other.
func (s *Server) readBody(schema *huma.Schema, route Route) gin.HandlerFunc {
	registry := s.huma.OpenAPI().Components.Schemas
	return func(c *gin.Context) {
		body, err := readAtMost(c, cmp.Or(route.MaxBody, maxBody))
		if ctx := c.Request.Context(); err == nil {
			err = limits.From(ctx).Work(ctx, false)
		}
		if err == nil {
			body, err = checkBody(registry, schema, body, route.Bulk)
		}
		if err != nil {
			s.fail(c, err)
			return
		}
		c.Request.Body = io.NopCloser(bytes.NewReader(body))
		c.Request.Header.Del("Content-Type") // with none, huma reads JSON
	}
}

func readAtMost(c *gin.Context, limit int64) ([]byte, error) {
	if c.Request.ContentLength > limit {
		return nil, tooLarge(limit)
	}
	body, err := io.ReadAll(http.MaxBytesReader(c.Writer, c.Request.Body, limit))
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return nil, tooLarge(limit)
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return nil, problem(http.StatusRequestTimeout, "the body did not arrive within the time that --stall-timeout allows")
	}
	if p := refusalProblem(err); p != nil {
		return nil, p
	}
	if err != nil {
		return nil, problem(http.StatusBadRequest, "the body could not be read: %v", err)
	}
	return body, nil
}

func tooLarge(limit int64) *Problem {
	size := fmt.Sprintf("%d bytes", limit)
	if limit%(1<<20) == 0 {
		size = fmt.Sprintf("%d MiB", limit>>20)
	}
	return problem(http.StatusRequestEntityTooLarge, "the body is over the limit of %s", size)
}

// unreadable is the 400 for a body that is not JSON as the API takes it.
func unreadable(err error) *Problem {
	if located, ok := errors.AsType[wire.CauseError](err); ok {
		return caused(http.StatusBadRequest, located.Cause)
	}
	return problem(http.StatusBadRequest, "%v", err)
}

// checkBody returns body as UTF-8, or the problem with it.
func checkBody(registry huma.Registry, schema *huma.Schema, body []byte, bulk bool) ([]byte, error) {
	isLarge := len(body) > maxBody
	body, err := wire.ToUTF8(body)
	if err != nil {
		return nil, unreadable(err)
	}
	if len(bytes.TrimSpace(body)) == 0 {
		return nil, nil // huma knows whether the route needs one
	}
	small := body
	if bulk && isLarge {
		if small, err = splitBulk(body); err != nil {
			return nil, err
		}
	}
	value, err := wire.ParseJSON(small)
	if err != nil {
		return nil, unreadable(err)
	}
	if causes := checkFields(registry, schema, "", value); len(causes) > 0 {
		return nil, caused(http.StatusUnprocessableEntity, causes...)
	}
	var result huma.ValidateResult
	huma.Validate(registry, schema, huma.NewPathBuffer([]byte("body"), len("body")), huma.ModeWriteToServer, value, &result)
	if len(result.Errors) > 0 {
		return nil, caused(http.StatusUnprocessableEntity, causesOf(result.Errors)...)
	}
	return withWholeNumbers(registry, schema, body), nil
}

// checkFields finds the unknown and the missing fields of value. huma would
// too, but it suggests nothing, and takes "Owner" for "owner".
func checkFields(registry huma.Registry, schema *huma.Schema, path string, value any) (causes []wire.Cause) {
	schema = followRefs(registry, schema)
	if schema == nil {
		return nil
	}
	switch value := value.(type) {
	case []any:
		for i := 0; schema.Items != nil && i < len(value) && len(causes) < maxCauses; i++ {
			causes = append(causes, checkFields(registry, schema.Items, fmt.Sprintf("%s[%d]", path, i), value[i])...)
		}
	case map[string]any:
		causes = checkObject(registry, schema, path, value)
	}
	return causes
}

func checkObject(registry huma.Registry, schema *huma.Schema, path string, object map[string]any) (causes []wire.Cause) {
	rest, _ := schema.AdditionalProperties.(*huma.Schema)
	for name, value := range object {
		field, known := schema.Properties[name]
		switch {
		case len(causes) >= maxCauses:
		case known:
			causes = append(causes, checkFields(registry, field, join(path, name), value)...)
		case schema.AdditionalProperties == false:
			causes = append(causes, wire.Cause{Field: join(path, name), Message: unknownField(name, schema)})
		default:
			causes = append(causes, checkFields(registry, rest, join(path, name), value)...)
		}
	}
	slices.SortFunc(causes, func(a, b wire.Cause) int { return strings.Compare(a.Field, b.Field) })
	for _, name := range schema.Required {
		if _, given := object[name]; !given {
			causes = append(causes, wire.Cause{Field: join(path, name), Message: "this field is required"})
		}
	}
	return causes
}

func unknownField(name string, schema *huma.Schema) string {
	known := slices.Sorted(maps.Keys(schema.Properties))
	if hint := spelling.DidYouMean(name, known); hint != "" {
		return "unknown field" + hint
	}
	return "unknown field; the fields are " + strings.Join(known, ", ")
}

func join(path, name string) string {
	if path == "" {
		return name
	}
	return path + "." + name
}

func followRefs(registry huma.Registry, schema *huma.Schema) *huma.Schema {
	for schema != nil && schema.Ref != "" {
		schema = registry.SchemaFromRef(schema.Ref)
	}
	return schema
}
