package main

import (
	"context"
	"net/http"
	"net/url"

	"github.com/usherq/usher/internal/client"
	"github.com/usherq/usher/internal/wire"
)

// readRequest reads a request by its ID, or by the name that the owner, or else the caller, gave it.
func readRequest(ctx context.Context, a *app, ref, owner string) (r wire.Request, err error) {
	err = a.client.Get(ctx, client.Path("job", ref), url.Values{"owner": {owner}}, &r)
	return r, err
}

// readPatiently reads through an outage, for a command that is following something.
func readPatiently[T any](ctx context.Context, a *app, path string, query url.Values) (T, error) {
	return client.Fetch[T](ctx, a.client, client.Call{Method: http.MethodGet, Path: path, Query: query})
}

// showList joins every page of a list, and shows its items as JSON or through text.
func showList[T any](ctx context.Context, a *app, path string, query url.Values, text func(*app, []T)) error {
	all := wire.List[T]{Items: []T{}}
	for {
		var page struct {
			Items []T
			Next  string
		}
		if err := a.client.Get(ctx, path, query, &page); err != nil {
			return err
		}
		if all.Items = append(all.Items, page.Items...); page.Next == "" {
			return a.show(all, func() { text(a, all.Items) })
		}
		query.Set("cursor", page.Next)
	}
}
