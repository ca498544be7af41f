package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/spf13/cobra"

	"github.com/usherq/usher/internal/client"
	"github.com/usherq/usher/internal/kinds/contract"
	"github.com/usherq/usher/internal/wire"
)

const moduleSecretHelp = "the `secret` that the module checks signatures with"

var errNoModuleSecret = &exitError{exitUsage, errors.New(
	"set USHER_MODULE_SECRET to the secret that the module was started with; `openssl rand -hex 32` makes one")}

func moduleCommand(a *app) *cobra.Command {
	command := &cobra.Command{Use: "module", Short: "Register and check the modules that add kinds of stage"}
	command.AddCommand(moduleAddCommand(a), moduleListCommand(a), moduleRemoveCommand(a), moduleTestCommand(a))
	return command
}

func moduleAddCommand(a *app) *cobra.Command {
	var body wire.NewModule
	command := &cobra.Command{
		Use:   "add URL",
		Short: "Register a module, or read its description again",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if body.Secret == "" {
				return errNoModuleSecret
			}
			body.URL = args[0]
			var module wire.Module
			if err := a.client.Post(cmd.Context(), "/modules", body, &module); err != nil {
				return err
			}
			return a.show(module, func() { a.say("Templates can now use stage %q, served by %s", module.Kind, module.URL) })
		},
	}
	command.Flags().StringVar(&body.Secret, "module-secret", "", moduleSecretHelp)
	command.Flags().StringVar((*string)(&body.Timeout), "call-timeout", "", "the `duration` that one call may take (default 10s)")
	command.Flags().BoolVar(&body.Replace, "replace", false, "take the kind over from a module at another URL")
	return command
}

func moduleListCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "list",
		Short: "List every kind of stage",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			var modules wire.Modules
			if err := a.client.Get(cmd.Context(), "/modules", nil, &modules); err != nil {
				return err
			}
			return a.show(modules, func() {
				t := a.table("KIND", "FROM", "GIVES", "SUMMARY")
				for _, module := range modules.Items {
					if module.BuiltIn {
						module.URL = "built-in"
					}
					var gives []string
					for _, output := range module.Gives {
						gives = append(gives, output.Name)
					}
					t.row(module.Kind, module.URL, strings.Join(gives, ","), module.Summary)
				}
				t.flush()
			})
		},
	}
}

func moduleRemoveCommand(a *app) *cobra.Command {
	var dryRun bool
	command := &cobra.Command{
		Use:   "remove KIND",
		Short: "Forget a module",
		Long: `Forget a module, and name the live requests that use it. They cannot be started,
changed or cleaned up until it is added again.`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			var users wire.ModuleUsers
			call := client.Call{Method: http.MethodDelete, Path: client.Path("modules", args[0]), Query: url.Values{"dry_run": {"true"}}}
			if err := a.client.Do(cmd.Context(), call, &users); err != nil {
				return err
			}
			result, done := map[string]any{"used_by": users}, "Would remove"
			if !dryRun {
				if err := a.client.Delete(cmd.Context(), call.Path, nil); err != nil {
					return err
				}
				result["removed"], done = args[0], "Removed"
			}
			return a.show(result, func() {
				a.say("%s %s", done, args[0])
				printModuleUsers(a, users)
			})
		},
	}
	command.Flags().BoolVar(&dryRun, "dry-run", false, "only name the requests that use it")
	return command
}

func printModuleUsers(a *app, users wire.ModuleUsers) {
	if users.Total > 0 {
		a.note("warning: live requests use it, %d in all. Without it they cannot be started, changed or cleaned up.", users.Total)
		t := a.table("REQUEST", "NAME", "OWNER", "TEMPLATE", "STATE")
		for _, r := range users.Items {
			t.row(r.ID, r.Name, r.Owner, r.Template, r.State)
		}
		t.flush()
	}
	if users.Incomplete {
		a.note("warning: there are too many requests to look at them all, so more may use it.")
	}
}

func moduleTestCommand(a *app) *cobra.Command {
	var options contract.Options
	command := &cobra.Command{
		Use:   "test URL",
		Short: "Check a module against the contract",
		Long: `Check a module against the contract. It needs no Usher server. It has the module
make one real resource, update it and destroy it, with every task approved.`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if options.Secret == "" {
				return errNoModuleSecret
			}
			options.URL = args[0]
			return testModule(cmd, a, options)
		},
	}
	flags := command.Flags()
	flags.StringVar(&options.Secret, "module-secret", "", moduleSecretHelp)
	flags.Func("config", "the stage's config as `JSON` (default: the first of the schema's examples)", jsonObjectFlag(&options.Config))
	flags.Func("changed", "the config to update it to, as `JSON` (default: the second)", jsonObjectFlag(&options.Changed))
	durationFlag(flags, &options.Patience, "patience", 0, "how long one check may take (default 2m)")
	return command
}

func testModule(cmd *cobra.Command, a *app, options contract.Options) error {
	var results []contract.Result
	failed := 0
	err := contract.Run(cmd.Context(), options, func(result contract.Result) {
		results = append(results, result)
		if result.Status == contract.Failed {
			failed++
		}
		if a.json {
			return
		}
		a.say("%-8s%s", result.Status, result.Check)
		for line := range strings.Lines(result.Detail) {
			a.say("          %s", strings.TrimSpace(line))
		}
	})
	if err != nil {
		return err
	}
	if err := a.show(map[string]any{"passed": failed == 0, "checks": results}, func() {}); err != nil {
		return err
	}
	if failed > 0 {
		return fmt.Errorf("%d of %d checks failed", failed, len(results))
	}
	return nil
}

func jsonObjectFlag(into *json.RawMessage) func(string) error {
	return func(text string) error {
		var object map[string]any
		if err := json.Unmarshal([]byte(text), &object); err != nil || object == nil {
			return errors.New(`give a JSON object, such as '{"size": 2}'`)
		}
		*into = json.RawMessage(text)
		return nil
	}
}
