package console

import (
	"errors"
	"time"

	"github.com/usherq/usher/internal/access/auth"
	"github.com/usherq/usher/internal/serving/api"
	"github.com/usherq/usher/internal/serving/trend"
	"github.com/usherq/usher/internal/wire"
	"github.com/usherq/usher/queue"
)

const (
	// The front page reads one page of each list, however long that is.
	waitingRows = 25
	activeRows  = 8
	requestRows = 50
)

type frontData struct {
	Waiting           wire.WaitingList
	Starting, Claimed wire.RequestPage
	Filtered          bool

	// The rest is for operators. Without Nomad there is no Capacity, and NoCapacity says why.
	Capacity    *wire.Room
	NoCapacity  string
	Depth, Wait plot
}

func frontPage(v *visit) (*page, error) {
	if v.me.Guest != nil {
		return invitationsPage(v)
	}
	filter := v.passOn("owner", "template", "label")
	data := &frontData{Filtered: len(filter) > 0}
	active := func(state string, into *wire.RequestPage) error {
		query := v.passOn("owner", "template", "label")
		query.Set("state", state)
		return v.list("/job", query, activeRows, into, into)
	}
	var pending wire.RequestPage
	for _, err := range []error{
		v.list("/queue", v.passOn("owner", "template", "label", "cursor"), waitingRows, &data.Waiting, &data.Waiting.RequestPage),
		active(queue.Starting, &data.Starting),
		active(queue.Pending, &pending),
		active(queue.Claimed, &data.Claimed),
	} {
		if err != nil {
			return nil, err
		}
	}
	data.Starting.Items = append(data.Starting.Items, pending.Items...)
	data.Starting.Total += pending.Total
	if v.me.Is(auth.Operator) {
		if err := data.addFigures(v); err != nil {
			return nil, err
		}
	}
	return &page{file: "front.html", Title: "Waiting list", Section: "front", Live: "/events?" + filter.Encode(), Data: data}, nil
}

func (d *frontData) addFigures(v *visit) error {
	err := v.get("/queue/capacity", &d.Capacity)
	if away, ok := errors.AsType[*api.Problem](err); ok {
		d.NoCapacity = away.Detail
	} else if err != nil {
		return err
	}
	var past api.Trend
	if err := v.get("/queue/trend", &past); err != nil {
		return err
	}
	d.Depth, d.Wait = plots(append(past.Items, d.present(past.Items)))
	return nil
}

// present is a sample of now, so that the plots end where the list stands. If
// the first in line is not on this page, their wait is the last one recorded.
func (d *frontData) present(past []trend.Sample) trend.Sample {
	now := trend.Sample{Time: time.Now(), Depth: d.Waiting.Counts[queue.Waiting]}
	if list := d.Waiting.Items; len(list) > 0 && list[0].Position == 1 {
		now.WaitSeconds = trend.Waited(list[0].CreatedAt, list[0].NotBefore, now.Time)
	} else if now.Depth > 0 && len(past) > 0 {
		now.WaitSeconds = past[len(past)-1].WaitSeconds
	}
	return now
}

func requestsPage(v *visit) (*page, error) {
	var list wire.RequestPage
	err := v.list("/job", v.passOn("owner", "template", "label", "state", "cursor"), requestRows, &list, &list)
	return &page{file: "requests.html", Title: "Requests", Section: "requests", Live: "/events", Data: list}, err
}
