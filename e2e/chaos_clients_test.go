package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"time"
)

// habit is what a client does with its request.
type habit int

const (
	hold        habit = iota // keeps it until the round has been checked
	useAndLeave              // releases it soon after the claim
	walkAway                 // cancels it at some moment, whatever its state
	doze                     // puts it to sleep soon after the claim
	nap                      // and wakes it soon after that
)

// ticket is one client's log of one request.
type ticket struct {
	key, template string
	habit         habit
	patience      time.Duration // or, for a batch, how long it runs
	turn          int           // which replica it calls next

	submitted time.Time
	id        string // set once the request is acknowledged
	deleted   bool   // set before DELETE is sent
	sleptIn   string // the environment that was put to sleep
	repeats   int    // how many of its calls got no answer
	last      request
	jobs      map[string]bool // every job that the request was ever said to have
	wrongs    []string        // the first thing that the client saw that should never happen
}

func (c *chaosRun) newTicket(template string, habit habit) *ticket {
	t := &ticket{key: fmt.Sprint("ticket-", len(c.tickets)), template: template, habit: habit, turn: len(c.tickets), jobs: map[string]bool{}}
	c.tickets = append(c.tickets, t)
	return t
}

func (c *chaosRun) drawTicket(random *rand.Rand) *ticket {
	templates := []string{"single", "single", "chain", "pooled", "succeeds", "fails"}
	habits := []habit{hold, hold, useAndLeave, walkAway, doze, nap, nap}
	t := c.newTicket(templates[len(c.tickets)%len(templates)], habits[random.IntN(len(habits))])
	t.patience = time.Duration(random.Int64N(int64(3 * time.Second)))
	return t
}

func (c *chaosRun) play(t *ticket) {
	body := object{"template": t.template}
	if t.submitted = time.Now(); t.isBatch() {
		body["inputs"] = object{"length": t.patience.String()}
	}
	if !c.insist(t, http.MethodPost, "/job", body) || t.habit == hold || t.isBatch() {
		return
	}
	deadline := time.Now().Add(settleTime)
	for t.habit != walkAway && t.last.State != "claimed" && !t.last.Ended() {
		if !c.insist(t, http.MethodGet, "/job/"+t.id+"?wait=2s", nil) || time.Now().After(deadline) {
			return // the checker will find it stuck
		}
	}
	time.Sleep(t.patience)
	if t.habit == doze || t.habit == nap {
		c.sleepAndWake(t)
		return
	}
	t.deleted = true
	c.insist(t, http.MethodDelete, "/job/"+t.id, nil)
}

func (c *chaosRun) sleepAndWake(t *ticket) {
	if t.last.State != "claimed" {
		return
	}
	t.sleptIn = environmentOf(t.last)
	if c.insist(t, http.MethodPost, "/job/"+t.id+"/sleep", nil) && t.habit == nap {
		time.Sleep(t.patience)
		c.insist(t, http.MethodPost, "/job/"+t.id+"/wake", nil)
	}
}

// environmentOf reads it from the name of a job, usher-ENVIRONMENT-N.
func environmentOf(r request) string {
	if len(r.NomadJobs) == 0 {
		return ""
	}
	return strings.Split(r.NomadJobs[0], "-")[1]
}

// insist repeats a call on one replica after another until it is answered, as
// a client behind a load balancer would, and logs the answer.
func (c *chaosRun) insist(t *ticket, method, path string, body any) bool {
	for deadline := time.Now().Add(settleTime); time.Now().Before(deadline); time.Sleep(150 * time.Millisecond) {
		t.turn++
		ctx, cancel := context.WithTimeout(c.t.Context(), 3*time.Second)
		answer, err := send(ctx, method, c.usher.Replicas[t.turn%len(c.usher.Replicas)].URL+path, body, "Idempotency-Key", t.key)
		cancel()
		if err == nil && answer.Status != http.StatusServiceUnavailable {
			return t.log(answer)
		}
		t.repeats++
	}
	return t.wrong("unanswered: %s %s", method, path)
}

func (t *ticket) log(answer response) bool {
	var now request
	switch {
	case answer.Status == http.StatusNotFound && t.id != "":
		return t.wrong("lost: request %s was acknowledged and is now unknown", t.id)
	case answer.Status >= http.StatusMultipleChoices || json.Unmarshal([]byte(answer.Body), &now) != nil:
		return t.wrong("refused: %s answered %d: %s", answer.call, answer.Status, answer.Body)
	case t.last.Ended() && now.State != t.last.State:
		return t.wrong("revived: request %s was %s and is now %s", t.id, t.last.State, now.State)
	}
	t.id, t.last = now.ID, now
	for _, job := range now.NomadJobs {
		t.jobs[job] = true
	}
	return true
}

// outcome is the request's state, with the reason if it has failed.
func (t *ticket) outcome() string {
	if failure := t.last.Failure; t.last.State == "failed" && failure != nil {
		return "failed (" + failure.Reason + ")"
	}
	return t.last.State
}

func (t *ticket) wrong(format string, args ...any) bool {
	if len(t.wrongs) == 0 {
		t.wrongs = append(t.wrongs, fmt.Sprintf(format, args...))
	}
	return false
}
