// Package spelling guesses what a misspelt name was meant to be.
package spelling

import (
	"fmt"
	"strings"

	"github.com/agext/levenshtein"
)

// DidYouMean returns the end of a sentence that offers the nearest of the known
// names, or nothing if none is near.
func DidYouMean(given string, known []string) string {
	best, limit := "", min(len(given)/3+1, 3)
	for _, name := range known {
		if len(given) > len(name)+limit {
			continue
		}
		distance := levenshtein.Distance(strings.ToLower(given), strings.ToLower(name), nil)
		if distance < limit || distance == limit && (best == "" || name < best) {
			best, limit = name, distance
		}
	}
	if best == "" {
		return ""
	}
	return fmt.Sprintf("; did you mean %q?", best)
}
