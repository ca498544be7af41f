package queue

import (
	"context"
	"maps"
	"strings"
	"time"
)

// Observed is what the past says about the future.
type Observed struct {
	// Start, Hold and Stop are moving means, by template, of the time from
	// admission to the claim, from there to the release, and from there until
	// the environment is gone. For a batch, the start of its run stands for the claim.
	// A template with an idle limit has no Hold until several of its environments have ended.
	Start, Hold, Stop map[string]time.Duration
	// Taken counts the members that each pool has given out.
	Taken map[string]int
}

// leastEnds is how many lives it takes for their mean to say more than an idle limit does.
const leastEnds = 5

type observedReply struct {
	Means map[string]int64 `reply:"means"`
	Taken map[string]int   `reply:"taken"`
}

var observedScript = newScript[noArgs, observedReply]("observed")

// Observed reads the means and counts.
func (q *Queue) Observed(ctx context.Context) (Observed, error) {
	reply, err := observedScript.run(ctx, q, noArgs{})
	if err != nil {
		return Observed{}, err
	}
	phases := map[string]map[string]time.Duration{"start": {}, "hold": {}, "stop": {}}
	for field, ms := range reply.Means {
		if phase, template, _ := strings.Cut(field, ":"); phases[phase] != nil {
			phases[phase][template] = time.Duration(ms) * time.Millisecond
		}
	}
	maps.DeleteFunc(phases["hold"], func(template string, _ time.Duration) bool {
		ends, counted := reply.Means["ends:"+template]
		return counted && ends < leastEnds
	})
	return Observed{Start: phases["start"], Hold: phases["hold"], Stop: phases["stop"], Taken: reply.Taken}, nil
}
