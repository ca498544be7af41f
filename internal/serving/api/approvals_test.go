package api

import (
	"context"
	"encoding/json"
	"testing"
	"time"

	"github.com/usherq/usher/internal/access/auth"
	"github.com/usherq/usher/queue"
)

// signInAs is signIn for a caller with groups, or with a limit on templates.
func signInAs(t *testing.T, s *Server, describe func(*auth.Grant)) []string {
	t.Helper()
	const secret = "a secret that only these tests know"
	var err error
	if s.Auth, err = auth.New(auth.Options{Secret: secret, Ring: s.Ring, Invitations: &auth.Invitations{}}); err != nil {
		t.Fatal(err)
	}
	grant := auth.Grant{Lifetime: time.Hour}
	describe(&grant)
	token, err := grant.SignWithSecret(secret)
	if err != nil {
		t.Fatal(err)
	}
	return []string{"Authorization", "Bearer " + token}
}

func (r jobRig) member(subject string, groups ...string) []string {
	return signInAs(r.t, r.Server, func(grant *auth.Grant) { grant.Subject, grant.Groups = subject, groups })
}

// askApproval does for the first request what the admitter would. More is further fields of the task.
func (r jobRig) askApproval(more string) {
	r.t.Helper()
	var task queue.Task
	text := `{"stage": "budget", "action": "create", "key": "approval", "title": "A lab", "groups": ["finance", "platform"], "fields": ["centre"]` + more + `}`
	if err := json.Unmarshal([]byte(text), &task); err != nil {
		r.t.Fatal(err)
	}
	ctx, stop := context.WithCancel(r.t.Context())
	defer stop()
	r.Queue.LeadAdmission(ctx, func(ctx context.Context, admission *queue.Admission) {
		defer stop()
		list, err := r.Queue.Snapshot(ctx, queue.Range{Shapes: 1, Heads: 1})
		if err == nil {
			err = admission.Hold(ctx, list.Shapes[0].Heads[0], []queue.Task{task})
		}
		if err != nil {
			r.t.Error(err)
		}
	})
}

func (r jobRig) readTask(id string, as []string) (task, seen string) {
	r.t.Helper()
	var page struct{ Items []struct{ ID, Seen string } }
	r.call("GET", "/approvals/"+id, "", as...).want(200).into(&page)
	return page.Items[0].ID, page.Items[0].Seen
}

func TestADecisionOnATaskFromBeforeAChangeDoesNotCountAfterIt(t *testing.T) {
	r := newJobRig(t)
	ada, fay := r.member("ada"), r.member("fay", "finance", "platform")
	id := r.post(`{"template": "lab"}`, ada...).ID
	approve := "/approvals/" + id + "/approve"
	for _, inputs := range []string{`{"size": 9}`, `{"password": "masked, so it looks the same"}`} {
		r.askApproval("")
		task, seen := r.readTask(id, fay)
		r.call("PATCH", "/job/"+id, `{"inputs": `+inputs+`}`, ada...).want(202)
		r.askApproval("")
		r.call("POST", approve, `{"task": "`+task+`"}`, fay...).want(409, "no open task")
		r.call("POST", approve, `{"seen": ["`+seen+`"]}`, fay...).want(409, "not as you saw it")
		r.call("PATCH", "/job/"+id, `{"inputs": {"size": 1, "password": ""}}`, ada...).want(202)
	}

	r.askApproval("")
	task, seen := r.readTask(id, fay)
	r.call("PATCH", "/job/"+id, `{"inputs": {"size": 1}, "labels": {"a": "b"}}`, ada...).want(202) // Neither changes what is asked.
	r.call("POST", approve, `{"task": "`+task+`", "seen": ["`+seen+`"], "groups": ["finance"]}`, fay...).want(200)
	r.call("POST", approve, "", fay...).want(200, `"state":"approved"`) // as a client of the first release does
}

func TestALaterApproverSeesEarlierValuesAndCannotReplaceThem(t *testing.T) {
	r := newJobRig(t)
	fay, pat := r.member("fay", "finance"), r.member("pat", "platform")
	id := r.post(`{"template": "lab"}`, r.member("ada")...).ID
	approve := "/approvals/" + id + "/approve"
	r.askApproval("")
	_, early := r.readTask(id, pat)
	r.call("POST", approve, `{"values": {"centre": "4711"}}`, fay...).want(200)

	r.call("POST", approve, `{"values": {"centre": "1"}}`, pat...).want(409, `fay has entered "4711"`)
	r.call("POST", approve, `{"values": {"centre": ""}}`, pat...).want(409, `fay has entered "4711"`)
	r.call("POST", approve, `{"seen": ["`+early+`"]}`, pat...).want(409, "not as you saw it")
	r.call("GET", "/approvals", "", pat...).want(200, `"entered":{"centre":"4711"}`)
	_, seen := r.readTask(id, pat)
	r.call("POST", approve, `{"seen": ["`+seen+`"], "values": {"centre": "4711"}}`, pat...).want(200, `"state":"approved"`)
}

func TestATaskCanDemandADifferentPersonForEachGroup(t *testing.T) {
	r := newJobRig(t)
	fay, pat := r.member("fay", "finance", "platform"), r.member("pat", "finance", "platform")
	id := r.post(`{"template": "lab"}`, r.member("ada")...).ID
	approve := "/approvals/" + id + "/approve"
	r.askApproval(`, "distinct": true`)

	r.call("POST", approve, "", fay...).want(422, "--group")
	r.call("POST", approve, `{"groups": ["platform"]}`, fay...).want(200, `"awaiting":["finance"]`, `"can_decide":false`)
	r.call("POST", approve, `{"groups": ["finance"]}`, fay...).want(409, "fay has approved for platform")
	r.call("POST", approve, "", pat...).want(200, `"state":"approved"`)
}

func TestWithoutAuthenticationOneCallerStandsForEveryPerson(t *testing.T) {
	r := newJobRig(t)
	approve := "/approvals/" + r.post(`{"template": "lab"}`).ID + "/approve"
	r.askApproval(`, "distinct": true`)
	r.call("POST", approve, `{"groups": ["platform"]}`).want(200, `"can_decide":true`)
	r.call("POST", approve, "").want(200, `"state":"approved"`)
}

func TestANameOfSeveralOwnersIsAmbiguousOnlyToThoseWhomItAwaits(t *testing.T) {
	r := newJobRig(t)
	id := r.post(`{"template": "lab", "name": "pr-43"}`, r.member("ada")...).ID
	r.askApproval("")
	r.post(`{"template": "lab", "name": "pr-43"}`, r.member("bob")...)
	fay := r.member("fay", "finance")
	r.call("POST", "/approvals/pr-43/approve", "", fay...).want(409, "ambiguous", id, "--owner")
	r.call("POST", "/approvals/pr-43/approve", "", r.member("eve", "sales")...).want(404)
	r.call("POST", "/approvals/pr-43/approve?owner=ada", "", fay...).want(200)
}
