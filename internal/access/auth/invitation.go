package auth

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	_ "embed"
	"encoding/hex"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/usherq/usher/internal/wire"
)

//go:embed invite.lua
var inviteSource string

var inviteScript = redis.NewScript(inviteSource)

const (
	invitationIDLength = 8
	longestClass       = 40
)

var className = regexp.MustCompile(`^[a-z0-9][a-z0-9_-]*$`)

// Invite describes an invitation to make.
type Invite struct {
	Template string
	Seats    int
	By       string
	Lifetime time.Duration
	// Class joins invitations in which a guest is the same owner. Those with none are joined too.
	Class string
	// Students, from a wire.ClassList, gives each a seat, in place of Seats.
	Students []wire.Student
}

// storedInvitation is the hash in Redis.
type storedInvitation struct {
	Template string `redis:"template"`
	Seats    int    `redis:"seats"`
	Taken    int    `redis:"taken"`
	By       string `redis:"by"`
	Expires  int64  `redis:"expires"`
	Class    string `redis:"class"`
	// Code is the digest of the link's code.
	Code string `redis:"code"`
	// Key signs the guests' tokens. They do not use the ring, so they outlive
	// rotations, and end with the invitation.
	Key string `redis:"key"`
}

func (s storedInvitation) public(id string) wire.Invitation {
	return wire.Invitation{
		ID: id, Template: s.Template, Seats: s.Seats, Taken: s.Taken, By: s.By, Class: s.Class,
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

// Create makes an invitation and returns its link, of whose code only a digest is
// kept. One with a list has no such link, but one for each seat.
func (v *Invitations) Create(ctx context.Context, invite Invite) (wire.InvitationLink, error) {
	invite.Class = strings.ToLower(invite.Class)
	if err := invite.check(); err != nil {
		return wire.InvitationLink{}, err
	}
	id := randomName()[:invitationIDLength]
	code := id + randomName()
	s := storedInvitation{
		Template: invite.Template, Seats: max(invite.Seats, len(invite.Students)), By: invite.By, Class: invite.Class, Key: rand.Text(),
	}
	args := []any{id, invite.Lifetime.Milliseconds(), s.Template, s.Seats, s.By, digest(code), s.Key, s.Class, keepRoster.Milliseconds()}
	var link wire.InvitationLink
	names := map[string]string{}
	for _, student := range invite.Students {
		owner, entry := ownerOf(s.Class, student), rosterEntry(student)
		if other, twice := names[owner]; twice {
			return wire.InvitationLink{}, refuse(http.StatusUnprocessableEntity, "%q and %q are both the owner %s; remove one", other, student.Name, owner)
		}
		names[owner], args, link.Roster = student.Name, append(args, owner, entry), append(link.Roster, s.seat(id, owner, entry))
	}
	var err error
	s.Expires, err = inviteScript.Run(ctx, v.client, []string{v.keys.invitations(), v.keys.invitation(id), v.keys.roster(id)}, args...).Int64()
	if err != nil {
		return wire.InvitationLink{}, fmt.Errorf("store the invitation: %w", err)
	}
	if link.Invitation = s.public(id); link.Roster == nil {
		link.Path = LinkPath + code
	}
	return link, nil
}

func (i Invite) check() error {
	const status = http.StatusUnprocessableEntity
	switch listed := len(i.Students) > 0; {
	case i.Seats < 1 && !listed || i.Lifetime < time.Millisecond:
		return refuse(status, "an invitation needs seats or a list of names, and a lifetime, such as 4h")
	case listed && i.Seats > 0:
		return refuse(status, "a list has a seat for each name; leave out the number of seats")
	case listed && i.Class == "":
		return refuse(status, "a list needs a class, such as bio-101, so that its students are not taken for their namesakes in another")
	case i.Class != "" && (len(i.Class) > longestClass || !className.MatchString(i.Class)):
		return refuse(status, "a class is named with at most %d of a-z, 0-9, - and _, such as bio-101, and not %.60q", longestClass, i.Class)
	}
	return nil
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
