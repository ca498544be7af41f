package console

import (
	"net/url"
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
	owner := v.ownerFilter()
	sleepers := withParameter(withParameter(owner, "state", queue.Asleep), "cursor", v.query.Get("cursor"))
	if err := v.list("/job", sleepers, sleeperRows, &data.RequestPage, &data.RequestPage); err != nil {
		return nil, err
	}
	err := v.get("/volumes?"+withParameter(owner, "cursor", v.query.Get("volumes")).Encode(), &data.Volumes)
	return &page{file: "sleeping.html", Title: "Sleep and volumes", Section: "sleeping", Live: "/events?" + owner.Encode(), Data: data}, err
}

// ownerFilter is the filter of a list that the API narrows only by owner.
func (v *visit) ownerFilter() url.Values {
	return withParameter(url.Values{}, "owner", v.filter().Get("owner"))
}

// ReleasedAt is when a request ends unless it is woken: with its sleep or with its lease, whichever is first.
func (*sleepingData) ReleasedAt(r wire.Request) time.Time {
	if r.SleepEndsAt.IsZero() || !r.ExpiresAt.IsZero() && r.ExpiresAt.Before(r.SleepEndsAt) {
		return r.ExpiresAt
	}
	return r.SleepEndsAt
}
