// Package excerpt shortens text that may be of any length, for a message or a record.
package excerpt

import "strings"

// Of returns a text of up to longest bytes as it is. A longer one is cut between characters, and ends in an ellipsis.
func Of(text string, longest int) string {
	if len(text) <= longest {
		return text
	}
	return strings.ToValidUTF8(text[:longest], "") + "…"
}
