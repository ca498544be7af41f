package main

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	public "github.com/usherq/usher/client"
	"github.com/usherq/usher/internal/client"
)

// app is what every command shares: the global flags and where to print.
type app struct {
	stdout, stderr io.Writer

	connection client.Options
	json       bool
	// These are set by the time a command runs. client is the transport beneath the public
	// package, for the routes that it lacks and for answers that --json must print whole.
	public *public.Client
	client *client.Client
}

// section is the commands under one heading of the help.
type section struct {
	title    string
	commands []*cobra.Command
}

func rootCommand(a *app) *cobra.Command {
	cobra.EnableCommandSorting = false
	cobra.EnableTraverseRunHooks = true
	root := &cobra.Command{
		Use:   "usher",
		Short: "A waiting list in front of a Nomad cluster",
		Long: `Usher is a waiting list in front of a Nomad cluster. It holds a request until it
fits, brings its environment up stage by stage, and hands back the addresses.

To try it, run "usher dev", and then "usher submit guestbook" in another terminal.
Every flag can also be set by a variable: --addr is USHER_ADDR.`,
		Version:       buildVersion(),
		SilenceUsage:  true,
		SilenceErrors: true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			if err := flagsFromEnvironment(cmd.Flags()); err != nil {
				return &exitError{exitUsage, err}
			}
			if err := cmd.ValidateFlagGroups(); err != nil {
				return usageError(cmd, err)
			}
			a.public, a.client = public.New(public.Options(a.connection)), client.New(a.connection)
			return nil
		},
	}
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	root.SetFlagErrorFunc(usageError)

	flags := root.PersistentFlags()
	flags.StringVar(&a.connection.Addr, "addr", client.DefaultAddr, "the `URL` of Usher's API, or several replicas' with commas between")
	flags.StringVar(&a.connection.Token, "token", "", "the `token` to call it with")
	flags.StringVar(&a.connection.CAFile, "ca-cert", "", "a PEM `file` of the certificate authorities to trust for it")
	flags.BoolVar(&a.json, "json", false, "print JSON")

	for _, section := range commands(a) {
		root.AddGroup(&cobra.Group{ID: section.title, Title: section.title + ":"})
		for _, command := range section.commands {
			command.GroupID = section.title
			root.AddCommand(command)
		}
	}
	explainMisuse(root)
	return root
}

// explainMisuse makes every command answer wrong arguments with its usage line.
// Left alone, cobra answers a misspelt subcommand with help and success.
func explainMisuse(command *cobra.Command) {
	if !command.Runnable() {
		command.Args = cobra.NoArgs
		command.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
	}
	if check := command.Args; check != nil {
		command.Args = func(cmd *cobra.Command, args []string) error {
			err := check(cmd, args)
			if err == nil {
				return nil
			}
			if cmd.HasSubCommands() && len(args) > 0 {
				cmd.SuggestionsMinimumDistance = 2
				if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
					err = fmt.Errorf("%w; did you mean %q?", err, near[0])
				}
			}
			return usageError(cmd, err)
		}
	}
	for _, child := range command.Commands() {
		explainMisuse(child)
	}
}

func usageError(cmd *cobra.Command, err error) error {
	return &exitError{exitUsage, fmt.Errorf("%w\nUsage: %s\nSee \"%s --help\"", err, cmd.UseLine(), cmd.CommandPath())}
}
