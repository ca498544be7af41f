package auth

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/usherq/usher/internal/wire"
)

// openIn opens a link in the browser that sent r, and returns that browser's next call.
func openIn(t *testing.T, v *Invitations, r *http.Request, path string) *http.Request {
	t.Helper()
	next := request("GET", "/job")
	for _, cookie := range must(v.Open(t.Context(), strings.TrimPrefix(path, LinkPath), HeldBy(r))).Cookies(r) {
		if len(cookie.String()) > 4096 {
			t.Errorf("a browser would drop %s, which has %d bytes", cookie.Name, len(cookie.String()))
		}
		next.AddCookie(cookie)
	}
	return next
}

func TestAnInvitationAndACookieOfTheFirstReleaseStillWork(t *testing.T) {
	a := authenticator(t, Options{Required: true})
	v := a.options.Invitations
	const id, code, key, name = "abcdefgh", "abcdefghtherestofthelink", "its key", "firstguest23"
	v.client.HSet(t.Context(), v.keys.invitation(id), "template", "lab", "seats", 2, "by", "root",
		"code", digest(code), "key", key, "expires", time.Now().Add(time.Hour).UnixMilli())
	mac := hmac.New(sha256.New, []byte(key))
	mac.Write([]byte(name))
	r := request("GET", "/job", "Cookie", "usher_session=guest."+id+"."+name+"."+base64.RawURLEncoding.EncodeToString(mac.Sum(nil)))

	guest := must(a.Authenticate(r))
	if err := v.TakeSeat(t.Context(), guest); err != nil || guest.Subject != "guest-"+id+"-"+name || guest.Guest.RequestName() != "seat" {
		t.Fatalf("the guest is %+v: %v", guest, err)
	}
	if again := must(a.Authenticate(openIn(t, v, r, code))); again.Subject != guest.Subject {
		t.Errorf("the link made %s into %s", guest.Subject, again.Subject)
	}
	next := must(v.Create(t.Context(), Invite{Template: "lab", Seats: 1, Lifetime: time.Hour}))
	if both := must(a.Authenticate(openIn(t, v, r, next.Path))); both.Subject != guest.Subject || len(both.Seats) != 2 {
		t.Errorf("after another invitation, %s is %+v", guest.Subject, both)
	}
}

func TestABrowserOwnsWhatItsNewestSeatsOwn(t *testing.T) {
	a := authenticator(t, Options{Required: true})
	v, r := a.options.Invitations, request("GET", "/job")
	var owners []string
	for i := range mostHeld + 1 {
		link := must(v.Create(t.Context(), Invite{
			Template: "lab", Lifetime: time.Hour, Class: strings.Repeat(string(rune('a'+i)), longestClass),
			Students: []wire.Student{{Name: strings.Repeat("n", 100)}},
		}))
		r, owners = openIn(t, v, r, link.Roster[0].Path), append(owners, link.Roster[0].Owner)
	}
	p := must(a.Authenticate(r))
	for i, owner := range owners {
		if p.CanActFor(owner) != (i > 0) {
			t.Errorf("acting for seat %d of %d: %v", i, len(owners), p.CanActFor(owner))
		}
	}
}

func TestAnIdentityCannotBeMadeUpOrMovedToAnotherClass(t *testing.T) {
	v, _, code := invite(t, 1, time.Hour)
	key := must(v.identityKey(t.Context()))
	for identity, want := range map[string]bool{
		vouch(key, "", "guest-ana"):                               true,
		vouch("a guess", "", "guest-ana"):                         false,
		vouch(key, "bio", "guest-ana"):                            false,
		strings.TrimPrefix(vouch(key, "bio", "guest-ana"), "bio"): false,
	} {
		if visit := must(v.Open(t.Context(), code, Held{identities: []string{identity}})); (visit.Guest.Subject == "guest-ana") != want {
			t.Errorf("%s is taken for %s", identity, visit.Guest.Subject)
		}
	}
}

func TestTheLongestListHasAWholeRoster(t *testing.T) {
	v, _, _ := invite(t, 1, time.Hour)
	students := make([]wire.Student, wire.MaxStudents)
	for i := range students {
		students[i].Name = fmt.Sprintf("Student %04d", i)
	}
	link := must(v.Create(t.Context(), Invite{Template: "lab", Lifetime: time.Hour, Class: "bio", Students: students}))
	if seats := must(v.Roster(t.Context(), link.ID)); len(seats) != len(students) || !slices.Equal(seats, link.Roster) {
		t.Errorf("the roster has %d seats, and is not the list of %d", len(seats), len(students))
	}
}

func TestARosterOutlastsItsInvitationWithoutItsLinks(t *testing.T) {
	v, _, _ := invite(t, 1, time.Hour)
	link := must(v.Create(t.Context(), Invite{Template: "lab", Lifetime: time.Hour, Class: "bio", Students: []wire.Student{{Name: "Ana"}}}))
	if err := v.TakeSeat(t.Context(), must(v.Open(t.Context(), strings.TrimPrefix(link.Roster[0].Path, LinkPath), Held{})).Guest); err != nil {
		t.Fatal(err)
	}
	for _, key := range []string{v.keys.roster(link.ID), v.keys.seats(link.ID)} {
		if left := v.client.TTL(t.Context(), key).Val(); left < keepRoster {
			t.Errorf("%s is kept for %s", key, left)
		}
	}
	must(v.Revoke(t.Context(), link.ID))
	if seats := must(v.Roster(t.Context(), link.ID)); len(seats) != 1 || seats[0].Name != "Ana" || !seats[0].Taken || seats[0].Path != "" {
		t.Errorf("the roster is %+v", seats)
	}
}
