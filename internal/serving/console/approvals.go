package console

import "github.com/usherq/usher/internal/wire"

func approvalsPage(v *visit) (*page, error) {
	var inbox wire.Approvals
	err := v.get("/approvals?"+v.passOn("cursor").Encode(), &inbox)
	// An approver hears no events of other owners' requests, and relies on the poll.
	live := "/events?type=approval&type=decision&type=ended"
	return &page{file: "approvals.html", Title: "Approvals", Section: "approvals", Live: live, Data: inbox}, err
}
