package api

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strings"

	"github.com/usherq/usher/internal/access/auth"
	"github.com/usherq/usher/internal/serving/limits"
	"github.com/usherq/usher/internal/wire"
	"github.com/usherq/usher/queue"
	"github.com/usherq/usher/templates"
)

const (
	// maxArrayBody is for a body with a list in `each`. The rest of it stays within maxBody.
	maxArrayBody = 16 << 20
	// maxArrayInputs bounds the work of checking the inputs of all an array's members.
	maxArrayInputs = 256 << 20
)

// specify checks a body's inputs against its template. Those of an array's members
// are only checked as the queue reads them, so that they are never all in memory.
func specify(ctx context.Context, template *templates.Template, body *wire.Submission, s *queue.Submission) (err error) {
	if body.Each == nil {
		if body.MaxRunning != 0 {
			return invalid("max_running", "it bounds an array, so give each too")
		}
		s.Spec, err = specOf(template, body.Inputs, s.Owner)
		return err
	}
	if auth.From(ctx).Guest != nil {
		return caused(http.StatusForbidden, wire.Cause{Field: "each", Message: "an invitation is for one environment"})
	}
	if err := limits.From(ctx).Work(ctx, true); err != nil {
		return err
	}
	for own, err := range expand(body.Each) {
		if err == nil {
			s.Spec, err = memberSpec(template, body, own, 0, s.Owner)
		}
		if err != nil {
			return err
		}
		s.Inputs = without(s.Inputs, own)
		break // The first member speaks for the array.
	}
	s.MaxRunning, s.Each = body.MaxRunning, func(yield func(queue.Spec, error) bool) {
		index, size := 0, 0
		for own, err := range expand(body.Each) {
			var spec queue.Spec
			if err == nil {
				spec, err = memberSpec(template, body, own, index, s.Owner)
			}
			if size += len(spec.Inputs); size > maxArrayInputs {
				err = invalid("each", "with the inputs that they share, the members' come to over %d MiB; submit fewer at a time", maxArrayInputs>>20)
			}
			if index++; !yield(spec, errors.Join(err, ctx.Err())) {
				return
			}
		}
	}
	return nil
}

// memberSpec lays a member's own inputs over the array's.
func memberSpec(template *templates.Template, body *wire.Submission, own inputSet, index int, owner string) (queue.Spec, error) {
	inputs := make(inputSet, len(body.Inputs)+len(own))
	maps.Copy(inputs, body.Inputs)
	maps.Copy(inputs, own)
	spec, err := specOf(template, inputs, owner)
	if refusal, ok := errors.AsType[*templates.InputError](err); ok && refusal.Field != "" {
		name := strings.FieldsFunc(refusal.Field+".?", func(r rune) bool { return r == '.' || r == '[' })[0]
		if _, common := body.Inputs[name]; own[name] != nil || !common {
			return spec, invalid(fmt.Sprintf("each[%d].%s", index, refusal.Field), "%s", refusal.Message)
		}
	}
	return spec, err
}

// without removes some names from bound inputs.
func without(bound string, names inputSet) string {
	var inputs inputSet
	_ = json.Unmarshal([]byte(bound), &inputs) // Binding made them.
	maps.DeleteFunc(inputs, func(name string, _ json.RawMessage) bool { return names[name] != nil })
	text, _ := json.Marshal(inputs)
	return string(text)
}

// splitBulk takes `each` out of a body that is too large to be parsed as a whole.
func splitBulk(body []byte) ([]byte, error) {
	var fields struct {
		Each json.RawMessage `json:"each"`
	}
	if err := json.Unmarshal(body, &fields); err != nil || !bytes.HasPrefix(fields.Each, []byte("[")) || len(body)-len(fields.Each) > maxBody {
		return nil, tooLarge(maxBody)
	}
	before, after, _ := bytes.Cut(body, fields.Each)
	return slices.Concat(before, []byte("[]"), after), nil
}

func (s *Server) listArray(ctx context.Context, in *listRequestsInput) (*reply[wire.RequestPage], error) {
	if in.Name != "" || !reflect.DeepEqual(in.Selection, Selection{Owner: in.Owner}) {
		return nil, invalid("parent", "an array's members are filtered only by state")
	}
	array, err := s.find(ctx, RequestRef{ID: in.Parent, Owner: in.Owner})
	if err != nil {
		return nil, err
	}
	if array.Members == nil {
		return nil, invalid("parent", "request %s is not an array", array.ID)
	}
	page, err := s.readPage(ctx, queue.Filter{Parent: array.ID, State: in.State}, in.Listing)
	return &reply[wire.RequestPage]{page}, err
}

// showArray adds what concerns arrays, their members and requests that come after others.
func showArray(view *wire.Request, r *queue.Request) {
	view.Members, view.MaxRunning, view.Parent = r.Members, r.MaxRunning, r.Parent
	if r.Parent != "" {
		view.Index = &r.Index
	}
	for _, p := range r.After {
		view.After = append(view.After, wire.After(p))
	}
}

// refuseChangeOfArray is for a plan. The queue refuses the change itself.
func refuseChangeOfArray(r *queue.Request) error {
	if r.Members != nil || r.Parent != "" {
		return problem(http.StatusConflict, "an array and its members cannot be changed; cancel it and submit another")
	}
	return nil
}
