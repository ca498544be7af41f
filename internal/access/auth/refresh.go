package auth

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"github.com/redis/go-redis/v9"
	"golang.org/x/oauth2"

	"github.com/usherq/usher/internal/base/wait"
)

const (
	// unstatedLife is how long a refresh counts for if the issuer does not say.
	unstatedLife = 5 * time.Minute
	// refreshLimit has room for discovery, the tokens, the keys and UserInfo. The lock outlasts it.
	refreshLimit = 2 * (issuerTimeout + grantTimeout)
	lockLife     = refreshLimit + issuerTimeout
	lockPoll     = 50 * time.Millisecond
	// What the lock holds.
	lockBusy, lockFailed = "busy", "failed"
)

// resume returns the holder of a session, which it refreshes first if that is stale.
func (i *Issuer) resume(ctx context.Context, token string) (Principal, error) {
	s, err := i.fresh(ctx, token)
	var p Principal
	if err == nil {
		p, err = i.identify(ctx, s.Profile, false)
	}
	if refusal, ok := errors.AsType[*Refusal](err); ok {
		return Principal{}, refuse(http.StatusUnauthorized, "%s", refusal.Message) // so that the console offers to sign in
	}
	return p, err
}

// fresh lets one caller among all the replicas refresh a session, while the others
// wait. An issuer may take a refresh token's second use for theft, and end the sign-in.
func (i *Issuer) fresh(ctx context.Context, token string) (session, error) {
	client, lock := i.accounts.client, i.accounts.keys.refreshing(token)
	for {
		s, err := i.accounts.load(ctx, token)
		switch {
		case err != nil:
			return s, err
		case s.Issuer != i.config.Issuer || s.Client != i.config.Audience:
			return s, errSessionOver
		case time.Now().Before(s.StaleAt):
			return s, nil
		case s.RefreshToken == "":
			return s, errSessionOver
		}
		// A caller who leaves must not strand the lock, nor lose a refresh token that is good only once.
		detached := context.WithoutCancel(ctx)
		locked, err := client.SetNX(detached, lock, lockBusy, lockLife).Result()
		if err != nil {
			return s, fmt.Errorf("lock the session: %w", err)
		}
		if locked {
			s, err = i.refresh(detached, token)
			if errors.Is(err, ErrIssuerAway) {
				client.Set(detached, lock, lockFailed, retryIssuerAfter)
			} else {
				client.Del(detached, lock) // or else it expires
			}
			return s, err
		}
		if client.Get(ctx, lock).Val() == lockFailed {
			return s, ErrIssuerAway
		}
		if !wait.For(ctx, lockPoll) {
			return s, ctx.Err()
		}
	}
}

// refresh is called with the lock held.
func (i *Issuer) refresh(ctx context.Context, token string) (session, error) {
	s, err := i.accounts.load(ctx, token)
	if err != nil || time.Now().Before(s.StaleAt) { // the lock's last holder has done it
		return s, err
	}
	err = i.renew(ctx, &s)
	if _, refused := errors.AsType[*Refusal](err); refused {
		return s, errors.Join(err, i.accounts.end(ctx, token))
	}
	// The new refresh token is kept even if the claims could not be read. XX leaves a session ended that ended meanwhile.
	if err := i.accounts.store(ctx, token, s, redis.SetArgs{Mode: "XX", KeepTTL: true}); err != nil {
		return s, err
	}
	return s, err
}

// renew spends the session's refresh token.
func (i *Issuer) renew(ctx context.Context, s *session) error {
	ctx, cancel := context.WithTimeout(oidc.ClientContext(ctx, i.http), refreshLimit)
	defer cancel()
	found, err := i.discover(ctx)
	if err != nil {
		return err
	}
	granted, err := i.config.client(found, s.Style, "").TokenSource(ctx, &oauth2.Token{RefreshToken: s.RefreshToken}).Token()
	if answer, ok := errors.AsType[*oauth2.RetrieveError](err); ok && !isPassing(answer.Response.StatusCode) {
		return refuse(http.StatusUnauthorized, "the issuer has ended this sign-in; sign in again")
	}
	if err != nil {
		return issuerAway(err)
	}
	s.RefreshToken = granted.RefreshToken // the library repeats the old one if there is no other
	return i.learn(ctx, found, s, granted)
}

// isPassing reports whether a status is that of an outage. A proxy may answer 404 while the issuer restarts.
func isPassing(status int) bool { return status > http.StatusForbidden }
