package auth

import (
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/usherq/usher/internal/stack/teststack"
	"github.com/usherq/usher/internal/wire"
)

func invite(t *testing.T, seats int, lifetime time.Duration) (*Invitations, wire.Invitation, string) {
	t.Helper()
	v := NewInvitations(teststack.Redis(t), prefix)
	link, err := v.Create(t.Context(), Invite{Template: "lab", Seats: seats, Lifetime: lifetime})
	if err != nil {
		t.Fatal(err)
	}
	return v, link.Invitation, strings.TrimPrefix(link.Path, LinkPath)
}

func TestNoMoreGuestsAreSeatedThanThereAreSeats(t *testing.T) {
	v, _, code := invite(t, 5, time.Hour)
	var visits []Visit
	for range 20 {
		visits = append(visits, must(v.Open(t.Context(), code, Held{})))
	}
	var seated atomic.Int32
	var guests sync.WaitGroup
	for _, visit := range visits {
		guests.Go(func() {
			_ = v.TakeSeat(t.Context(), visit.Guest) // asking again takes no second seat
			if v.TakeSeat(t.Context(), visit.Guest) == nil {
				seated.Add(1)
			}
		})
	}
	guests.Wait()
	if taken := must(v.List(t.Context()))[0].Taken; seated.Load() != 5 || taken != 5 {
		t.Errorf("%d guests were seated and %d seats are taken, want 5", seated.Load(), taken)
	}
}

func TestAFullInvitationStillKnowsItsGuests(t *testing.T) {
	v, _, code := invite(t, 1, time.Hour)
	first := must(v.Open(t.Context(), code, Held{}))
	if err := v.TakeSeat(t.Context(), first.Guest); err != nil {
		t.Fatal(err)
	}
	if again := must(v.Open(t.Context(), code, first.held)); again.Guest.Subject != first.Guest.Subject {
		t.Errorf("%s came back as %s", first.Guest.Subject, again.Guest.Subject)
	}
	_, err := v.Open(t.Context(), code, Held{})
	wantRefusal(t, err, http.StatusForbidden, "every seat")
}

func TestAnAlteredLinkOrTokenIsRefused(t *testing.T) {
	v, invitation, code := invite(t, 1, time.Hour)
	for _, wrong := range []string{"", invitation.ID, code[:len(code)-1]} {
		_, err := v.Open(t.Context(), wrong, Held{})
		wantRefusal(t, err, http.StatusNotFound, "link")
	}
	parts := strings.Split(must(v.Open(t.Context(), code, Held{})).Token, ".")
	parts[2] = "someoneelse"
	_, err := v.verify(t.Context(), strings.Join(parts, "."))
	wantRefusal(t, err, http.StatusUnauthorized, "signature")
}

func TestRevokingEndsTheLinkAndItsTokens(t *testing.T) {
	v, invitation, code := invite(t, 2, time.Hour)
	visit := must(v.Open(t.Context(), code, Held{}))
	if err := v.TakeSeat(t.Context(), must(v.verify(t.Context(), visit.Token))); err != nil {
		t.Fatal(err)
	}
	if guests := must(v.Revoke(t.Context(), invitation.ID)); len(guests) != 1 || guests[0] != visit.Guest.Subject {
		t.Errorf("the guests were %v", guests)
	}
	_, err := v.verify(t.Context(), visit.Token)
	wantRefusal(t, err, http.StatusUnauthorized, "withdrawn")
	_, err = v.Open(t.Context(), code, visit.held)
	wantRefusal(t, err, http.StatusNotFound, "withdrawn")
}

func TestAnInvitationExpires(t *testing.T) {
	v, _, code := invite(t, 1, 10*time.Millisecond)
	teststack.Eventually(t, "it leaves the list", func() bool { return len(must(v.List(t.Context()))) == 0 })
	_, err := v.Open(t.Context(), code, Held{})
	wantRefusal(t, err, http.StatusNotFound, "expired")
}

func TestAnInvitationIsRevokedOnAFullRedis(t *testing.T) {
	client := teststack.Redis(t)
	invitations := NewInvitations(client, "{test}:")
	invitation, err := invitations.Create(t.Context(), Invite{Template: "lab", Seats: 1, Lifetime: time.Hour})
	if err != nil {
		t.Fatal(err)
	}
	client.ConfigSet(t.Context(), "maxmemory", "1")
	if _, err := invitations.Revoke(t.Context(), invitation.ID); err != nil {
		t.Error(err)
	}
}
