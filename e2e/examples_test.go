package e2e

import (
	"path/filepath"
	"testing"
)

// withExamples starts an installation that has the guestbook, which other examples import, and one of those.
func withExamples(t *testing.T, name string) *installation {
	t.Parallel()
	u := startWithGuestbook(t)
	u.MustCLI("template", "push", filepath.Join("..", "templates", "examples", name))
	return u
}

func TestWorkshopExampleIsReachedThroughTheGateway(t *testing.T) {
	u := withExamples(t, "workshop")
	r := u.Await(u.Submit("workshop", object{"title": "Lab 7"}).ID, "claimed")
	wantMention(t, fetchRoute(t, r.Output("url"))+r.String(), "Lab 7", "idle_at", "expires_at")
}

func TestPreviewExampleMigratesOnceApprovedAndFollowsNewCommits(t *testing.T) {
	u := withExamples(t, "preview")
	u.MustCLI("submit", "preview", "--name", "pr-42", "-i", "commit=aaaaaaa", "-i", "from_fork=true", "--detach")
	awaitTask(u, "pr-42", "create")
	if jobs := u.Jobs(); len(jobs) > 0 {
		t.Errorf("%d jobs run before the approval", len(jobs))
	}
	u.MustCLI("approve", "pr-42")
	wantMention(t, fetchRoute(t, u.Await("pr-42", "claimed").Output("url")), "Guestbook at aaaaaaa", "Migrated to aaaaaaa")

	u.MustCLI("submit", "preview", "--name", "pr-42", "-i", "commit=bbbbbbb")
	wantMention(t, fetchRoute(t, u.Get("pr-42").Output("url")), "Guestbook at bbbbbbb", "Migrated to aaaaaaa", "Migrated to bbbbbbb")
}

func TestSandboxExampleIsClaimedInTheAnswerToItsPost(t *testing.T) {
	u := withExamples(t, "sandbox")
	u.awaitPool(1, 2)
	if r := u.Submit("sandbox", nil); r.State != "claimed" {
		t.Errorf("the answer is %s", r)
	} else {
		wantMention(t, fetchRoute(t, r.Output("url")), "Guestbook")
	}
}

func TestBatchExampleCompletesAndKeepsItsLastLines(t *testing.T) {
	u := withExamples(t, "batch")
	u.MustCLI("submit", "batch", "--wait", "--name", "run", "-i", "limit=1000")
	wantMention(t, u.Get("run").State+u.MustCLI("logs", "run"), "completed", "168 primes below 1000")
	u.AwaitNoJobs()
}
