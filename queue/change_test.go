package queue

import (
	"testing"

	"github.com/usherq/usher/failure"
)

func TestAChangeKeepsItsFailureWhenTheWayBackFailsToo(t *testing.T) {
	f := newFixture(t)
	id, lease := f.start(Submission{})
	f.commit(lease, Progress{State: Claimed})
	_, change, err := f.Change(f.ctx, id, ChangeOptions{Spec: spec("large")})
	f.ok(err)
	cause := failure.New(failure.CrashLoop, "exit 3")
	cause.Stage, cause.Logs = "migrate", []string{`no table "users" in /db`, "", "3"}
	f.commit(lease, Progress{State: Claimed, Change: &ChangeReport{ID: change, State: ChangeApplying}})
	f.commit(lease, Progress{State: Claimed, Change: &ChangeReport{ID: change, State: ChangeRollingBack, Failure: cause}})
	f.commit(lease, Progress{State: Stopping, Stop: Stop{Outcome: Failed, Failure: failure.New(failure.CrashLoop, "exit 1")}})
	f.ok(lease.Finish(f.ctx))
	f.equal(f.get(id).Change, &ChangeReport{ID: change, State: ChangeFailed, Detail: "the request ended", Failure: cause})
}
