package auth

import (
	"cmp"
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/usherq/usher/internal/wire"
)

//go:embed seat.lua
var seatSource string

var seatScript = redis.NewScript(seatSource)

const (
	// LinkPath, with a code after it, is the link of an invitation or of a seat.
	LinkPath = "/invite/"
	// keepRoster is how long a roster can be read after its invitation has expired.
	keepRoster = 30 * 24 * time.Hour
	scanCount  = 500
)

// TakeSeat is called before a guest's request is accepted. A guest keeps the
// seat for as long as the invitation lasts.
func (v *Invitations) TakeSeat(ctx context.Context, guest Principal) error {
	return v.takeSeat(ctx, *guest.Guest, "")
}

// NameSeat takes a seat under the name that a guest has typed, or renames theirs.
// The name is only for the roster: it has no part in who the guest is.
func (v *Invitations) NameSeat(ctx context.Context, guest Guest, name string) error {
	return v.takeSeat(ctx, guest, rosterEntry(wire.Student{Name: name}))
}

func (v *Invitations) takeSeat(ctx context.Context, guest Guest, entry string) error {
	id := guest.Invitation
	answer, err := seatScript.Run(ctx, v.client, []string{v.keys.invitation(id), v.keys.seats(id), v.keys.roster(id)},
		guest.Owner, entry, keepRoster.Milliseconds()).Text()
	switch {
	case err != nil:
		return fmt.Errorf("take a seat: %w", err)
	case answer == "full":
		return noSeat()
	case answer == "gone":
		return invitationEnded()
	case answer == "listed":
		return refuse(http.StatusConflict, "your name comes from the list of the class; ask whoever invited you to change it")
	case answer == "nameless":
		return refuse(http.StatusConflict, "this invitation asks for your name first; open its link, or send the name to PUT /invitation/seat")
	}
	return nil
}

// checkRoom refuses someone who has no seat and could not get one.
func (v *Invitations) checkRoom(ctx context.Context, id string, s storedInvitation, owner string) error {
	if s.Taken < s.Seats {
		return nil
	}
	seated, err := v.client.SIsMember(ctx, v.keys.seats(id), owner).Result()
	if err != nil {
		return fmt.Errorf("read the seats: %w", err)
	}
	if !seated {
		return noSeat()
	}
	return nil
}

// Seat returns a guest's own seat, but for its request.
func (v *Invitations) Seat(ctx context.Context, guest Guest) (wire.Seat, error) {
	id := guest.Invitation
	s, _, err := v.load(ctx, id)
	if err != nil {
		return wire.Seat{}, err
	}
	entry, err := v.client.HGet(ctx, v.keys.roster(id), guest.Owner).Result()
	seat := s.seat(id, guest.Owner, entry)
	if err == nil || errors.Is(err, redis.Nil) {
		seat.Taken, err = v.client.SIsMember(ctx, v.keys.seats(id), guest.Owner).Result()
	}
	if err != nil {
		return wire.Seat{}, fmt.Errorf("read the seat: %w", err)
	}
	return seat, nil
}

// Roster returns the seats that are listed or taken, by name, but for their requests.
func (v *Invitations) Roster(ctx context.Context, id string) ([]wire.Seat, error) {
	unknown := refuse(http.StatusNotFound, "there is no roster of an invitation %.40q; see usher invite list", id)
	if len(id) != invitationIDLength {
		return nil, unknown
	}
	s, found, err := v.load(ctx, id)
	if err != nil {
		return nil, err
	}
	entries, taken := map[string]string{}, map[string]bool{}
	seated := v.client.SScan(ctx, v.keys.seats(id), 0, "", scanCount).Iterator()
	for owner := range seated.Vals(ctx) {
		entries[owner], taken[owner] = "", true
	}
	named := v.client.HScan(ctx, v.keys.roster(id), 0, "", scanCount).Iterator()
	for pair := range slices.Chunk(slices.Collect(named.Vals(ctx)), 2) {
		entries[pair[0]] = pair[1]
	}
	if err := cmp.Or(seated.Err(), named.Err()); err != nil {
		return nil, fmt.Errorf("read the roster: %w", err)
	}
	if !found && len(entries) == 0 {
		return nil, unknown
	}
	seats := make([]wire.Seat, 0, len(entries))
	for owner, entry := range entries {
		seat := s.seat(id, owner, entry)
		seat.Taken = taken[owner]
		seats = append(seats, seat)
	}
	slices.SortFunc(seats, func(a, b wire.Seat) int {
		return cmp.Or(strings.Compare(strings.ToLower(a.Name), strings.ToLower(b.Name)), strings.Compare(a.Owner, b.Owner))
	})
	return seats, nil
}

// seat has no link once the invitation has ended.
func (s storedInvitation) seat(id, owner, entry string) (seat wire.Seat) {
	_ = json.Unmarshal([]byte(entry), &seat.Student) // a seat with no name has no entry
	if seat.Owner = owner; s.Key != "" {
		seat.Path = LinkPath + vouch(s.Key, id, owner)
	}
	return seat
}

func rosterEntry(student wire.Student) string {
	entry, _ := json.Marshal(wire.Student{Name: student.Name, ID: student.ID}) // any string encodes
	return string(entry)
}

func noSeat() *Refusal {
	return refuse(http.StatusForbidden, "every seat of this invitation is taken; if one is yours, open its own link, and otherwise ask for another invitation")
}
