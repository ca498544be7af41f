package console

import (
	"net/http"

	"github.com/usherq/usher/internal/access/auth"
	"github.com/usherq/usher/internal/wire"
	"github.com/usherq/usher/queue"
)

// seat is one of the visitor's seats.
type seat struct {
	wire.Seat
	Guest auth.Guest
	// Link is the seat's own link, in full.
	Link string
}

// as returns a visit whose calls are made as one of the browser's guests.
func (v *visit) as(guest auth.Guest) *visit {
	seated := *v
	seated.request = v.request.Clone(v.request.Context())
	seated.request.Header.Set(auth.InvitationHeader, guest.Invitation)
	return &seated
}

// guestOf returns the guest as whom the visitor made a request, or nil.
func (v *visit) guestOf(r *shown) *auth.Guest {
	for _, guest := range v.me.Seats {
		if guest.Owner == r.Owner && guest.RequestName() == r.Name {
			return &guest
		}
	}
	return nil
}

func (v *visit) loadSeat(guest auth.Guest) (*seat, error) {
	own := &seat{Guest: guest}
	if err := v.as(guest).get("/invitation/seat", &own.Seat); err != nil {
		return nil, err
	}
	own.Link = inFull(v.request, own.Path)
	return own, nil
}

// invitationsPage lists the browser's seats, unless it has only one.
func invitationsPage(v *visit) (*page, error) {
	if len(v.me.Seats) == 1 {
		return v.seatPage(v.me.Seats[0])
	}
	seats := make([]*seat, len(v.me.Seats))
	for i, guest := range v.me.Seats {
		var err error
		if seats[i], err = v.loadSeat(guest); err != nil {
			return nil, err
		}
	}
	return &page{file: "invitations.html", Title: "Your invitations", Section: "invitations", Live: polled, Data: seats}, nil
}

// invitationPage is where a link leads.
func invitationPage(v *visit) (*page, error) {
	for _, guest := range v.me.Seats {
		if guest.Invitation == v.request.PathValue("id") {
			return v.seatPage(guest)
		}
	}
	return nil, problem(http.StatusNotFound, "this invitation has ended, or was opened in another browser; open the link that you were sent")
}

// seatPage leads to the guest's request. If they have none, it asks for their name
// where a class needs one, and then shows the template's form.
func (v *visit) seatPage(guest auth.Guest) (*page, error) {
	own, err := v.loadSeat(guest)
	if err != nil {
		return nil, err
	}
	if own.Request != "" && !(queue.Request{State: own.State}).Ended() {
		return &page{redirect: "/ui/room/" + own.Request}, nil
	}
	if guest.Class != "" && own.Name == "" {
		return &page{file: "name.html", Title: "Your name", Section: "invitations", Data: own}, nil
	}
	var last *wire.Request
	if own.Request != "" {
		if last, err = v.as(guest).lookUp(own.Request); err != nil {
			return nil, err
		}
	}
	var template wire.Template
	err = v.as(guest).get("/invitation", &template)
	form := newFormPage(template, guest.Template, own, last)
	form.Section = "invitations"
	return form, err
}
