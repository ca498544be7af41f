package auth

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/usherq/usher/internal/wire"
)

//go:embed seat.lua
var seatSource string

var seatScript = redis.NewScript(seatSource)

// A guest's token is "guest.INVITATION.NAME.MAC".
const (
	guestTokenPrefix = "guest."
	guestNameLength  = 12
)

// Visit is what a browser gets for opening an invitation's link.
type Visit struct {
	Invitation wire.Invitation
	Guest      Principal
	Token      string
}

// Open gives an identity to a browser that has the link's code, or confirms
// the one in the token that it holds. It takes no seat, since mail scanners
// and chat previews open links too.
func (v *Invitations) Open(ctx context.Context, code, heldToken string) (Visit, error) {
	id := code[:min(len(code), invitationIDLength)]
	s, found, err := v.load(ctx, id)
	if err != nil {
		return Visit{}, err
	}
	if !found || !hmac.Equal([]byte(s.Code), []byte(digest(code))) {
		return Visit{}, refuse(http.StatusNotFound, "this invitation has expired or was withdrawn, or the link is incomplete; ask for a new one")
	}
	name, returning := s.holder(id, heldToken)
	if !returning {
		if s.Taken >= s.Seats {
			return Visit{}, noSeat()
		}
		name = randomName()[:guestNameLength]
	}
	return Visit{Invitation: s.public(id), Guest: s.guest(id, name), Token: s.token(id, name)}, nil
}

// TakeSeat is called before a guest's request is accepted. A guest keeps the
// seat for as long as the invitation lasts.
func (v *Invitations) TakeSeat(ctx context.Context, guest Principal) error {
	id := guest.Guest.Invitation
	answer, err := seatScript.Run(ctx, v.client, []string{v.keys.invitation(id), v.keys.seats(id)}, guest.Subject).Text()
	switch {
	case err != nil:
		return fmt.Errorf("take a seat: %w", err)
	case answer == "full":
		return noSeat()
	case answer == "gone":
		return invitationEnded()
	}
	return nil
}

func (v *Invitations) verify(ctx context.Context, token string) (Principal, error) {
	id, _, _ := strings.Cut(strings.TrimPrefix(token, guestTokenPrefix), ".")
	s, found, err := v.load(ctx, id)
	if err != nil {
		return Principal{}, err
	}
	if !found {
		return Principal{}, invitationEnded()
	}
	name, genuine := s.holder(id, token)
	if !genuine {
		return Principal{}, badToken("its signature is invalid")
	}
	return s.guest(id, name), nil
}

func (s storedInvitation) token(id, name string) string {
	mac := hmac.New(sha256.New, []byte(s.Key))
	mac.Write([]byte(name))
	return guestTokenPrefix + id + "." + name + "." + base64.RawURLEncoding.EncodeToString(mac.Sum(nil))
}

func (s storedInvitation) holder(id, token string) (name string, genuine bool) {
	name, _, _ = strings.Cut(strings.TrimPrefix(token, guestTokenPrefix+id+"."), ".")
	return name, hmac.Equal([]byte(token), []byte(s.token(id, name)))
}

func (s storedInvitation) guest(id, name string) Principal {
	return Principal{
		Subject: "guest-" + id + "-" + name,
		Guest:   &Guest{Invitation: id, Template: s.Template, ExpiresAt: s.public(id).ExpiresAt},
	}
}

func noSeat() *Refusal {
	return refuse(http.StatusForbidden, "every seat of this invitation is taken; ask whoever sent it for another")
}

func invitationEnded() *Refusal {
	return badToken("its invitation has expired or was withdrawn")
}
