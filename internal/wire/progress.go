package wire

import (
	"github.com/usherq/usher/queue"
	"github.com/usherq/usher/stages"
)

// progress says how far along a stage is in each state.
var progress = map[stages.State]float64{
	stages.StageApplying: 0.1, stages.StageSubmitted: 0.2, stages.StagePlaced: 0.4, stages.StageRunning: 0.7,
	stages.StageHealthy: 0.9, stages.StageDone: 1, stages.StageSkipped: 1,
}

// Progress is the share of a request's start that is over, from 0 to 1.
func Progress(all map[string]queue.StageStatus) (share float64) {
	for _, stage := range all {
		share += progress[stages.State(stage.State)] / float64(len(all))
	}
	return share
}
