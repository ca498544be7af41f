package queue

import (
	"cmp"
	"context"
	"time"
)

// Range is the part of the list that a snapshot covers.
type Range struct {
	// Shapes is how many shapes to read, from Offset in the order of their best heads.
	Shapes int `json:"shapes"`
	Offset int `json:"offset"`
	// Heads is how many lanes' heads to read of each.
	Heads int `json:"heads"`
}

// Snapshot is what one admission cycle needs, read at one instant.
type Snapshot struct {
	// Now is Redis's time. Clock is that time less all outages, on which
	// deadlines are measured.
	Now, Clock time.Time
	Settings   Settings
	Shapes     []Shape
	// AllShapes counts the shapes, in the range or not.
	AllShapes int
	// Starting counts the requests in that state that are not Running, and Warm the ready members of all pools.
	Starting, Warm int
	// Live counts admitted requests, for the templates in Shapes.
	Live map[string]int
	// Building lists the environments that may need more room than they hold:
	// those being started, changed or repaired.
	Building []Environment
}

// Shape is the waiting requests that need the same room. Each owner has a lane
// of them; lanes of owners at their limit are left out.
type Shape struct {
	// Key names the shape in Annotate.
	Key   string
	Note  Note
	Heads []Head
}

// Head is the first request of a lane. The next shows once it is admitted.
type Head struct {
	Request
	Order Order
	// Since is when it began to wait, on the snapshot's Clock.
	Since time.Time
	// Approved says that the tasks that it was held for are decided.
	Approved bool
}

// Order is a place in the list.
type Order struct {
	Score   int64
	Arrival int64
}

// Compare is negative if o goes first.
func (o Order) Compare(other Order) int {
	return cmp.Or(cmp.Compare(o.Score, other.Score), cmp.Compare(o.Arrival, other.Arrival))
}

type snapshotReply struct {
	Now       time.Time      `reply:"now"`
	Clock     time.Time      `reply:"clock"`
	Settings  Settings       `reply:"settings"`
	Shapes    []Shape        `reply:"shapes"`
	AllShapes int            `reply:"all_shapes"`
	Starting  int            `reply:"starting"`
	Warm      int            `reply:"warm"`
	Live      map[string]int `reply:"live"`
	Building  []Environment  `reply:"building"`
}

var snapshotScript = newScript[Range, snapshotReply]("snapshot")

// Snapshot reads the front of the list. Its cost depends on the range, and not
// on how many requests wait.
func (q *Queue) Snapshot(ctx context.Context, covered Range) (Snapshot, error) {
	covered.Shapes, covered.Heads = max(covered.Shapes, 1), max(covered.Heads, 1)
	reply, err := snapshotScript.run(ctx, q, covered)
	return Snapshot(reply), err
}

func (s *Shape) decodeReply(part any) error {
	var reply struct {
		Key    string `reply:"key"`
		Reason string `reply:"reason"`
		Memo   string `reply:"memo"`
		Heads  []Head `reply:"heads"`
	}
	err := decodeReply(part, &reply)
	*s = Shape{Key: reply.Key, Note: Note{Reason: reply.Reason, Memo: reply.Memo}, Heads: reply.Heads}
	return err
}

func (h *Head) decodeReply(part any) error {
	return decodeRecord(part, func(r *record) { *h = readHead(r) })
}

func readHead(r *record) Head {
	return Head{Request: readRequest(r), Order: Order{r.int64("score"), r.int64("arrival")}, Since: r.time("since"), Approved: r.has("approved")}
}
