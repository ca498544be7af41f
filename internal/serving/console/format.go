package console

import (
	"bytes"
	"encoding/json"
	"fmt"
	"html/template"
	"net/url"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/usherq/usher/internal/base/exact"
)

const day = 24 * time.Hour

// functions are what the pages may call.
var functions = template.FuncMap{
	"segment":   url.PathEscape,
	"join":      strings.Join,
	"listOf":    func(text string) string { list, _ := json.Marshal([]string{text}); return string(list) },
	"count":     count,
	"span":      span,
	"exactSpan": exactSpan,
	"since":     func(t time.Time) string { return span(time.Since(t)) },
	"ago":       ago,
	"until":     func(t time.Time) string { return span(time.Until(t)) },
	"seconds":   func(n int) string { return span(time.Duration(n) * time.Second) },
	"stamp":     func(t time.Time) string { return t.UTC().Format(time.RFC3339) },
	"short":     func(id string) string { return id[:min(len(id), 8)] },
	"words":     func(name any) string { return strings.ReplaceAll(fmt.Sprint(name), "_", " ") },
	"capital":   capital,
	"text":      text,
	"fields":    fields,
	"isLink":    isLink,
	"list":      func(items ...string) []string { return items },
	"indent":    indent,
	"isAhead":   func(t time.Time) bool { return time.Until(t) > 0 },
}

// count writes a number with commas between its thousands.
func count(n int) string {
	if n < 1000 {
		return strconv.Itoa(n)
	}
	return fmt.Sprintf("%s,%03d", count(n/1000), n%1000)
}

// span writes a duration no more exactly than a reader cares about. Under an hour it
// rounds down, so that a warning never promises time that is not left.
func span(d time.Duration) string {
	switch d = max(d, 0); {
	case d < time.Minute:
		return fmt.Sprintf("%d s", d/time.Second)
	case d < time.Hour:
		return fmt.Sprintf("%d min", d/time.Minute)
	case d < 2*day:
		d = d.Round(time.Minute)
		return strings.TrimSuffix(fmt.Sprintf("%d h %d min", d/time.Hour, d%time.Hour/time.Minute), " 0 min")
	}
	return count(int(d.Round(day)/day)) + " days"
}

// exactSpan writes one of the API's durations in the words of span. Someone chose it, so it is not rounded.
func exactSpan(written string) string {
	d, err := time.ParseDuration(written)
	if err != nil {
		return written
	}
	var parts []string
	for _, unit := range []struct {
		name        string
		size, least time.Duration
	}{{"days", day, 2 * day}, {"h", time.Hour, time.Hour}, {"min", time.Minute, time.Minute}} {
		if d >= unit.least {
			parts, d = append(parts, count(int(d/unit.size))+" "+unit.name), d%unit.size
		}
	}
	if d > 0 || len(parts) == 0 {
		parts = append(parts, fmt.Sprint(d.Seconds(), " s"))
	}
	return strings.Join(parts, " ")
}

func ago(t time.Time) string {
	if time.Since(t) < 5*time.Second {
		return "just now"
	}
	return span(time.Since(t)) + " ago"
}

// capital begins one of the API's messages as a sentence.
func capital(message string) string {
	letters := []rune(message)
	if len(letters) > 0 {
		letters[0] = unicode.ToUpper(letters[0])
	}
	return string(letters)
}

// text shows a string as it is, and any other value as JSON.
func text(value any) string {
	if raw, ok := value.(json.RawMessage); ok {
		var s string
		if len(raw) == 0 || json.Unmarshal(raw, &s) == nil {
			return s
		}
		return string(raw)
	}
	if s, ok := value.(string); ok {
		return s
	}
	encoded, _ := exact.Marshal(value) // it was decoded from JSON, and the page escapes it
	return string(encoded)
}

// indent is text with a line for each field of an object.
func indent(value any) string {
	var lines bytes.Buffer
	if json.Indent(&lines, []byte(text(value)), "", "  ") != nil {
		return text(value)
	}
	return lines.String()
}

// fields splits a JSON object, and gives nothing for any other value.
func fields(object json.RawMessage) (values map[string]json.RawMessage) {
	_ = json.Unmarshal(object, &values)
	return values
}

// isLink admits only web addresses: an output is its template's to choose.
func isLink(value any) bool {
	address, err := url.Parse(text(value))
	return err == nil && address.Host != "" && (address.Scheme == "http" || address.Scheme == "https")
}
