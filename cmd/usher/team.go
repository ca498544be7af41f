package main

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/usherq/usher/internal/client"
	"github.com/usherq/usher/internal/wire"
)

func teamCommand(a *app) *cobra.Command {
	list := func(cmd *cobra.Command, _ []string) error {
		var teams wire.List[wire.TeamStatus]
		if err := a.client.Get(cmd.Context(), "/teams", nil, &teams); err != nil {
			return err
		}
		return a.show(teams, func() { printTeams(a, teams.Items) })
	}
	command := &cobra.Command{Use: "team", Short: "Show the teams, and set their shares and quotas", Args: cobra.NoArgs, RunE: list}
	command.AddCommand(
		&cobra.Command{Use: "list", Short: "List the teams, with what each holds", Args: cobra.NoArgs, RunE: list},
		teamShowCommand(a), teamSetCommand(a), teamRemoveCommand(a))
	return command
}

func printTeams(a *app, teams []wire.TeamStatus) {
	if len(teams) == 0 {
		a.note("There is no team that you may see. An operator defines one with usher team set.")
		return
	}
	var warnings []string
	t := a.table("TEAM", "PARENT", "WEIGHT", "SHARE", "POOL", "HOLDS", "GUARANTEED", "LIMIT")
	for _, team := range teams {
		t.row(team.Name, team.Parent, team.Weight, fmt.Sprintf("%.1f%%", 100*team.Share), team.NodePool, formatQuota(team.Held), formatQuota(team.Guaranteed), formatQuota(team.Limit))
		warnings = append(warnings, team.Warnings...)
	}
	t.flush()
	slices.Sort(warnings)
	warnAll(a, slices.Compact(warnings))
}

func printTeam(a *app, team wire.TeamStatus) error {
	return a.show(team, func() {
		t := a.table()
		t.row("Team", team.Name)
		t.row("Members", strings.Join(team.Members, ", "))
		t.row("Groups", strings.Join(team.Groups, ", "))
		t.row("Parent", team.Parent)
		t.row("Weight", team.Weight)
		t.row("Node pool", team.NodePool)
		t.row("Guaranteed", formatQuota(team.Guaranteed))
		t.row("Limit", formatQuota(team.Limit))
		t.row("Share", fmt.Sprintf("%.1f%%", 100*team.Share))
		t.row("Holds", formatQuota(team.Held))
		t.flush()
		warnAll(a, team.Warnings)
	})
}

func teamShowCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "show TEAM",
		Short: "Show a team",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			var team wire.TeamStatus
			if err := a.client.Get(cmd.Context(), client.Path("teams", args[0]), nil, &team); err != nil {
				return err
			}
			return printTeam(a, team)
		},
	}
}

func teamSetCommand(a *app) *cobra.Command {
	var given wire.Team
	command := &cobra.Command{
		Use:   "set TEAM",
		Short: "Define a team, or change one",
		Long: `Define a team, or change one. Each flag replaces that part of the team, an empty value clears it, and
what has no flag stays as it is. Amounts are in cpu_mhz, memory_mb, or a type of device such as gpu.`,
		Example: `usher team set vision --member ana --member 'ci-*' --guaranteed gpu=2,memory_mb=16384 --limit gpu=8
usher team set vision --limit ''`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if cmd.Flags().Changed("weight") && given.Weight <= 0 {
				return usageError(cmd, fmt.Errorf("--weight must be above 0, not %v", given.Weight))
			}
			team, err := setTeam(cmd.Context(), a, args[0], given, cmd.Flags().Changed)
			if err != nil {
				return err
			}
			return printTeam(a, team)
		},
	}
	flags := command.Flags()
	flags.StringSliceVar(&given.Members, "member", nil, "owners' `names`, with commas between, in which * stands for any text; may be repeated")
	flags.StringArrayVar(&given.Groups, "group", nil, "one `group` in the owners' tokens; may be repeated")
	flags.StringVar(&given.Parent, "parent", "", "the `team` that it is part of")
	flags.Float64Var(&given.Weight, "weight", 1, "its `share` against its siblings'")
	flags.StringVar(&given.NodePool, "node-pool", "", "the one node `pool` in which its guarantee and limit count")
	flags.Func("guaranteed", "what it can always get, as `name=amount,…`", func(text string) error { return parseQuota(text, &given.Guaranteed) })
	flags.Func("limit", "the most that it may hold, as `name=amount,…`", func(text string) error { return parseQuota(text, &given.Limit) })
	return command
}

