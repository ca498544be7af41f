// Package rollout moves live requests to another revision, a batch at a time. Package
// course decides, the API works out what each request becomes, and the engine changes it.
package rollout

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/usherq/usher/internal/base/backstage"
	"github.com/usherq/usher/internal/rollout/course"
	"github.com/usherq/usher/queue"
	"github.com/usherq/usher/templates"
)

// Order is what a rollout is to do.
type Order struct {
	// Pins names the revision to move to, and those of its imports.
	Pins string `json:"pins"`
	// Filter selects the requests. It always has a template.
	Filter queue.Filter `json:"filter"`
	// Inputs are laid over each request's own. They may be sensitive, so only a turn reads them.
	Inputs     map[string]json.RawMessage `json:"-"`
	InputNames []string                   `json:"input_names,omitempty"`
	By         string                     `json:"by"`
}

// Rollout is an order, and how far it has come.
type Rollout struct {
	ID string `json:"-"`
	// Version is another after each write.
	Version string `json:"-"`
	Order
	course.Course
	Began time.Time `json:"began"`
	// Selected is set once all its requests are known. Until then Cursor says where the list is read next.
	Selected bool   `json:"selected,omitempty"`
	Cursor   string `json:"cursor,omitempty"`
}

// Selecting reports whether it has yet to find some of its requests.
func (r *Rollout) Selecting() bool { return !r.Selected && !r.Back }

// Edition changes when it halts, goes on or turns round, but not as its requests move.
func (r *Rollout) Edition() string {
	return fmt.Sprintf("%.8x", sha256.Sum256(fmt.Append(nil, r.ID, r.State, r.Back, r.RestingSince.UnixMilli())))
}

// Revision gives the first of some pins, as name:7.
func Revision(pins string) string {
	revision, _, _ := strings.Cut(pins, " ")
	return revision
}

func nameOf(ref string) string {
	name, _, _ := strings.Cut(ref, ":")
	return name
}

// Mover works out what a rollout makes of a request, for a plan and for the change itself.
type Mover struct {
	Templates *templates.Store
	// Respecify is what a request becomes with a template and some inputs, as in any change.
	Respecify func(context.Context, *queue.Request, *templates.Template, map[string]json.RawMessage) (queue.Spec, error)
}

// Move is what a rollout would do with a request as it is now. Without a Spec, one of the rest says why.
type Move struct {
	Spec *queue.Spec
	// Done says that it has ended, or has the revision and inputs already.
	Done bool
	// Skipped is why the rollout does not apply to it, and Refused why the revision does not take its inputs.
	Skipped, Refused string
}

// move changes nothing. Its error is an outage.
func (m Mover) move(ctx context.Context, order Order, r *queue.Request) (Move, error) {
	if r.Ending() {
		return Move{Done: true}, nil
	}
	sight, err := m.sight(ctx, r)
	if err != nil {
		return Move{}, err
	}
	if why := sight.Unchangeable(); why != "" {
		return Move{Skipped: why, Done: r.Pins == order.Pins}, nil
	}
	var spec queue.Spec
	to, err := m.Templates.Pinned(ctx, order.Pins)
	if err == nil {
		spec, err = m.Respecify(ctx, r, to, order.Inputs)
	}
	switch {
	case isRefusal(err):
		return Move{Refused: err.Error()}, nil
	case err != nil:
		return Move{}, err
	case spec.Pool() == r.Pool() && spec.Pool() == r.Newest().Pool():
		return Move{Done: true}, nil
	}
	return Move{Spec: &spec}, nil
}

func (m Mover) sight(ctx context.Context, r *queue.Request) (course.Sight, error) {
	sight := course.Sight{Request: r}
	if r == nil {
		return sight, nil
	}
	template, err := m.Templates.Pinned(ctx, r.Pins)
	if err == nil {
		sight.Batch = backstage.IsBatch(template)
	} else if !isRefusal(err) {
		return sight, err
	}
	return sight, nil
}

// isRefusal reports whether an error of a template would be the same at another try.
func isRefusal(err error) bool {
	return errors.As(err, new(*templates.InputError)) || errors.As(err, new(*templates.Error)) || errors.Is(err, templates.ErrNotFound)
}

// Retraction says which of some pins has been retracted and why, if any has.
func (m Mover) Retraction(ctx context.Context, pins string) (string, error) {
	for pin := range strings.FieldsSeq(pins) {
		switch revision, err := m.Templates.Revision(ctx, pin); {
		case isRefusal(err):
			return err.Error(), nil
		case err != nil:
			return "", err
		case revision.Retracted != "":
			return fmt.Sprintf("%s was retracted: %s", pin, revision.Retracted), nil
		}
	}
	return "", nil
}
