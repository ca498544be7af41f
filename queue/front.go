package queue

import "context"

// Waiter is a waiting request, whether or not it heads a lane.
type Waiter struct {
	Head
	// Asking is set while it is held for tasks.
	Asking bool
}

func (w *Waiter) decodeReply(part any) error {
	return decodeRecord(part, func(r *record) { *w = Waiter{Head: readHead(r), Asking: r.text("hold") == "approval"} })
}

var frontScript = newScript[listArgs, listReply[Waiter]]("list")

// Front returns the first n requests of the list, at most 500, for a forecast.
func (q *Queue) Front(ctx context.Context, n int) ([]Waiter, error) {
	reply, err := readPage(ctx, q, frontScript, Filter{State: Waiting}, "", n)
	return reply.Requests, err
}