func setTeam(ctx context.Context, a *app, name string, given wire.Team, isGiven func(flag string) bool) (status wire.TeamStatus, err error) {
	path := client.Path("teams", name)
	if err := a.client.Get(ctx, path, nil, &status); err != nil && client.StatusOf(err) != http.StatusNotFound {
		return status, err
	}
	team, empty := status.Team, func(text string) bool { return text == "" }
	for flag, replace := range map[string]func(){
		"member":     func() { team.Members = slices.DeleteFunc(given.Members, empty) },
		"group":      func() { team.Groups = slices.DeleteFunc(given.Groups, empty) },
		"parent":     func() { team.Parent = given.Parent },
		"weight":     func() { team.Weight = given.Weight },
		"node-pool":  func() { team.NodePool = given.NodePool },
		"guaranteed": func() { team.Guaranteed = given.Guaranteed },
		"limit":      func() { team.Limit = given.Limit },
	} {
		if isGiven(flag) {
			replace()
		}
	}
	var stored wire.TeamStatus
	if err = a.client.Do(ctx, client.Call{Method: http.MethodPut, Path: path, Body: team}, &stored); err != nil {
		return stored, err
	}
	if status.Name == "" {
		a.note("Team %s is new.", name)
	}
	noteRemoved(a, name, "--member", status.Members, stored.Members)
	noteRemoved(a, name, "--group", status.Groups, stored.Groups)
	return stored, nil
}

func noteRemoved(a *app, team, flag string, before, after []string) {
	removed := slices.DeleteFunc(slices.Clone(before), func(name string) bool { return slices.Contains(after, name) })
	if len(removed) > 0 {
		a.note("Removed from team %s, since %s replaces the list: %s", team, flag, plain(strings.Join(removed, ", ")))
	}
}

// parseQuota adds the amounts of one flag.
func parseQuota(text string, q *wire.Quota) error {
	for pair := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' }) {
		name, amount, _ := strings.Cut(strings.TrimSpace(pair), "=")
		n, err := strconv.Atoi(amount)
		switch {
		case err != nil || n < 0:
			return fmt.Errorf("expected a name and a whole number, such as memory_mb=4096 or gpu=2, not %q", pair)
		case name == "cpu_mhz":
			q.CPU = &n
		case name == "memory_mb":
			q.MemoryMB = &n
		case strings.HasPrefix(strings.ToLower(name), "cpu") || strings.HasPrefix(strings.ToLower(name), "mem") || name == "cores":
			return fmt.Errorf("%s would be taken for a type of device; write cpu_mhz or memory_mb", name)
		case q.Devices == nil:
			q.Devices = map[string]int{name: n}
		default:
			q.Devices[name] = n
		}
	}
	return nil
}

// formatQuota writes what parseQuota reads.
func formatQuota(q wire.Quota) string {
	var pairs []string
	if q.CPU != nil {
		pairs = append(pairs, fmt.Sprint("cpu_mhz=", *q.CPU))
	}
	if q.MemoryMB != nil {
		pairs = append(pairs, fmt.Sprint("memory_mb=", *q.MemoryMB))
	}
	for _, name := range slices.Sorted(maps.Keys(q.Devices)) {
		pairs = append(pairs, fmt.Sprint(name, "=", q.Devices[name]))
	}
	return strings.Join(pairs, ",")
}

func teamRemoveCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:     "remove TEAM",
		Aliases: []string{"delete"},
		Short:   "Remove a team; its requests carry on in whichever team their owners are then in",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := a.client.Delete(cmd.Context(), client.Path("teams", args[0]), nil); err != nil {
				return err
			}
			return a.show(map[string]string{"removed": args[0]}, func() { a.say("Removed team %s", args[0]) })
		},
	}
}
