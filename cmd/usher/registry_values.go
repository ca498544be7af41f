package main

import (
	"net/http"

	"github.com/spf13/cobra"

	"github.com/usherq/usher/internal/registry"
	"github.com/usherq/usher/internal/wire"
)

func (r *registryCommands) values() *cobra.Command {
	command := &cobra.Command{Use: "value", Short: "Keep a JSON value under a key"}
	command.AddCommand(r.withTTL(&cobra.Command{
		Use:   "put KEY JSON",
		Short: "Write a key's value",
		Args:  cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			body, err := r.body(args[1:])
			if err == nil {
				_, err = r.write(cmd.Context(), r.call(http.MethodPut, "values", args[0], body))
			}
			return err
		},
	}), &cobra.Command{
		Use:   "get KEY",
		Short: "Print a key's value",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			var entry registry.Entry
			if err := r.client.Do(cmd.Context(), r.call(http.MethodGet, "values", args[0], nil), &entry); err != nil {
				return err
			}
			return r.app.show(entry, func() { r.say("%s", entry.Value) })
		},
	}, &cobra.Command{
		Use:   "delete KEY",
		Short: "Delete a key's value",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return r.remove(cmd.Context(), r.call(http.MethodDelete, "values", args[0], nil))
		},
	})
	return command
}

func (r *registryCommands) members() *cobra.Command {
	command := &cobra.Command{Use: "members", Short: "Keep a set under a key"}
	command.AddCommand(r.addMembers(), &cobra.Command{
		Use:   "remove KEY MEMBER",
		Short: "Remove a member from a set",
		Args:  cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			call := r.call(http.MethodDelete, "sets", args[0], nil)
			call.Query.Set("member", args[1])
			return r.remove(cmd.Context(), call)
		},
	}, r.listMembers())
	return command
}

func (r *registryCommands) addMembers() *cobra.Command {
	return r.withTTL(&cobra.Command{
		Use:   "add KEY MEMBER...",
		Short: "Add members to a set",
		Args:  cobra.MinimumNArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			var list wire.List[registry.Entry]
			body := map[string]any{"members": args[1:], "ttl": r.ttl}
			if err := r.client.Do(cmd.Context(), r.call(http.MethodPost, "sets", args[0], body), &list); err != nil {
				return err
			}
			return r.app.show(list, func() { r.printMatches(registry.Match{Entries: list.Items}) })
		},
	})
}

func (r *registryCommands) listMembers() *cobra.Command {
	return &cobra.Command{
		Use:   "list KEY",
		Short: "Print the members of a set",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			var list wire.MemberList
			if err := r.client.Do(cmd.Context(), r.call(http.MethodGet, "sets", args[0], nil), &list); err != nil {
				return err
			}
			return r.app.show(list, func() {
				for _, member := range list.Items {
					r.say("%s", plain(member))
				}
			})
		},
	}
}
