package decide

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestOnlySecretsThatNothingUsesAreForgotten(t *testing.T) {
	var lines []string
	for i := range mostSecrets + 10 {
		lines = append(lines, fmt.Sprintf("line-%04d", i))
	}
	bundle := strings.Join(lines, "\n")
	r := Record{Stages: map[string]*Stage{"a": {Outputs: map[string]any{"pem": bundle}}}}
	r.Secrets.Add("rotated away", bundle)
	r.forgetOldSecrets()

	before := slices.Clone(r.Secrets)
	if r.Secrets.Add(bundle); !slices.Equal(r.Secrets, before) {
		t.Error("the same secret changed the record again, which would be stored without end")
	}
	if got := r.Secrets.Mask("rotated away, line-0000"); got != "rotated away, (sensitive)" {
		t.Errorf("masked as %q", got)
	}
}
