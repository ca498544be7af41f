package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/usherq/usher/internal/stack/devstack"
	"github.com/usherq/usher/internal/stack/teststack"
)

// shellBatch is a batch job that runs a shell script, with the variable "value" in its environment.
func shellBatch(name, text string) taskJob {
	return taskJob{Name: name, Batch: true, Command: "sh", Args: []string{"-ec", text}, Vars: []string{"value"}}
}

func (r request) Results() string {
	var fields struct{ Results json.RawMessage }
	_ = json.Unmarshal(r.Raw, &fields) // It has been read once already.
	return string(fields.Results)
}

const twoSteps = `
stage "job" "make" { file = "make.nomad.hcl" }
stage "job" "use" {
  file  = "use.nomad.hcl"
  vars  = { value = stage.make.result.n }
  files = { data = stage.make.files }
}`

func tryResults(t *testing.T, p *page) {
	u := startUsher(t, usherOptions{})
	sh := u.Terminal(map[string]string{"usher.hcl": p.Take(`template "words"`), "step.nomad.hcl": p.Take(`job "step"`)})
	wantMention(t, singleSpaced(sh.Run(p.Take("usher files"))), `"results": { "count": 2, "write": { "top": 2 } }`, "8 count/top.txt 14 write/words.txt", "one two [count/step] counted")
	wantMention(t, sh.Run("cat out/write/words.txt"), "one two three")
}

func TestWhatABatchLeavesIsKeptMaskedAndOnlyForItsOwner(t *testing.T) {
	t.Parallel()
	root := startGuarded(t, usherOptions{})
	outside := writeFiles(t, map[string]string{"private": "not the batch's"})
	pushStages(root, "run", `
		input "key" { sensitive = true }
		input "then" { default = "" }
		stage "job" "run" {
		  file = "run.nomad.hcl"
		  vars = { value = "key=${input.key}; ${input.then}" }
		}`,
		shellBatch("run", `eval "$(echo "$value" | cut -d';' -f1)"; seq 5000; echo "key $key" >&2; cd $USHER_FILES; mkdir -p 'a b/c'; echo "key $key" >'a b/c/50%?.txt'
			ln -s `+outside+`/private link; ln -s `+outside+` folder; mkfifo pipe; touch "$(printf 'new\nline')" '..\up' "$(printf '\377')"; eval "$value"`))
	ana, bo := root.AsHolder("ana"), root.AsHolder("bo")
	submit := func(then string) string { return ana.Submit("run", object{"key": "open-sesame", "then": then}).ID }
	good, told := submit(`echo '{"n": 7}' >$USHER_RESULT`), submit(`echo "[\"$key\"]" >$USHER_RESULT`)
	crashed, linked, garbled := submit("exit 3"), submit("ln -s "+outside+"/private $USHER_RESULT"), submit("echo seven >$USHER_RESULT")

	r := ana.Await(good, "completed")
	wantMention(t, r.Results()+ana.Call(http.MethodGet, "/job?state=completed", nil).Body, `{"run":{"n":7}}`, `"results":{"run":{"n":7}}`)
	wantMention(t, r.Stages["run"].Reason, "left out", "and 3 more", "overwritten")
	wantMention(t, ana.Await(told, "completed").Results(), `{"run":"(sensitive)"}`)
	awaitFailure(ana, crashed, "batch_failed", "3")
	awaitFailure(ana, linked, "invalid_result", "must be a plain file")
	awaitFailure(ana, garbled, "invalid_result", "is not JSON: line 1, column 1")
	root.AwaitNoJobs()

	for _, id := range []string{good, crashed} {
		logs, out := ana.MustCLI("logs", id), t.TempDir()
		if strings.Count(logs, "\n") != 5001 || !strings.HasPrefix(logs, "[run] 1\n") || !strings.HasSuffix(logs, "[run] 5000\n[run] key (sensitive)\n") {
			t.Errorf("the logs have %d lines, and begin %.40q", strings.Count(logs, "\n"), logs)
		}
		listed := ana.MustCLI("files", id, "--to", out)
		if text, _ := os.ReadFile(filepath.Join(out, "run", "a b", "c", "50%?.txt")); string(text) != "key ***********\n" || strings.Count(listed, "\n") != 2 {
			t.Errorf("the file has %q, and the list is\n%s", text, listed)
		}
	}
	if got := ana.MustCLI("logs", good, "--stream", "stdout", "--tail", "2"); got != "[run] 4999\n[run] 5000\n" {
		t.Errorf("the tail is %q", got)
	}
	file := "/job/" + good + "/files/run?path=a+b/c/50%25%3F.txt"
	wantMention(t, ana.Call(http.MethodGet, file, nil).OK().Header.Get("Content-Disposition"), "attachment")
	bo.Call(http.MethodGet, file, nil).Want(http.StatusNotFound)
	ana.Call(http.MethodGet, "/job/"+good+"/files/run?path=link", nil).Want(http.StatusNotFound)

	array := ana.Post(object{"template": "run", "inputs": object{"key": "open-sesame"}, "each": object{"then": []string{"echo x >own", "echo yy >own"}}}).ID
	ana.Await(array, "completed")
	ana.transcript("files "+array, 0, "2      0/run/own", "3      1/run/own")
	ana.transcript("files "+array+" 1/run/own --to -", 0, "yy")

	// A link in the folder that is downloaded to leads nowhere either.
	trap := t.TempDir()
	if err := os.Symlink(outside, filepath.Join(trap, "run")); err != nil {
		t.Fatal(err)
	}
	ana.transcript("files "+good+" --to "+trap, 1, "save run/")
	if entries, _ := os.ReadDir(outside); len(entries) != 1 {
		t.Errorf("the download wrote outside its folder: %v", entries)
	}
}

