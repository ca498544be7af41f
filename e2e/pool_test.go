package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/usherq/usher/internal/stack/teststack"
)

// awaitPool waits until the installation's only pool has so many members ready.
func (u *installation) awaitPool(revision, ready int) {
	u.t.Helper()
	teststack.Eventually(u.t, fmt.Sprintf("%d members of revision %d are ready", ready, revision), func() bool {
		var pools struct {
			Items []struct{ Revision, Ready int }
		}
		u.Call(http.MethodGet, "/pools", nil).OK().Into(&pools)
		return len(pools.Items) == 1 && pools.Items[0].Revision == revision && pools.Items[0].Ready == ready
	})
}

func TestWarmPoolsOnAFullCluster(t *testing.T) {
	onOneSmallNode(t, map[string]func(*testing.T, *installation){
		"fifty claims on two replicas get ten members once each": noMemberIsGivenTwice,
		"a pool gives way, refills and follows a push":           poolGivesWay,
		"a window holds its room":                                windowHoldsRoom,
	})
}

func TestUsherPoolSaysWhatIsReallyWarm(t *testing.T) {
	t.Parallel()
	u := startUsher(t, usherOptions{})
	const personal = `
		pool { size = 1 }
		stage "secret" "key" {}
		stage "shared" "db" { request = "db" }
		stage "job" "lab" {
		  file  = "lab.nomad.hcl"
		  after = [stage.db]
		}`
	pushStages(u, "class", personal, taskJob{Name: "lab"})
	u.awaitPool(1, 1)
	listed := u.CLI("pool")
	wantMention(t, strings.Join(strings.Fields(listed.Stdout), " "), "class:1 1 0 1 1 0 (nothing) key db,lab {}")
	wantMention(t, listed.Stderr, "Nothing runs in the ready members of class:1")
	wantMention(t, u.CLI("pool", "hold", "class", "--size", "1", "--from", "2099-01-01 08:45", "--for", "1h").Stderr, `every job waits for an owner, since stage "db"`)

	pushStages(u, "class", personal+`
		stage "job" "cache" { file = "cache.nomad.hcl" }`, taskJob{Name: "lab"}, taskJob{Name: "cache"})
	u.MustCLI("pool", "end", pick(t, u.MustCLI("pool"), `(?m)^(\S+) +class +1 `))
	u.awaitPool(2, 1)
	listed = u.CLI("pool")
	wantMention(t, strings.Join(strings.Fields(listed.Stdout), " "), "class:2 1 0 1 1 0 cache key db,lab {}")
	wantNoMention(t, listed.Stderr, "Nothing runs")
}

func noMemberIsGivenTwice(t *testing.T, u *installation) {
	u.AddReplica()
	u.PushJob("warm", sized("main", 100), "pool { size = 10 }")
	u.awaitPool(1, 10)

	answers := make([]request, 50)
	var group errgroup.Group
	for i := range answers {
		group.Go(func() error {
			answer, err := send(t.Context(), http.MethodPost, u.Replicas[i%2].URL+"/job", object{"template": "warm", "owner": fmt.Sprint("owner", i)})
			if err != nil {
				return err
			}
			return json.Unmarshal([]byte(answer.Body), &answers[i])
		})
	}
	if err := group.Wait(); err != nil {
		t.Fatal(err)
	}
	given := map[string]string{} // by Nomad job
	for _, r := range answers {
		if r.State == "waiting" {
			continue
		}
		if r.State != "claimed" || given[r.NomadJobs[0]] != "" {
			t.Fatalf("want a member of its own, in the answer to the POST: %s", r)
		}
		given[r.NomadJobs[0]] = r.ID
		if job := fetch(t, r.Output("url")+"/env/NOMAD_JOB_ID"); strings.TrimSpace(job) != r.NomadJobs[0] {
			t.Errorf("the url leads to job %s: %s", job, r)
		}
	}
	if len(given) != 10 {
		t.Fatalf("%d requests were claimed, want 10", len(given))
	}

	// The room of a released member goes to the list, as a new environment.
	var list struct{ Items []request }
	u.Call(http.MethodGet, "/queue?limit=1", nil).OK().Into(&list)
	for _, id := range given {
		u.Cancel(id)
		break
	}
	if next := u.Await(list.Items[0].ID, "claimed"); given[next.NomadJobs[0]] != "" {
		t.Errorf("an environment was used again: %s", next)
	}
}

func poolGivesWay(t *testing.T, u *installation) {
	u.PushJob("warm", sized("main", 400), "pool { size = 2 }")
	u.PushJob("cold", sized("main", 500))
	u.awaitPool(1, 2)
	cold := u.Await(u.Submit("cold", nil).ID, "claimed").ID
	u.awaitPool(1, 1)
	u.Cancel(cold)
	u.awaitPool(1, 2)

	u.PushJob("warm", sized("main", 450), "pool { size = 1 }")
	u.awaitPool(2, 1)
	teststack.Eventually(t, "the outdated members are gone", func() bool { return len(u.Jobs()) == 1 })
	if r := u.Submit("warm", nil); r.State != "claimed" || r.Revision != 2 {
		t.Errorf("want a warm claim of revision 2: %s", r)
	}
}

func windowHoldsRoom(t *testing.T, u *installation) {
	u.PushJob("class", sized("main", 400))
	u.PushJob("cold", sized("main", 500))
	if tooMany := u.CLI("pool", "hold", "class", "--size", "3", "--from", "2099-01-01 08:45", "--for", "1h"); !strings.Contains(tooMany.Stderr, "only 2") {
		t.Errorf("no warning for a window that cannot fit: %+v", tooMany)
	}
	var window struct{ ID string }
	if err := json.Unmarshal([]byte(u.MustCLI("pool", "hold", "class", "--size", "2", "--for", "1h", "--json")), &window); err != nil {
		t.Fatal(err)
	}
	u.awaitPool(1, 2)
	if listed := u.MustCLI("pool"); !strings.Contains(listed, window.ID) || !strings.Contains(listed, "class:1") {
		t.Errorf("usher pool says:\n%s", listed)
	}
	cold := u.Submit("cold", nil).ID
	u.awaitHeldUp(cold, "needs 500 MB")
	u.Await(u.Submit("class", nil).ID, "claimed")
	u.awaitPool(1, 1)
	u.awaitHeldUp(cold, "needs 500 MB")

	u.MustCLI("pool", "end", window.ID)
	u.Await(cold, "claimed")
	u.Call(http.MethodDelete, "/pools/windows/"+window.ID, nil).Want(http.StatusNotFound)
	u.Call(http.MethodPost, "/pools/windows", object{"template": "class", "size": 1, "until": "2001-01-01T00:00:00Z"}).
		Want(http.StatusUnprocessableEntity)
}
