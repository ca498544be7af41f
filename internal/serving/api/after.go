package api

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"reflect"
	"slices"

	"github.com/danielgtaylor/huma/v2"

	"github.com/usherq/usher/internal/access/auth"
	"github.com/usherq/usher/internal/wire"
	"github.com/usherq/usher/queue"
)

// afterSchema stands for a wire.After in the OpenAPI document.
type afterSchema string

// Schema implements [huma.SchemaProvider].
func (afterSchema) Schema(registry huma.Registry) *huma.Schema {
	type fields wire.After
	return &huma.Schema{AnyOf: []*huma.Schema{{Type: huma.TypeString}, huma.SchemaFromType(registry, reflect.TypeFor[fields]())}}
}

// findPredecessors turns names into IDs once, so that a later request of the same name changes nothing.
func (s *Server) findPredecessors(ctx context.Context, after []wire.After, owner string) (found []queue.Predecessor, _ error) {
	if len(after) > 0 && auth.From(ctx).Guest != nil {
		return nil, caused(http.StatusForbidden, wire.Cause{Field: "after", Message: "a guest's request cannot wait for another"})
	}
	for i, item := range after {
		field, on := fmt.Sprintf("after[%d]", i), cmp.Or(item.On, queue.Completed)
		if !slices.Contains([]string{queue.Completed, queue.Failed, "ended"}, on) {
			return nil, invalid(field+".on", "expected completed, failed or ended, not %.40q", on)
		}
		r, err := s.find(ctx, RequestRef{ID: item.Request, Owner: owner})
		if err != nil && problemFor(err).Status == http.StatusNotFound {
			return nil, invalid(field, "there is no request %.200q; submit it first", item.Request)
		}
		if err != nil {
			return nil, err
		}
		found = append(found, queue.Predecessor{Request: r.ID, On: on})
	}
	return found, nil
}
