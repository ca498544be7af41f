package keyring

import (
	"context"
	"errors"
	"fmt"

	"github.com/golang-jwt/jwt/v5"
)

// ErrInvalid marks a token that is refused. Any other error from Verify means
// that the ring could not be read.
var ErrInvalid = errors.New("invalid token")

// Sign returns a JWT (EdDSA, with the key's ID as "kid"). The claims must have
// an expiry, and an audience that says what the token is for.
func (r *Ring) Sign(ctx context.Context, claims jwt.Claims) (string, error) {
	key, err := r.Current(ctx)
	if err != nil {
		return "", err
	}
	token := jwt.NewWithClaims(jwt.SigningMethodEdDSA, claims)
	token.Header["kid"] = key.ID
	signed, err := token.SignedString(key.private)
	if err != nil {
		return "", fmt.Errorf("sign a token: %w", err)
	}
	return signed, nil
}

// Verify checks a token from Sign and fills in its claims. The audience keeps
// a token that was made for one purpose from being used for another.
func (r *Ring) Verify(ctx context.Context, token, audience string, claims jwt.Claims) error {
	var outage error
	_, err := jwt.ParseWithClaims(token, claims, func(t *jwt.Token) (any, error) {
		id, _ := t.Header["kid"].(string)
		key, err := r.lookup(ctx, id)
		if err != nil && !errors.Is(err, errUnknownKey) {
			outage = err
		}
		return key.public, err
	},
		jwt.WithValidMethods([]string{jwt.SigningMethodEdDSA.Alg()}),
		jwt.WithAudience(audience), jwt.WithExpirationRequired())
	switch {
	case outage != nil:
		return outage
	case err != nil:
		return fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	return nil
}
