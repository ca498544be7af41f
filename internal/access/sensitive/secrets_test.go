package sensitive

import (
	"encoding/json"
	"testing"
)

func TestSecretsAreHiddenWholeAndOnce(t *testing.T) {
	var secrets Secrets
	secrets.Add("it", "first line\nsecond line")
	secrets.Add(Texts(map[string]any{"pin": json.Number("904211"), "db": json.Number("0")})...)
	for text, want := range map[string]string{
		"it":                   "(sensitive)",
		"saw second line":      "saw (sensitive)",
		"pin 904211 for db 0 ": "pin (sensitive) for db 0 ",
	} {
		if got := secrets.Mask(text); got != want {
			t.Errorf("%q became %q, want %q", text, got, want)
		}
	}
}
