package main

import (
	"cmp"
	"encoding/json"
	"strings"

	"github.com/spf13/cobra"

	public "github.com/usherq/usher/client"
	"github.com/usherq/usher/internal/wire"
	"github.com/usherq/usher/queue"
)

func logsCommand(a *app) *cobra.Command {
	var owner string
	var options public.LogOptions
	command := &cobra.Command{
		Use:   "logs REQUEST [STAGE]",
		Short: "Print what a request's tasks have written",
		Long: `Print what a request's tasks have written, with sensitive values masked. The logs
of a batch, and of a stage that failed or was replaced, outlive their jobs. The
lines of a run that rolled back the latest change are marked "failed change".`,
		Example: "usher logs pr-42 web --follow",
		Args:    cobra.RangeArgs(1, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			r, err := readRequest(cmd.Context(), a, args[0], owner)
			if err != nil {
				return err
			}
			options.Stage = cmp.Or(strings.Join(args[1:], ""), options.Stage)
			lines := 0
			for line, err := range a.public.Logs(cmd.Context(), r.ID, options) {
				if err == nil {
					err = printLogLine(a, line)
				}
				if lines++; err != nil {
					return err
				}
			}
			if lines == 0 {
				a.note("No logs: %s.", whyNoLogs(&r))
			}
			return nil
		},
	}
	addOwnerFlag(command, &owner)
	flags := command.Flags()
	flags.StringVar(&options.Stage, "stage", "", "only this `stage`, unless STAGE is given")
	flags.StringVar(&options.Task, "task", "", "only the `task` of this name")
	flags.StringVar(&options.Stream, "stream", "", "only this `stream`: stdout or stderr")
	flags.BoolVarP(&options.Follow, "follow", "f", false, "go on until every task has exited")
	flags.IntVarP(&options.Tail, "tail", "n", 0, "begin with this many of each stream's last `lines`")
	return command
}

func printLogLine(a *app, line public.LogLine) error {
	if a.json {
		return json.NewEncoder(a.stdout).Encode(line)
	}
	if line.Task == line.Stage {
		line.Task = ""
	}
	source := joinParts("/", line.Stage, line.Task)
	if line.Change != "" {
		source += ", failed change"
	}
	a.say("[%s] %s", plain(source), line.Text)
	return nil
}

func whyNoLogs(r *wire.Request) string {
	switch {
	case r.Members != nil:
		return "an array has none of its own; name a member, as in usher logs " + r.ID + "-0"
	case r.State == queue.Waiting:
		return "the request is still waiting"
	case queue.Request{State: r.State}.Ended():
		return "the request is " + r.State + ", and its jobs are gone"
	}
	return "nothing has been written yet"
}
