package api

import (
	"cmp"
	"context"
	"net/http"
	"strconv"

	"github.com/danielgtaylor/huma/v2"

	"github.com/usherq/usher/internal/registry"
	"github.com/usherq/usher/internal/registry/query"
)

func (s *Server) registryRoutes() {
	route := func(method, path, id, summary string) Route {
		return Route{Method: method, Path: "/registry" + path, Access: AnyCaller, ID: id, Summary: summary}
	}
	handle(s, route(http.MethodGet, "", "find-keys", "Find the keys that a query selects"), s.findKeys)
	handle(s, route(http.MethodGet, "/changes", "watch-registry", "Stream the changes under a prefix"), s.watchRegistry)
	s.documentStream("/registry/changes", registry.Change{})

	handle(s, route(http.MethodGet, "/entries/{key}", "list-entries", "List a key's entries"), s.listEntries)
	handle(s, route(http.MethodPost, "/entries/{key}", "set-entry", "Write or renew an entry"), s.setEntry)
	handle(s, route(http.MethodDelete, "/entries/{key}", "remove-entries", "Remove a key's entries at or below a path"), s.removeEntries)

	handle(s, route(http.MethodGet, "/values/{key}", "get-value", "Read a key's JSON value"), s.getValue)
	handle(s, route(http.MethodPut, "/values/{key}", "put-value", "Write a key's JSON value"), s.putValue)
	handle(s, route(http.MethodDelete, "/values/{key}", "delete-value", "Delete a key's JSON value"), s.deleteValue)

	handle(s, route(http.MethodGet, "/sets/{key}", "list-members", "List the members of a set"), s.listMembers)
	handle(s, route(http.MethodPost, "/sets/{key}", "add-members", "Add members to a set"), s.addMembers)
	handle(s, route(http.MethodDelete, "/sets/{key}", "remove-member", "Remove a member from a set"), s.removeMember)
}

type findKeysInput struct {
	Query  string `query:"q" required:"true" example:"address/se and capability/display/height >= 1080"`
	Owner  string `query:"owner" doc:"Search this owner's keys and the shared ones"`
	Limit  int    `query:"limit" default:"100" minimum:"1" maximum:"1000"`
	Cursor string `query:"cursor"`
}

func (s *Server) findKeys(ctx context.Context, in *findKeysInput) (*reply[registry.Page], error) {
	view, err := registryView(ctx, in.Owner)
	if err != nil {
		return nil, err
	}
	expr, err := query.Parse(in.Query)
	if err != nil {
		return nil, invalid("q", "%v", err)
	}
	page, err := s.Registry.Find(ctx, expr, registry.FindOptions{View: view, Limit: in.Limit, Cursor: in.Cursor})
	return &reply[registry.Page]{page}, err
}

type watchRegistryInput struct {
	Prefix string `query:"prefix"`
	Key    string `query:"key"`
	Owner  string `query:"owner" doc:"Watch this owner's keys and the shared ones"`
	After  string `query:"after" pattern:"^[0-9]{1,18}$" doc:"Start after the change with this ID, and not from now"`
	Last   string `header:"Last-Event-ID" pattern:"^[0-9]{1,18}$"`
}

func (s *Server) watchRegistry(ctx context.Context, in *watchRegistryInput) (*huma.StreamResponse, error) {
	view, err := registryView(ctx, in.Owner)
	if err != nil {
		return nil, err
	}
	options := registry.WatchOptions{View: view, Prefix: in.Prefix, Key: in.Key}
	if after, err := strconv.ParseInt(cmp.Or(in.Last, in.After), 10, 64); err == nil {
		options.After = &after
	}
	watch, err := s.Registry.Watch(ctx, options)
	if err != nil {
		return nil, err
	}
	return s.stream(func(ctx context.Context, events *eventStream) error {
		// The first event gives a client an ID to resume from before anything has changed.
		changes := []registry.Change{{ID: watch.Position(), Type: registry.ChangeReady}}
		for err == nil {
			for _, change := range changes {
				if err := events.send(strconv.FormatInt(change.ID, 10), change.Type, change); err != nil {
					return err
				}
			}
			changes, err = watch.Next(ctx)
		}
		return err
	}), nil
}
