package main

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"

	"github.com/spf13/cobra"

	"github.com/usherq/usher/internal/client"
	"github.com/usherq/usher/internal/wire"
)

func labelCommand(a *app) *cobra.Command {
	var owner string
	var remove []string
	command := &cobra.Command{
		Use:     "label REQUEST [NAME=VALUE...]",
		Short:   "Set or remove a live request's labels",
		Long:    "Set or remove a live request's labels. The others stay, and nothing is restarted or woken.",
		Example: "usher label db shared-with=team-a,team-b\nusher label db --remove shared-with",
		Args:    cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			edits, err := parseLabelEdits(args[1:], remove)
			if err != nil {
				return usageError(cmd, err)
			}
			var r wire.Request
			call := client.Call{Method: http.MethodPatch, Path: client.Path("job", args[0]), Query: url.Values{"owner": {owner}}, Body: wire.Change{Labels: edits}}
			if err := a.client.Do(cmd.Context(), call, &r); err != nil {
				return err
			}
			return a.show(r, func() {
				warnAll(a, r.Warnings)
				if len(r.Labels) == 0 {
					a.note("Request %s has no labels.", r.ID)
				}
				for _, pair := range asPairs(r.Labels) {
					a.say("%s", plain(pair))
				}
			})
		},
	}
	addOwnerFlag(command, &owner)
	command.Flags().StringArrayVar(&remove, "remove", nil, "remove the label with this `name`; may be repeated")
	return command
}

func parseLabelEdits(pairs, remove []string) (map[string]*string, error) {
	set, err := parsePairs("usher label", pairs)
	if err != nil {
		return nil, err
	}
	edits := map[string]*string{}
	for _, name := range remove {
		edits[name] = nil
	}
	for name, value := range set {
		if _, removed := edits[name]; removed {
			return nil, fmt.Errorf("%s is both set and removed", name)
		}
		edits[name] = &value
	}
	if len(edits) == 0 {
		return nil, errors.New("give NAME=VALUE or --remove NAME; usher status shows the labels")
	}
	return edits, nil
}
