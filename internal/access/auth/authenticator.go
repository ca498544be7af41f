package auth

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/golang-jwt/jwt/v5"

	"github.com/usherq/usher/internal/access/keyring"
)

// DefaultMaxPriority is the ceiling unless another is set. It is the default
// priority, so that a client can lower its own but cannot pass others.
const DefaultMaxPriority = 50

// Options configures an Authenticator. Authentication is on if Required,
// Secret or OIDC.Issuer is set.
type Options struct {
	// Required turns authentication on even with no secret and no issuer, so
	// that only Usher's own tokens and invitations let anyone in.
	Required bool
	// Secret verifies HS256 tokens.
	Secret string
	OIDC   OIDC
	// MaxPriority is the ceiling of a client whose token names none.
	MaxPriority int
	// Hosts lists the names, beside localhost, by which Usher may be called
	// while authentication is off.
	Hosts []string

	Ring        *keyring.Ring
	Invitations *Invitations
	// Accounts is needed with OIDC.
	Accounts *Accounts
}

// On reports whether callers must prove who they are.
func (o Options) On() bool {
	return o.Required || o.Secret != "" || o.OIDC.Issuer != ""
}

// Authenticator finds out who makes an HTTP call. The zero value has
// authentication off.
type Authenticator struct {
	options Options
	issuer  *Issuer // nil without OIDC
}

// New checks the options. It calls nobody, so that Usher starts while its OIDC
// issuer is away.
func New(options Options) (*Authenticator, error) {
	if options.MaxPriority == 0 {
		options.MaxPriority = DefaultMaxPriority
	}
	if options.MaxPriority < 1 || options.MaxPriority > highestPriority {
		return nil, fmt.Errorf("the priority ceiling must be from 1 to %d, not %d", highestPriority, options.MaxPriority)
	}
	if options.On() && (options.Ring == nil || options.Invitations == nil) {
		return nil, errors.New("authentication needs the key ring and the invitations")
	}
	issuer, err := newIssuer(options.OIDC, options.Accounts)
	if err != nil {
		return nil, err
	}
	return &Authenticator{options: options, issuer: issuer}, nil
}

// On reports whether callers must prove who they are.
func (a *Authenticator) On() bool { return a.options.On() }

// Authenticate returns the caller, by the bearer token or else the
// cookies. A browser adds those unasked, and with authentication off needs
// nothing at all, so in those two cases a foreign page's calls are refused.
func (a *Authenticator) Authenticate(r *http.Request) (Principal, error) {
	if !a.On() {
		if err := checkLocal(r, a.options.Hosts); err != nil {
			return Principal{}, err
		}
		return Anonymous(), nil
	}
	if token, ok := Bearer(r); ok {
		return a.Verify(r.Context(), token)
	}
	if !HasToken(r) {
		return Principal{}, refuse(http.StatusUnauthorized,
			"this call needs a token: send Authorization: Bearer TOKEN, or set USHER_TOKEN")
	}
	if err := CheckOrigin(r); err != nil {
		return Principal{}, err
	}
	return a.authenticateBrowser(r)
}

// Bearer returns the token in the Authorization header, if there is one.
func Bearer(r *http.Request) (string, bool) {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	return strings.TrimSpace(token), strings.EqualFold(scheme, "Bearer")
}

// Verify returns the holder of a token of any kind.
func (a *Authenticator) Verify(ctx context.Context, token string) (Principal, error) {
	p, err := a.verify(ctx, token)
	if err != nil {
		return Principal{}, err
	}
	if p.Subject == "" {
		return Principal{}, badToken(`it has no subject ("sub")`)
	}
	if p.MaxPriority <= 0 {
		p.MaxPriority = a.options.MaxPriority
	}
	return p, nil
}

// verify lets the token's unchecked header choose a verifier. Each has its own
// keys and algorithms, so a false header only chooses who refuses it.
func (a *Authenticator) verify(ctx context.Context, token string) (Principal, error) {
	if !a.On() {
		return Principal{}, refuse(http.StatusConflict, "authentication is off, so no token is needed")
	}
	if isGuestToken(token) {
		return a.options.Invitations.verify(ctx, token)
	}
	if a.issuer != nil && isSessionToken(token) {
		return a.issuer.resume(ctx, token)
	}
	var unchecked jwt.RegisteredClaims
	parsed, _, err := jwt.NewParser().ParseUnverified(token, &unchecked)
	if err != nil {
		return Principal{}, badToken("it is not a well-formed JWT")
	}
	var c claims
	switch {
	case parsed.Method == jwt.SigningMethodNone:
		return Principal{}, badToken("it is not signed")
	case parsed.Method == jwt.SigningMethodHS256 && a.options.Secret != "":
		err = VerifyShared(token, a.options.Secret, &c)
	case parsed.Method == jwt.SigningMethodEdDSA && unchecked.Issuer == ownName:
		if err = a.options.Ring.Verify(ctx, token, ownName, &c); errors.Is(err, keyring.ErrInvalid) {
			err = badToken(err)
		}
	case a.issuer != nil && a.issuer.isNamed(unchecked.Issuer):
		return a.issuer.verify(ctx, token)
	default:
		err = badToken("it is not from an issuer that this server trusts")
	}
	if err != nil {
		return Principal{}, err
	}
	return c.principal(), nil
}

// VerifyShared checks an HS256 token and fills in its claims. The secret's
// other holders decide whether their tokens expire.
func VerifyShared(token, secret string, into jwt.Claims) error {
	_, err := jwt.ParseWithClaims(token, into,
		func(*jwt.Token) (any, error) { return []byte(secret), nil },
		jwt.WithValidMethods([]string{jwt.SigningMethodHS256.Alg()}), jwt.WithJSONNumber())
	if err != nil {
		return badToken(err)
	}
	return nil
}
