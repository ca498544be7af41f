package main

import (
	"context"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"iter"
	"net/url"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/usherq/usher/internal/client/sheet"
	"github.com/usherq/usher/internal/wire"
)

type pageSeq = iter.Seq2[wire.RequestPage, error]

func resultsCommand(a *app) *cobra.Command {
	var owner, state string
	var asCSV bool
	command := &cobra.Command{
		Use:   "results REQUEST",
		Short: "Print each member of an array, with its inputs, state, time and result",
		Long: `Print one row for each member of an array, or one for any other request: its inputs, its state, the time
since it was admitted, and what its batch wrote to $USHER_RESULT. Each key of a result is a column, STAGE.KEY.

The table cuts long values short; --csv and --json do not. In CSV, text that a spreadsheet would take for a
formula has an apostrophe in front.`,
		Example: "usher results sweep\nusher results sweep --csv > sweep-results.csv\nusher results sweep --state failed --json",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			pages, err := resultPages(cmd.Context(), a, args[0], owner, state)
			switch {
			case err != nil:
				return err
			case asCSV:
				return printResultRows(pages, a.writeCSV)
			case a.json:
				return printResultsAsJSON(a, pages)
			}
			return printResultRows(pages, a.writeTable)
		},
	}
	addOwnerFlag(command, &owner)
	command.Flags().StringVar(&state, "state", "", "only the members in this `state`")
	command.Flags().BoolVar(&asCSV, "csv", false, "print CSV")
	return command
}

func resultPages(ctx context.Context, a *app, ref, owner, state string) (pageSeq, error) {
	r, err := readRequest(ctx, a, ref, owner)
	if err != nil {
		return nil, err
	}
	if r.Members != nil {
		return requestPages(ctx, a, url.Values{"parent": {r.ID}, "state": {state}}), nil
	}
	if state != "" {
		return nil, fmt.Errorf("--state picks members, and request %s is not an array", r.ID)
	}
	return func(yield func(wire.RequestPage, error) bool) { yield(wire.RequestPage{Items: []wire.Request{r}}, nil) }, nil
}

// runTime is from a request's last admission to its end, or to now.
func runTime(r *wire.Request) (_ time.Duration, ran bool) {
	switch {
	case r.AdmittedAt.IsZero() || r.Position > 0:
		return 0, false
	case r.EndedAt.IsZero():
		return time.Since(r.AdmittedAt).Truncate(time.Millisecond), true
	}
	return r.EndedAt.Sub(r.AdmittedAt), true
}

func briefRunTime(r *wire.Request) string {
	if took, ran := runTime(r); ran {
		return brief(took)
	}
	return ""
}

// resultItem is a row as JSON.
type resultItem struct {
	Index   *int            `json:"index,omitempty"`
	ID      string          `json:"id"`
	Inputs  json.RawMessage `json:"inputs,omitempty"`
	State   string          `json:"state"`
	Seconds *float64        `json:"seconds,omitempty"`
	Results map[string]any  `json:"results,omitempty"`
	Reason  string          `json:"reason,omitempty"`
}

// printResultsAsJSON leaves the document open after an error, so that it is not taken for whole.
func printResultsAsJSON(a *app, pages pageSeq) error {
	var text strings.Builder
	text.WriteString(`{"items": [`)
	separator := "\n"
	for page, err := range pages {
		if err != nil {
			return err
		}
		for _, r := range page.Items {
			item := resultItem{Index: r.Index, ID: r.ID, Inputs: r.Inputs, State: r.State, Results: r.Results, Reason: troubleOf(&r)}
			if took, ran := runTime(&r); ran {
				item.Seconds = new(seconds(took))
			}
			text.WriteString(separator + "  " + asText(item))
			separator = ",\n"
		}
		if page.Next == "" {
			text.WriteString("\n]}\n")
		}
		if _, err := fmt.Fprint(a.stdout, text.String()); err != nil {
			return err
		}
		text.Reset()
	}
	return nil
}

func seconds(d time.Duration) float64 { return float64(d.Milliseconds()) / 1000 }

// printResultRows writes a page at a time, under the columns that the first calls for.
func printResultRows(pages pageSeq, write func(header []string, rows [][]any) error) error {
	var columns *resultColumns
	for page, err := range pages {
		if err != nil {
			return err
		}
		var header []string
		if columns == nil && len(page.Items) == 0 && page.Next != "" {
			continue
		} else if columns == nil {
			columns = newResultColumns(page)
			header = columns.header()
		}
		rows := make([][]any, len(page.Items))
		for i := range page.Items {
			rows[i] = columns.row(&page.Items[i])
		}
		if err := write(header, rows); err != nil {
			return err
		}
	}
	return nil
}

func (a *app) writeTable(header []string, rows [][]any) error {
	out := a.table()
	defer out.flush()
	if header != nil {
		cells := make([]any, len(header))
		for i, name := range header {
			if cells[i] = strings.ToUpper(name); name == "seconds" {
				cells[i] = "TIME"
			}
		}
		out.row(cells...)
	}
	for _, row := range rows {
		for i, value := range row {
			switch value := value.(type) {
			case nil:
				row[i] = ""
			case time.Duration:
				row[i] = brief(value)
			default:
				row[i] = clip(asText(value))
			}
		}
		out.row(row...)
	}
	return nil
}

func (a *app) writeCSV(header []string, rows [][]any) error {
	text := sheet.Text
	if terminalWidth(a.stdout) > 0 {
		text = func(cell string) string { return plainLines(sheet.Text(cell)) }
	}
	var records [][]string
	if header != nil {
		for i, name := range header {
			header[i] = text(name)
		}
		records = append(records, header)
	}
	for _, row := range rows {
		record := make([]string, len(row))
		for i, value := range row {
			switch value := value.(type) {
			case nil:
			case time.Duration:
				record[i] = asText(seconds(value))
			case json.Number:
				record[i] = value.String()
			default:
				record[i] = text(asText(value))
			}
		}
		records = append(records, record)
	}
	return csv.NewWriter(a.stdout).WriteAll(records)
}
