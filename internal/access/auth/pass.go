package auth

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	ticketLife = time.Minute
	// passLife is how long a sign-in's passes last while none of them is used.
	passLife = 24 * time.Hour
)

// Passes lets a browser's sign-in stand at a private route, which must never see its token.
// The console gives out a ticket, and the route's own address exchanges that for a pass.
// Both are "SIGN-IN.END.MAC", where END is 0 in a pass. They are good for one route, and
// only while the token is.
type Passes struct {
	client redis.UniversalClient
	keys   keys
	now    func() time.Time
}

// NewPasses returns the passes of an installation.
func NewPasses(client redis.UniversalClient, prefix string) *Passes {
	return &Passes{client: client, keys: keys(prefix), now: time.Now}
}

// signIn is the hash in Redis, of which a token has one however many routes it opens.
type signIn struct {
	Token string `redis:"token"`
	// Key is new after each sign-out, so signing in again revives no pass.
	Key string `redis:"key"`
}

func (s signIn) sign(route, browser string, end int64) string {
	text := digest(s.Token) + "." + strconv.FormatInt(end, 10)
	return text + "." + hex.EncodeToString(macOf(s.Key, fmt.Sprintf("%s %q %q", text, route, browser)))
}

// Ticket returns a ticket that only the browser with this mark can redeem.
func (p *Passes) Ticket(ctx context.Context, token, route, browser string) (string, error) {
	key, pipe := p.keys.signIn(digest(token)), p.client.TxPipeline()
	pipe.HSet(ctx, key, "token", token)
	pipe.HSetNX(ctx, key, "key", rand.Text())
	pipe.Expire(ctx, key, passLife)
	secret := pipe.HGet(ctx, key, "key")
	if _, err := pipe.Exec(ctx); err != nil {
		return "", fmt.Errorf("store the sign-in: %w", err)
	}
	return signIn{token, secret.Val()}.sign(route, browser, p.now().Add(ticketLife).Unix()), nil
}

// Redeem exchanges a ticket for a pass.
func (p *Passes) Redeem(ctx context.Context, ticket, route, browser string) (string, error) {
	s, end, err := p.load(ctx, ticket)
	if err != nil {
		return "", err
	}
	if end < p.now().Unix() || !hmac.Equal([]byte(ticket), []byte(s.sign(route, browser, end))) {
		return "", refuse(http.StatusUnauthorized, "this sign-in was not begun in this browser, or took too long")
	}
	return s.sign(route, "", 0), nil
}

// Token returns the token that a pass stands for, which has yet to be verified.
func (p *Passes) Token(ctx context.Context, pass, route string) (string, error) {
	s, _, err := p.load(ctx, pass)
	if err != nil {
		return "", err
	}
	if !hmac.Equal([]byte(pass), []byte(s.sign(route, "", 0))) {
		return "", signedOut()
	}
	if err := p.client.Expire(ctx, p.keys.signIn(digest(s.Token)), passLife).Err(); err != nil {
		return "", fmt.Errorf("renew the sign-in: %w", err)
	}
	return s.Token, nil
}

// End ends every ticket and pass that stands for one of the tokens. The nil Passes has none.
func (p *Passes) End(ctx context.Context, tokens ...string) error {
	var ended []string
	for _, token := range tokens {
		if p != nil && token != "" {
			ended = append(ended, p.keys.signIn(digest(token)))
		}
	}
	if ended == nil {
		return nil
	}
	if err := p.client.Del(ctx, ended...).Err(); err != nil {
		return fmt.Errorf("end the sign-in: %w", err)
	}
	return nil
}

func (p *Passes) load(ctx context.Context, text string) (s signIn, end int64, err error) {
	parts := strings.SplitN(text, ".", 3)
	if len(parts) != 3 || len(parts[0]) != hex.EncodedLen(sha256.Size) {
		return s, 0, signedOut()
	}
	if err := p.client.HGetAll(ctx, p.keys.signIn(parts[0])).Scan(&s); err != nil {
		return s, 0, fmt.Errorf("read the sign-in: %w", err)
	}
	if s.Key == "" {
		return s, 0, signedOut()
	}
	end, _ = strconv.ParseInt(parts[1], 10, 64) // the MAC covers it
	return s, end, nil
}

func signedOut() *Refusal { return refuse(http.StatusUnauthorized, "this sign-in has ended") }

// signIn is a hash, by its token's digest, that expires when it has not been used.
func (k keys) signIn(digest string) string { return string(k) + "sign-in:" + digest }
