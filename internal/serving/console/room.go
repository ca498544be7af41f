package console

import (
	"fmt"
	"time"

	"github.com/usherq/usher/internal/wire"
	"github.com/usherq/usher/queue"
)

// defaultWarning is how early a page warns of the end of a lease, if the template does not say.
const defaultWarning = time.Minute

type roomData struct {
	*shown
	// Seat is nil unless the visitor has the request as a guest.
	Seat *seat
}

func roomPage(v *visit) (*page, error) {
	r, err := v.loadForUse()
	if err != nil {
		return nil, err
	}
	if v.query.Has("open") {
		return r.open(v.query.Get("open")), nil
	}
	data, title := roomData{shown: r}, capital(r.State)
	if guest := v.guestOf(r); guest != nil {
		if data.Seat, err = v.loadSeat(*guest); err != nil {
			return nil, err
		}
	}
	switch {
	case r.State == queue.Waiting:
		title = fmt.Sprintf("Number %d in line", r.Position)
	case r.Idle:
		title = "Still there?"
	case r.State == queue.Claimed:
		title = "Ready"
	}
	return &page{file: "room.html", Title: title, Section: "requests", Live: r.live(), Data: data}, nil
}

func warningOf(template wire.Template) time.Duration {
	if warning, err := time.ParseDuration(template.Lease["warn"]); err == nil {
		return warning
	}
	if idle, err := time.ParseDuration(template.Lease["idle"]); err == nil {
		return min(defaultWarning, idle/2)
	}
	return defaultWarning
}
