package templates

import (
	"time"

	"github.com/usherq/usher/internal/base/backstage"
)

// The grace is also how long a team may have to wait for its guarantee.
const defaultGrace, longestGrace = 30 * time.Second, time.Hour

func init() {
	backstage.GraceOf = func(t any) (time.Duration, bool) { return t.(*Template).grace, t.(*Template).preemptible }
}

func (b *builder) preemptible(body *value) {
	b.t.preemptible, b.t.grace = true, defaultGrace
	if field := body.field("grace"); field != nil {
		if b.t.grace = b.duration(body, "grace"); b.t.grace > longestGrace {
			b.add(field.at, "grace may be at most 1h, since whoever is owed the room waits for that long")
		}
	}
}
