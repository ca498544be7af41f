package auth

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	_ "embed"
	"encoding/hex"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/usherq/usher/internal/wire"
)

//go:embed invite.lua
var inviteSource string

var inviteScript = redis.NewScript(inviteSource)

const invitationIDLength = 8

// Invite describes an invitation to make.
type Invite struct {
	Template string
	Seats    int
	By       string
	Lifetime time.Duration
}

// storedInvitation is the hash in Redis.
type storedInvitation struct {
	Template string `redis:"template"`
	Seats    int    `redis:"seats"`
	Taken    int    `redis:"taken"`
	By       string `redis:"by"`
	Expires  int64  `redis:"expires"`
	// Code is the digest of the link's code.
	Code string `redis:"code"`
	// Key signs the guests' tokens. They do not use the ring, so they outlive
	// rotations, and end with the invitation.
	Key string `redis:"key"`
}

func (s storedInvitation) public(id string) wire.Invitation {
	return wire.Invitation{
		ID: id, Template: s.Template, Seats: s.Seats, Taken: s.Taken, By: s.By,
		ExpiresAt: time.UnixMilli(s.Expires).UTC(),
	}
}

// Invitations keeps an installation's invitations in Redis.
type Invitations struct {
	client redis.UniversalClient
	keys   keys
}

// NewInvitations returns the invitations of an installation.
func NewInvitations(client redis.UniversalClient, prefix string) *Invitations {
	return &Invitations{client: client, keys: keys(prefix)}
}

// Create makes an invitation and returns the code for its link, of which only
// a digest is kept.
func (v *Invitations) Create(ctx context.Context, invite Invite) (wire.Invitation, string, error) {
	if invite.Seats < 1 || invite.Lifetime < time.Millisecond {
		return wire.Invitation{}, "", refuse(http.StatusUnprocessableEntity, "an invitation needs at least one seat and a lifetime, such as 4h")
	}
	id := randomName()[:invitationIDLength]
	code := id + randomName()
	s := storedInvitation{Template: invite.Template, Seats: invite.Seats, By: invite.By}
	var err error
	s.Expires, err = inviteScript.Run(ctx, v.client, []string{v.keys.invitations(), v.keys.invitation(id)},
		id, invite.Lifetime.Milliseconds(), s.Template, s.Seats, s.By, digest(code), rand.Text()).Int64()
	if err != nil {
		return wire.Invitation{}, "", fmt.Errorf("store the invitation: %w", err)
	}
	return s.public(id), code, nil
}

// List returns the invitations that are in force, soonest to expire first.
func (v *Invitations) List(ctx context.Context) ([]wire.Invitation, error) {
	ids, err := v.client.ZRange(ctx, v.keys.invitations(), 0, -1).Result()
	if err != nil {
		return nil, fmt.Errorf("list the invitations: %w", err)
	}
	list := make([]wire.Invitation, 0, len(ids))
	for _, id := range ids {
		s, found, err := v.load(ctx, id)
		if err != nil {
			return nil, err
		}
		if found {
			list = append(list, s.public(id))
		}
	}
	return list, nil
}

// Revoke ends an invitation and its guests' tokens, and returns the guests who
// took a seat. Repeating it returns them again, so that a caller who failed to
// release their requests can try once more.
func (v *Invitations) Revoke(ctx context.Context, id string) ([]string, error) {
	unknown := refuse(http.StatusNotFound, "no invitation %q is in force; see usher invite list", id)
	if len(id) != invitationIDLength {
		return nil, unknown
	}
	var removed *redis.IntCmd
	var guests *redis.StringSliceCmd
	_, err := v.client.TxPipelined(ctx, func(pipe redis.Pipeliner) error {
		removed = pipe.Del(ctx, v.keys.invitation(id))
		pipe.ZRem(ctx, v.keys.invitations(), id)
		guests = pipe.SMembers(ctx, v.keys.seats(id))
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("revoke the invitation: %w", err)
	}
	if removed.Val() == 0 && len(guests.Val()) == 0 {
		return nil, unknown
	}
	return guests.Val(), nil
}

func (v *Invitations) load(ctx context.Context, id string) (s storedInvitation, found bool, err error) {
	if len(id) != invitationIDLength {
		return s, false, nil
	}
	if err := v.client.HGetAll(ctx, v.keys.invitation(id)).Scan(&s); err != nil {
		return s, false, fmt.Errorf("read the invitation: %w", err)
	}
	return s, s.Key != "", nil
}

func randomName() string { return strings.ToLower(rand.Text()) }

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:])
}
