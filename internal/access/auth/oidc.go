package auth

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
)

// OIDC names an issuer whose tokens are accepted, and at which people sign in.
type OIDC struct {
	Issuer string
	// Audience is the client ID that a token must have been issued for.
	Audience string
	// ClientSecret is empty for a public client.
	ClientSecret string
	// Scopes and Prompt are what a sign-in asks the issuer for.
	Scopes []string
	Prompt string
	// SessionLife is the longest that a sign-in lasts, however often it is refreshed.
	SessionLife time.Duration

	// ClaimsFrom lists where a sign-in's claims may be. Empty is all of ClaimSources.
	ClaimsFrom []string
	// RolesClaim and GroupsClaim say where the issuer puts those lists, by
	// default "roles" and "groups". Dots lead into nested objects.
	RolesClaim, GroupsClaim string
	// OwnerClaim names the owner, by default "sub". NamePrefix goes before a name
	// that people may have chosen themselves.
	OwnerClaim, NamePrefix string
	// Members of these groups have the role, for issuers that give no roles.
	OperatorGroups, AuthorGroups []string
	// Whoever gets in must be in one of AllowedGroups and one of AllowedDomains, of those that are set.
	AllowedGroups, AllowedDomains []string
}

// AdmitsEveryGoogleAccount reports a setting that is seldom meant.
func (o OIDC) AdmitsEveryGoogleAccount() bool {
	return o.Issuer == google && len(o.AllowedGroups)+len(o.AllowedDomains) == 0
}

// The places that a sign-in's claims come from.
const (
	fromIDToken     = "id_token"
	fromAccessToken = "access_token"
	fromUserInfo    = "userinfo"
)

// ClaimSources lists what OIDC.ClaimsFrom may hold.
var ClaimSources = []string{fromIDToken, fromAccessToken, fromUserInfo}

const (
	// DefaultSessionLife is OIDC.SessionLife unless another is set.
	DefaultSessionLife = 24 * time.Hour

	google        = "https://accounts.google.com"
	issuerTimeout = 5 * time.Second
	// grantTimeout is for the token endpoint and UserInfo. To give up on a refresh may lose the session.
	grantTimeout = 10 * time.Second
	// retryIssuerAfter keeps callers from queueing up behind an issuer that is away.
	retryIssuerAfter = time.Second
)

// ErrIssuerAway says that a token could be neither accepted nor refused.
var ErrIssuerAway = errors.New("the OIDC issuer cannot be reached")

func issuerAway(cause error) error { return fmt.Errorf("%w: %w", ErrIssuerAway, cause) }

// Issuer is Usher's side of an OIDC issuer.
type Issuer struct {
	config   OIDC
	accounts *Accounts
	http     *http.Client

	mu       sync.Mutex
	found    *discovery
	failure  error
	failedAt time.Time
}

type discovery struct {
	*oidc.Provider
	// verifier leaves the audience to its caller.
	verifier *oidc.IDTokenVerifier
}

func newIssuer(config OIDC, accounts *Accounts) (*Issuer, error) {
	if config.Issuer == "" {
		if config.Audience != "" || len(config.AllowedGroups)+len(config.AllowedDomains) > 0 {
			return nil, errors.New("--oidc-audience, --oidc-allowed-groups and --oidc-allowed-domains need --oidc-issuer")
		}
		return nil, nil
	}
	u, err := url.Parse(config.Issuer)
	if err != nil || u.Host == "" || u.Scheme != "https" && (u.Scheme != "http" || !isLoopback(u.Hostname())) {
		return nil, fmt.Errorf("the OIDC issuer must be an https URL (http only on loopback), not %q", config.Issuer)
	}
	if config.Audience == "" {
		return nil, errors.New("--oidc-issuer needs --oidc-audience, or tokens meant for any other application would be accepted")
	}
	if config.SessionLife < 0 {
		return nil, fmt.Errorf("--oidc-session-life must be above zero, not %s", config.SessionLife)
	}
	for _, source := range config.ClaimsFrom {
		if !slices.Contains(ClaimSources, source) {
			return nil, fmt.Errorf("--oidc-claims-from takes %s, not %q", strings.Join(ClaimSources, ", "), source)
		}
	}
	for _, domain := range config.AllowedDomains {
		if domain == "" || strings.ContainsAny(domain, "@*/ ") {
			return nil, fmt.Errorf("--oidc-allowed-domains takes whole names such as example.com, not %q", domain)
		}
	}
	if accounts == nil {
		return nil, errors.New("an OIDC issuer needs the store of accounts")
	}
	config.RolesClaim, config.GroupsClaim = cmp.Or(config.RolesClaim, "roles"), cmp.Or(config.GroupsClaim, "groups")
	config.OwnerClaim, config.SessionLife = cmp.Or(config.OwnerClaim, subClaim), cmp.Or(config.SessionLife, DefaultSessionLife)
	return &Issuer{config: config, accounts: accounts, http: &http.Client{Timeout: grantTimeout}}, nil
}

