package sim

import (
	"cmp"
	"fmt"
	"strconv"
	"time"

	"github.com/hashicorp/nomad/api"
)

// This is the model of a Nomad client that runs internal/stack/teststack/task.

func (a *alloc) after(d time.Duration, then func()) { a.at, a.then = time.Now().Add(d), then }

func (a *alloc) note(e api.TaskEvent) {
	e.Time = time.Now().UnixNano() + int64(len(a.task.Events))
	a.task.Events = append(a.task.Events, &e)
}

func (a *alloc) runs() bool {
	return a.Wanted() && a.ClientStatus == api.AllocClientStatusRunning && a.task.State == "running"
}

func (c *cluster) setChecks(a *alloc, passing bool) {
	a.passing = passing
	c.onChecks(a)
}

func (c *cluster) start(a *alloc) {
	a.ClientStatus, a.RunningSince, a.sick = api.AllocClientStatusRunning, time.Now(), a.flag("-sick") != ""
	a.task.State, a.task.StartedAt = "running", time.Now()
	a.note(api.TaskEvent{Type: api.TaskStarted})
	c.update(a)
	c.onStart(a)
	boot, _ := time.ParseDuration(a.flag("-boot"))
	if code, err := strconv.Atoi(a.flag("-exit")); err == nil {
		a.after(boot+startTime, func() { c.exit(a, code) })
		return
	}
	a.after(boot+checkTime, func() {
		c.setChecks(a, !a.sick)
		c.evaluate(a.JobID)
	})
}

func (c *cluster) noteExit(a *alloc, code int) {
	a.note(api.TaskEvent{Type: api.TaskTerminated, ExitCode: code, DisplayMessage: fmt.Sprint("Exit Code: ", code)})
	c.setChecks(a, false)
}

// exit ends a task by itself, and applies its restart policy.
func (c *cluster) exit(a *alloc, code int) {
	c.noteExit(a, code)
	policy := cmp.Or(a.spec.Tasks[0].RestartPolicy, a.spec.RestartPolicy, &api.RestartPolicy{Attempts: new(2)})
	a.crashes++
	switch {
	case a.batch && code == 0:
		a.ClientStatus, a.task.State, a.then = api.AllocClientStatusComplete, "dead", nil
		c.succeeded = append(c.succeeded, a.JobID)
	case a.crashes <= *policy.Attempts:
		c.restartIn(a, *cmp.Or(policy.Delay, new(restartDelay)))
		return
	default:
		a.note(api.TaskEvent{Type: api.TaskNotRestarting, FailsTask: true})
		a.ClientStatus, a.task.State, a.task.Failed, a.then = api.AllocClientStatusFailed, "dead", true, nil
		if a.spec.ReschedulePolicy == nil {
			a.after(rescheduleDelay, func() {
				a.replaceable = true
				c.evaluate(a.JobID)
			})
		}
	}
	c.update(a)
}

func (c *cluster) restartIn(a *alloc, delay time.Duration) {
	a.note(api.TaskEvent{Type: api.TaskRestarting, StartDelay: int64(delay)})
	a.ClientStatus, a.task.State = api.AllocClientStatusPending, "pending"
	a.task.Restarts++
	c.update(a)
	a.after(delay+startTime, func() { c.start(a) })
}

// restart is an operator's.
func (c *cluster) restart(a *alloc) {
	a.note(api.TaskEvent{Type: api.TaskRestartSignal, DisplayMessage: "User requested running tasks to restart"})
	c.noteExit(a, 0)
	c.restartIn(a, 0)
}

// stop is the scheduler's. The test task exits with 0 when it is killed.
func (c *cluster) stop(a *alloc, why string) {
	if !a.Wanted() || a.ClientStatus == api.AllocClientStatusComplete {
		return
	}
	a.DesiredStatus, a.DesiredDescription, a.then = api.AllocDesiredStatusStop, why, nil
	if c.update(a); a.Exited() {
		return
	}
	a.after(killTime, func() {
		if a.note(api.TaskEvent{Type: api.TaskKilling}); a.task.State == "running" {
			c.noteExit(a, 0)
		}
		a.ClientStatus, a.task.State = api.AllocClientStatusComplete, "dead"
		c.update(a)
	})
}
