package main

import (
	"net/http"

	"github.com/spf13/cobra"

	"github.com/usherq/usher/internal/client"
	"github.com/usherq/usher/internal/wire"
)

func templateArchiveCommand(a *app) *cobra.Command {
	command := archivingCommand(a, "archive", "Hide a template, and refuse new requests for it")
	command.Long = `Hide a template, and refuse new requests for it and pushes to it. Nothing is deleted:
live requests carry on, and so do the templates that import it.`
	command.Example = `  usher template archive shop -m "use store instead"`
	return command
}

func templateRestoreCommand(a *app) *cobra.Command {
	return archivingCommand(a, "restore", "Bring an archived template back, with its revisions and tags")
}

func archivingCommand(a *app, verb, summary string) *cobra.Command {
	var body wire.Archiving
	command := &cobra.Command{
		Use:   verb + " NAME",
		Short: summary,
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return changeLog(cmd, a, client.Call{Method: http.MethodPost, Path: templatePath(args[0], verb), Body: body})
		},
	}
	command.Flags().StringVarP(&body.Message, "message", "m", "", "a `text` that says why")
	return command
}
