//go:build bench

package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	nomad "github.com/hashicorp/nomad/api"
	"github.com/redis/go-redis/v9"

	"github.com/usherq/usher/internal/stack/devstack"
	"github.com/usherq/usher/internal/stack/teststack"
)

// sweep is many runs of one job file, each with another value of its variable.
type sweep struct {
	runs, slots int
	task        string
}

const (
	slotMB   = 100
	sweepJob = `
variable "n" { type = number }
job "sweep" {
  type = "batch"
  group "run" {
    ephemeral_disk { size = 150 }
    task "run" {
      %s
      env { N = "${var.n}" }
      resources {
        cpu    = 20
        memory = %d
      }
    }
  }
}`
)

func BenchmarkBatchMock(b *testing.B) {
	s := sweep{runs: 600, slots: 100, task: `driver = "mock_driver"
      config { run_for = "200ms" }
      logs { disabled = true }`}
	straight, queued := s.compare(b)
	atLeast(b, "mock-runs/nomad", straight.took.over(queued.took), 0.85, "%.0f against %.0f a second", perSecond(s.runs, queued.took), perSecond(s.runs, straight.took))
	own := straight.nomad.median()
	atMost(b, "cpu/nomad", float64(queued.both.median())/float64(own), 0.5, "for each run, Usher %s and Redis %s, against Nomad's %s; under Usher Nomad takes %s",
		brief(queued.usher.median()), brief(queued.redis.median()), brief(own), brief(queued.nomad.median()))
}

func BenchmarkBatchShell(b *testing.B) {
	s := sweep{runs: 100, slots: 20, task: `driver = "raw_exec"
      config {
        command = "/bin/sh"
        args    = ["-c", "echo run $N"]
      }`}
	straight, queued := s.compare(b)
	atLeast(b, "shell-runs/nomad", straight.took.over(queued.took), 0.9, "%.1f against %.1f a second", perSecond(s.runs, queued.took), perSecond(s.runs, straight.took))
}

// costs has how long each sweep took, and the processor time of each program for one run.
type costs struct{ took, nomad, usher, redis, both samples }

// compare takes turns, each on new servers: Nomad slows as it fills with finished jobs.
// They keep their data in memory, or Nomad would only wait for the disk.
func (s sweep) compare(b *testing.B) (straight, queued costs) {
	b.Setenv("TMPDIR", "/dev/shm")
	for range 3 {
		for _, run := range []func(*devstack.Stack){
			func(stack *devstack.Stack) { s.runStraight(b, stack, &straight) },
			func(stack *devstack.Stack) { s.runQueued(b, stack, &queued) },
		} {
			stack := teststack.Start(b, devstack.Options{MemoryMB: s.slots * slotMB, Mock: true, NoConsul: true})
			run(stack)
			stack.Close()
		}
	}
	return straight, queued
}

func (s sweep) file() string { return fmt.Sprintf(sweepJob, s.task, slotMB) }

// meter returns a function that gives a process's time since now, for each run.
func (s sweep) meter(b *testing.B, pid int) func() time.Duration {
	read := func() (used time.Duration) {
		text, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
		must(b, err)
		for _, field := range strings.Fields(string(text))[13:15] {
			ticks, err := strconv.Atoi(field)
			must(b, err)
			used += time.Duration(ticks) * 10 * time.Millisecond
		}
		return used
	}
	before := read()
	return func() time.Duration { return (read() - before) / time.Duration(s.runs) }
}

// runStraight parses every job beforehand, keeps the slots full without ever making Nomad queue
// one, and neither reads logs nor removes anything.
func (s sweep) runStraight(b *testing.B, stack *devstack.Stack, c *costs) {
	todo := make(chan *nomad.Job, s.runs)
	for n := range s.runs {
		job, err := stack.Nomad().Jobs().ParseHCLOpts(&nomad.JobsParseRequest{JobHCL: s.file(), Variables: fmt.Sprint("n = ", n)})
		must(b, err)
		job.ID = new(fmt.Sprint("direct-", n))
		todo <- job
	}
	close(todo)
	stream, err := stack.Nomad().Raw().Response("/v1/event/stream?topic=Allocation", everyNamespace(b.Context()))
	must(b, err)
	defer stream.Close()

	used, began, free := s.meter(b, stack.NomadServer.PID()), time.Now(), make(chan struct{}, s.slots+s.runs)
	for range s.slots {
		free <- struct{}{}
	}
	for range 16 {
		go func() {
			for job := range todo {
				<-free
				if _, _, err := stack.Nomad().Jobs().Register(job, nil); err != nil {
					b.Error(err)
					_ = stream.Close()
				}
			}
		}()
	}
	for events, done := json.NewDecoder(stream), map[string]bool{}; len(done) < s.runs; {
		var batch struct {
			Events []struct {
				Payload struct {
					Allocation struct{ JobID, ClientStatus string }
				}
			}
		}
		must(b, events.Decode(&batch))
		for _, event := range batch.Events {
			switch a := event.Payload.Allocation; {
			case a.ClientStatus == "failed":
				b.Fatalf("job %s failed", a.JobID)
			case a.ClientStatus == "complete" && !done[a.JobID]:
				done[a.JobID] = true
				free <- struct{}{}
			}
		}
	}
	c.took, c.nomad = append(c.took, time.Since(began)), append(c.nomad, used())
}

// runQueued counts from the first POST until every request has completed, and so its job is gone.
func (s sweep) runQueued(b *testing.B, stack *devstack.Stack, c *costs) {
	u := startUsher(b, usherOptions{Stack: stack})
	defer u.Replicas[0].Kill()
	u.Push("sweep", map[string]string{"sweep.nomad.hcl": s.file()})
	client := redis.NewClient(&redis.Options{Addr: stack.RedisServer.Addr})
	defer client.Close()
	count := func(state string) int { return int(client.ZCard(b.Context(), "{"+u.Name+"}:state:"+state).Val()) }

	nomadUsed, usherUsed, redisUsed := s.meter(b, stack.NomadServer.PID()), s.meter(b, u.Replicas[0].PID()), s.meter(b, stack.RedisServer.PID())
	began, w := time.Now(), u.dial(b)
	for n := range s.runs {
		must(b, w.call(http.MethodPost, "/job", fmt.Sprintf(`{"template":"sweep","inputs":{"n":%d}}`, n), `"state"`))
	}
	for ; count("completed") < s.runs; time.Sleep(20 * time.Millisecond) {
		if count("failed") > 0 || time.Since(began) > 10*time.Minute {
			b.Fatalf("%d runs have completed, and these have failed: %.2000s", count("completed"), u.Call(http.MethodGet, "/job?state=failed", nil).Body)
		}
	}
	c.took, c.nomad = append(c.took, time.Since(began)), append(c.nomad, nomadUsed())
	usher, redis := usherUsed(), redisUsed()
	c.usher, c.redis, c.both = append(c.usher, usher), append(c.redis, redis), append(c.both, usher+redis)
}
