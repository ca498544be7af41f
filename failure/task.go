package failure

import (
	"cmp"
	"slices"
	"strings"
	"time"
)

const (
	// A job that restarts a task sooner than this expects it to exit now and
	// then, so it gets a few tries. Nomad's default is 15 seconds.
	quickRestart = 5 * time.Second
	quickTries   = 3
	// Exits further apart than this are not one loop.
	loopWindow = time.Minute
)

// The types of task event that bear on a verdict, as Nomad spells them.
const (
	eventDriver         = "Driver"
	eventDriverFailure  = "Driver Failure"
	eventTerminated     = "Terminated"
	eventRestarting     = "Restarting"
	eventNotRestarting  = "Not Restarting"
	eventRestartSignal  = "Restart Signaled"
	eventStarted        = "Started"
	eventTemplate       = "Template"
	eventArtifacts      = "Downloading Artifacts"
	eventArtifactFailed = "Failed Artifact Download"
	eventSetupFailure   = "Setup Failure"
	eventInvalid        = "Failed Validation"
	eventHookFailed     = "Task hook failed"
)

// Task is what Nomad reports of one task in an allocation.
type Task struct {
	Name string
	// Batch is set for the tasks of a batch job.
	Batch bool
	// Running is set while its process runs, and Failed once Nomad has given up on it.
	Running, Failed bool
	// Patience is the longest restart delay that is waited out, however often the
	// task fails. It is set when the job itself says how the task is restarted.
	Patience time.Duration
	// Events are oldest first.
	Events []TaskEvent
}

// TaskEvent is one entry in a task's history.
type TaskEvent struct {
	Type    string
	Message string
	Time    time.Time
	// FailsTask marks the event on which Nomad gave up.
	FailsTask bool
	// Delay goes with "Restarting".
	Delay time.Duration
	// Image goes with the event that says that it is being downloaded.
	Image string
}

// ofTask says what is wrong with a task now, if anything. It does not wait for
// Nomad to run out of its default restarts, which takes over half a minute.
func ofTask(t Task) *Failure {
	if t.Running && !t.Failed {
		return nil
	}
	i := t.lastSetback()
	if i < 0 {
		if !t.Failed {
			return nil
		}
		return New(DriverError, "task %q failed: %s", t.Name, t.lastWords())
	}
	setback, since := t.Events[i], t.Events[i+1:]
	if !t.Failed && !t.stuck(setback, since) && !pullFailedForGood(setback) {
		return nil
	}
	switch {
	case setback.Type == eventTerminated && t.Batch:
		return New(BatchFailed, "task %q failed: %s", t.Name, setback.Message)
	case setback.Type == eventTerminated:
		return New(CrashLoop, "task %q exited: %s%s", t.Name, setback.Message, t.whySignalled(i))
	case pullFailedForNow(setback, since):
		return New(ImagePull, "task %q could not pull its image: %s", t.Name, setback.Message)
	default:
		return New(DriverError, "task %q could not be started: %s", t.Name, setback.Message)
	}
}

// lastSetback finds the event that ended the task's latest try, or gives -1.
func (t Task) lastSetback() int {
	for i, event := range slices.Backward(t.Events) {
		switch {
		case isSetback(event):
			// A task that Nomad killed for a reason exits as a consequence.
			if j := slices.IndexFunc(t.Events[:i], fatal); j >= 0 {
				return j
			}
			return i
		case event.Type == eventStarted, event.Type == eventDriver && !t.Failed:
			return -1
		}
	}
	return -1
}

func fatal(event TaskEvent) bool { return event.FailsTask && event.Type != eventNotRestarting }

func isSetback(event TaskEvent) bool {
	switch event.Type {
	case eventTerminated, eventDriverFailure, eventArtifactFailed, eventSetupFailure, eventInvalid, eventHookFailed:
		return true
	}
	return fatal(event)
}

// stuck reports whether waiting for Nomad's restart would be a waste of time.
func (t Task) stuck(setback TaskEvent, since []TaskEvent) bool {
	i := slices.IndexFunc(since, func(e TaskEvent) bool { return e.Type == eventRestarting })
	if i < 0 {
		return false // It has finished, or Nomad has yet to decide.
	}
	if t.Patience > 0 {
		return since[i].Delay > t.Patience
	}
	tries := 0
	for _, event := range t.Events {
		if event.Type == eventRestartSignal {
			tries-- // The exit that follows was asked for.
		} else if isSetback(event) && setback.Time.Sub(event.Time) < loopWindow {
			tries++
		}
	}
	return since[i].Delay > quickRestart || tries >= quickTries
}

func (t Task) whySignalled(exit int) string {
	if exit > 0 && t.Events[exit-1].Type == eventRestartSignal {
		return " (" + t.Events[exit-1].Message + ")"
	}
	return ""
}

func (t Task) lastWords() string {
	if len(t.Events) == 0 {
		return "Nomad gives no reason"
	}
	last := t.Events[len(t.Events)-1]
	return cmp.Or(last.Message, last.Type)
}

// Waiting says in plain words what a task that does not run is waiting for,
// if Nomad has said, and whether that is an image.
func (t Task) Waiting() (reason string, pulling bool) {
	if t.Running || len(t.Events) == 0 {
		return "", false
	}
	switch last := t.Events[len(t.Events)-1]; {
	case last.Type == eventDriver && (last.Image != "" || strings.Contains(last.Message, "image")):
		return strings.TrimSpace("pulling image " + last.Image), true
	case last.Type == eventArtifacts:
		return "downloading artifacts", false
	case last.Type == eventTemplate:
		return "waiting for a template: " + last.Message, false
	case last.Type == eventRestarting && t.lastSetback() >= 0:
		return "restarting after " + t.Events[t.lastSetback()].Message, false
	}
	return "", false
}
