//go:build containers

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/usherq/usher/internal/stack/teststack"
)

// untilLogged keeps a container running until Nomad has copied one of its streams. Nomad attaches to it
// only after its start and lets go at its exit, so on a busy machine a short one leaves no logs at all.
func untilLogged(stream string) string {
	return "; until [ -s /alloc/logs/$NOMAD_TASK_NAME." + stream + ".0 ]; do sleep 0.1; done"
}

func TestAContainerThatIsKilledForItsMemorySaysSo(t *testing.T) {
	onBothNomads(t, func(t *testing.T, u containerUsher) {
		for name, c := range map[string]struct{ job, reason string }{
			"service": {"", "crash_loop"},
			"batch":   {`type = "batch"`, "batch_failed"},
		} {
			u.Case(t, name, func(t *testing.T, u containerUsher, template string) {
				// The check never passes, so the request cannot be claimed before the kill.
				job := containerJob{Job: c.job, Script: "echo filling up" + untilLogged("stdout") + "; exec tail /dev/zero", MemoryMB: 16}
				if name == "service" {
					job.Network, job.Config, job.GroupService = mappedPort, publishPort, checked("http", "auto")
				}
				u.PushContainer(template, job)
				logs := awaitFailure(u.installation, u.Submit(template, nil).ID, c.reason, "16 MB")
				wantMention(t, strings.Join(logs, "\n"), "filling up")
			})
		}
	})
}

// Docker does not always learn of a kill for memory, so the code alone makes it likely, but not certain.
func TestAContainerThatOnlyExitsWith137IsNotSaidForCertainToLackMemory(t *testing.T) {
	onBothNomads(t, func(t *testing.T, u containerUsher) {
		u.PushContainer("exit", containerJob{Job: `type = "batch"`, Script: "echo no settings >&2" + untilLogged("stderr") + "; exit 137"})
		id := u.Submit("exit", nil).ID
		wantMention(t, strings.Join(awaitFailure(u.installation, id, "batch_failed", "137"), "\n"), "no settings")
		if detail := u.Get(id).Failure.Detail; !strings.Contains(detail, "most likely") {
			t.Errorf("the detail is: %s", detail)
		}
	})
}

func TestAContainersOutputIsInItsLogs(t *testing.T) {
	const speak = "echo to standard output; echo to standard error >&2"
	onBothNomads(t, func(t *testing.T, u containerUsher) {
		u.Case(t, "service", func(t *testing.T, u containerUsher, template string) {
			u.PushContainer(template, containerJob{Script: speak + "; exec sleep 600"})
			r := u.Await(u.Submit(template, nil).ID, "claimed")
			teststack.Eventually(t, "both lines are in the logs", func() bool {
				logs := u.MustCLI("logs", r.ID)
				return strings.Contains(logs, "to standard output") && strings.Contains(logs, "to standard error")
			})
		})
		u.Case(t, "batch", func(t *testing.T, u containerUsher, template string) {
			u.PushContainer(template, containerJob{Job: `type = "batch"`, Script: speak + untilLogged("stdout") + untilLogged("stderr")})
			r := u.Await(u.Submit(template, nil).ID, "completed")
			wantMention(t, u.MustCLI("logs", r.ID), "to standard output", "to standard error")
		})
	})
}

const execJob = `job "main" {
  group "main" {
    network {
      %s
    }
    service {
      name     = "main"
      provider = %q
      %s
    }
    task "main" {
      driver = "exec"
      config {
        command = "/bin/busybox"
        args    = ["sh", "-ec", "echo runs as $(/bin/busybox id -u); echo -n $NOMAD_ALLOC_ID >/local/index.html; exec /bin/busybox httpd -f -h /local -p $NOMAD_PORT_http"]
      }
      resources {
        memory = 32
      }
    }
  }
}`

func TestATaskInTheExecDriversContainerIsRoutedAndLogged(t *testing.T) {
	onBothNomads(t, func(t *testing.T, u containerUsher) {
		for mode, network := range map[string]string{"host": `port "http" {}`, "alloc": bridgedPort} {
			u.Case(t, mode, func(t *testing.T, u containerUsher, template string) {
				u.Push(template, map[string]string{
					"usher.hcl":      oneStage + routeTo("stage.main.services.http"),
					"main.nomad.hcl": fmt.Sprintf(execJob, network, u.cluster.provider, checked("http", mode)),
				})
				r := u.Await(u.Submit(template, nil).ID, "claimed")
				u.AwaitPage(r, u.AllocationIDs(r)[0])
				teststack.Eventually(t, "the logs say that it runs as nobody", func() bool {
					return strings.Contains(u.MustCLI("logs", r.ID), "runs as 65534")
				})
				u.Release(r.ID)
			})
		}
	})
}

const writingJob = `job "main" {
  type = "batch"
  group "main" {
    task "main" {
      driver = %q
      user   = %q
      config {
        %s
        args = ["sh", "-ec", "b=/bin/busybox; $b mkdir $USHER_FILES/d; $b id -u >$USHER_FILES/d/id; $b cat $NOMAD_TASK_DIR/data/d/id >$USHER_RESULT || echo 1 >$USHER_RESULT"]
      }
      resources {
        memory = 32
      }
    }
  }
}`

func TestAContainerOfAnyUserLeavesAResultAndIsGivenFiles(t *testing.T) {
	onBothNomads(t, func(t *testing.T, u containerUsher) {
		u.Push("both", map[string]string{
			"usher.hcl": `template "both" {}
				stage "job" "a" { file = "docker.nomad.hcl" }
				stage "job" "b" {
				  file  = "exec.nomad.hcl"
				  files = { data = stage.a.files }
				}
				stage "job" "c" {
				  file  = "docker.nomad.hcl"
				  files = { data = stage.b.files }
				}`,
			"docker.nomad.hcl": fmt.Sprintf(writingJob, "docker", "4321", `image = "busybox:1"`),
			"exec.nomad.hcl":   fmt.Sprintf(writingJob, "exec", "nobody", `command = "/bin/busybox"`),
		})
		wantMention(t, u.Await(u.Submit("both", nil).ID, "completed").Results(), `{"a":1,"b":4321,"c":65534}`)
	})
}
