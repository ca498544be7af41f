package sim

import (
	"testing"

	"github.com/usherq/usher/queue"
)

func TestAnApprovalGivenWhileAChangeIsQueuedIsAskedForAgainByThatChange(t *testing.T) {
	play(t, `
stage "app" "web" {}
stage "approval" "gate" {
  groups = ["owners"]
  after  = [stage.web]
}`, func(w *world) {
		r := w.submit("own", "a", inputs{})
		before := w.awaitApprovals(1)[0]
		w.change(r, inputs{Version: 2})
		w.decide(always)
		after := w.awaitApprovals(1)[0]
		w.want(after.ID != before.ID && after.Action == "update", "it asks %+v", after)
		w.settle()

		w.change(r, inputs{Version: 3})
		w.settle()
		w.want(r.count(queue.EventApproval) == 2, "it has asked %d times", r.count(queue.EventApproval))
	})
}
