package decide

import (
	"slices"
	"strings"

	"github.com/usherq/usher/internal/access/sensitive"
	"github.com/usherq/usher/templates"
)

// mostSecrets bounds what an environment that rotates for ever remembers.
const mostSecrets = 512

// forgetOldSecrets drops the oldest of those that nothing uses any more.
func (r *Record) forgetOldSecrets() {
	extra := len(r.Secrets) - mostSecrets
	if extra <= 0 {
		return
	}
	var stored any
	_ = convert([]any{r.Stages, r.Ledger, r.Revealed}, &stored) // it is stored as JSON
	inUse := strings.Join(sensitive.Texts(stored), "\n")
	r.Secrets = slices.DeleteFunc(r.Secrets, func(secret string) bool {
		// Configs are JSON within JSON, where some characters are escaped.
		if extra == 0 || strings.Contains(inUse, secret) || strings.ContainsAny(secret, "\"\\<>&\n\t") {
			return false
		}
		extra--
		return true
	})
}

// split returns values with the sensitive ones masked, and those on their own.
func split(values map[string]any, hidden []string) (masked, revealed map[string]any) {
	masked, revealed = map[string]any{}, map[string]any{}
	for name, value := range values {
		if masked[name] = value; slices.Contains(hidden, name) {
			masked[name], revealed[name] = templates.Mask, value
		}
	}
	return masked, revealed
}
