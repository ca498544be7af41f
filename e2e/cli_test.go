package e2e

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"github.com/usherq/usher/internal/stack/teststack"
)

// transcript runs a command, and checks its exit code and that it printed each text.
func (u *installation) transcript(line string, code int, texts ...string) cliResult {
	u.t.Helper()
	got := u.CLI(strings.Fields(line)...)
	u.t.Logf("$ usher %s\n%s%s", line, got.Stderr, got.Stdout)
	if got.Code != code {
		u.t.Errorf("usher %s exited with %d, want %d", line, got.Code, code)
	}
	for _, text := range texts {
		if !strings.Contains(got.Stdout+got.Stderr, text) {
			u.t.Errorf("usher %s did not print %q", line, text)
		}
	}
	return got
}

const talkerTemplate = `template "talker" {}

input "exit" {
  type    = string
  default = "-1"
}

input "word" {
  type    = string
  default = "hello"
}

input "password" {
  type      = string
  default   = "open-sesame"
  sensitive = true
}

stage "job" "main" {
  file = "main.nomad.hcl"
  vars = { EXIT = input.exit, WORD = input.word, PASSWORD = input.password }
}
`

func (u *installation) pushTalker(batch bool) {
	u.t.Helper()
	job := taskJob{Batch: batch, Vars: []string{"EXIT", "WORD", "PASSWORD"}, Args: []string{"-exit=${var.EXIT}", "-say=${var.WORD} ${var.PASSWORD}"}}
	text := talkerTemplate
	if !batch {
		text += `output "url" { value = "http://${stage.main.services.http.address}" }`
	}
	u.Push("talker", map[string]string{"usher.hcl": text, "main.nomad.hcl": job.HCL()})
}

func TestTheCommandLineTakesARequestFromSubmitToRelease(t *testing.T) {
	t.Parallel()
	u := startUsher(t, usherOptions{})
	u.pushTalker(false)

	submitted := u.transcript("submit talker --name pr-1 --ttl 1h", 0, "starting", "main", "claimed", "usher release ")
	address, found := strings.CutPrefix(strings.TrimSpace(submitted.Stdout), "url = ")
	if !found {
		t.Fatalf("standard output is %q, want only the outputs", submitted.Stdout)
	}
	fetch(t, address+"/health")
	u.transcript("status pr-1", 0, "claimed", "url="+address, "password=(sensitive)", "Expires", "done in")
	u.transcript("status pr-1 -o url", 0, address)
	u.transcript("status", 0, "pr-1", "talker:1")
	teststack.Eventually(t, "Nomad has flushed the task's line", func() bool {
		return strings.Contains(u.Call(http.MethodGet, "/job/pr-1/logs", nil).OK().Body, "hello")
	})
	u.transcript("logs pr-1", 0, "[main] hello (sensitive)")
	u.transcript("logs pr-1 mian", 1, "the stages are main")
	if text := u.Call(http.MethodGet, "/job/pr-1/logs", nil).OK().Body; !strings.Contains(text, "[main/main] hello (sensitive)\n") {
		t.Errorf("the logs as text are %q", text)
	}
	u.transcript("extend pr-1 3h", 0, "expires in 2h59m")
	u.transcript("orphans", 0, "No orphans")
	u.transcript("release pr-1 nobody", 1, "is released", `no request "nobody"`)
	u.AwaitNoJobs()
}

func TestChangePrintsItsPlanAndFailsAfterARollback(t *testing.T) {
	t.Parallel()
	u := startUsher(t, usherOptions{})
	u.pushTalker(false)
	u.MustCLI("submit", "talker", "--name", "pr-1")

	u.transcript("change pr-1 --dry-run", 0, "keep", "No stage would change")
	var plan struct{ ID string }
	if err := json.Unmarshal([]byte(u.MustCLI("change", "pr-1", "-i", "word=stale", "--dry-run", "--json")), &plan); err != nil {
		t.Fatal(err)
	}
	u.transcript("change pr-1 -i word=bye", 0, "update", "hello -> bye", "applied", "url = ")
	u.transcript("change pr-1 --plan "+plan.ID, 1, "make a new one")
	u.transcript("submit talker --name pr-1 -i exit=3", 1, "rolled back")
	if r := u.Get("pr-1"); r.State != "claimed" || r.Inputs["word"] != "bye" || r.Inputs["exit"] != "-1" {
		t.Errorf("after the rollback the request is %s", r)
	}
}

func TestSubmitExitsWithABatchTasksCode(t *testing.T) {
	t.Parallel()
	u := startUsher(t, usherOptions{})
	u.pushTalker(true)
	u.transcript("submit talker --wait -i exit=0", 0, "completed", "main.main exited with 0")
	u.transcript("submit talker --wait -i exit=7 --name bad", 7, "batch_failed", "hello (sensitive)")
	u.transcript("status bad", 0, "exit codes: main=7")
	u.transcript("logs bad", 0, "hello (sensitive)")
}

func TestAnOperatorManagesTheListFromTheCommandLine(t *testing.T) {
	t.Parallel()
	u := startUsher(t, usherOptions{})
	u.Push("word", wordTemplate)
	u.transcript("queue pause word", 0, "Paused: word")
	first := strings.TrimSpace(u.MustCLI("submit", "word", "-i", "word=a", "--detach", "--owner", "ana"))
	u.transcript("submit word -i word=b --owner bo --name late --timeout 1ms", 124, "The request goes on")
	u.transcript("submit word -i word=c --wait --timeout 1ms", 124, "is cancelled")
	u.transcript("submit word -i word=d --max-wait 1s --name hasty", 1, "wait_timeout")
	u.transcript("submit word -i wrd=a", 1, `did you mean "word"`)

	u.transcript("queue front late", 0, "position 1")
	u.transcript("queue priority "+first+" 10", 0, "priority 10")
	u.transcript("queue retry hasty", 0, "position 2")
	u.Await("hasty", "failed") // of its max_wait, again
	u.MustCLI("submit", "word", "-i", "word=f", "--detach")
	u.transcript("queue cancel --owner anonymous", 0, "Cancelled 1")
	u.transcript("queue", 0, first, `template "word" is paused`, "2 waiting")
	u.transcript("queue set owner_waiting 1 --owner ana", 0, "owner ana")
	u.transcript("submit word -i word=e --owner ana", 1, "1 of 1")
	u.transcript("queue settings", 0, "max_starting")
	u.transcript("queue resume word", 0, "Nothing is paused")
	u.Await(first, "claimed")
}
