package e2e

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/internal/stack/teststack"
	"github.com/usherq/usher/stages"
)

const approvalSecret = "a secret for the tests of approvals"

// withPeople starts an installation that checks tokens. It returns an operator,
// and a way to be anyone else.
func withPeople(t *testing.T) (*installation, func(name string, flags ...string) *installation) {
	t.Helper()
	u := startUsher(t, usherOptions{Flags: []string{"--jwt-secret", approvalSecret}})
	person := func(name string, flags ...string) *installation {
		return u.As(strings.TrimSpace(u.MustCLI(append([]string{"token", name, "--jwt-secret", approvalSecret}, flags...)...)))
	}
	return person("olga", "--role", "operator"), person
}

func TestEachGroupMustApproveAndNobodyTheirOwnRequest(t *testing.T) {
	t.Parallel()
	operator, person := withPeople(t)
	pushStages(operator, "lab", `
		input "size" { default = "small" }
		input "key" {
			default   = "hunter2"
			sensitive = true
		}
		stage "approval" "budget" {
			when   = input.size == "large"
			groups = ["finance", "platform"]
			title  = "A large lab for ${request.owner}"
			fields = ["cost_centre"]
		}
		stage "secret" "work" { after = [stage.budget] }
		output "record" { value = try("${stage.budget.by.finance} ${stage.budget.by.platform} ${stage.budget.values.cost_centre}", "none") }`)
	ada, fay := person("ada", "--group", "finance"), person("fay", "--group", "finance")
	pat, sam := person("pat", "--group", "platform"), person("sam", "--group", "sales")
	if r := ada.Await(ada.Submit("lab", nil).ID, "claimed"); r.Output("record") != "none" || r.Stages["budget"].State != "skipped" {
		t.Errorf("a small lab needs no approval: %s", r)
	}

	id := ada.Submit("lab", object{"size": "large"}).ID
	awaitTask(ada, id, "create")
	inbox := fay.Call(http.MethodGet, "/approvals", nil).OK().Body
	wantMention(t, inbox, id, "A large lab for ada", `"size":"large"`, `"can_decide":true`)
	if strings.Contains(inbox, "hunter2") || len(listTasks(sam, "/approvals")) > 0 {
		t.Errorf("the inbox shows too much: %s", inbox)
	}
	approve := "/approvals/" + id + "/approve"
	wantMention(t, ada.Call(http.MethodPost, approve, nil).Want(http.StatusForbidden).Body, "their own request")
	operator.Call(http.MethodPost, approve, nil).Want(http.StatusForbidden)
	sam.Call(http.MethodPost, approve, nil).Want(http.StatusNotFound)
	fay.Call(http.MethodPost, approve, object{"groups": []string{"platform"}}).Want(http.StatusForbidden)
	wantMention(t, fay.CLI("approve", id, "--value", "cost_center=7").Stderr, `did you mean "cost_centre"`)
	fay.Call(http.MethodPost, approve, object{"values": object{"cost_centre": "${node.unique.name}"}}).Want(http.StatusUnprocessableEntity)

	wantMention(t, fay.MustCLI("approve", id, "-m", "within budget", "--value", "cost_centre=4711"), "awaiting platform")
	fay.Call(http.MethodPost, approve, nil).Want(http.StatusForbidden)
	r := ada.Get(id)
	if r.State != "waiting" || r.Epoch != 0 || !strings.Contains(r.Reason, "approval") || len(listTasks(fay, "/approvals")) > 0 {
		t.Errorf("the request should hold nothing and await the other group: %s", r)
	}
	wantMention(t, pat.MustCLI("approvals"), id, "platform")
	pat.MustCLI("approve", id)
	if r := ada.Await(id, "claimed"); r.Output("record") != "fay pat 4711" {
		t.Errorf("the outputs are %v", r.Outputs)
	}
	wantMention(t, ada.MustCLI("approvals", id), "fay approved for finance", "within budget", "pat approved for platform")
	pat.Call(http.MethodPost, approve, nil).Want(http.StatusConflict)
}

