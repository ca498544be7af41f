package api

import (
	"context"
	"strings"

	"github.com/usherq/usher/internal/auth"
	"github.com/usherq/usher/queue"
)

// Selection is the parameters that pick requests, or their events.
type Selection struct {
	Owner    string   `query:"owner" doc:"By default the caller, or everyone for an operator."`
	Template string   `query:"template"`
	Labels   []string `query:"label,explode" doc:"NAME=VALUE; may be repeated."`
}

// filter narrows the selection to what the caller may see.
func (s Selection) filter(ctx context.Context) (filter queue.Filter, err error) {
	filter.Template = s.Template
	if filter.Labels, err = parseLabels(s.Labels); err != nil {
		return filter, err
	}
	if s.Owner != "" || !auth.From(ctx).Is(auth.Operator) {
		filter.Owner, err = ownerFor(ctx, s.Owner)
	}
	return filter, err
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

// RequestPage is part of a list of requests.
type RequestPage struct {
	Total       int       `json:"total" doc:"How many match, on all pages."`
	Approximate bool      `json:"approximate,omitempty" doc:"Counting would take a long scan: total is an upper bound, and a page may be short."`
	Items       []Request `json:"items"`
	Next        string    `json:"next" doc:"The cursor of the next page; empty on the last."`
}

type listRequestsInput struct {
	Listing
	State string `query:"state" enum:"waiting,starting,pending,claimed,stopping,released,completed,failed"`
}

func (s *Server) listRequests(ctx context.Context, in *listRequestsInput) (*reply[RequestPage], error) {
	page, err := s.page(ctx, in.Listing, in.State)
	return &reply[RequestPage]{page}, err
}

func (s *Server) page(ctx context.Context, in Listing, state string) (RequestPage, error) {
	filter, err := in.filter(ctx)
	if err != nil {
		return RequestPage{}, err
	}
	filter.State, filter.Name = state, in.Name
	found, err := s.Queue.List(ctx, filter, in.Cursor, in.Limit)
	if err != nil {
		return RequestPage{}, inField("cursor", err)
	}
	page := RequestPage{Total: found.Total, Approximate: !found.Exact, Next: found.Next, Items: make([]Request, len(found.Items))}
	for i := range found.Items {
		page.Items[i] = s.view(ctx, &found.Items[i])
	}
	return page, nil
}
