package auth

import (
	"context"
	"errors"
	"fmt"
	"path"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/usherq/usher/internal/access/keyring"
)

// ownName is the issuer and the audience of the tokens that the ring signs.
const ownName = "usher"

// claims is what Usher reads in a token, whoever issued it.
type claims struct {
	jwt.RegisteredClaims
	Roles       jwt.ClaimStrings `json:"roles,omitempty"`
	Groups      jwt.ClaimStrings `json:"groups,omitempty"`
	OwnerPrefix string           `json:"owner_prefix,omitempty"`
	Templates   jwt.ClaimStrings `json:"templates,omitempty"`
	MaxPriority int              `json:"max_priority,omitempty"`
}

func (c claims) principal() Principal {
	return Principal{
		Subject: c.Subject, Roles: c.Roles, Groups: c.Groups, OwnerPrefix: c.OwnerPrefix,
		Templates: c.Templates, MaxPriority: min(c.MaxPriority, highestPriority),
	}
}

// Grant describes a token to issue.
type Grant struct {
	Principal
	Lifetime time.Duration
}

// Check says what is wrong with the grant, if anything.
func (g Grant) Check() error {
	switch {
	case g.Subject == "":
		return errors.New("a token needs a subject: the name of its holder")
	case g.Lifetime <= 0:
		return errors.New("a token needs a lifetime above zero, such as 24h")
	case g.MaxPriority < 0 || g.MaxPriority > highestPriority:
		return fmt.Errorf("the highest priority must be from 1 to %d, not %d", highestPriority, g.MaxPriority)
	case len(g.Templates) > 0 && (!g.Is(Author) || g.Is(Operator)):
		return errors.New("template patterns limit an author; give the role author, and not operator")
	}
	for _, role := range g.Roles {
		if role != Operator && role != Author {
			return fmt.Errorf("there is no role %q; the roles are %s and %s", role, Operator, Author)
		}
	}
	for _, pattern := range g.Templates {
		if _, err := path.Match(pattern, ""); err != nil {
			return fmt.Errorf("template pattern %q: %w", pattern, err)
		}
	}
	return nil
}

// Expires is when a token that is signed now ends.
func (g Grant) Expires() time.Time { return time.Now().Add(g.Lifetime).UTC().Truncate(time.Second) }

func (g Grant) claims() claims {
	return claims{
		RegisteredClaims: jwt.RegisteredClaims{
			Subject: g.Subject, Issuer: ownName, Audience: jwt.ClaimStrings{ownName},
			ExpiresAt: jwt.NewNumericDate(g.Expires()),
		},
		Roles: g.Roles, Groups: g.Groups, OwnerPrefix: g.OwnerPrefix,
		Templates: g.Templates, MaxPriority: g.MaxPriority,
	}
}

// SignWithRing returns a token signed with Usher's current key.
func (g Grant) SignWithRing(ctx context.Context, ring *keyring.Ring) (string, error) {
	if err := g.Check(); err != nil {
		return "", err
	}
	return ring.Sign(ctx, g.claims())
}

// SignWithSecret returns a token signed with the shared secret (HS256).
func (g Grant) SignWithSecret(secret string) (string, error) {
	if err := g.Check(); err != nil {
		return "", err
	}
	token, err := jwt.NewWithClaims(jwt.SigningMethodHS256, g.claims()).SignedString([]byte(secret))
	if err != nil {
		return "", fmt.Errorf("sign a token: %w", err)
	}
	return token, nil
}
