package api

import (
	"context"
	"strings"
	"time"

	"github.com/usherq/usher/internal/access/auth"
	"github.com/usherq/usher/internal/wire"
	"github.com/usherq/usher/queue"
	"github.com/usherq/usher/templates"
)

// Selection is the parameters that pick requests, or their events.
type Selection struct {
	Owner    string    `query:"owner" doc:"By default the caller, or everyone for an operator."`
	Template string    `query:"template" doc:"name, or name:7 for one revision."`
	Labels   []string  `query:"label,explode" doc:"NAME=VALUE; may be repeated."`
	Since    time.Time `query:"since" doc:"Only requests that were made, or events that happened, at this time or later."`
	Until    time.Time `query:"until" doc:"Only those before this time."`
}

func (s Selection) filter(ctx context.Context) (queue.Filter, error) {
	labels, err := parseLabels(s.Labels)
	if err != nil {
		return queue.Filter{}, err
	}
	return narrow(ctx, queue.Filter{Owner: s.Owner, Template: s.Template, Labels: labels, Since: s.Since, Until: s.Until})
}

// narrow checks a filter, and keeps it to what the caller may see.
func narrow(ctx context.Context, filter queue.Filter) (_ queue.Filter, err error) {
	if err := checkTemplateFilter(filter.Template); err != nil {
		return filter, err
	}
	if !filter.Until.IsZero() && !filter.Since.Before(filter.Until) {
		return filter, invalid("until", "expected a time later than since")
	}
	if filter.Owner != "" || !auth.From(ctx).Is(auth.Operator) {
		filter.Owner, err = ownerFor(ctx, filter.Owner)
	}
	return filter, err
}

// checkTemplateFilter refuses what would match nothing in silence.
func checkTemplateFilter(text string) error {
	if !strings.Contains(text, ":") {
		return nil
	}
	ref, err := templates.ParseRef(text)
	if err != nil {
		return invalid("template", "expected a name, or a name and a revision such as lab:7, not %.70q", text)
	}
	if ref.Tag != "" {
		return invalid("template", "a request keeps its revision and not the tag %q; write %s, or a revision such as %[2]s:7", ref.Tag, ref.Name)
	}
	return nil
}

func parseLabels(pairs []string) (map[string]string, error) {
	labels := make(map[string]string, len(pairs))
	for _, pair := range pairs {
		name, value, found := strings.Cut(pair, "=")
		if !found {
			return nil, invalid("label", "expected NAME=VALUE, not %.70q", pair)
		}
		labels[name] = value
	}
	return labels, nil
}

// Listing is the parameters of a list of requests.
type Listing struct {
	Selection
	Name   string `query:"name"`
	Limit  int    `query:"limit" minimum:"1" doc:"50 by default. A page never has more than 500."`
	Cursor string `query:"cursor" doc:"The next of the page before."`
}

type listRequestsInput struct {
	Listing
	Parent string `query:"parent" maxLength:"200" doc:"An array's ID or name, to list its members by index."`
	State  string `query:"state" enum:"waiting,starting,pending,claimed,stopping,asleep,released,completed,failed"`
}

func (s *Server) listRequests(ctx context.Context, in *listRequestsInput) (*reply[wire.RequestPage], error) {
	if in.Parent != "" {
		return s.listArray(ctx, in)
	}
	page, err := s.page(ctx, in.Listing, in.State)
	return &reply[wire.RequestPage]{page}, err
}

func (s *Server) page(ctx context.Context, in Listing, state string) (wire.RequestPage, error) {
	filter, err := in.filter(ctx)
	if err != nil {
		return wire.RequestPage{}, err
	}
	filter.State, filter.Name = state, in.Name
	return s.readPage(ctx, filter, in)
}

func (s *Server) readPage(ctx context.Context, filter queue.Filter, in Listing) (wire.RequestPage, error) {
	found, err := s.Queue.List(ctx, filter, in.Cursor, in.Limit)
	if err != nil {
		return wire.RequestPage{}, inField("cursor", err)
	}
	page := wire.RequestPage{Total: found.Total, Approximate: !found.Exact, Next: found.Next, Items: make([]wire.Request, len(found.Items))}
	for i := range found.Items {
		page.Items[i] = s.view(ctx, &found.Items[i])
	}
	return page, nil
}
