package main

import (
	"errors"
	"fmt"

	"github.com/redis/go-redis/v9"
	"github.com/spf13/cobra"

	"github.com/usherq/usher/internal/server/doctor"
)

func doctorCommand(a *app) *cobra.Command {
	var store storeFlags
	var replicas int
	command := &cobra.Command{
		Use:   "doctor",
		Short: "Check that Redis, Nomad and Consul are set up as Usher needs",
		Long: `Check that Redis, Nomad and Consul answer, that their versions go together, that
the tokens have the rights that Usher needs, and that Redis will keep what it is
given. Nothing is changed. The exit status is 1 if a check fails.

The Usher at --addr makes the checks, with its own addresses and tokens. With
--redis they are made from here instead, using NOMAD_* and CONSUL_*: that works
before Usher runs, and when it cannot.`,
		Example: "usher doctor\nusher doctor --redis redis://127.0.0.1:6379",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			var report doctor.Report
			var err error
			if store.url != "" {
				err = store.with(func(client redis.UniversalClient, prefix string) error {
					report = doctor.Examine(cmd.Context(), doctor.Options{Redis: client, Prefix: prefix, Replicas: replicas})
					return nil
				})
			} else if err = a.client.Get(cmd.Context(), "/doctor", nil, &report); err != nil {
				err = fmt.Errorf("%w\nTo check without a running Usher, give --redis URL", err)
			}
			if err != nil {
				return err
			}
			return a.showFindings(report)
		},
	}
	store.addTo(command.Flags(), "", "check from here, with the Redis at this `URL`")
	command.Flags().IntVar(&replicas, "redis-replicas", 0, "with --redis, the `number` that usher serve is given")
	return command
}

func (a *app) showFindings(report doctor.Report) error {
	err := a.show(report, func() {
		for _, finding := range report.Findings {
			a.say("%-5s %-18s %s", finding.Level, finding.Check, finding.Detail)
			if finding.Advice != "" {
				a.say("%24s %s", "", finding.Advice)
			}
		}
	})
	if err == nil && !report.Healthy {
		return errors.New("some checks failed")
	}
	return err
}
