package main

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/usherq/usher/internal/base/backstage"
	"github.com/usherq/usher/internal/client"
	"github.com/usherq/usher/internal/wire"
	"github.com/usherq/usher/templates"
)

func templateLogCommand(a *app) *cobra.Command {
	var limit int
	command := &cobra.Command{
		Use:   "log NAME",
		Short: "Show a template's pushes, tag moves and retractions",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			var log wire.TemplateLog
			if err := a.client.Get(cmd.Context(), templatePath(args[0], "log"), url.Values{"limit": {strconv.Itoa(limit)}}, &log); err != nil {
				return err
			}
			return a.show(log, func() {
				t := a.table("WHEN", "WHO", "WHAT", "MESSAGE")
				for _, entry := range log.Items {
					t.row(entry.Time.Local().Format(time.DateTime), entry.Author, describeLogEntry(entry), entry.Message)
				}
				t.flush()
			})
		},
	}
	command.Flags().IntVarP(&limit, "limit", "n", 0, "show only the newest `count` entries")
	return command
}

func describeLogEntry(entry templates.Entry) string {
	switch {
	case entry.Action == templates.ActionPush:
		return fmt.Sprintf("pushed revision %d", entry.Revision)
	case entry.Action == templates.ActionRollback:
		return fmt.Sprintf("rolled back to %d as revision %d", entry.From, entry.Revision)
	case entry.Action == templates.ActionTag && entry.From != 0 && entry.From != entry.Revision:
		return fmt.Sprintf("moved tag %s from %d to %d", entry.Tag, entry.From, entry.Revision)
	case entry.Action == templates.ActionTag:
		return fmt.Sprintf("tagged revision %d as %s", entry.Revision, entry.Tag)
	case entry.Action == templates.ActionUntag:
		return fmt.Sprintf("removed tag %s from %d", entry.Tag, entry.From)
	case entry.Action == backstage.ActionArchive:
		return "archived the template"
	case entry.Action == backstage.ActionRestore:
		return "restored the template"
	case entry.Replacement != 0:
		return fmt.Sprintf("retracted revision %d in favour of %d", entry.Revision, entry.Replacement)
	}
	return fmt.Sprintf("retracted revision %d, with none to replace it", entry.Revision)
}

func templateDiffCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "diff TEMPLATE [TEMPLATE|PATH]",
		Short: "Compare two revisions, or a revision with local files",
		Example: `  usher template diff shop               # what the latest revision changed
  usher template diff shop:stable shop:7
  usher template diff shop stable 7      # the same
  usher template diff shop ./shop        # what a push would change`,
		Args: cobra.RangeArgs(1, 3),
		RunE: func(cmd *cobra.Command, args []string) error {
			diff, err := diffTemplates(cmd, a, args)
			if err != nil {
				return err
			}
			return a.show(diff, func() {
				if diff.Diff == "" {
					a.note("%s and %s are the same.", diff.From, diff.To)
					return
				}
				a.say("%s", strings.TrimSuffix(diff.Diff, "\n"))
			})
		},
	}
}

func diffTemplates(cmd *cobra.Command, a *app, args []string) (diff wire.TemplateDiff, err error) {
	if len(args) != 2 {
		query := url.Values{}
		if len(args) == 3 { // NAME FROM TO
			query = url.Values{"from": {args[1]}, "to": {args[2]}}
		}
		err = a.client.Get(cmd.Context(), templatePath(args[0], "diff"), query, &diff)
		return diff, err
	}
	from, fromLabel, err := pullTemplate(cmd, a, args[0])
	if err != nil {
		return diff, err
	}
	var to templates.Source
	toLabel := strings.TrimSuffix(args[1], "/")
	switch _, notNumber := strconv.Atoi(args[1]); {
	case notNumber == nil:
		to, toLabel, err = pullTemplate(cmd, a, from.Name+":"+args[1])
	case isPath(args[1]):
		to, err = readTemplate(args[1], from.Name)
	default:
		to, toLabel, err = pullTemplate(cmd, a, args[1])
	}
	return wire.TemplateDiff{From: fromLabel, To: toLabel, Diff: templates.Diff(fromLabel, from, toLabel, to)}, err
}

func pullTemplate(cmd *cobra.Command, a *app, ref string) (source templates.Source, pin string, err error) {
	var pulled wire.Pulled
	err = a.client.Get(cmd.Context(), templatePath(ref, "files"), nil, &pulled)
	return pulled.Source(pulled.Name), fmt.Sprintf("%s:%d", pulled.Name, pulled.Revision), err
}

func templateTagCommand(a *app) *cobra.Command {
	var body wire.MoveTag
	command := &cobra.Command{
		Use:     "tag NAME:REVISION TAG",
		Short:   "Point a tag at a revision",
		Example: "  usher template tag shop:7 stable",
		Args:    cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			return changeLog(cmd, a, client.Call{Method: http.MethodPut, Path: templatePath(args[0], "tags", args[1]), Body: body})
		},
	}
	command.Flags().StringVarP(&body.Message, "message", "m", "", "a `text` for the log")
	return command
}

func templateUntagCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "untag NAME TAG",
		Short: "Remove a tag",
		Args:  cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			return changeLog(cmd, a, client.Call{Method: http.MethodDelete, Path: templatePath(args[0], "tags", args[1])})
		},
	}
}

func templateRollbackCommand(a *app) *cobra.Command {
	var body wire.Rollback
	var ifMatch string
	command := &cobra.Command{
		Use:     "rollback NAME:REVISION",
		Short:   "Push an earlier revision again, as a new one",
		Example: `  usher template rollback shop:6 -m "7 leaks memory"`,
		Args:    cobra.RangeArgs(1, 2), // NAME REVISION will do too
		RunE: func(cmd *cobra.Command, args []string) error {
			return addRevision(cmd, a, templatePath(strings.Join(args, ":"), "rollback"), ifMatch, body)
		},
	}
	revisionFlags(command, &body.Message, &ifMatch)
	return command
}

func templateRetractCommand(a *app) *cobra.Command {
	var body wire.Retract
	command := &cobra.Command{
		Use:     "retract NAME:REVISION --reason TEXT",
		Short:   "Refuse new requests for a revision, and move its tags",
		Long:    "Refuse new requests for a revision, and move its tags. Requests that were already\naccepted carry on.",
		Example: `  usher template retract shop:7 --reason "leaks memory"`,
		Args:    cobra.RangeArgs(1, 2), // NAME REVISION will do too
		RunE: func(cmd *cobra.Command, args []string) error {
			if body.Reason == "" {
				return usageError(cmd, errors.New("give a --reason; whoever asks for the revision will be told it"))
			}
			return changeLog(cmd, a, client.Call{Method: http.MethodPost, Path: templatePath(strings.Join(args, ":"), "retract"), Body: body})
		},
	}
	command.Flags().StringVarP(&body.Reason, "reason", "m", "", "the `text` that a refused request is told")
	command.Flags().IntVar(&body.Replacement, "replacement", 0, "the `revision` that takes its tags (default: the nearest earlier one)")
	return command
}

func changeLog(cmd *cobra.Command, a *app, call client.Call) error {
	var logged wire.Logged
	if err := a.client.Do(cmd.Context(), call, &logged); err != nil {
		return err
	}
	return a.show(logged, func() {
		warnAll(a, logged.Warnings)
		sentence := describeLogEntry(logged.Entry)
		a.say("%s%s", strings.ToUpper(sentence[:1]), sentence[1:])
	})
}
