package engine

import (
	"cmp"
	"slices"
	"strings"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/templates"
)

// mostSecrets bounds what an environment that rotates for ever remembers.
const mostSecrets = 512

// secrets lists the sensitive texts that an environment has seen, oldest first.
// Earlier ones stay, since logs may still hold them.
type secrets []string

// add takes each line of a text as a secret too, because logs are read by line.
func (s *secrets) add(texts ...string) {
	for _, text := range texts {
		for _, secret := range append(strings.Split(text, "\n"), text) {
			if secret = strings.TrimSpace(secret); secret != "" && !slices.Contains(*s, secret) {
				*s = append(*s, secret)
			}
		}
	}
}

// forgetOldSecrets drops the oldest of those that nothing uses any more.
func (r *record) forgetOldSecrets() {
	extra := len(r.Secrets) - mostSecrets
	if extra <= 0 {
		return
	}
	var stored any
	_ = convert([]any{r.Stages, r.Ledger, r.Revealed}, &stored) // it is stored as JSON
	inUse := strings.Join(texts(stored), "\n")
	r.Secrets = slices.DeleteFunc(r.Secrets, func(secret string) bool {
		// Configs are JSON within JSON, where some characters are escaped.
		if extra == 0 || strings.Contains(inUse, secret) || strings.ContainsAny(secret, "\"\\<>&\n\t") {
			return false
		}
		extra--
		return true
	})
}

// masker replaces the longest secrets first, since one may hold another.
func (s secrets) masker() *strings.Replacer {
	var pairs []string
	for _, secret := range slices.SortedFunc(slices.Values(s), func(a, b string) int { return cmp.Compare(len(b), len(a)) }) {
		pairs = append(pairs, secret, templates.Mask)
	}
	return strings.NewReplacer(pairs...)
}

func (s secrets) mask(text string) string {
	if text == "" || len(s) == 0 {
		return text
	}
	return s.masker().Replace(text)
}

func (s secrets) maskLines(lines []string) []string {
	masker := s.masker()
	lines = slices.Clone(lines)
	for i, line := range lines {
		lines[i] = masker.Replace(line)
	}
	return lines
}

func (s secrets) maskFailure(f failure.Failure) failure.Failure {
	f.Detail, f.Logs = s.mask(f.Detail), s.maskLines(f.Logs)
	return f
}

// within reports whether any text in a JSON value holds a secret.
func (s secrets) within(value any) bool {
	return slices.ContainsFunc(texts(value), func(text string) bool {
		return slices.ContainsFunc(s, func(secret string) bool { return strings.Contains(text, secret) })
	})
}

// texts lists the strings in a JSON value, in no order.
func texts(value any) (all []string) {
	switch value := value.(type) {
	case string:
		return []string{value}
	case []any:
		for _, item := range value {
			all = append(all, texts(item)...)
		}
	case map[string]any:
		for _, item := range value {
			all = append(all, texts(item)...)
		}
	}
	return all
}

// split returns values with the sensitive ones masked, and those on their own.
func split(values map[string]any, sensitive []string) (masked, revealed map[string]any) {
	masked, revealed = map[string]any{}, map[string]any{}
	for name, value := range values {
		if masked[name] = value; slices.Contains(sensitive, name) {
			masked[name], revealed[name] = templates.Mask, value
		}
	}
	return masked, revealed
}
