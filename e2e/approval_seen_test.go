package e2e

import (
	"net/http"
	"testing"
)

func TestTheCommandLineApprovesOnlyWhatItHasShown(t *testing.T) {
	t.Parallel()
	operator, person := withPeople(t)
	pushStages(operator, "lab", `
		input "size" { default = "small" }
		stage "approval" "budget" {
			groups   = ["finance", "platform"]
			distinct = true
		}
		output "by" { value = "${stage.budget.by.finance} ${stage.budget.by.platform}" }`)
	ada, fay, pat := person("ada"), person("fay", "--group", "finance", "--group", "platform"), person("pat", "--group", "platform")
	id := ada.Submit("lab", nil).ID
	awaitTask(ada, id, "create")
	wantMention(t, fay.MustCLI("approvals"), "small")
	ada.Call(http.MethodPatch, "/job/"+id, object{"inputs": object{"size": "large"}}).OK()
	awaitTask(ada, id, "create")

	wantMention(t, fay.CLI("approve", id, "--group", "finance").Stderr, "not as you saw it")
	wantMention(t, fay.MustCLI("approvals", id), "large", "a different person")
	fay.MustCLI("approve", id, "--group", "finance")
	wantMention(t, fay.CLI("approve", id).Stderr, "fay has approved for finance")
	wantMention(t, pat.CLI("approve", id).Stderr, "large") // who has read nothing is shown it now
	if r := ada.Await(id, "claimed"); r.Output("by") != "fay pat" || len(listTasks(ada, "/approvals/"+id)) != 1 {
		t.Errorf("the request is %s", r)
	}
}
