package main

import (
	"net/http"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/usherq/usher/internal/client"
	"github.com/usherq/usher/internal/serving/webhook"
	"github.com/usherq/usher/internal/wire"
)

func webhookCommand(a *app) *cobra.Command {
	command := &cobra.Command{Use: "webhook", Short: "Have events posted to other services"}
	command.AddCommand(webhookAddCommand(a), webhookListCommand(a), webhookRemoveCommand(a))
	return command
}

func webhookAddCommand(a *app) *cobra.Command {
	var selection selectionFlags
	var body wire.Subscription
	command := &cobra.Command{
		Use:     "add NAME URL",
		Short:   "Add a webhook, or change one, and print its signing secret",
		Example: "usher webhook add chat https://chat.example.com/usher --events approval,failed",
		Args:    cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			body.URL, body.Owner, body.Template = args[1], selection.owner, selection.template
			if body.Labels, err = parsePairs("--label", selection.labels); err != nil {
				return usageError(cmd, err)
			}
			var hook webhook.Hook
			if err := a.client.Do(cmd.Context(), client.Call{Method: http.MethodPut, Path: client.Path("webhooks", args[0]), Body: body}, &hook); err != nil {
				return err
			}
			return a.show(hook, func() {
				a.note("Webhook %s gets these events: %s. Its calls are signed with:", hook.Name, strings.Join(hook.Events, ", "))
				a.say("%s", hook.Secret)
				if standard := webhook.StandardSecret(hook.Secret); standard != hook.Secret {
					a.note("A Standard Webhooks library takes that secret as %s", standard)
				}
			})
		},
	}
	selection.addTo(command)
	command.Flags().StringSliceVar(&body.Events, "events", nil, "the `types` of event to send (default claimed, degraded, outputs, approval, ended)")
	command.Flags().StringVar(&body.Secret, "secret", "", "the `secret` to sign with; by default it keeps its own, or gets a new one")
	return command
}

func webhookListCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "list",
		Short: "List the webhooks, and how delivery to each is going",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			var hooks wire.List[webhook.Status]
			if err := a.client.Get(cmd.Context(), "/webhooks", nil, &hooks); err != nil {
				return err
			}
			return a.show(hooks, func() {
				if len(hooks.Items) == 0 {
					a.say("No webhooks; add one with usher webhook add NAME URL.")
					return
				}
				rows := a.table("NAME", "URL", "DELIVERED", "DROPPED", "LAST", "STATE")
				for _, hook := range hooks.Items {
					rows.row(hook.Name, hook.URL, hook.Delivered, hook.Dropped, ago(hook.LastDeliveredAt), webhookState(hook))
				}
				rows.flush()
			})
		},
	}
}

func webhookState(hook webhook.Status) string {
	switch {
	case hook.Gone:
		return "stopped: " + hook.Error + "; add it again to go on"
	case hook.Error == "":
		return "ok"
	}
	state := "failing since " + ago(hook.FailingSince) + ": " + hook.Error
	if pause := time.Until(hook.RetryAt); pause > 0 {
		state += "; as it asked, the next call is in " + pause.Round(time.Second).String()
	}
	return state
}

func webhookRemoveCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "remove NAME",
		Short: "Remove a webhook, with whatever was still to be sent to it",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := a.client.Delete(cmd.Context(), client.Path("webhooks", args[0]), nil); err != nil {
				return err
			}
			return a.show(map[string]string{"removed": args[0]}, func() { a.say("Webhook %s is removed.", args[0]) })
		},
	}
}