func TestARejectionOrATimeOutFailsTheRequestAndSaysWhy(t *testing.T) {
	t.Parallel()
	u := startUsher(t, usherOptions{})
	for name, more := range map[string]string{"before": "", "after": "after = [stage.key]"} {
		for template, timeout := range map[string]string{name + "-patient": "1h", name + "-hasty": "1s"} {
			pushStages(u, template, `stage "secret" "key" {}
				stage "approval" "ok" {
					groups  = ["qa"]
					timeout = "`+timeout+`"
					`+more+`
				}`)
		}
		rejected, ignored := u.Submit(name+"-patient", nil).ID, u.Submit(name+"-hasty", nil).ID
		awaitTask(u, rejected, "create")
		u.MustCLI("reject", rejected, "-m", "not this week")
		for id, says := range map[string]string{rejected: "not this week", ignored: "not approved within 1s"} {
			if f := u.Await(id, "failed").Failure; f.Reason != "rejected" || f.Stage != "ok" || !strings.Contains(f.Detail, says) {
				t.Errorf("%s admission, the failure is %+v, want %q", name, f, says)
			}
		}
	}
	if open := listTasks(u, "/approvals"); len(open) > 0 {
		t.Errorf("the inbox still has %+v", open)
	}
}

func TestARejectionCanLeadToAnotherBranch(t *testing.T) {
	t.Parallel()
	u := startUsher(t, usherOptions{})
	pushStages(u, "lab", `
		stage "approval" "large" { groups = ["finance"] }
		stage "secret" "small" { on_failure_of = [stage.large] }
		output "why" { value = stage.large.failure }`)
	id := u.Submit("lab", nil).ID
	awaitTask(u, id, "create")
	u.MustCLI("reject", id, "-m", "take the small one")
	if r := u.Await(id, "claimed"); r.Stages["small"].State != "done" || !strings.Contains(r.Output("why"), "take the small one") {
		t.Errorf("the request is %s", r)
	}
}

func TestAnApprovalIsAnnouncedByWebhookAndSurvivesARestart(t *testing.T) {
	t.Parallel()
	u := startUsher(t, usherOptions{})
	(&probe{onApply: func(call stages.Call) stages.Result {
		if call.Epoch == 1 {
			return failWith(failure.Restart, "start over")
		}
		return echoValue(call)
	}}).serve(u)
	pushStages(u, "lab", `
		stage "approval" "ok" { groups = ["qa", "ops"] }
		stage "probe" "thing" { after = [stage.ok] }`)
	var announced atomic.Pointer[string]
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		announced.CompareAndSwap(nil, new(string(body)))
	}))
	defer receiver.Close()
	u.Call(http.MethodPut, "/webhooks/chat", object{"url": receiver.URL}).OK()

	id := u.Submit("lab", nil).ID
	teststack.Eventually(t, "the webhook is called", func() bool { return announced.Load() != nil })
	wantMention(t, *announced.Load(), `"approval"`, id, `["qa","ops"]`)
	u.MustCLI("approve", id)
	if r := u.Await(id, "claimed"); r.Epoch != 2 {
		t.Errorf("the request is %s", r)
	}
	if tasks := listTasks(u, "/approvals/"+id); len(tasks) != 1 || tasks[0].State != "approved" {
		t.Errorf("the tasks are %+v", tasks)
	}
}

func TestCancellingARequestTakesItsTaskOutOfTheInbox(t *testing.T) {
	t.Parallel()
	u := startUsher(t, usherOptions{})
	pushStages(u, "lab", `stage "approval" "ok" { groups = ["qa"] }`)
	var ids []string
	for range 3 {
		ids = append(ids, u.Submit("lab", nil).ID)
		awaitTask(u, ids[len(ids)-1], "create")
	}
	u.Release(ids[1])
	u.Call(http.MethodPost, "/approvals/"+ids[1]+"/approve", nil).Want(http.StatusConflict)

	var first struct {
		Items []openTask
		Next  string
	}
	u.Call(http.MethodGet, "/approvals?limit=1", nil).OK().Into(&first)
	rest := listTasks(u, "/approvals?cursor="+first.Next)
	if len(first.Items) != 1 || first.Items[0].Request != ids[0] || len(rest) != 1 || rest[0].Request != ids[2] {
		t.Errorf("the pages are %+v and %+v", first.Items, rest)
	}
}
