package decide

import (
	"testing"
	"time"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/internal/workload"
	"github.com/usherq/usher/queue"
	"github.com/usherq/usher/stages"
	"github.com/usherq/usher/templates"
)

var (
	crash  = failure.New(failure.CrashLoop, "exited")
	noNode = failure.New(failure.NoMatchingNode, "none is ready")
)

func one(condition workload.Condition, cause *failure.Failure) workload.Observation {
	in := workload.Instance{ID: "a", Condition: condition, Failure: cause, Tolerance: 32 * time.Second}
	return workload.Observation{State: stages.StageRunning, Instances: []workload.Instance{in}, Allocations: []string{"a"}}
}

func TestUsherStepsInOnlyWhereNomadHasGivenUpOrCannotKnow(t *testing.T) {
	type look struct {
		at         time.Duration
		seen       workload.Observation
		parentDown bool
	}
	const s, day = time.Second, 24 * time.Hour
	failing, healthy := one(workload.Failing, nil), one(workload.Healthy, nil)
	empty := workload.Observation{State: stages.StageSubmitted}
	blocked := workload.Observation{State: stages.StageSubmitted, Unplaced: noNode}
	lasting := func(seen workload.Observation, d time.Duration) []look {
		return []look{{0, seen, false}, {d, seen, false}}
	}
	for name, c := range map[string]struct {
		looks []look
		want  string
	}{
		"a check fails for a while":         {lasting(failing, 31*s), "hiccup"},
		"a check fails for too long":        {lasting(failing, 32*s), "repair"},
		"a check fails now and then":        {[]look{{0, failing, false}, {10 * s, healthy, false}, {20 * s, failing, false}, {50 * s, failing, false}}, "hiccup"},
		"checks are missing":                {lasting(one(workload.Unreported, nil), day), "well"},
		"a restart was asked for":           {lasting(one(workload.Restarting, nil), day), "hiccup"},
		"Nomad restarts a crashed task":     {lasting(one(workload.Restarting, crash), day), "fault"},
		"a restart was missed":              {lasting(one(workload.Healthy, crash), s), "fault"},
		"a restart never gets healthy":      {lasting(one(workload.Starting, nil), 5*time.Minute), "repair"},
		"Nomad has given up":                {lasting(one(workload.Failed, crash), 0), "repair"},
		"its node is lost":                  {lasting(one(workload.Lost, crash), 0), "repair"},
		"its node is disconnected":          {lasting(one(workload.Disconnected, nil), day), "trouble"},
		"no node is free":                   {lasting(blocked, day), "trouble"},
		"it is missing, and Nomad is mute":  {lasting(empty, 5*time.Minute), "stalled"},
		"a check fails while a parent does": {[]look{{0, failing, true}, {day, failing, true}}, "hiccup"},
		"the parent has only just returned": {[]look{{0, failing, true}, {day, failing, false}, {day + 31*s, failing, false}}, "hiccup"},
		"it died of its parent's absence":   {[]look{{0, one(workload.Failed, crash), true}, {day, one(workload.Failed, crash), false}}, "free repair"},
	} {
		r := &Run{Allocations: []string{"a"}, HealthTimeout: 5 * time.Minute, PlaceTimeout: 5 * time.Minute}
		var found diagnosis
		for _, l := range c.looks {
			found = r.diagnose(l.seen, circumstances{now: time.Hour + l.at, parentDown: l.parentDown})
		}
		if got := nameOf(found); got != c.want {
			t.Errorf("%s: %s, want %s", name, got, c.want)
		}
	}
}

func nameOf(d diagnosis) string {
	switch {
	case len(d.repairs) > 0 && d.repairs[0].free && d.fault == nil:
		return "free repair"
	case len(d.repairs) > 0 && d.fault != nil:
		return "repair"
	case d.stalled:
		return "stalled"
	case d.fault != nil:
		return "fault"
	case d.trouble != nil:
		return "trouble"
	case d.well:
		return "well"
	}
	return "hiccup"
}

func TestOneEventThatHitsSeveralStagesCountsOnce(t *testing.T) {
	p := &pass{Record: &Record{}, template: &templates.Template{Repair: true, RepairAttempts: 2}}
	for round := 1; round <= 2; round++ {
		for _, name := range []string{"db", "api", "web"} {
			if !p.spendRepair(&Stage{Name: name}, "0", *crash) || len(p.Repairs) != round {
				t.Fatalf("round %d, stage %s: %d repairs are spent", round, name, len(p.Repairs))
			}
		}
	}
}

func TestEveryStepOfAStartHasADeadline(t *testing.T) {
	at := func(state stages.State) workload.Observation { return workload.Observation{State: state} }
	submitted, placed, running := at(stages.StageSubmitted), at(stages.StagePlaced), at(stages.StageRunning)
	for name, c := range map[string]struct {
		batch bool
		seen  []workload.Observation
		want  string
	}{
		"never placed":                 {false, []workload.Observation{submitted}, failure.PlaceTimeout},
		"never healthy":                {false, []workload.Observation{submitted, running}, failure.HealthTimeout},
		"drained before it is healthy": {false, []workload.Observation{running, submitted}, failure.NodeLost},
		"restarted for ever":           {false, []workload.Observation{running, {State: stages.StagePlaced, Setback: crash}}, failure.CrashLoop},
		"a batch runs":                 {true, []workload.Observation{placed, running}, ""},
		"a batch vanishes":             {true, []workload.Observation{running, submitted}, failure.NodeLost},
		"a batch's next task hangs":    {true, []workload.Observation{running, placed}, failure.HealthTimeout},
	} {
		p := &pass{Record: &Record{}, template: &templates.Template{}, work: queue.Work{Request: &queue.Request{State: queue.Starting}}}
		s := &Stage{Run: &Run{Batch: c.batch, PlaceTimeout: time.Minute, HealthTimeout: time.Minute}}
		s.Run.beginStart(placing, 0)
		for _, seen := range c.seen {
			s.Run.noteProgress(seen)
		}
		p.Clock = time.Hour
		got := ""
		if f := p.missedDeadline(&templates.Stage{}, s, c.seen[len(c.seen)-1]); f != nil {
			got = f.Reason
		}
		if got != c.want {
			t.Errorf("%s: %q, want %q", name, got, c.want)
		}
	}
}
