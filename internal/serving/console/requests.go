package console

import (
	"strings"

	"github.com/usherq/usher/internal/wire"
)

const requestRows = 50

type requestsData struct {
	wire.RequestPage
	// Search is the name or ID that is looked for.
	Search    string
	Filtered  bool
	BadFilter string
	// Latest is the request that has that name, if the list was cut short before it.
	Latest *wire.Request
}

func requestsPage(v *visit) (*page, error) {
	data := &requestsData{Search: strings.TrimSpace(v.query.Get("q"))}
	var found *wire.Request
	var err error
	if data.Search != "" {
		if found, err = v.lookUp(data.Search); err != nil {
			return nil, err
		}
		if found != nil && found.ID == data.Search {
			return &page{redirect: "/ui/requests/" + found.ID}, nil
		}
	}
	query := withParameter(withParameter(v.filter(), "state", v.query.Get("state")), "name", data.Search)
	data.Filtered = len(query) > 0
	err = v.list("/job", withParameter(query, "cursor", v.query.Get("cursor")), requestRows, &data.RequestPage, &data.RequestPage)
	if data.BadFilter = badFilter(err); data.BadFilter != "" {
		err = nil
	}
	if len(data.Items) == 0 && data.Next != "" {
		data.Latest = found
	}
	return &page{file: "requests.html", Title: "Requests", Section: "requests", Live: "/events", Data: data}, err
}
