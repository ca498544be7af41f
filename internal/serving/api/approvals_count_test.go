package api

import (
	"testing"

	"github.com/usherq/usher/internal/wire"
)

func TestEveryPageOfApprovalsCountsOnlyTheCallersOwn(t *testing.T) {
	r := newJobRig(t)
	for _, group := range []string{"sales", "finance", "finance", "sales", "finance", "finance", "sales"} {
		r.post(`{"template": "lab"}`, r.member("ada")...)
		r.askApproval(`, "groups": ["` + group + `"]`)
	}
	for who, want := range map[string]struct {
		as           []string
		total, pages int
	}{
		"an approver": {r.member("fay", "finance"), 4, 2},
		"an operator": {r.signIn("root", "operator"), 7, 4},
		"an outsider": {r.member("eve", "legal"), 0, 1},
	} {
		listed, pages := 0, 0
		for page := (wire.Approvals{}); pages == 0 || page.Next != ""; pages++ {
			r.call("GET", "/approvals?limit=2&cursor="+page.Next, "", want.as...).want(200).into(&page)
			if listed += len(page.Items); page.Total != want.total {
				t.Errorf("%s: page %d counts %d, want %d", who, pages+1, page.Total, want.total)
			}
		}
		if listed != want.total || pages != want.pages {
			t.Errorf("%s: %d tasks on %d pages, want %d on %d", who, listed, pages, want.total, want.pages)
		}
	}
}
