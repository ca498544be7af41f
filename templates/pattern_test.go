package templates

import (
	"regexp"
	"testing"
)

func TestOnlyADollarThatIsAnAnchorKeepsAPatternAsWritten(t *testing.T) {
	for _, test := range []struct {
		pattern, text string
		matches       bool
	}{
		{`[0-9]+\$`, `5$`, true},
		{`[0-9]+\$`, `about 5$`, false},
		{`[0-9]+\$`, `5$ or more`, false},
		{`a\\\$`, `ba\$`, false},
		{`a\\$`, `ba\`, true},
		{`\.txt$`, `notes.txt`, true},
		{`\Qa\$`, `a\$`, true},
	} {
		if got := regexp.MustCompile(anchored(test.pattern)).MatchString(test.text); got != test.matches {
			t.Errorf("%s on %q gives %t", test.pattern, test.text, got)
		}
	}
}
