package queue

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"strings"
)

// TokenPrefix begins every token that Work.Token makes.
const TokenPrefix = "usher-stage."

// Bearer is the stage that a token speaks for.
type Bearer struct {
	Environment, Stage string
	// Request is empty while the environment is in a pool.
	Request string
	Round   int
}

// Token returns a token that speaks for one stage until the environment is gone.
func (w Work) Token(stage string) string { return stageToken(w.id, w.secret, stage) }

func stageToken(environment, secret, stage string) string {
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte(stage))
	return TokenPrefix + environment + "." + stage + "." + hex.EncodeToString(mac.Sum(nil)[:16])
}

// Authenticate says whom a token from Work.Token speaks for, or fails with ErrNotFound.
func (q *Queue) Authenticate(ctx context.Context, token string) (Bearer, error) {
	invalid := refuse(ErrNotFound, "the token is not one of a live environment")
	parts := strings.Split(strings.TrimPrefix(token, TokenPrefix), ".")
	if len(parts) != 3 {
		return Bearer{}, invalid
	}
	reply, err := roundScript.run(ctx, q, roundArgs{Environment: parts[0]})
	if err != nil {
		return Bearer{}, err
	}
	if !hmac.Equal([]byte(token), []byte(stageToken(parts[0], reply.Secret, parts[1]))) {
		return Bearer{}, invalid
	}
	return Bearer{Environment: parts[0], Stage: parts[1], Request: reply.Request, Round: reply.Round}, nil
}
