package e2e

import (
	"encoding/json"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/usherq/usher/internal/stack/devstack"
	"github.com/usherq/usher/internal/stack/teststack"
)

func (u *installation) awaitRunning(id string) request {
	u.t.Helper()
	return u.AwaitThat(id, "be running", func(r request) bool { return r.State == "starting" && strings.Contains(r.String(), `"running":true`) })
}

func TestABatchRunsUntilItsTimeLimitAndMayUseKeptRoom(t *testing.T) {
	t.Parallel()
	u := startUsher(t, usherOptions{Stack: teststack.Start(t, devstack.Options{MemoryMB: 1000, NoConsul: true})})
	for name, memoryMB := range map[string]int{"small": 400, "large": 900} {
		u.PushJob(name, taskJob{Batch: true, MemoryMB: memoryMB, Args: []string{"-say", "at work", "-boot", "1h", "-exit", "0"}}, `lease { time_limit = "20m" }`)
	}
	u.setRule("max_starting", 1)
	u.setRule("pass_for", "0s")
	if refusal := u.CLI("submit", "small", "--time-limit", "1h"); refusal.Code == 0 || !strings.Contains(refusal.Stderr, "longer than the 20m") {
		t.Errorf("a limit over the template's gave %+v", refusal)
	}

	submitted := u.CLI("submit", "small", "--ttl", "5m", "--detach")
	if !strings.Contains(submitted.Stderr, "set time_limit") {
		t.Errorf("a ttl on a batch gave %+v", submitted)
	}
	holder := u.awaitRunning(strings.TrimSpace(submitted.Stdout))
	if status, page := u.MustCLI("status", holder.ID), u.Call(http.MethodGet, "/ui/room/"+holder.ID, nil).OK().Body; !regexp.MustCompile(`State +running`).MatchString(status) ||
		!strings.Contains(page, "It is running") {
		t.Errorf("its status or its page does not say that it runs:\n%s%s", status, page)
	}

	large := u.Submit("large", nil)
	u.AwaitThat(large.ID, "have room kept, until the holder's limit", func(r request) bool {
		var estimate struct {
			Seconds int `json:"eta_seconds"`
		}
		return json.Unmarshal(r.Raw, &estimate) == nil && estimate.Seconds > 15*60 && estimate.Seconds <= 21*60 && strings.Contains(r.Reason, "room is being kept")
	})
	long := u.Submit("small", nil)
	u.awaitHeldUp(long.ID, "kept for an earlier request")
	short := u.Await(strings.TrimSpace(u.MustCLI("submit", "small", "--time-limit", "2s", "--detach")), "failed")
	if short.Failure.Reason != "time_limit" || !strings.Contains(short.String(), "at work") {
		t.Errorf("the short one ended as %s", short)
	}

	u.Release(holder.ID)
	u.awaitRunning(large.ID)
	if state := u.Get(long.ID).State; state != "waiting" {
		t.Errorf("the one with no time to spare is %s", state)
	}
}
