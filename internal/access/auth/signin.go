package auth

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/redis/go-redis/v9"
	"golang.org/x/oauth2"
)

const sessionTokenPrefix = "session."

// notForUserInfo matches the library's error, which begins with the status, if UserInfo does not take a token.
var notForUserInfo = regexp.MustCompile(`^40[0-5]\b`)

func isSessionToken(token string) bool { return strings.HasPrefix(token, sessionTokenPrefix) }

// Issuer returns nil without OIDC.
func (a *Authenticator) Issuer() *Issuer { return a.issuer }

// Attempt is one run of the authorization code flow, with PKCE.
type Attempt struct{ Callback, State, Verifier string }

// SignInURL returns the issuer's page that begins an attempt.
func (i *Issuer) SignInURL(ctx context.Context, attempt Attempt) (string, error) {
	found, err := i.discover(ctx)
	if err != nil {
		return "", err
	}
	return i.config.signInURL(found.Endpoint(), attempt), nil
}

func (o OIDC) signInURL(endpoint oauth2.Endpoint, attempt Attempt) string {
	scopes, prompt := append([]string{oidc.ScopeOpenID}, o.Scopes...), o.Prompt
	if (o.OwnerClaim == emailClaim || len(o.AllowedDomains) > 0) && !slices.Contains(scopes, emailClaim) {
		scopes = append(scopes, emailClaim)
	}
	options := []oauth2.AuthCodeOption{oauth2.S256ChallengeOption(attempt.Verifier)}
	if o.Issuer == google { // It has its own way to ask for a refresh token, and gives one only with consent.
		scopes = slices.DeleteFunc(scopes, func(scope string) bool { return scope == oidc.ScopeOfflineAccess })
		options, prompt = append(options, oauth2.AccessTypeOffline), cmp.Or(prompt, "consent")
	}
	if prompt != "" {
		options = append(options, oauth2.SetAuthURLParam("prompt", prompt))
	}
	client := oauth2.Config{ClientID: o.Audience, Endpoint: endpoint, RedirectURL: attempt.Callback, Scopes: scopes}
	return client.AuthCodeURL(attempt.State, options...)
}

func (o OIDC) client(found *discovery, style oauth2.AuthStyle, callback string) *oauth2.Config {
	endpoint := found.Endpoint()
	endpoint.AuthStyle = style
	return &oauth2.Config{ClientID: o.Audience, ClientSecret: o.ClientSecret, Endpoint: endpoint, RedirectURL: callback}
}

// SignIn exchanges the code that ends an attempt for the token of a new session.
// An account that may not come in gets a *Refusal.
func (i *Issuer) SignIn(ctx context.Context, attempt Attempt, code string) (string, error) {
	found, err := i.discover(ctx)
	if err != nil {
		return "", err
	}
	ctx = oidc.ClientContext(ctx, i.http)
	s := session{Issuer: i.config.Issuer, Client: i.config.Audience}
	// The library can try both styles itself, but in a refresh the second's error would then hide the first's.
	var granted *oauth2.Token
	var failures []error
	for _, s.Style = range []oauth2.AuthStyle{oauth2.AuthStyleInHeader, oauth2.AuthStyleInParams} {
		granted, err = i.config.client(found, s.Style, attempt.Callback).Exchange(ctx, code, oauth2.VerifierOption(attempt.Verifier))
		if failures = append(failures, err); err == nil {
			break
		}
	}
	if err != nil {
		return "", fmt.Errorf("exchange the code: %w", errors.Join(failures...))
	}
	s.RefreshToken = granted.RefreshToken
	if err := i.learn(ctx, found, &s, granted); err != nil {
		return "", err
	}
	if _, err := i.identify(ctx, s.Profile, true); err != nil {
		return "", err
	}
	token, life := sessionTokenPrefix+rand.Text()+rand.Text(), i.config.SessionLife
	if s.RefreshToken == "" {
		life = min(life, max(time.Until(s.StaleAt), time.Second))
	}
	return token, i.accounts.store(ctx, token, s, redis.SetArgs{TTL: life})
}

// learn puts into a session what the issuer now says of its account. After an error the session is as it was.
func (i *Issuer) learn(ctx context.Context, found *discovery, s *session, granted *oauth2.Token) error {
	id, staleAt := s.IDClaims, granted.Expiry
	idToken, _ := granted.Extra(fromIDToken).(string)
	switch {
	case idToken != "":
		claims, end, err := i.read(ctx, idToken)
		if err != nil {
			return err
		}
		if !slices.Contains(claims.list("aud"), s.Client) || id != nil && claims.text(subClaim) != id.text(subClaim) {
			return badToken("the issuer's ID token is for another client or account")
		}
		if id = claims; s.RefreshToken == "" || staleAt.IsZero() || end.Before(staleAt) {
			staleAt = end
		}
	case id == nil:
		return refuse(http.StatusForbidden, "the issuer gave no ID token; tell the operator")
	case staleAt.IsZero():
		staleAt = time.Now().Add(unstatedLife)
	}
	subject := id.text(subClaim)
	account, err := i.otherClaims(ctx, found, subject, granted)
	if err != nil {
		return err
	}
	if i.config.readsFrom(fromIDToken) && idToken != "" {
		account = slices.Insert(account, 0, id)
	} else if i.config.readsFrom(fromIDToken) {
		account = append(account, id) // a refresh need not bring an ID token, and what it does bring is newer
	}
	s.IDClaims, s.Profile, s.StaleAt = id, append(account, claimSet{subClaim: subject}), staleAt
	return nil
}

func (o OIDC) readsFrom(source string) bool {
	return len(o.ClaimsFrom) == 0 || slices.Contains(o.ClaimsFrom, source)
}

// otherClaims reads the access token and UserInfo. It passes over an access token that is opaque or
// not the issuer's, a UserInfo that does not take that token, and either if it speaks of another account.
func (i *Issuer) otherClaims(ctx context.Context, found *discovery, subject string, granted *oauth2.Token) (account profile, err error) {
	if i.config.readsFrom(fromAccessToken) {
		claims, _, err := i.read(ctx, granted.AccessToken)
		if errors.Is(err, ErrIssuerAway) {
			return nil, err
		}
		account = append(account, claims)
	}
	if i.config.readsFrom(fromUserInfo) && found.UserInfoEndpoint() != "" {
		var claims claimSet
		info, err := found.UserInfo(ctx, oauth2.StaticTokenSource(granted))
		if err == nil {
			err = info.Claims(&claims)
		}
		if err != nil && !notForUserInfo.MatchString(err.Error()) {
			return nil, issuerAway(fmt.Errorf("read UserInfo, which --oidc-claims-from can leave out: %w", err))
		}
		account = append(account, claims)
	}
	return slices.DeleteFunc(account, func(claims claimSet) bool { return claims.text(subClaim) != subject }), nil
}
