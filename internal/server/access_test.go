package server

import (
	"strings"
	"testing"

	"github.com/usherq/usher/internal/access/auth"
)

func TestManticoreIsNoWayRoundAuthenticationUnlessAllowed(t *testing.T) {
	for name, c := range map[string]struct {
		access  Access
		refused bool
	}{
		"own tokens":        {Access{Auth: auth.Options{Required: true}}, true},
		"an issuer":         {Access{Auth: auth.Options{OIDC: auth.OIDC{Issuer: "https://id.test"}}}, true},
		"allowed":           {Access{Auth: auth.Options{Required: true}, AllowUnauthenticated: true}, false},
		"a secret":          {Access{Auth: auth.Options{Required: true, Secret: "hush"}}, false},
		"no authentication": {Access{}, false},
	} {
		c.access.Manticore.Template = "lab"
		s := &Server{options: Options{Listen: "127.0.0.1:0", Access: c.access}}
		listener, err := s.listen(t.Context())
		if err == nil {
			_ = listener.Close()
		}
		if (err != nil) != c.refused || c.refused && !strings.Contains(err.Error(), "--allow-unauthenticated") {
			t.Errorf("%s: got %v, want refused: %t", name, err, c.refused)
		}
	}
}
