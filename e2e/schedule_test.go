package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	nomad "github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/internal/stack/teststack"
	documents "github.com/usherq/usher/internal/wire"
)

// dispatchedJob writes what it is given into a folder, which the meta key "out" names.
const dispatchedJob = `job "dispatched" {
  type = "batch"
  parameterized {
    meta_required = ["out", "a.b"]
    meta_optional = ["given", "defaulted", "unset", "shadowed"]
  }
  meta {
    given     = "the job's"
    defaulted = "the job's"
  }
  group "g" {
    meta { shadowed = "the group's" }
    task "t" {
      driver = "raw_exec"
      dispatch_payload { file = "in/put.txt" }
      template {
        destination = "local/run.sh"
        data        = <<-EOT
          env -0 | grep -z ^NOMAD_META_ | grep -ziv ^NOMAD_META_usher_ | grep -ziv ^NOMAD_META_out= | sort -z >"$1/meta"
          if [ -e local/in/put.txt ]; then cp local/in/put.txt "$1/payload"; test -x local/in/put.txt && touch "$1/executable"; fi
          touch "$1/done"
        EOT
      }
      config {
        command = "/bin/sh"
        args    = ["local/run.sh", "${NOMAD_META_out}"]
      }
      resources {
        cpu    = 20
        memory = 16
      }
    }
  }
}
`

func TestATaskSeesTheMetaAndPayloadThatNomadWouldDispatch(t *testing.T) {
	t.Parallel()
	u := startUsher(t, usherOptions{})
	u.Push("dispatched", map[string]string{"job.nomad": dispatchedJob})
	jobs := u.Stack.Nomad().Jobs()
	parent, err := jobs.ParseHCL(dispatchedJob, false)
	if err == nil {
		_, _, err = jobs.Register(parent, nil)
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _, _ = jobs.Deregister(*parent.ID, true, nil) })
	seenIn := func(folder string) map[string]string {
		teststack.Eventually(t, "the task to end", func() bool {
			_, err := os.Stat(filepath.Join(folder, "done"))
			return err == nil
		})
		seen := map[string]string{}
		names, _ := filepath.Glob(folder + "/*")
		for _, name := range names {
			text, _ := os.ReadFile(name)
			seen[filepath.Base(name)] = string(text)
		}
		return seen
	}

	for _, payload := range []string{"", "\ufeff {{ env \"HOME\" }} ${HOME} $${x} %{ if } >> [[ 1 ]] \"Zoë\" \\n\x00\r\n\n"} {
		direct, queued := t.TempDir(), t.TempDir()
		meta := map[string]string{"out": direct, "a.b": "it's \"$HOME\" `id`\nand \\more", "given": "", "shadowed": "the caller's"}
		child, _, err := jobs.DispatchOpts(&nomad.DispatchOptions{JobID: *parent.ID, Meta: meta, Payload: []byte(payload)}, nil)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _, _, _ = jobs.Deregister(child.DispatchedJobID, true, nil) })
		inputs := object{"payload": payload}
		for key, value := range meta {
			inputs[key] = value
		}
		inputs["out"] = queued
		u.Await(u.Submit("dispatched", inputs).ID, "completed")
		want := seenIn(direct)
		if wantMention(t, want["meta"], "NOMAD_META_unset=\x00", "NOMAD_META_defaulted=the job's"); want["payload"] != payload {
			t.Errorf("Nomad itself gave the payload %q", want["payload"])
		}
		if diff := cmp.Diff(want, seenIn(queued)); diff != "" {
			t.Errorf("(-Nomad +Usher)\n%s", diff)
		}
	}
}

func periodicJob(block string) map[string]string {
	job := taskJob{Batch: true, Args: []string{"-exit", "0"}}.HCL()
	return map[string]string{"job.nomad": "variable \"minute\" { default = 5 }\n" + strings.Replace(job, `type = "batch"`, "type = \"batch\"\nperiodic {\n"+block+"\n}", 1)}
}

func (u *installation) Schedule(name string) (s documents.Schedule) {
	u.t.Helper()
	u.Call(http.MethodGet, "/schedules/"+name, nil).OK().Into(&s)
	return s
}

