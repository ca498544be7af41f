package main

import (
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/usherq/usher/internal/client"
	"github.com/usherq/usher/internal/wire"
)

func volumeCommand(a *app) *cobra.Command {
	command := volumeListCommand(a)
	command.Use, command.Short = "volume", "List and remove the volumes that stages have made"
	command.AddCommand(volumeListCommand(a), volumeRemoveCommand(a))
	return command
}

func volumeListCommand(a *app) *cobra.Command {
	var owner string
	command := &cobra.Command{
		Use:   "list",
		Short: "List your volumes or, for an operator, everyone's",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return showList(cmd.Context(), a, "/volumes", url.Values{"owner": {owner}}, printVolumes)
		},
	}
	command.Flags().StringVar(&owner, "owner", "", "list only this `owner`'s")
	return command
}

func printVolumes(a *app, all []wire.Volume) {
	if len(all) == 0 {
		a.say("No volumes.")
		return
	}
	rows := a.table("NAME", "OWNER", "TEMPLATE", "STAGE", "SCOPE", "NODE", "REQUESTS", "STATE")
	for _, v := range all {
		state := strings.ReplaceAll(v.State, "_", " ")
		if v.Reason != "" {
			state += ": " + v.Reason
		} else if !v.ExpiresAt.IsZero() {
			state += " until " + v.ExpiresAt.Format(time.RFC3339)
		}
		rows.row(v.Name, v.Owner, v.Template, v.Stage, v.Scope, v.Node, strings.Join(v.Requests, ","), state)
	}
	rows.flush()
}

func volumeRemoveCommand(a *app) *cobra.Command {
	var force bool
	command := &cobra.Command{
		Use:     "remove NAME",
		Aliases: []string{"rm"},
		Short:   "Remove a volume, with its files",
		Long: `Remove a volume, with its files. That cannot be undone.

A volume that a request holds is refused. With --force it is removed if that request is
asleep, waits, or cannot reach the volume's node; the request then gets an empty one.`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			var v wire.Volume
			call := client.Call{Method: http.MethodDelete, Path: client.Path("volumes", args[0]), Query: url.Values{"force": {strconv.FormatBool(force)}}}
			if err := a.client.Do(cmd.Context(), call, &v); err != nil {
				return err
			}
			return a.show(v, func() { a.say("Volume %s is being removed from node %s.", v.Name, v.Node) })
		},
	}
	command.Flags().BoolVar(&force, "force", false, "give up the files of a request that holds it")
	return command
}
