package main

import (
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"
)

// show prints value as JSON under --json, and otherwise calls text.
func (a *app) show(value any, text func()) error {
	if !a.json {
		text()
		return nil
	}
	encoder := json.NewEncoder(a.stdout)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(value); err != nil {
		return fmt.Errorf("print JSON: %w", err)
	}
	return nil
}

// say prints a line of a command's result, made safe for a terminal.
func (a *app) say(format string, args ...any) {
	fmt.Fprintln(a.stdout, plainLines(fmt.Sprintf(format, args...)))
}

// note is say for what a script would not want to capture: progress and hints.
func (a *app) note(format string, args ...any) {
	fmt.Fprintln(a.stderr, plainLines(fmt.Sprintf(format, args...)))
}

// table lines up rows in columns.
type table struct{ writer *tabwriter.Writer }

// table starts a table on standard output; it may have no headings.
func (a *app) table(headings ...any) *table { return newTable(a.stdout, headings...) }

func newTable(w io.Writer, headings ...any) *table {
	t := &table{tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)}
	if len(headings) > 0 {
		t.row(headings...)
	}
	return t
}

// row adds a row. An empty cell shows as a dash, so that awk finds the columns.
func (t *table) row(cells ...any) {
	texts := make([]string, len(cells))
	for i, cell := range cells {
		if texts[i] = plain(fmt.Sprint(cell)); texts[i] == "" {
			texts[i] = "-"
		}
	}
	fmt.Fprintln(t.writer, strings.Join(texts, "\t"))
}

func (t *table) flush() { _ = t.writer.Flush() }

// plain spells out the characters with which someone else's text could move the
// cursor, recolour the terminal, reorder a line or start a new one.
func plain(text string) string { return escapeControls(text, "") }

// plainLines is plain for text that may have several lines.
func plainLines(text string) string { return escapeControls(text, "\n\t") }

func escapeControls(text, except string) string {
	var safe strings.Builder
	for _, r := range text {
		if (unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r)) && !strings.ContainsRune(except, r) {
			safe.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			safe.WriteRune(r)
		}
	}
	return safe.String()
}

// brief gives a length of time to the precision that a person wants.
func brief(d time.Duration) string {
	d = max(d, 0)
	switch {
	case d < 10*time.Second:
		return fmt.Sprintf("%.1fs", d.Seconds())
	case d < time.Minute:
		return fmt.Sprintf("%ds", d/time.Second)
	case d < time.Hour:
		return fmt.Sprintf("%dm%02ds", d/time.Minute, d%time.Minute/time.Second)
	case d < 48*time.Hour:
		return fmt.Sprintf("%dh%02dm", d/time.Hour, d%time.Hour/time.Minute)
	}
	return fmt.Sprintf("%dd", d/(24*time.Hour))
}

// ago says how long ago a moment was.
func ago(moment time.Time) string {
	if moment.IsZero() {
		return ""
	}
	return brief(time.Since(moment)) + " ago"
}