func TestAPeriodicBlockIsAScheduleThatItsAuthorTurnsOn(t *testing.T) {
	t.Parallel()
	root := startGuarded(t, usherOptions{})
	author := root.AsHolder("cy", "--role", "author")
	push := func(block string) cliResult {
		return author.CLI("template", "push", writeFiles(t, periodicJob(block)), "--name", "tick")
	}
	want := func(text string) {
		t.Helper()
		if s := root.Schedule("tick"); fmt.Sprintf("%s %t %q %s %s", s.Owner, s.Enabled, s.Crons, s.TimeZone, s.Overlap) != text {
			t.Fatalf("the schedule is %+v, want %s", s, text)
		}
	}
	wantMention(t, push(`cron = "61 * * * *"`).Stderr, "job.nomad:4:", "minute field")
	wantMention(t, push("cron = \"@daily\"\ntime_zone = \"Mars\"").Stderr, "job.nomad:4:", `no time zone "Mars"`)
	wantMention(t, push("crons = [\"${var.minute} 3 1 1 *\", \"@yearly\"]\ntime_zone = \"Asia/Tokyo\"").Stderr, "usher schedule on tick")
	want(` false ["5 3 1 1 *" "@yearly"] Asia/Tokyo allow`)
	for _, other := range []*installation{root.AsHolder("bo"), root.AsHolder("di", "--role", "author", "--templates", "web-*")} {
		other.Call(http.MethodPost, "/schedules/tick/on", nil).Want(http.StatusNotFound)
		wantNoMention(t, other.MustCLI("schedule", "list"), "tick")
	}
	author.MustCLI("schedule", "on", "tick", "-i", "minute=7")
	want(`cy true ["7 3 1 1 *" "@yearly"] Asia/Tokyo allow`)

	wantMention(t, push("cron = \"* * * * * * *\"\nprohibit_overlap = true").Stderr, "schedule is on")
	want(`cy true ["* * * * * * *"] UTC skip`)
	teststack.Eventually(t, "a request", func() bool { return author.Schedule("tick").LastRequest != nil })
	author.Await(author.Schedule("tick").LastRequest.ID, "completed")
	wantMention(t, author.MustCLI("schedule", "list"), "tick", "(periodic)")
	teststack.Eventually(t, "the audit log to have it", func() bool {
		return strings.Contains(root.MustCLI("audit", "--who", "cy"), "run-schedule")
	})

	push("cron = \"@daily\"\nenabled = false")
	want(`cy false ["@daily"] UTC allow`)
	wantMention(t, author.CLI("schedule", "on", "tick").Stderr, "enabled = false")
	author.PushJob("tick", taskJob{Batch: true})
	root.Call(http.MethodGet, "/schedules/tick", nil).Want(http.StatusNotFound)
}

func TestEachTimeOfAScheduleHasOneRequestThroughKillsAndARestore(t *testing.T) {
	t.Parallel()
	u := startUsher(t, usherOptions{Replicas: 2, Redis: urlOfRedis(teststack.Redis(t))})
	u.Push("key", keyOnly)
	u.MustCLI("queue", "pause")
	u.MustCLI("schedule", "add", "beat", "key", "--cron", "* * * * * * *", "--missed", "all")
	var times []string
	awaitMore := func() {
		before := len(times)
		teststack.Eventually(t, "more requests", func() bool {
			var page documents.RequestPage
			u.Call(http.MethodGet, "/job?limit=500&label=schedule=beat", nil).OK().Into(&page)
			times = nil
			for _, r := range page.Items {
				times = append(times, r.Labels["scheduled_for"])
			}
			return len(times) >= before+3
		})
	}
	awaitMore()
	u.Replicas[1].Kill()
	awaitMore()
	u.Replicas[0].Kill()
	backup := filepath.Join(t.TempDir(), "backup")
	u.MustCLI("backup", backup)
	u.MustCLI("restore", "--discard-existing", backup)
	u.Replicas[0].Start()
	u.Replicas[1].Start()
	awaitMore()
	awaitMore()

	slices.Sort(times)
	first, _ := time.Parse(time.RFC3339, times[0])
	for i, at := range times {
		if at != first.Add(time.Duration(i)*time.Second).Format(time.RFC3339) {
			t.Fatalf("the requests are for %v", times)
		}
	}
}

func trySchedules(t *testing.T, p *page) {
	u := startUsher(t, usherOptions{})
	u.PushJob("report", taskJob{Batch: true, Args: []string{"-exit", "0"}})
	sh := u.Terminal(map[string]string{"backup.nomad.hcl": p.Take("periodic {"), "greet.nomad.hcl": p.Take("parameterized {"), "letter.txt": "Dear {{ you }}\n"})
	wantMention(t, sh.Run(p.Take("schedule add nightly")), "Europe/Berlin", "T02:30:00+0", "is removed")
	u.Push("greet", map[string]string{"greet.nomad.hcl": readFileIn(t, sh.Dir, "greet.nomad.hcl")})
	wantMention(t, u.MustCLI("schedule", "add", "all", "greet", "--cron", "@yearly", "--off", "--each", "who=Ana,Bo", "-i", "payload=x", "--json"), `"each"`, `"Bo"`)
	wantMention(t, sh.Run(p.Take("push backup.nomad.hcl")), "schedule is off", "overlap skip", "T03:00:00-0")
	wantMention(t, sh.Run(p.Take("push greet.nomad.hcl")), "Hello, Ana", "Dear {{ you }}")
	u.Push("staged", map[string]string{"greet.nomad.hcl": readFileIn(t, sh.Dir, "greet.nomad.hcl"), "usher.hcl": "template \"staged\" {}\n" + p.Take(`stage "job"`)})
	wantMention(t, u.MustCLI("template", "render", "staged"), `"who": "placeholder"`, `"local/letter.txt"`)
}

func readFileIn(t *testing.T, folder, name string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(folder, name))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}