func TestAStoreThatTakesNothingLosesNoVerdictAndIsReported(t *testing.T) {
	t.Parallel()
	broken := filepath.Join(writeFiles(t, map[string]string{"file": ""}), "file")
	u := startUsher(t, usherOptions{Flags: []string{"--store", broken, "--store-wait", "1s"}})
	pushStages(u, "two", twoSteps, shellBatch("make", `echo made; touch $USHER_FILES/out; echo '{"n": 7}' >$USHER_RESULT`), shellBatch("use", "true"))
	id := u.Submit("two", nil).ID
	awaitFailure(u, id, "files_lost", "the store is away or full")
	if r := u.Get(id); r.Stages["make"].State != "done" || r.Results() != `{"make":{"n":7}}` {
		t.Errorf("the first stage has lost its verdict: %s", r)
	}
	u.transcript("logs "+id, 0, "the store cannot be read", "[make] made")
	u.transcript("files "+id, 1, "the files of make are missing")
	u.transcript("doctor", 0, "warn  store", "not a directory")
	wantMention(t, u.Call(http.MethodGet, "/readyz", nil).OK().Body, "degraded", "the store is away or full")

	if err := os.Remove(broken); err != nil {
		t.Fatal(err)
	}
	u.transcript("doctor --redis=", 0, "ok    store")
	u.Via(u.AddReplica("--store", t.TempDir())).transcript("doctor --redis=", 0, "1 of 2 replicas do not see")
	u.transcript("doctor", 0, "1 of 2 replicas do not see")
}

func TestFilesGoThroughS3ToAnotherNodeThoughTheStoreAndAReplicaDie(t *testing.T) {
	t.Parallel()
	stack := teststack.Start(t, devstack.Options{NoConsul: true})
	other := teststack.AddClients(t, stack, 1)[0]
	s3, address := teststack.S3(t)
	u := startUsher(t, usherOptions{Stack: stack, Flags: []string{"--store", address},
		Env: []string{"AWS_ACCESS_KEY_ID=" + devstack.S3AccessKey, "AWS_SECRET_ACCESS_KEY=" + devstack.S3SecretKey}})
	runs := filepath.Join(t.TempDir(), "runs")
	on := func(operator string, job taskJob) taskJob {
		job.Group = fmt.Sprintf("constraint {\nattribute = \"${node.unique.name}\"\noperator = %q\nvalue = %q\n}", operator, other.Name)
		return job
	}
	pushStages(u, "two", twoSteps,
		on("!=", shellBatch("make", `echo made | tee -a `+runs+`; cd $USHER_FILES; head -c 9000000 /dev/urandom >big; cksum big >sum; echo 'echo "$1"' >say; chmod +x say; echo '{"n": 7}' >$USHER_RESULT`)),
		on("=", shellBatch("use", `cd local/data; cksum big | cmp - sum; ./say $value >$USHER_RESULT`)))

	s3.Kill()
	id := u.Submit("two", nil).ID
	u.AwaitThat(id, "wait for the store", func(r request) bool { return strings.Contains(r.Reason, "the store is away") })
	u.Replicas[0].Kill()
	if err := s3.Start(t.Context()); err != nil {
		t.Fatal(err)
	}
	u.AddReplica()
	if r := u.Await(id, "completed"); r.Results() != `{"make":{"n":7},"use":7}` || r.Stages["make"].Reason != "" {
		t.Errorf("the request is %s", r)
	}
	if text, _ := os.ReadFile(runs); string(text) != "made\n" {
		t.Errorf("the first stage wrote %q", text)
	}
	u.AwaitNoJobs()
	u.transcript("logs "+id, 0, "[make] made")
	u.transcript("files "+id, 0, "9000000  make/big")
}

func TestAStageWhoseReplicaDiesBeforeItsFilesAreFetchedIsSentAgain(t *testing.T) {
	t.Parallel()
	dead := teststack.Ports(t).Addr(0)
	u := startUsher(t, usherOptions{Replicas: -1})
	first := u.AddReplica("--advertise", "http://"+dead)
	pushStages(u, "two", twoSteps, shellBatch("make", `echo 8 >$USHER_FILES/out; echo '{"n": 7}' >$USHER_RESULT`), shellBatch("use", "cp local/data/out $USHER_RESULT"))
	id := u.Submit("two", nil).ID
	teststack.Eventually(t, "the node has tried in vain", func() bool {
		return strings.Contains(u.Call(http.MethodGet, "/job/"+id+"/timeline", nil).Body, "files_lost")
	})
	first.Stop()
	u.AddReplica()
	wantMention(t, u.Await(id, "completed").Results(), `"use":8`)
}
