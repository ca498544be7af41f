package main

import (
	"encoding/json"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/usherq/usher/internal/wire"
)

func usageCommand(a *app) *cobra.Command {
	var (
		from, to pastTime
		by       string
		asCSV    bool
	)
	command := &cobra.Command{
		Use:   "usage",
		Short: "Show who used what, over a span of time",
		Long: `Show what was held, and for how long, by team, owner or template. Members see their own team, and operators all.
The table is in hours; --csv and --json are in seconds. A date alone is the start of that day in UTC.`,
		Example: "usher usage --by team --from 2030-11-01 --to 2030-12-01\nusher usage --by owner --from 7d --csv > usage.csv",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			var usage wire.Usage
			if err := a.client.Get(cmd.Context(), "/usage", url.Values{"from": {from.forLedger()}, "to": {to.forLedger()}, "by": {by}}, &usage); err != nil {
				return err
			}
			if asCSV {
				return a.writeCSV([]string{usage.By, "requests", "cpu_mhz_seconds", "memory_mb_seconds", "device_seconds", "wait_seconds"}, usageRows(usage, 1, -1))
			}
			return a.show(usage, func() { printUsage(a, usage) })
		},
	}
	flags := command.Flags()
	flags.StringVar(&by, "by", "team", "`what` each row is: team, owner or template")
	flags.Var(&from, "from", "the start: a date, a time, or how long ago (default: the beginning)")
	flags.Var(&to, "to", "the end, which is left out (default: now)")
	flags.BoolVar(&asCSV, "csv", false, "print CSV")
	return command
}

// forLedger leaves a date as it is, since the ledger's days are those of UTC.
func (p *pastTime) forLedger() string {
	if _, err := time.Parse(time.DateOnly, string(*p)); err == nil || *p == "" {
		return string(*p)
	}
	return p.time().UTC().Format(time.RFC3339)
}

// usageRows gives the times in units of so many seconds, to so many decimal places.
func usageRows(usage wire.Usage, unit float64, places int) (rows [][]any) {
	for _, item := range usage.Items {
		row := []any{item.Team + item.Owner + item.Template, json.Number(strconv.Itoa(item.Requests))}
		for _, seconds := range []float64{item.CPUSeconds, item.MemoryMBSeconds, item.DeviceSeconds, item.WaitSeconds} {
			row = append(row, json.Number(strconv.FormatFloat(seconds/unit, 'f', places, 64)))
		}
		rows = append(rows, row)
	}
	return rows
}

func printUsage(a *app, usage wire.Usage) {
	a.note("From %s to %s", usage.From.Format(time.RFC3339), usage.To.Format(time.RFC3339))
	t := a.table(strings.ToUpper(usage.By), "REQUESTS", "MHZ-HOURS", "MB-HOURS", "DEVICE-HOURS", "HOURS-WAITED")
	for _, row := range usageRows(usage, time.Hour.Seconds(), 3) {
		t.row(row...)
	}
	t.flush()
}
