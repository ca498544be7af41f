package console

import (
	"time"

	"github.com/usherq/usher/internal/wire"
	"github.com/usherq/usher/queue"
)

const sleeperRows = 25

// sleepingData has a page of the requests that are asleep, and one of the volumes.
type sleepingData struct {
	wire.RequestPage
	Volumes wire.VolumePage
}

func sleepingPage(v *visit) (*page, error) {
	data := &sleepingData{}
	sleepers := v.passOn("owner", "cursor")
	sleepers.Set("state", queue.Asleep)
	if err := v.list("/job", sleepers, sleeperRows, &data.RequestPage, &data.RequestPage); err != nil {
		return nil, err
	}
	volumes := v.passOn("owner")
	volumes.Set("cursor", v.query.Get("volumes"))
	err := v.get("/volumes?"+volumes.Encode(), &data.Volumes)
	return &page{file: "sleeping.html", Title: "Sleep and volumes", Section: "sleeping", Live: "/events?" + v.passOn("owner").Encode(), Data: data}, err
}

// ReleasedAt is when a request ends unless it is woken: with its sleep or with its lease, whichever is first.
func (*sleepingData) ReleasedAt(r wire.Request) time.Time {
	if r.SleepEndsAt.IsZero() || !r.ExpiresAt.IsZero() && r.ExpiresAt.Before(r.SleepEndsAt) {
		return r.ExpiresAt
	}
	return r.SleepEndsAt
}
