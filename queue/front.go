package queue

import "context"

// Place is a waiting request, whether or not it heads a lane.
type Place struct {
	Head
	// Asking is set while it is held for tasks.
	Asking bool
}

// Front returns the first n requests of the list, at most 500, for a forecast.
func (q *Queue) Front(ctx context.Context, n int) ([]Place, error) {
	reply, err := q.run(ctx, listScript, args{"state": Waiting, "limit": pageSize(n)}).Slice()
	if err != nil {
		return nil, err
	}
	var places []Place
	for _, view := range asList(reply[3]) {
		r := asRecord(view)
		request, err := readRequest(r)
		if err != nil {
			return nil, err
		}
		places = append(places, Place{Asking: r.text("hold") == "approval", Head: Head{
			Request: request, Order: Order{r.int64("score"), r.int64("arrival")},
			Since: r.time("since"), Approved: r.has("approved"),
		}})
	}
	return places, nil
}
