// Package sensitive keeps secrets out of the texts that people are shown.
package sensitive

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/templates"
)

// Secrets lists sensitive texts, oldest first.
type Secrets []string

// Add takes each line of a text as a secret too, because logs are read by line.
func (s *Secrets) Add(texts ...string) {
	for _, text := range texts {
		for _, secret := range append(strings.Split(text, "\n"), text) {
			if secret = strings.TrimSpace(secret); secret != "" && !slices.Contains(*s, secret) {
				*s = append(*s, secret)
			}
		}
	}
}

// Masker replaces the longest secrets first, since one may hold another.
func (s Secrets) Masker() *strings.Replacer {
	var pairs []string
	for _, secret := range slices.SortedFunc(slices.Values(s), func(a, b string) int { return cmp.Compare(len(b), len(a)) }) {
		pairs = append(pairs, secret, templates.Mask)
	}
	return strings.NewReplacer(pairs...)
}

// Mask hides the secrets in a text.
func (s Secrets) Mask(text string) string {
	if text == "" || len(s) == 0 {
		return text
	}
	return s.Masker().Replace(text)
}

// maskLines returns a copy of the lines with the secrets hidden.
func (s Secrets) maskLines(lines []string) []string {
	masker := s.Masker()
	lines = slices.Clone(lines)
	for i, line := range lines {
		lines[i] = masker.Replace(line)
	}
	return lines
}

// MaskFailure hides the secrets in a failure's detail and logs.
func (s Secrets) MaskFailure(f failure.Failure) failure.Failure {
	f.Detail, f.Logs = s.Mask(f.Detail), s.maskLines(f.Logs)
	return f
}

// Within reports whether any text in a JSON value holds a secret.
func (s Secrets) Within(value any) bool {
	return slices.ContainsFunc(Texts(value), func(text string) bool {
		return slices.ContainsFunc(s, func(secret string) bool { return strings.Contains(text, secret) })
	})
}

// shortestNumber keeps a port or an index beside a password from hiding every such digit.
const shortestNumber = 6

// Texts lists the strings and the long numbers in a JSON value, in no order.
func Texts(value any) (all []string) {
	switch value := value.(type) {
	case string:
		return []string{value}
	case json.Number:
		if len(value) >= shortestNumber {
			return []string{value.String()}
		}
	case []any:
		for _, item := range value {
			all = append(all, Texts(item)...)
		}
	case map[string]any:
		for _, item := range value {
			all = append(all, Texts(item)...)
		}
	}
	return all
}
