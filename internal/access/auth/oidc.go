package auth

import (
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

// OIDC names an issuer whose tokens are accepted.
type OIDC struct {
	Issuer string
	// Audience is the client ID that a token must have been issued for.
	Audience string
	// RolesClaim and GroupsClaim say where the issuer puts those lists, by
	// default "roles" and "groups". Dots lead into nested objects.
	RolesClaim, GroupsClaim string
	// Members of these groups have the role, for issuers that give no roles.
	OperatorGroups, AuthorGroups []string
}

const (
	issuerTimeout = 5 * time.Second
	// rediscoverAfter keeps callers from queueing up behind an issuer that is away.
	rediscoverAfter = time.Second
)

// ErrIssuerAway says that a token could be neither accepted nor refused.
var ErrIssuerAway = errors.New("the OIDC issuer cannot be reached")

type issuer struct {
	config OIDC

	mu       sync.Mutex
	verifier *oidc.IDTokenVerifier
	failure  error
	failedAt time.Time
}

func newIssuer(config OIDC) (*issuer, error) {
	if config.Issuer == "" {
		if config.Audience != "" {
			return nil, errors.New("--oidc-audience needs --oidc-issuer")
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
	if config.RolesClaim == "" {
		config.RolesClaim = "roles"
	}
	if config.GroupsClaim == "" {
		config.GroupsClaim = "groups"
	}
	return &issuer{config: config}, nil
}

func (i *issuer) discover(ctx context.Context) (*oidc.IDTokenVerifier, error) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.verifier != nil || time.Since(i.failedAt) < rediscoverAfter {
		return i.verifier, i.failure
	}
	ctx = oidc.ClientContext(context.WithoutCancel(ctx), &http.Client{Timeout: issuerTimeout})
	provider, err := oidc.NewProvider(ctx, i.config.Issuer)
	if err != nil {
		i.failure, i.failedAt = fmt.Errorf("%w: %w", ErrIssuerAway, err), time.Now()
		return nil, i.failure
	}
	i.verifier, i.failure = provider.VerifierContext(ctx, &oidc.Config{ClientID: i.config.Audience}), nil
	return i.verifier, nil
}

func (i *issuer) verify(ctx context.Context, token string) (Principal, error) {
	verifier, err := i.discover(ctx)
	if err != nil {
		return Principal{}, err
	}
	verified, err := verifier.Verify(ctx, token)
	if err != nil {
		// The library flattens its errors, so only the text tells an outage.
		if strings.Contains(err.Error(), "fetching keys") {
			return Principal{}, fmt.Errorf("%w: %w", ErrIssuerAway, err)
		}
		return Principal{}, badToken(err)
	}
	var all map[string]any
	if err := verified.Claims(&all); err != nil {
		return Principal{}, badToken(err)
	}
	return i.principal(verified.Subject, all), nil
}

func (i *issuer) principal(subject string, all map[string]any) Principal {
	p := Principal{
		Subject:   subject,
		Roles:     listClaim(all, i.config.RolesClaim),
		Groups:    listClaim(all, i.config.GroupsClaim),
		Templates: listClaim(all, "templates"),
	}
	p.OwnerPrefix, _ = all["owner_prefix"].(string)
	if ceiling, ok := all["max_priority"].(float64); ok {
		p.MaxPriority = int(min(ceiling, HighestPriority))
	}
	member := func(group string) bool { return slices.Contains(p.Groups, group) }
	if slices.ContainsFunc(i.config.OperatorGroups, member) {
		p.Roles = append(p.Roles, Operator)
	}
	if slices.ContainsFunc(i.config.AuthorGroups, member) {
		p.Roles = append(p.Roles, Author)
	}
	return p
}

// listClaim reads a string or a list of them. The whole name is tried first,
// since some issuers name claims by URLs, which have dots.
func listClaim(all map[string]any, name string) []string {
	switch value := all[name].(type) {
	case string:
		return []string{value}
	case []any:
		var list []string
		for _, item := range value {
			if text, ok := item.(string); ok {
				list = append(list, text)
			}
		}
		return list
	}
	first, rest, _ := strings.Cut(name, ".")
	if nested, ok := all[first].(map[string]any); ok {
		return listClaim(nested, rest)
	}
	return nil
}
