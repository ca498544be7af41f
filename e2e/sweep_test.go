package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/usherq/usher/internal/stack/teststack"
)

func TestJobWithNoRecordIsReportedAndLeftUntilAnOperatorSaysSo(t *testing.T) {
	t.Parallel()
	store := teststack.Redis(t)
	u := startUsher(t, usherOptions{Redis: urlOfRedis(store), Flags: []string{"--sweep-every", "100ms"}})
	other := startUsher(t, usherOptions{})
	u.PushJob("web", taskJob{})
	other.PushJob("web", taskJob{})
	mine, theirs := u.Submit("web", nil), other.Submit("web", nil)
	mine, theirs = u.Await(mine.ID, "claimed"), other.Await(theirs.ID, "claimed")

	if err := store.FlushAll(t.Context()).Err(); err != nil {
		t.Fatal(err)
	}
	teststack.Eventually(t, "the sweeper reports the job", func() bool { return strings.Contains(u.Replicas[0].Log(), mine.NomadJobs[0]) })
	u.Call(http.MethodGet, "/job/"+mine.ID, nil).Want(http.StatusNotFound)
	if listed := u.MustCLI("orphans"); !strings.Contains(listed, mine.NomadJobs[0]) || strings.Contains(listed, theirs.NomadJobs[0]) {
		t.Errorf("usher orphans lists:\n%s", listed)
	}
	fetch(t, mine.Output("url"))

	if result := u.CLI("orphans", "stop", theirs.NomadJobs[0]); result.Code == 0 {
		t.Errorf("another installation's job was taken for an orphan: %s", result.Stdout)
	}
	u.MustCLI("orphans", "stop", mine.NomadJobs[0])
	u.AwaitNoJobs()
	fetch(t, theirs.Output("url"))
}
