package queue

import (
	"context"
	"strings"
	"time"
)

// Observed is what the past says about the future.
type Observed struct {
	// Start, Hold and Stop are moving means, by template, of the time from
	// admission to the claim, from there to the release, and from there until
	// the environment is gone. A batch request's run counts as Hold.
	Start, Hold, Stop map[string]time.Duration
	// Taken counts the members that each pool has given out.
	Taken map[string]int
}

var observedScript = newScript("observed")

// Observed reads the means and counts.
func (q *Queue) Observed(ctx context.Context) (Observed, error) {
	reply, err := q.run(ctx, observedScript, args{}).Slice()
	if err != nil {
		return Observed{}, err
	}
	phases := map[string]map[string]time.Duration{"start": {}, "hold": {}, "stop": {}}
	means := asRecord(reply[0])
	for field := range means.fields {
		if phase, template, _ := strings.Cut(field, ":"); phases[phase] != nil {
			phases[phase][template] = means.duration(field)
		}
	}
	return Observed{Start: phases["start"], Hold: phases["hold"], Stop: phases["stop"], Taken: readCounts(reply[1])}, nil
}
