package console

import (
	"fmt"
	"slices"
	"time"

	"github.com/usherq/usher/queue"
	"github.com/usherq/usher/stages"
)

const waitingLane = "waiting list"

// phases names the states in which a stage takes time.
var phases = map[stages.State]string{
	stages.StageApplying: "applying", stages.StageSubmitted: "placing", stages.StagePlaced: "starting",
	stages.StageRunning: "checking", stages.StageDegraded: "repairing",
}

// timeline says where a request's time went, with a lane for each stage.
type timeline struct {
	Lanes []*lane
	// Length leaves out the time in which nothing was under way, so that a
	// repair after a day does not squeeze the start into nothing.
	Length time.Duration
}

type lane struct {
	Name  string
	Bars  []bar
	Total time.Duration

	open bool // its last bar is still growing
}

type bar struct {
	Phase         string
	Start, Length time.Duration
}

func newTimeline(events []queue.Event, now time.Time) *timeline {
	t := &timeline{}
	for i, event := range events {
		switch event.Type {
		case queue.Waiting:
			t.enter(waitingLane, "waiting")
		case queue.Starting:
			t.enter(waitingLane, "")
		case queue.EventStage:
			t.enter(event.Stage, phases[stages.State(event.StageState)])
		case queue.Stopping, queue.Asleep, queue.Released, queue.Completed, queue.Failed:
			for _, l := range t.Lanes {
				l.open = false
			}
		}
		next := now
		if i+1 < len(events) {
			next = events[i+1].Time
		}
		t.pass(max(next.Sub(event.Time), 0))
	}
	return t
}

// enter ends the bar of a lane, and begins another unless phase is empty.
func (t *timeline) enter(name, phase string) {
	i := slices.IndexFunc(t.Lanes, func(l *lane) bool { return l.Name == name })
	if i < 0 && phase == "" {
		return
	}
	if i < 0 {
		i, t.Lanes = len(t.Lanes), append(t.Lanes, &lane{Name: name})
	}
	l := t.Lanes[i]
	if l.open = phase != ""; l.open {
		l.Bars = append(l.Bars, bar{Phase: phase, Start: t.Length})
	}
}

func (t *timeline) pass(d time.Duration) {
	var busy time.Duration
	for _, l := range t.Lanes {
		if l.open {
			l.Bars[len(l.Bars)-1].Length += d
			l.Total += d
			busy = d
		}
	}
	t.Length += busy
}

// Percent gives a duration as a length in SVG.
func (t *timeline) Percent(d time.Duration) string {
	return fmt.Sprintf("%.2f%%", 100*float64(d)/float64(max(t.Length, 1)))
}

// Exact writes a duration with the tenths that matter in a start of seconds.
func (*timeline) Exact(d time.Duration) string {
	if d < time.Minute {
		return fmt.Sprintf("%.1f s", d.Seconds())
	}
	return span(d)
}
