package plan

import (
	"fmt"
	"strings"

	"github.com/usherq/usher/internal/base/spelling"
)

// choices ends a message about an unknown name with the nearest known one, if
// one is near, and with them all.
func choices(given, plural string, known []string) string {
	if len(known) == 0 {
		return "; it has no " + plural
	}
	all := fmt.Sprintf("the %s are %s", plural, strings.Join(known, ", "))
	if guess := spelling.DidYouMean(given, known); guess != "" {
		return fmt.Sprintf("%s (%s)", guess, all)
	}
	return "; " + all
}
