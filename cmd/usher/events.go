package main

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/usherq/usher/internal/client"
	"github.com/usherq/usher/queue"
)

func eventsCommand(a *app) *cobra.Command {
	var selection searchFlags
	var types []string
	var after string
	command := &cobra.Command{
		Use:     "events",
		Short:   "Follow the events of many requests",
		Long:    "Follow the events of many requests until Ctrl-C, or the time in --until. With --json, each is one line.",
		Example: "usher events --template workshop --type claimed,ended\nusher events --since 2h --until now --type failed",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			query := selection.query()
			query["type"], query["after"] = types, []string{after}
			return a.client.Follow(cmd.Context(), "/events", query, func(sent client.Event) error {
				if a.json {
					_, err := fmt.Fprintf(a.stdout, "%s\n", sent.Data)
					return err
				}
				var event queue.Event
				if err := json.Unmarshal(sent.Data, &event); err != nil {
					return err
				}
				subject, text := describeEvent(&event)
				a.say("%s", plain(joinParts("  ", event.Time.Local().Format(time.TimeOnly), event.Request, event.Owner, event.Template, subject, text)))
				return nil
			})
		},
	}
	selection.addTo(command)
	command.Flags().StringSliceVar(&types, "type", nil, "only events of these `types`")
	command.Flags().StringVar(&after, "after", "", "start after the event with this `ID`; 0 is before the first that is kept")
	return command
}
