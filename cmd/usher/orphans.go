package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/usherq/usher/internal/engine"
	"github.com/usherq/usher/internal/wire"
)

func orphansCommand(a *app) *cobra.Command {
	command := &cobra.Command{
		Use:   "orphans",
		Short: "List the Nomad jobs that Redis has no record of",
		Long: `List this installation's Nomad jobs that Redis has no record of, as after Redis came
back empty or stale. Someone may still be using one, so Usher leaves them running.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return listOrphans(cmd.Context(), a) },
	}
	command.AddCommand(orphansStopCommand(a))
	return command
}

func listOrphans(ctx context.Context, a *app) error {
	var orphans wire.List[engine.Orphan]
	if err := a.client.Get(ctx, "/orphans", nil, &orphans); err != nil {
		return err
	}
	return a.show(orphans, func() {
		if len(orphans.Items) == 0 {
			a.say("No orphans.")
			return
		}
		rows := a.table("JOB", "NAMESPACE", "TEMPLATE")
		for _, orphan := range orphans.Items {
			rows.row(orphan.Job, orphan.Namespace, orphan.Template)
		}
		rows.flush()
		a.note("To stop them: usher orphans stop JOB..., or --all")
	})
}

func orphansStopCommand(a *app) *cobra.Command {
	var all bool
	command := &cobra.Command{
		Use:   "stop [JOB...]",
		Short: "Stop orphans",
		RunE: func(cmd *cobra.Command, jobs []string) error {
			if all == (len(jobs) > 0) {
				return usageError(cmd, errors.New("name the jobs to stop, or give --all"))
			}
			if all {
				var orphans wire.List[engine.Orphan]
				if err := a.client.Get(cmd.Context(), "/orphans", nil, &orphans); err != nil {
					return err
				}
				for _, orphan := range orphans.Items {
					jobs = append(jobs, orphan.Job)
				}
			}
			stopped := wire.OrphanJobs{Jobs: append([]string{}, jobs...)}
			if len(jobs) > 0 {
				if err := a.client.Post(cmd.Context(), "/orphans/stop", stopped, nil); err != nil {
					return err
				}
			}
			return a.show(stopped, func() { a.say("Stopped %d.", len(jobs)) })
		},
	}
	command.Flags().BoolVar(&all, "all", false, "every orphan")
	return command
}
