package console

import (
	"errors"
	"net/url"

	"github.com/usherq/usher/internal/access/auth"
	"github.com/usherq/usher/internal/serving/api"
	"github.com/usherq/usher/internal/wire"
	"github.com/usherq/usher/queue"
)

// The front page reads one page of each list, however long that is.
const waitingRows, activeRows = 25, 8

type frontData struct {
	Waiting                    wire.WaitingList
	Starting, Pending, Claimed activeList
	Filtered                   bool
	BadFilter                  string

	// The rest is for operators. Without Nomad there is no Capacity, and NoCapacity says why.
	Capacity    *capacity
	NoCapacity  string
	Depth, Wait plot
	// FirstDue is the ID of the request whose wait is shown.
	FirstDue string
}

// activeList is the newest requests in one state. All is the page that has the rest of them.
type activeList struct {
	wire.RequestPage
	State, Title, All string
}

func frontPage(v *visit) (*page, error) {
	if v.me.Guest != nil {
		return invitationsPage(v)
	}
	filter := v.filter()
	data := &frontData{
		Filtered: len(filter) > 0,
		Starting: activeList{State: queue.Starting, Title: "Starting or running"},
		Pending:  activeList{State: queue.Pending, Title: "Pending"},
		Claimed:  activeList{State: queue.Claimed, Title: "Claimed"},
	}
	p := &page{file: "front.html", Title: "Waiting list", Section: "front", Live: "/events?" + filter.Encode(), Data: data}
	err := data.addLists(v, filter)
	if data.BadFilter = badFilter(err); data.BadFilter != "" {
		p.Live, err = polled, nil
	}
	if err == nil && v.me.Is(auth.Operator) {
		err = data.addFigures(v)
	}
	return p, err
}

func (d *frontData) addLists(v *visit, filter url.Values) error {
	err := v.list("/queue", withParameter(filter, "cursor", v.query.Get("cursor")), waitingRows, &d.Waiting, &d.Waiting.RequestPage)
	for _, list := range []*activeList{&d.Starting, &d.Pending, &d.Claimed} {
		if err != nil {
			break
		}
		query := withParameter(filter, "state", list.State)
		list.All = "/ui/requests?" + query.Encode()
		err = v.list("/job", query, activeRows, &list.RequestPage, &list.RequestPage)
	}
	return err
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
	d.FirstDue = past.Now.Request
	d.Depth, d.Wait = plots(append(past.Items, past.Now))
	return nil
}
