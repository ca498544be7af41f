package api

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/usherq/usher/internal/access/auth"
	"github.com/usherq/usher/internal/workload"
	"github.com/usherq/usher/queue"
)

func TestATaskIsChosenOnlyIfItIsTheOneMeant(t *testing.T) {
	tasks := []workload.Task{
		{Stage: "db", Group: "primary", Name: "server"}, {Stage: "db", Group: "replica", Name: "server"},
		{Stage: "web", Group: "web", Name: "app"}, {Stage: "web", Group: "web", Name: "proxy", Auxiliary: true},
	}
	for _, c := range []struct{ stages, name, want string }{
		{"", "", "--stage: db, web"},
		{"web", "", "chose web/app"},
		{"", "proxy", "chose web/proxy"},
		{"db", "", "--task: primary/server, replica/server"},
		{"db", "server", "--task: primary/server, replica/server"},
		{"db", "replica/server", "chose replica/server"},
		{"web", "server", `no task "server" is running; there are: app, proxy`},
		{"key", "", "no task is running in key"},
	} {
		task, err := chooseTask(tasks, strings.Fields(c.stages), c.name)
		got := fmt.Sprint(err)
		if err == nil {
			got = "chose " + task.Group + "/" + task.Name
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestASessionIsRefusedWithItsCause(t *testing.T) {
	r := newJobRig(t)
	path := "/job/" + r.post(`{"template": "lab"}`).ID
	r.call("GET", path+"/exec?command=id", "").want(426)
	for query, want := range map[string]string{
		"/exec?command=id":               "still waiting",
		"/exec":                          "name a program",
		"/exec?command=id&command=%ff":   "is not text",
		"/exec?command=id&rows=-1":       "number of characters",
		"/copy?direction=up":             `"in" or "out"`,
		"/copy?direction=in&name=../etc": "one file or folder",
	} {
		var p Problem
		if r.call("GET", path+query, "", "Upgrade", "websocket").into(&p); !strings.Contains(p.Detail, want) {
			t.Errorf("%s: got %q, want %q", query, p.Detail, want)
		}
	}
}

func TestDuringAChangeBothTemplatesMustLetTheOwnerIn(t *testing.T) {
	r := newJobRig(t)
	pushLab(t, r.Server, strings.Replace(labTemplate, `"lab" {}`, `"lab" { exec = ["key"] }`, 1))
	const closed, open = "lab:1", "lab:2"
	owner := auth.With(context.Background(), auth.Principal{Subject: "ana"})
	for _, c := range []struct {
		from, to, stage string
		allowed         bool
	}{{open, open, "key", true}, {open, open, "db", false}, {open, closed, "key", false}, {closed, open, "key", false}} {
		request := queue.Request{Spec: queue.Spec{Pins: c.from}, Changing: &queue.Change{Spec: queue.Spec{Pins: c.to}}}
		if err := r.checkMayEnter(owner, &request, c.stage); c.allowed && err != nil || !c.allowed && (err == nil || problemFor(err).Status != 403) {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}

func TestARequestHasOnlySoManySessions(t *testing.T) {
	var sessions sessionCount
	for range mostSessions {
		sessions.enter("a")
	}
	if sessions.enter("a") || !sessions.enter("b") {
		t.Error("the limit should hold for the one request alone")
	}
	if sessions.leave("a"); !sessions.enter("a") {
		t.Error("a session that ended still counts")
	}
}
