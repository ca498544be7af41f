package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/usherq/usher/internal/client"
	"github.com/usherq/usher/internal/registry"
	"github.com/usherq/usher/internal/wire"
)

// registryCommands holds the flags that the registry's commands share.
type registryCommands struct {
	*app
	owner string
	ttl   string
}

func registryCommand(a *app) *cobra.Command {
	r := &registryCommands{app: a}
	command := &cobra.Command{
		Use:   "registry",
		Short: "Find nodes and environments, and record facts about them",
	}
	command.PersistentFlags().StringVar(&r.owner, "owner", "", "work with this `owner`'s keys")
	command.AddCommand(r.find(), r.show(), r.set(), r.unset(), r.watch(), r.values(), r.members())
	return command
}

func (r *registryCommands) find() *cobra.Command {
	return &cobra.Command{
		Use:   "find QUERY",
		Short: "List the keys that a prefix or a query selects",
		Example: `  usher registry find address/se
  usher registry find 'capability/display/height >= 1080 and not maintenance'
  usher registry find 'position within 25km of (55.7, 13.2) fresh 1m'`,
		Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			all := registry.Page{Items: []registry.Match{}}
			for more := true; more; more = all.Next != "" {
				var page registry.Page
				query := url.Values{"q": {strings.Join(args, " ")}, "owner": {r.owner}, "limit": {"1000"}, "cursor": {all.Next}}
				if err := r.client.Get(cmd.Context(), "/registry", query, &page); err != nil {
					return err
				}
				all.Items, all.Next = append(all.Items, page.Items...), page.Next
			}
			return r.app.show(all, func() { r.printMatches(all.Items...) })
		},
	}
}

func (r *registryCommands) show() *cobra.Command {
	return &cobra.Command{
		Use:   "show KEY [PREFIX]",
		Short: "List a key's entries",
		Args:  cobra.RangeArgs(1, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			var list wire.List[registry.Entry]
			call := r.call(http.MethodGet, "entries", args[0], nil)
			call.Query["path"] = args[1:]
			if err := r.client.Do(cmd.Context(), call, &list); err != nil {
				return err
			}
			return r.app.show(list, func() { r.printMatches(registry.Match{Entries: list.Items}) })
		},
	}
}

func (r *registryCommands) set() *cobra.Command {
	return r.withTTL(&cobra.Command{
		Use:   "set KEY PATH [JSON]",
		Short: "Write or renew an entry; a node's key is its full ID",
		Example: `  usher registry set $NODE_ID address/se/skane/lund
  usher registry set $NODE_ID capability/display/height 1080
  usher registry set $NODE_ID position '{"lat": 55.7, "lon": 13.2}' --ttl 10s
  usher registry set $NODE_ID temperature -- -4`,
		Args: cobra.RangeArgs(2, 3),
		RunE: func(cmd *cobra.Command, args []string) error {
			body, err := r.body(args[2:])
			if err != nil {
				return err
			}
			body["path"] = args[1]
			entry, err := r.write(cmd.Context(), r.call(http.MethodPost, "entries", args[0], body))
			if err == nil && entry.Owner == "" {
				r.noteUnlessNode(cmd.Context(), entry.Key)
			}
			return err
		},
	})
}

func (r *registryCommands) unset() *cobra.Command {
	return &cobra.Command{
		Use:     "unset KEY PATH",
		Aliases: []string{"remove"},
		Short:   "Remove a key's entries at or below a path",
		Args:    cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			call := r.call(http.MethodDelete, "entries", args[0], nil)
			call.Query.Set("path", args[1])
			return r.remove(cmd.Context(), call)
		},
	}
}

func (r *registryCommands) watch() *cobra.Command {
	return &cobra.Command{
		Use:   "watch [PREFIX]",
		Short: "Print the changes under a prefix as they happen",
		Args:  cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return r.client.Follow(cmd.Context(), "/registry/changes", url.Values{"prefix": args, "owner": {r.owner}}, r.printChange)
		},
	}
}

func (r *registryCommands) withTTL(command *cobra.Command) *cobra.Command {
	command.Flags().StringVar(&r.ttl, "ttl", "", "expire after this `duration` unless written again")
	return command
}

func (r *registryCommands) call(method, collection, key string, body any) client.Call {
	return client.Call{Method: method, Path: client.Path("registry", collection, key), Query: url.Values{"owner": {r.owner}}, Body: body}
}

// body starts the body of a write, with the value if one is given.
func (r *registryCommands) body(value []string) (map[string]any, error) {
	body := map[string]any{"ttl": r.ttl}
	if len(value) > 0 {
		if !json.Valid([]byte(value[0])) {
			return nil, fmt.Errorf(`%q is not JSON; text needs double quotes, as in '"lund"'`, value[0])
		}
		body["value"] = json.RawMessage(value[0])
	}
	return body, nil
}

func (r *registryCommands) write(ctx context.Context, call client.Call) (registry.Entry, error) {
	var entry registry.Entry
	if err := r.client.Do(ctx, call, &entry); err != nil {
		return entry, err
	}
	return entry, r.app.show(entry, func() { r.printMatches(registry.Match{Entries: []registry.Entry{entry}}) })
}

func (r *registryCommands) remove(ctx context.Context, call client.Call) error {
	var removal wire.Removal
	if err := r.client.Do(ctx, call, &removal); err != nil {
		return err
	}
	return r.app.show(removal, func() { r.say("removed %d", removal.Removed) })
}

// noteUnlessNode catches a node's name or short ID given for its full ID.
func (r *registryCommands) noteUnlessNode(ctx context.Context, key string) {
	var list wire.List[registry.Entry]
	call := r.call(http.MethodGet, "entries", key, nil)
	call.Query.Set("path", registry.NomadRoot)
	if r.client.Do(ctx, call, &list) == nil && len(list.Items) == 0 {
		r.note(`note: %q is not the full ID of a known node, so placement ignores it; "usher registry find nomad/name" lists the nodes`, key)
	}
}

func (r *registryCommands) printMatches(matches ...registry.Match) {
	t := r.table("KEY", "OWNER", "PATH", "VALUE", "UPDATED", "EXPIRES")
	for _, match := range matches {
		if len(match.Entries) == 0 && match.Key != "" {
			t.row(match.Key, match.Owner, "", "", "", "") // selected for what it lacks
		}
		for _, e := range match.Entries {
			expires := ""
			if !e.ExpiresAt.IsZero() {
				expires = "in " + brief(time.Until(e.ExpiresAt))
			}
			t.row(e.Key, e.Owner, e.Path, string(e.Value), ago(e.UpdatedAt), expires)
		}
	}
	t.flush()
}

func (r *registryCommands) printChange(event client.Event) error {
	var change registry.Change
	if err := json.Unmarshal(event.Data, &change); err != nil {
		return fmt.Errorf("read a change: %w", err)
	}
	switch {
	case r.json:
		r.say("%s", event.Data)
	case change.Type == registry.ChangeReset:
		r.note("some changes were missed; run your query again")
	case change.Entry != nil:
		r.say("%s", strings.TrimSpace(fmt.Sprintf("%-7s  %s  %s  %s", change.Type, change.Entry.Key, change.Entry.Path, change.Entry.Value)))
	}
	return nil
}
