package auth

import (
	"testing"
	"time"

	"github.com/usherq/usher/internal/stack/teststack"
)

func TestATicketLastsAMinuteAndItsPassOutlastsIt(t *testing.T) {
	t.Parallel()
	passes := NewPasses(teststack.Redis(t), "{test}:")
	now := time.Now()
	passes.now = func() time.Time { return now }
	ticket, err := passes.Ticket(t.Context(), "the token", "route", "browser")
	if err != nil {
		t.Fatal(err)
	}
	pass, err := passes.Redeem(t.Context(), ticket, "route", "browser")
	if err != nil {
		t.Fatal(err)
	}
	now = now.Add(ticketLife + time.Second)
	for _, late := range []string{ticket, pass} {
		if _, err := passes.Redeem(t.Context(), late, "route", "browser"); err == nil {
			t.Errorf("%s was redeemed", late)
		}
	}
	if token, err := passes.Token(t.Context(), pass, "route"); token != "the token" {
		t.Errorf("got %q, %v", token, err)
	}
}
