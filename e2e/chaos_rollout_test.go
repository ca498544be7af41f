package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"
)

// rolledTemplate is revision 1 of "single", which no client asks for. Its task says that it has been moved there.
func rolledTemplate() map[string]string {
	files := chaosTemplate(false, 0)
	files["usher.hcl"] = strings.Replace(files["usher.hcl"], "REQUEST = request.id", `REQUEST = request.id, BASE = "moved"`, 1)
	return files
}

type chaosRollout struct {
	ID, State string
	Labels    map[string]string
}

// drawRollout adds a few clients to a round, and returns the work of an operator
// who starts to move their requests as soon as the first is claimed.
func (c *chaosRun) drawRollout(requests int) func() {
	c.rolled = nil
	for range 1 + requests/10 {
		c.rolled = append(c.rolled, c.newTicket("single", hold))
	}
	first := c.rolled[0]
	labels := object{"rollout": first.key}
	return func() {
		for _, t := range c.rolled {
			c.insist(t, http.MethodPost, "/job", object{"template": "single", "labels": labels})
		}
		deadline := time.Now().Add(settleTime)
		for first.last.State != "claimed" && !first.last.Ended() && time.Now().Before(deadline) && len(first.wrongs) == 0 {
			c.insist(first, http.MethodGet, "/job/"+first.id+"?wait=2s", nil)
		}
		order := object{"template": "single:1", "labels": labels, "batch_size": 1 + len(c.rolled)/3, "max_rollbacks": 1000}
		for turn := 0; time.Now().Before(deadline); turn++ {
			if found, err := c.findRollouts(turn); err == nil && len(found) > 0 || err == nil && c.callJSON(turn, http.MethodPost, "/rollouts", order, new(any)) == nil {
				return
			}
			time.Sleep(150 * time.Millisecond)
		}
	}
}

// callJSON tries one of the replicas, once.
func (c *chaosRun) callJSON(turn int, method, path string, body, into any) error {
	ctx, cancel := context.WithTimeout(c.t.Context(), 3*time.Second)
	defer cancel()
	answer, err := send(ctx, method, c.usher.Replicas[turn%len(c.usher.Replicas)].URL+path, body)
	if err != nil {
		return err
	}
	if answer.Status >= http.StatusMultipleChoices {
		return fmt.Errorf("%s answered %d: %s", answer.call, answer.Status, answer.Body)
	}
	return json.Unmarshal([]byte(answer.Body), into)
}

// findRollouts gives the round's. There are several if a replica that was frozen has carried out a call that was given up.
func (c *chaosRun) findRollouts(turn int) ([]chaosRollout, error) {
	var page struct{ Items []chaosRollout }
	err := c.callJSON(turn, http.MethodGet, "/rollouts", nil, &page)
	return slices.DeleteFunc(page.Items, func(r chaosRollout) bool { return r.Labels["rollout"] != c.rolled[0].key }), err
}

// checkRollout wants the round's rollout to have finished, and to have told the truth of each request.
func (c *chaosRun) checkRollout() (violations []string) {
	rollouts, err := c.findRollouts(0)
	if err != nil || len(rollouts) == 0 {
		return []string{fmt.Sprintf("unread: the round has no rollout (error %v)", err)}
	}
	told := map[string][]string{}
	for _, r := range rollouts {
		var page struct {
			Items []struct{ Request, State string }
		}
		if err := c.callJSON(0, http.MethodGet, "/rollouts/"+r.ID+"/requests", nil, &page); err != nil || r.State != "finished" {
			return []string{fmt.Sprintf("stuck: rollout %s is %s, with %+v (error %v)", r.ID, r.State, page.Items, err)}
		}
		for _, item := range page.Items {
			if item.State != "skipped" {
				told[item.Request] = append(told[item.Request], item.State)
			}
		}
	}
	for _, t := range c.rolled {
		// If it has ended or is lost, check says whether that may be.
		if len(t.wrongs) == 0 && c.insist(t, http.MethodGet, "/job/"+t.id, nil) && !t.last.Ended() {
			violations = append(violations, c.checkMoved(t, told[t.id])...)
		}
	}
	if len(violations) == 0 {
		c.t.Logf("the rollout says: %v", told)
	}
	return violations
}

// checkMoved allows a rollback, since a fault may have hit the new task.
func (c *chaosRun) checkMoved(t *ticket, told []string) []string {
	var timeline struct {
		Items []struct{ Change *struct{ ID string } }
	}
	if err := c.callJSON(0, http.MethodGet, "/job/"+t.id+"/timeline", nil, &timeline); err != nil {
		return []string{fmt.Sprint("unread: ", err)}
	}
	changes := map[string]bool{}
	for _, event := range timeline.Items {
		if event.Change != nil {
			changes[event.Change.ID] = true
		}
	}
	moved := slices.Contains(told, "moved")
	switch runs := c.ask(t.last.Output("url") + "/env/BASE"); {
	case len(told) == 0:
		return []string{fmt.Sprintf("lost: the rollout passed over request %s", t.id)}
	case len(changes) != len(told):
		return []string{fmt.Sprintf("doubled: request %s has had %d changes, and the rollout says %v", t.id, len(changes), told)}
	case moved != (t.last.Revision == 1):
		return []string{fmt.Sprintf("false: the rollout says %v of %s", told, t.last)}
	case moved != (runs == "moved"):
		return []string{fmt.Sprintf("dead: the rollout says %v of request %s, and its task says %q", told, t.id, runs)}
	}
	return nil
}
