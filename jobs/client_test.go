package jobs

import (
	"crypto/rand"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/internal/stack/teststack"
)

func TestMain(m *testing.M) { teststack.Main(m) }

// behindProxy returns a client of the shared Nomad. It does not run yet.
func behindProxy(t *testing.T, resync time.Duration) (*Client, *teststack.FaultProxy) {
	t.Helper()
	t.Parallel()
	proxy := teststack.Proxy(t, teststack.Shared(t).NomadAddr)
	c, err := New(Options{Nomad: &api.Config{Address: proxy.URL}, Resync: resync, Logger: slog.New(slog.DiscardHandler)})
	must(t, err)
	return c, proxy
}

func run(t *testing.T, c *Client) {
	var running sync.WaitGroup
	running.Go(func() { c.Run(t.Context()) })
	t.Cleanup(running.Wait)
	teststack.Eventually(t, "the first listing", func() bool {
		_, err := c.Cluster()
		return err == nil
	})
}

func idleJob(t *testing.T) *api.Job {
	task := api.NewTask("main", "raw_exec").SetConfig("command", teststack.Task(t))
	task.Resources = &api.Resources{CPU: new(21), MemoryMB: new(33)}
	group := api.NewTaskGroup("g", 1).AddTask(task)
	group.Networks = []*api.NetworkResource{{DynamicPorts: []api.Port{{Label: "http"}}}}
	return &api.Job{ID: new(ID(strings.ToLower(rand.Text()[:12]), 1)), TaskGroups: []*api.TaskGroup{group}}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestOnlyUshersJobIDsNameAnEnvironment(t *testing.T) {
	for id, want := range map[string]string{ID("abc", 12): "abc", "usher-a-b-1": "a-b", "usher-abc": "", "usher--1": "", "usher-a-b": "", "web-a-1": ""} {
		if got, ok := EnvironmentOf(id); got != want || ok != (want != "") {
			t.Errorf("EnvironmentOf(%q) = %q, %v", id, got, ok)
		}
	}
}
