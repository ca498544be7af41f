package main

import (
	"errors"
	"io"
	"os"

	"github.com/spf13/cobra"

	public "github.com/usherq/usher/client"
	"github.com/usherq/usher/internal/client/inside"
)

// exitNotRun tells Usher's own failure from most of a command's, as ssh does.
const exitNotRun = 255

// taskFlags says which of a request's tasks is meant.
type taskFlags struct{ owner, stage, task string }

func (f *taskFlags) addTo(command *cobra.Command) {
	addOwnerFlag(command, &f.owner)
	command.Flags().StringVar(&f.stage, "stage", "", "the `stage`, if several have tasks")
	command.Flags().StringVar(&f.task, "task", "", "the `task`, if the stage has several")
}

func (f *taskFlags) reach(a *app, request string, use func(inside.Target) error) error {
	return a.client.Inside(request, func(target inside.Target) error {
		target.Owner, target.Stage, target.Task = f.owner, f.stage, f.task
		return use(target)
	})
}

func execCommand(a *app) *cobra.Command {
	var where taskFlags
	var stdin, tty bool
	command := &cobra.Command{
		Use:   "exec REQUEST [flags] -- COMMAND…",
		Short: "Run a command in a request's task",
		Long: `Run a command in the folder of a request's task, and exit with its code, or with 255
if Usher could not see it through. No shell reads the arguments. Operators may
always do this; an owner, if the template says exec = true.`,
		Example: "usher exec box --stage web -- ls -l local",
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) < 2 || cmd.ArgsLenAtDash() != 1 && cmd.ArgsLenAtDash() != -1 {
				return errors.New("give one request, then --, then the command")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			command := inside.Command{Args: args[1:], Stdout: a.stdout, Stderr: a.stderr}
			if stdin && !isNull(cmd.InOrStdin()) {
				command.Stdin = cmd.InOrStdin()
			}
			if tty || !cmd.Flags().Changed("tty") && isConsole(command.Stdin) && isConsole(a.stdout) {
				restore, err := attachTerminal(&command)
				if err != nil {
					return &exitError{exitNotRun, err}
				}
				defer restore()
			}
			var code int
			err := where.reach(a, args[0], func(target inside.Target) (err error) {
				code, err = target.Exec(cmd.Context(), command)
				return err
			})
			switch {
			case err != nil && cmd.Context().Err() == nil:
				return &exitError{exitNotRun, err}
			case code != 0:
				return public.ExitError(code)
			}
			return err
		},
	}
	where.addTo(command)
	command.Flags().BoolVarP(&stdin, "stdin", "i", true, "pass standard input on")
	command.Flags().BoolVarP(&tty, "tty", "t", false, "give the command a terminal; by default, if input and output are one")
	return command
}

func isNull(input io.Reader) bool {
	file, ok := input.(*os.File)
	if !ok {
		return false
	}
	given, err := file.Stat()
	null, _ := os.Stat(os.DevNull)
	return err == nil && os.SameFile(given, null)
}
