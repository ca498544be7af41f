package queue

import (
	"cmp"
	"context"
	"errors"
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
	// Starting counts requests, and Warm the ready members of all pools.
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

var snapshotScript = newScript("snapshot")

// Snapshot reads the front of the list. Its cost depends on the range, and not
// on how many requests wait.
func (q *Queue) Snapshot(ctx context.Context, covered Range) (Snapshot, error) {
	covered.Shapes, covered.Heads = max(covered.Shapes, 1), max(covered.Heads, 1)
	reply, err := q.run(ctx, snapshotScript, covered).Slice()
	if err != nil {
		return Snapshot{}, err
	}
	s := Snapshot{
		Now: fromMillis(asInt(reply[0])), Clock: fromMillis(asInt(reply[1])),
		Starting: int(asInt(reply[2])), AllShapes: int(asInt(reply[3])), Warm: int(asInt(reply[4])),
		Settings: Settings{asRecord(reply[5]).fields}, Live: readCounts(reply[6]),
	}
	for _, part := range asList(reply[7]) {
		shape, shapeErr := readShape(asList(part))
		s.Shapes, err = append(s.Shapes, shape), errors.Join(err, shapeErr)
	}
	for _, part := range asList(reply[8]) {
		s.Building = append(s.Building, readEnvironment(asRecord(part)))
	}
	return s, err
}

func readCounts(part any) map[string]int {
	counts := map[string]int{}
	for name, n := range asRecord(part).fields {
		counts[name] = int(asInt(n))
	}
	return counts
}

func readShape(parts []any) (Shape, error) {
	shape := Shape{Key: asText(parts[0]), Note: Note{Reason: asText(parts[1]), Memo: asText(parts[2])}}
	for _, part := range asList(parts[3]) {
		head, err := readHead(asRecord(part))
		if err != nil {
			return shape, err
		}
		shape.Heads = append(shape.Heads, head)
	}
	return shape, nil
}

func readHead(r *record) (Head, error) {
	request, err := readRequest(r)
	return Head{Request: request, Order: Order{r.int64("score"), r.int64("arrival")}, Since: r.time("since"), Approved: r.has("approved")}, err
}
