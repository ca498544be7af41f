package templates

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"
)

// Diff returns the unified diff between two sources, whose labels start the
// file names. Files that differ only in encoding or line ends count as the same.
func Diff(fromLabel string, from Source, toLabel string, to Source) string {
	var diff strings.Builder
	for _, name := range distinct(slices.Concat(from.names(), to.names())) {
		before, beforeName, beforeErr := diffSide(fromLabel, from, name)
		after, afterName, afterErr := diffSide(toLabel, to, name)
		switch {
		case beforeErr == nil && afterErr == nil:
			diff.WriteString(udiff.Unified(beforeName, afterName, before, after))
		case !bytes.Equal(from.Files[name], to.Files[name]):
			fmt.Fprintf(&diff, "Binary files %s and %s differ\n", beforeName, afterName)
		}
	}
	return diff.String()
}

func diffSide(label string, source Source, name string) (text, heading string, err error) {
	if _, exists := source.Files[name]; !exists {
		return "", "/dev/null", nil
	}
	text, err = sourceReader{Source: source, stored: true}.readCode(name)
	return text, label + "/" + name, err
}
