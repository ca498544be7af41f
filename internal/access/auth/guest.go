package auth

import (
	"cmp"
	"context"
	"crypto/hmac"
	"encoding/base64"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/usherq/usher/internal/wire"
)

// A guest whom an invitation meets first is the owner "guest-INVITATION-NAME" from
// then on, and their token there is "guest.INVITATION.NAME.MAC". Any other token
// is "guest." and the code of a seat's link.
const (
	guestTokenPrefix = "guest."
	guestOwnerPrefix = "guest-"
	guestNameLength  = 12
)

// Visit is what a browser gets for opening an invitation's link.
type Visit struct {
	Invitation wire.Invitation
	Guest      Principal
	Token      string

	// held is all that the browser has afterwards, and heldUntil the end of its last seat.
	held      Held
	heldUntil time.Time
}

// Open lets in a browser that has the code of an invitation's link, or of one
// seat's. It takes no seat, since mail scanners and chat previews open links too.
func (v *Invitations) Open(ctx context.Context, code string, held Held) (Visit, error) {
	id := code[:min(len(code), invitationIDLength)]
	s, found, err := v.load(ctx, id)
	if err != nil {
		return Visit{}, err
	}
	owner, ownLink := vouchedFor(s.Key, id, code)
	if !found || !ownLink && !hmac.Equal([]byte(s.Code), []byte(digest(code))) {
		return Visit{}, refuse(http.StatusNotFound, "this invitation has expired or was withdrawn, or the link is incomplete; ask for a new one")
	}
	key, err := v.identityKey(ctx)
	if err != nil {
		return Visit{}, err
	}
	seats, err := v.inForce(ctx, held.tokens)
	if err != nil {
		return Visit{}, err
	}
	if !ownLink {
		owner = cmp.Or(recognise(id, s.Class, key, seats, held.identities), ownerPrefixOf(id)+randomName()[:guestNameLength])
		if err := v.checkRoom(ctx, id, s, owner); err != nil {
			return Visit{}, err
		}
	}

	visit := Visit{Invitation: s.public(id), Guest: s.guest(id, owner), Token: s.token(id, owner)}
	visit.held.tokens, visit.heldUntil = []string{visit.Token}, visit.Invitation.ExpiresAt
	for _, seat := range seats {
		if seat.Invitation == id {
			continue
		}
		if visit.held.tokens = append(visit.held.tokens, seat.token); seat.ExpiresAt.After(visit.heldUntil) {
			visit.heldUntil = seat.ExpiresAt
		}
	}
	others := slices.DeleteFunc(slices.Clone(held.identities), func(text string) bool { return strings.HasPrefix(text, s.Class+".") })
	visit.held.identities = slices.Insert(others, 0, vouch(key, s.Class, owner))
	return visit, nil
}

type heldSeat struct {
	Guest
	token string
}

// inForce returns the seats of those tokens that are still good.
func (v *Invitations) inForce(ctx context.Context, tokens []string) (seats []heldSeat, _ error) {
	for _, token := range tokens {
		p, err := v.verify(ctx, token)
		if _, refused := errors.AsType[*Refusal](err); refused {
			continue
		}
		if err != nil {
			return nil, err
		}
		seats = append(seats, heldSeat{*p.Guest, token})
	}
	return seats, nil
}

// recognise returns who a browser already is in an invitation, or else in its class, or "".
func recognise(id, class, key string, seats []heldSeat, identities []string) string {
	if i := slices.IndexFunc(seats, func(seat heldSeat) bool { return seat.Invitation == id }); i >= 0 {
		return seats[i].Owner
	}
	for _, text := range identities {
		if owner, genuine := vouchedFor(key, class, text); genuine {
			return owner
		}
	}
	// A guest of the first release has only a token.
	if i := slices.IndexFunc(seats, func(seat heldSeat) bool { return seat.Class == class }); i >= 0 {
		return seats[i].Owner
	}
	return ""
}

func isGuestToken(token string) bool { return strings.HasPrefix(token, guestTokenPrefix) }

func ownerPrefixOf(id string) string { return guestOwnerPrefix + id + "-" }

func (v *Invitations) verify(ctx context.Context, token string) (Principal, error) {
	code := strings.TrimPrefix(token, guestTokenPrefix)
	id, rest, _ := strings.Cut(code, ".")
	s, found, err := v.load(ctx, id)
	if err != nil {
		return Principal{}, err
	}
	if !found {
		return Principal{}, invitationEnded()
	}
	name, _, _ := strings.Cut(rest, ".")
	for _, owner := range []string{ownerPrefixOf(id) + name, name} {
		if hmac.Equal([]byte(token), []byte(s.token(id, owner))) {
			return s.guest(id, owner), nil
		}
	}
	return Principal{}, badToken("its signature is invalid")
}

func (s storedInvitation) token(id, owner string) string {
	name, metHere := strings.CutPrefix(owner, ownerPrefixOf(id))
	if !metHere {
		return guestTokenPrefix + vouch(s.Key, id, owner)
	}
	return guestTokenPrefix + id + "." + name + "." + base64.RawURLEncoding.EncodeToString(macOf(s.Key, name))
}

func (s storedInvitation) guest(id, owner string) Principal {
	guest := Guest{Invitation: id, Template: s.Template, ExpiresAt: s.public(id).ExpiresAt, Class: s.Class, Owner: owner}
	return Principal{Subject: owner, Guest: &guest, Seats: []Guest{guest}}
}

// RequestName is the name of the guest's request in this invitation. By it the
// queue holds them to one that is live, whatever they have in other invitations.
func (g Guest) RequestName() string {
	if strings.HasPrefix(g.Owner, ownerPrefixOf(g.Invitation)) {
		return "seat"
	}
	return "seat-" + g.Invitation
}

func invitationEnded() *Refusal {
	return badToken("its invitation has expired or was withdrawn")
}
