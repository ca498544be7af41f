package console

import (
	"cmp"
	"slices"

	"github.com/usherq/usher/internal/wire"
	"github.com/usherq/usher/queue"
)

// The states of a seat that has no request. Any other is in its request's.
const arrived, notArrived = "arrived", "not_arrived"

func classesPage(v *visit) (*page, error) {
	var list wire.Invitations
	if err := v.get("/invitations", &list); err != nil {
		return nil, err
	}
	data, err := excerptOf(v, list.Items)
	return &page{file: "classes.html", Title: "Classes", Section: "classes", Live: polled, Data: data}, err
}

// rosterSeat is a seat as its teacher sees it.
type rosterSeat struct {
	wire.Seat
	// Standing is the state of its request, or else arrived or notArrived.
	Standing string
	// Latest is as much of its request as the buttons need, under the student's name.
	Latest wire.Request
	// Link is the seat's own link in full, while the invitation lasts.
	Link string
}

type rosterData struct {
	excerpt[rosterSeat]
	// Invitation is nil once it has ended. Its roster is kept for longer.
	Invitation *wire.Invitation
	Title      string
	Tally      tally
}

func rosterPage(v *visit) (*page, error) {
	var roster wire.Roster
	if err := v.get("/invitations/"+v.segment("id")+"/seats", &roster); err != nil {
		return nil, err
	}
	var inForce wire.Invitations
	if err := v.get("/invitations", &inForce); err != nil {
		return nil, err
	}
	id := v.request.PathValue("id")
	data, template := rosterData{Title: "Invitation " + id}, "an ended invitation"
	if at := slices.IndexFunc(inForce.Items, func(i wire.Invitation) bool { return i.ID == id }); at >= 0 {
		data.Invitation = &inForce.Items[at]
		data.Title, template = cmp.Or(data.Invitation.Class, data.Title), data.Invitation.Template
	}
	var seats []rosterSeat
	counts, wanted := map[string]int{}, v.query.Get("state")
	for _, seat := range roster.Items {
		row := v.rosterSeat(seat, template)
		counts[row.Standing]++
		if wanted == "" || wanted == row.Standing {
			seats = append(seats, row)
		}
	}
	data.Tally = newTally(counts, queue.Claimed, queue.Completed, queue.Starting, queue.Pending, queue.Failed,
		queue.Stopping, queue.Asleep, queue.Released, queue.Waiting, arrived, notArrived)
	var err error
	data.excerpt, err = excerptOf(v, seats)
	return &page{file: "roster.html", Title: data.Title, Section: "classes", Live: polled, Data: data}, err
}

func (v *visit) rosterSeat(seat wire.Seat, template string) rosterSeat {
	row := rosterSeat{Seat: seat, Standing: notArrived, Latest: wire.Request{
		ID: seat.Request, Name: seat.Name, Owner: seat.Owner, Template: template, State: seat.State,
	}}
	if seat.Taken {
		row.Standing = cmp.Or(seat.State, arrived)
	}
	if seat.Path != "" {
		row.Link = inFull(v.request, seat.Path)
	}
	return row
}
