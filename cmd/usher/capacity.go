package main

import (
	"fmt"
	"net/url"

	"github.com/spf13/cobra"

	"github.com/usherq/usher/internal/wire"
)

func queueCapacityCommand(a *app) *cobra.Command {
	var inputs []string
	command := &cobra.Command{
		Use:     "capacity [TEMPLATE]",
		Short:   "Show how full the cluster is, and how many of a template fit",
		Example: "usher queue capacity workshop -i size=large",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			var room wire.Room
			if err := a.client.Get(cmd.Context(), "/queue/capacity", url.Values{"template": args, "input": inputs}, &room); err != nil {
				return err
			}
			return a.show(room, func() {
				printCapacity(a, room.Capacity)
				if room.Fit != nil {
					printFit(a, args[0], *room.Fit)
				}
			})
		},
	}
	command.Flags().StringArrayVarP(&inputs, "input", "i", nil, "an input, as `name=value`; may be repeated")
	return command
}

func printCapacity(a *app, c wire.Capacity) {
	t := a.table("RESOURCE", "NODES", "TOTAL", "USHER", "OTHER", "FREE")
	t.row("memory/MB", c.Nodes, c.Total.MemoryMB, c.Used.MemoryMB-c.Other.MemoryMB, c.Other.MemoryMB, c.Total.MemoryMB-c.Used.MemoryMB)
	t.row("cpu/MHz", c.Nodes, c.Total.CPU, c.Used.CPU-c.Other.CPU, c.Other.CPU, c.Total.CPU-c.Used.CPU)
	t.flush()
}

func printFit(a *app, template string, fit wire.Fit) {
	count := func(n int) string {
		if n == wire.MostCounted {
			return fmt.Sprint("at least ", n)
		}
		return fmt.Sprint(n)
	}
	a.say("\nRoom for %s: %s now, %s in an empty cluster", template, count(fit.Now), count(fit.Empty))
	if fit.Reason != "" {
		a.say("Reason: %s", fit.Reason)
	}
}
