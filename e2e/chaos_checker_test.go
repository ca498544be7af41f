package e2e

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"time"

	nomad "github.com/hashicorp/nomad/api"
)

// The checker shares no code with Usher and never reads Redis. It compares
// what the clients were told with what Nomad holds and what the tasks answer.

// check returns every way in which things are not as they should be once
// settled. Each violation begins with its kind: lost, doubled, left and so on.
func (c *chaosRun) check() []string {
	var violations []string
	for _, t := range c.tickets {
		if t.id != "" && !t.last.Ended() && len(t.wrongs) == 0 {
			c.insist(t, http.MethodGet, "/job/"+t.id, nil)
		}
		// A replica that was frozen may carry out a call to sleep long after its client has given up on it.
		if t.habit == nap && t.last.State == "asleep" && t.last.Failure == nil && t.repeats > 0 {
			t.repeats--
			c.insist(t, http.MethodPost, "/job/"+t.id+"/wake", nil)
		}
		violations = slices.Concat(violations, t.wrongs, c.checkOutcome(t))
	}
	jobs, err := c.nomadJobs()
	if err != nil {
		return append(violations, fmt.Sprint("unread: ", err))
	}
	return slices.Concat(violations, c.checkOwnership(), c.checkJobs(jobs))
}

// checkEmpty is check for the end, when nothing at all may remain.
func (c *chaosRun) checkEmpty() []string {
	violations := c.check()
	jobs, _, jobsErr := c.usher.Stack.Nomad().Jobs().List(nil)
	allocations, _, allocationsErr := c.usher.Stack.Nomad().Allocations().List(nil)
	if jobsErr != nil || allocationsErr != nil {
		return append(violations, fmt.Sprint("unread: ", jobsErr, allocationsErr))
	}
	for _, job := range jobs {
		violations = append(violations, fmt.Sprintf("left: job %s is %s", job.ID, job.Status))
	}
	for _, allocation := range allocations {
		if allocation.ClientStatus == nomad.AllocClientStatusRunning {
			violations = append(violations, fmt.Sprintf("left: allocation %s of job %s still runs", allocation.ID, allocation.JobID))
		}
	}
	return violations
}

// checkOutcome holds a request to what its client asked for. Only more killed
// tasks than it may repair excuse a failure: an outage is no request's fault.
func (c *chaosRun) checkOutcome(t *ticket) []string {
	switch state := t.last.State; {
	case len(t.wrongs) > 0, state == "released" && t.deleted:
		return nil
	case t.isBatch():
		return slices.Concat(c.checkRuns(t), c.checkVerdict(t))
	case state == "failed" && c.killsIn(t) > repairAttempts:
		return nil
	case t.last.Ended() && c.wasClaimed(t):
		return []string{fmt.Sprintf("ended: request %s was claimed, and ended unasked: %s", t.id, t.last)}
	case t.last.Ended():
		return []string{fmt.Sprintf("lost: request %s ended unasked: %s", t.id, t.last)}
	case t.habit == doze && t.sleptIn != "" && state == "asleep" && !t.deleted:
		return nil
	case state == "claimed" && t.sleptIn != "" && environmentOf(t.last) != t.sleptIn:
		return []string{fmt.Sprintf("lost: request %s slept in environment %s, and is now %s", t.id, t.sleptIn, t.last)}
	case state != "claimed" || t.deleted || t.habit == doze && t.sleptIn != "":
		return []string{fmt.Sprintf("stuck: request %s (deleted: %t): %s", t.id, t.deleted, t.last)}
	}
	url := t.last.Output("url")
	if got := c.ask(url + "/env/REQUEST"); got != t.id {
		return []string{fmt.Sprintf("dead: request %s is claimed, but %s says %q", t.id, url, got)}
	}
	if base := c.ask(url + "/env/BASE"); t.template != "single" && c.ask("http://"+base+"/health") != "ok" {
		return []string{fmt.Sprintf("dead: request %s has a stage that was given %q, where nothing answers", t.id, base)}
	}
	return nil
}

func (c *chaosRun) killsIn(t *ticket) int {
	kills := c.kills[t.id]
	for job := range t.jobs {
		kills += c.kills[job]
	}
	return kills
}

// wasClaimed reads the history of a request that has ended.
func (c *chaosRun) wasClaimed(t *ticket) bool {
	return slices.ContainsFunc(c.usher.Events(t.id).AwaitEnd(), func(e event) bool { return e.Name == "claimed" })
}

func (c *chaosRun) ask(url string) string {
	ctx, cancel := context.WithTimeout(c.t.Context(), 5*time.Second)
	defer cancel()
	answer, err := send(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err.Error()
	}
	return answer.Body
}

// checkOwnership finds a job that two clients were each told is theirs.
func (c *chaosRun) checkOwnership() (violations []string) {
	holders := map[string]string{}
	for _, t := range c.tickets {
		for job := range t.jobs {
			if other := holders[job]; other != "" {
				violations = append(violations, fmt.Sprintf("shared: job %s was given to requests %s and %s", job, other, t.id))
			}
			holders[job] = t.id
		}
	}
	return violations
}

// checkJobs wants every job that names a request to be the one environment of
// a live one. Only a pool's members may name none.
func (c *chaosRun) checkJobs(jobs []*nomad.Job) (violations []string) {
	live := map[string]bool{}
	for _, t := range c.tickets {
		live[t.id] = !t.last.Ended() && t.last.State != "asleep"
	}
	environments := map[string]string{}
	for _, job := range jobs {
		id, environment := requestOf(job), job.Meta["usher_environment"]
		switch other := environments[id]; {
		case id == "" && job.Meta["usher_template"] == "pooled":
		case !live[id]:
			violations = append(violations, fmt.Sprintf("left: job %s belongs to no live request (it names %q)", *job.ID, id))
		case other != "" && other != environment:
			violations = append(violations, fmt.Sprintf("doubled: request %s has environments %s and %s", id, other, environment))
		default:
			environments[id] = environment
		}
	}
	return violations
}

func (c *chaosRun) nomadJobs() ([]*nomad.Job, error) {
	client := c.usher.Stack.Nomad().Jobs()
	stubs, _, err := client.List(nil)
	if err != nil {
		return nil, err
	}
	jobs := make([]*nomad.Job, len(stubs))
	for i, stub := range stubs {
		if jobs[i], _, err = client.Info(stub.ID, nil); err != nil {
			return nil, err
		}
	}
	return jobs, nil
}

// requestOf reads the ID that the template put into the job.
func requestOf(job *nomad.Job) string {
	if group := job.LookupTaskGroup("main"); group != nil {
		return group.Tasks[0].Env["REQUEST"]
	}
	return ""
}
