package auth

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/redis/go-redis/v9"
	"golang.org/x/text/unicode/norm"

	"github.com/usherq/usher/internal/wire"
)

const longestHint = 24

var (
	accents    = regexp.MustCompile(`\pM`)
	notInOwner = regexp.MustCompile(`[^a-z0-9]+`)
)

// ownerOf gives a student on a list the same owner in every invitation of their
// class. The digest tells students apart; the rest is for whoever reads it.
func ownerOf(class string, student wire.Student) string {
	if student.Owner != "" {
		return student.Owner
	}
	key := student.Key()
	hint, _, _ := strings.Cut(key, "@")
	hint = notInOwner.ReplaceAllString(accents.ReplaceAllString(norm.NFD.String(hint), ""), "-")
	if hint = strings.Trim(hint[:min(len(hint), longestHint)], "-"); hint != "" {
		hint += "-"
	}
	return guestOwnerPrefix + class + "-" + hint + digest(class + "\n" + key)[:12]
}

// vouch returns "SCOPE.OWNER.MAC", which says that its holder is that owner in an
// invitation or a class. It has no character that mail programs leave off a link.
func vouch(key, scope, owner string) string {
	return scope + "." + owner + "." + hex.EncodeToString(macOf(key, scope+"."+owner)[:16])
}

func macOf(key, text string) []byte {
	mac := hmac.New(sha256.New, []byte(key))
	mac.Write([]byte(text))
	return mac.Sum(nil)
}

// vouchedFor returns the owner in a text that vouch made with this key and scope.
func vouchedFor(key, scope, text string) (owner string, genuine bool) {
	owner, _, _ = strings.Cut(strings.TrimPrefix(text, scope+"."), ".")
	return owner, hmac.Equal([]byte(text), []byte(vouch(key, scope, owner)))
}

// identityKey returns the key that vouches for guests from one invitation to the next.
func (v *Invitations) identityKey(ctx context.Context) (string, error) {
	key, err := v.client.Get(ctx, v.keys.identityKey()).Result()
	if errors.Is(err, redis.Nil) {
		if err = v.client.SetNX(ctx, v.keys.identityKey(), rand.Text(), 0).Err(); err == nil {
			key, err = v.client.Get(ctx, v.keys.identityKey()).Result()
		}
	}
	if err != nil {
		return "", fmt.Errorf("read the key of guests' identities: %w", err)
	}
	return key, nil
}