// isNamed takes a token's "iss". Google writes its own in two ways.
func (i *Issuer) isNamed(name string) bool {
	return name == i.config.Issuer || i.config.Issuer == google && "https://"+name == google
}

func (i *Issuer) discover(ctx context.Context) (*discovery, error) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.found != nil || time.Since(i.failedAt) < retryIssuerAfter {
		return i.found, i.failure
	}
	ctx = oidc.ClientContext(context.WithoutCancel(ctx), &http.Client{Timeout: issuerTimeout})
	provider, err := oidc.NewProvider(ctx, i.config.Issuer)
	if err != nil {
		i.failure, i.failedAt = issuerAway(err), time.Now()
		return nil, i.failure
	}
	i.found, i.failure = &discovery{provider, provider.VerifierContext(ctx, &oidc.Config{SkipClientIDCheck: true})}, nil
	return i.found, nil
}

// read returns the claims of a JWT that is current, and from the issuer, whoever it is for.
func (i *Issuer) read(ctx context.Context, token string) (claims claimSet, end time.Time, err error) {
	found, err := i.discover(ctx)
	if err != nil {
		return nil, end, err
	}
	verified, err := found.verifier.Verify(ctx, token)
	// The library flattens its errors, so only the text tells an outage.
	if err != nil && strings.Contains(err.Error(), "fetching keys") {
		return nil, end, issuerAway(err)
	}
	if err == nil {
		err = verified.Claims(&claims)
	}
	if err != nil {
		return nil, end, badToken(err)
	}
	return claims, verified.Expiry, nil
}

// verify returns the holder of one of the issuer's JWTs, by its own claims alone.
func (i *Issuer) verify(ctx context.Context, token string) (Principal, error) {
	claims, _, err := i.read(ctx, token)
	if err != nil {
		return Principal{}, err
	}
	if !claims.isFor(i.config.Audience) {
		return Principal{}, badToken(fmt.Sprintf("expected audience %q, got %q", i.config.Audience, claims.list("aud")))
	}
	return i.identify(ctx, profile{claims}, true)
}

// identify admits an account and names its owner. With mayBind, one that has no name yet gets it.
func (i *Issuer) identify(ctx context.Context, account profile, mayBind bool) (Principal, error) {
	p, err := i.config.admit(account)
	if err != nil || i.config.OwnerClaim == subClaim {
		return p, err
	}
	// A token may lack the claim, if an earlier one had it.
	wanted, unnamed := "", error(refuse(http.StatusUnauthorized, "an operator has freed this account's name; sign in again"))
	if mayBind {
		wanted, unnamed = i.config.ownerName(account)
	}
	p.Subject, err = i.accounts.nameOf(ctx, digest(i.config.Issuer+"\n"+p.Subject), i.config.OwnerClaim, wanted)
	switch {
	case err != nil:
		return Principal{}, err
	case p.Subject != "":
		return p, nil
	case unnamed != nil:
		return Principal{}, unnamed
	}
	return Principal{}, refuse(http.StatusForbidden,
		"the name %q belongs to another account; if that was yours, an operator can free it with usher token unbind", wanted)
}
