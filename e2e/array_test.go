package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestAnArrayRetriesItsFailedMembersAndThenItsFollowerRuns(t *testing.T) {
	t.Parallel()
	u, dir := startUsher(t, usherOptions{}), t.TempDir()
	// Each run adds a line to a file, and number 2 fails the first time.
	u.Push("step", map[string]string{"main.nomad.hcl": fmt.Sprintf(`
		variable "n" { type = number }
		job "step" {
		  type = "batch"
		  group "main" {
		    task "main" {
		      driver = "raw_exec"
		      env { N = var.n }
		      config {
		        command = "/bin/sh"
		        args    = ["-c", "cd %s; echo $N >>runs; [ $N != 2 ] || ! mkdir failed"]
		      }
		      resources {
		        cpu    = 10
		        memory = 10
		      }
		    }
		  }
		}`, dir)})
	array := u.Post(object{"template": "step", "each": object{"n": object{"from": 1, "to": 3}}, "max_running": 1})
	next := u.Post(object{"template": "step", "inputs": object{"n": 9}, "after": []string{array.ID}})
	if r := u.Await(next.ID, "failed"); r.Failure.Reason != "dependency_failed" {
		t.Errorf("the follower ended as %s", r)
	}
	wantMention(t, u.Get(array.ID).String(), `"members":{"total":3,"waiting":0,"running":0,"completed":2,"failed":1,"released":0}`)
	logs := u.CLI("logs", array.ID)
	wantMention(t, logs.Stdout+logs.Stderr, "usher logs "+array.ID+"-0")
	wantMention(t, fetch(t, u.URL()+"/ui/requests/"+array.ID), "2 of 3 completed: 0 waiting, 0 running, 1 failed")

	u.Call(http.MethodPost, "/job/"+array.ID+"/retry", nil).OK()
	u.Call(http.MethodPost, "/job/"+next.ID+"/retry", nil).OK()
	u.AwaitThat(next.ID, "complete", func(r request) bool { return r.State == "completed" })
	runs, err := os.ReadFile(filepath.Join(dir, "runs"))
	if got := strings.Join(strings.Fields(string(runs)), " "); err != nil || got != "1 2 3 2 9" {
		t.Errorf("the runs were %q: %v", got, err)
	}
	u.AwaitNoJobs()
}
