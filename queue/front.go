package queue

import "context"

// Waiter is a waiting request, whether or not it heads a lane.
type Waiter struct {
	Head
	// Asking is set while it is held for tasks.
	Asking bool
}

// Front returns the first n requests of the list, at most 500, for a forecast.
func (q *Queue) Front(ctx context.Context, n int) ([]Waiter, error) {
	reply, err := q.run(ctx, listScript, args{"state": Waiting, "limit": pageSize(n)}).Slice()
	if err != nil {
		return nil, err
	}
	var waiters []Waiter
	for _, view := range asList(reply[3]) {
		r := asRecord(view)
		head, err := readHead(r)
		if err != nil {
			return nil, err
		}
		waiters = append(waiters, Waiter{Head: head, Asking: r.text("hold") == "approval"})
	}
	return waiters, nil
}
