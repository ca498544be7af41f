package plan

import (
	"fmt"
	"strings"

	"github.com/agext/levenshtein"
)

// choices ends a message about an unknown name with the nearest known one, if
// one is near, and with them all.
func choices(given, plural string, known []string) string {
	if len(known) == 0 {
		return "; it has no " + plural
	}
	all := fmt.Sprintf("the %s are %s", plural, strings.Join(known, ", "))
	nearest, least := "", min(len(given)/3+2, 4)
	for _, name := range known {
		if distance := levenshtein.Distance(strings.ToLower(given), strings.ToLower(name), nil); distance < least {
			nearest, least = name, distance
		}
	}
	if nearest == "" {
		return "; " + all
	}
	return fmt.Sprintf("; did you mean %q? (%s)", nearest, all)
}
