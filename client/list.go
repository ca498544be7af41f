package client

import (
	"context"
	"iter"
	"net/url"

	transport "github.com/usherq/usher/internal/client"
)

// Filter picks requests. The zero value is the caller's own, or for an operator everyone's.
type Filter struct {
	Owner, Name string
	// Template is a name, or name:revision.
	Template string
	State    State
	Labels   map[string]string
	// Parent is an array's ID or name, to list its members by index.
	Parent string
}

// List yields the requests that match, newest first, and reads each page when it is needed. An error comes last.
func (c *Client) List(ctx context.Context, filter Filter) iter.Seq2[*Request, error] {
	type page struct {
		Items []*Request
		Next  string
	}
	return func(yield func(*Request, error) bool) {
		query := url.Values{
			"owner": {filter.Owner}, "name": {filter.Name}, "template": {filter.Template}, "state": {string(filter.State)},
			"label": pairs(filter.Labels), "parent": {filter.Parent}, "limit": {"200"},
		}
		for page, err := range transport.Pages(ctx, c.transport, "/job", query, func(p page) string { return p.Next }) {
			if err != nil {
				yield(nil, public(err))
				return
			}
			for _, r := range page.Items {
				if !yield(r, nil) {
					return
				}
			}
		}
	}
}

func pairs(labels map[string]string) (list []string) {
	for name, value := range labels {
		list = append(list, name+"="+value)
	}
	return list
}
