package auth

import (
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/sha256"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/oauth2"
)

//go:embed name.lua
var nameSource string

var nameScript = redis.NewScript(nameSource)

// Accounts keeps the names of an issuer's accounts, and their sessions.
type Accounts struct {
	client redis.UniversalClient
	keys   keys
}

// NewAccounts returns the accounts of an installation.
func NewAccounts(client redis.UniversalClient, prefix string) *Accounts {
	return &Accounts{client: client, keys: keys(prefix)}
}

// nameOf is name.lua.
func (a *Accounts) nameOf(ctx context.Context, account, claim, wanted string) (string, error) {
	name, err := nameScript.Run(ctx, a.client, []string{a.keys.names(), a.keys.accounts()}, account, claim, wanted).Text()
	if err != nil {
		return "", fmt.Errorf("read the account's name: %w", err)
	}
	return name, nil
}

// Unbind frees a name for the next account that signs in with it.
func (a *Authenticator) Unbind(ctx context.Context, name string) error {
	if accounts := a.options.Accounts; accounts != nil {
		removed, err := accounts.client.HDel(ctx, accounts.keys.names(), name).Result()
		if err != nil {
			return fmt.Errorf("free the name: %w", err)
		}
		if removed > 0 {
			return nil
		}
	}
	return refuse(http.StatusNotFound, "no account of an OIDC issuer has the name %q; give it as the owner of its requests is shown", name)
}

// session is a sign-in at the issuer.
type session struct {
	Issuer string `json:"issuer"`
	Client string `json:"client"`
	// Style is how the issuer took the client's secret.
	Style        oauth2.AuthStyle `json:"style"`
	RefreshToken string           `json:"refresh_token,omitempty"`
	// IDClaims are those of the last ID token.
	IDClaims claimSet `json:"id_claims"`
	Profile  profile  `json:"profile"`
	// StaleAt is when the issuer must be asked again.
	StaleAt time.Time `json:"stale_at"`
}

var errSessionOver = refuse(http.StatusUnauthorized, "this sign-in has ended; sign in again")

// sealOf encrypts a session with its token, so that a backup holds no refresh token that can be used.
func sealOf(token string) cipher.AEAD {
	key := sha256.Sum256([]byte("seal " + token))
	block, _ := aes.NewCipher(key[:]) // neither fails with a key of this size
	seal, _ := cipher.NewGCMWithRandomNonce(block)
	return seal
}

func (a *Accounts) store(ctx context.Context, token string, s session, how redis.SetArgs) error {
	plain, _ := json.Marshal(s) // it was JSON before
	err := a.client.SetArgs(ctx, a.keys.session(token), sealOf(token).Seal(nil, nil, plain, nil), how).Err()
	if errors.Is(err, redis.Nil) {
		return errSessionOver
	}
	if err != nil {
		return fmt.Errorf("store the session: %w", err)
	}
	return nil
}

func (a *Accounts) load(ctx context.Context, token string) (s session, err error) {
	sealed, err := a.client.Get(ctx, a.keys.session(token)).Bytes()
	if err != nil && !errors.Is(err, redis.Nil) {
		return s, fmt.Errorf("read the session: %w", err)
	}
	if plain, err := sealOf(token).Open(nil, nil, sealed, nil); err != nil || json.Unmarshal(plain, &s) != nil {
		return s, errSessionOver
	}
	return s, nil
}

func (a *Accounts) end(ctx context.Context, token string) error {
	if err := a.client.Del(ctx, a.keys.session(token)).Err(); err != nil {
		return fmt.Errorf("end the session: %w", err)
	}
	return nil
}

// SignOut ends a session that began at the issuer. Other tokens cannot be ended.
func (a *Authenticator) SignOut(ctx context.Context, token string) error {
	if a.issuer == nil || !isSessionToken(token) {
		return nil
	}
	return a.options.Accounts.end(ctx, token)
}
