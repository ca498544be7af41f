//go:build bench

package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"sync"
	"testing"
	"time"

	nomad "github.com/hashicorp/nomad/api"
	"github.com/redis/go-redis/v9"

	"github.com/usherq/usher/internal/admit/quota/quotatest"
	"github.com/usherq/usher/internal/base/wait"
	"github.com/usherq/usher/internal/stack/devstack"
	"github.com/usherq/usher/internal/stack/teststack"
	"github.com/usherq/usher/internal/wire"
)

const kueuePatience = 25 * time.Minute

func kueueJob(class quotatest.Class) string {
	return fmt.Sprintf(`
job %q {
  type     = "batch"
  priority = %d
  group "run" {
    ephemeral_disk { size = 150 }
    task "run" {
      driver = "mock_driver"
      config { run_for = %q }
      logs { disabled = true }
      resources {
        cpu    = 20
        memory = %d
      }
    }
  }
}`, class.Name, class.Priority, class.Run, class.Units*quotatest.UnitMB)
}

// BenchmarkKueueOnNomad sends the same jobs at the same times, once through Usher and once straight to Nomad.
func BenchmarkKueueOnNomad(b *testing.B) {
	b.Setenv("TMPDIR", "/dev/shm")
	var took []time.Duration
	for _, run := range []func(*testing.B, *devstack.Stack) time.Duration{kueueQueued, kueueStraight} {
		stack := teststack.Start(b, devstack.Options{
			MemoryMB: quotatest.Units * quotatest.UnitMB, Mock: true, NoConsul: true,
			NomadConfig: "server { event_buffer_size = 1000 }", // With the default of 100, Nomad drops the baseline's event stream.
		})
		ctx, stop := context.WithCancel(b.Context())
		go func() { // Nomad slows with every finished allocation that it keeps, and by itself would keep them for hours.
			for wait.For(ctx, 10*time.Second) {
				_ = stack.Nomad().System().GarbageCollect()
			}
		}()
		took = append(took, run(b, stack))
		stop()
		fmt.Println("   ", brief(took[len(took)-1]))
		stack.Close()
	}
	atMost(b, "time/nomad", float64(took[0])/float64(took[1]), 1.25, "%s against %s", brief(took[0]), brief(took[1]))
}

// arrive has each request sent at its time, or as soon after as one of the senders is free.
func arrive(b *testing.B, newSender func() func(int, quotatest.Arrival) error) (began time.Time, senders *sync.WaitGroup) {
	arrivals, due := quotatest.Arrivals(), make(chan int, len(quotatest.Arrivals()))
	for i := range arrivals {
		due <- i
	}
	close(due)
	began, senders = time.Now(), &sync.WaitGroup{}
	for range 16 {
		send := newSender()
		senders.Go(func() {
			for i := range due {
				time.Sleep(time.Until(began.Add(arrivals[i].At)))
				if err := send(i, arrivals[i]); err != nil {
					b.Error(err)
					return
				}
			}
		})
	}
	return began, senders
}

// kueueStraight leaves the queueing to Nomad, which knows priorities and no teams.
func kueueStraight(b *testing.B, stack *devstack.Stack) time.Duration {
	parsed := map[string]*nomad.Job{}
	for _, class := range quotatest.Classes {
		job, err := stack.Nomad().Jobs().ParseHCL(kueueJob(class), false)
		must(b, err)
		parsed[class.Name] = job
	}
	stream, err := stack.Nomad().Raw().Response("/v1/event/stream?topic=Allocation", everyNamespace(b.Context()))
	must(b, err)
	defer stream.Close()
	defer time.AfterFunc(kueuePatience, func() { _ = stream.Close() }).Stop()
	began, senders := arrive(b, func() func(int, quotatest.Arrival) error {
		return func(i int, a quotatest.Arrival) error {
			job := *parsed[a.Name]
			job.ID = new(fmt.Sprint("direct-", i))
			_, _, err := stack.Nomad().Jobs().Register(&job, nil)
			return err
		}
	})
	defer senders.Wait()
	total := len(quotatest.Arrivals())
	for events, done := json.NewDecoder(stream), map[string]bool{}; len(done) < total; {
		var batch struct {
			Events []struct {
				Payload struct {
					Allocation struct{ JobID, ClientStatus string }
				}
			}
		}
		if err := events.Decode(&batch); err != nil {
			b.Fatalf("Nomad alone had run %d after %s: %v", len(done), brief(time.Since(began)), err)
		}
		for _, event := range batch.Events {
			if a := event.Payload.Allocation; a.ClientStatus == "complete" {
				done[a.JobID] = true
			}
		}
	}
	return time.Since(began)
}

func kueueQueued(b *testing.B, stack *devstack.Stack) time.Duration {
	u := startUsher(b, usherOptions{Stack: stack})
	defer u.Replicas[0].Kill()
	for _, class := range quotatest.Classes {
		u.Push(class.Name, map[string]string{"run.nomad.hcl": kueueJob(class), "usher.hcl": fmt.Sprintf(`template %q {}
			stage "job" "run" { file = "run.nomad.hcl" }
			preemptible { grace = "30s" }`, class.Name)})
	}
	groups, teams := quotatest.Teams()
	for _, level := range []map[string]wire.Team{groups, teams} {
		for name, team := range level {
			u.Call(http.MethodPut, "/teams/"+name, team).OK()
		}
	}
	client := redis.NewClient(&redis.Options{Addr: stack.RedisServer.Addr})
	defer client.Close()
	count := func(state string) int { return int(client.ZCard(b.Context(), "{"+u.Name+"}:state:"+state).Val()) }
	began, senders := arrive(b, func() func(int, quotatest.Arrival) error {
		w := u.dial(b)
		return func(_ int, a quotatest.Arrival) error {
			return w.call(http.MethodPost, "/job", fmt.Sprintf(`{"template":%q,"owner":%q,"priority":%d}`, a.Name, a.Team, a.Priority), `"state"`)
		}
	})
	senders.Wait()
	for total := len(quotatest.Arrivals()); count("completed") < total; time.Sleep(100 * time.Millisecond) {
		if count("failed") > 0 || time.Since(began) > kueuePatience {
			b.Fatalf("%d runs have completed, and these have failed: %.2000s", count("completed"), u.Call(http.MethodGet, "/job?state=failed", nil).Body)
		}
	}
	took := time.Since(began)

	var usage wire.Usage
	u.Call(http.MethodGet, "/usage?by=template", nil).OK().Into(&usage)
	waits := map[string]float64{}
	for _, row := range usage.Items {
		waits[row.Template] = row.WaitSeconds / float64(row.Requests)
	}
	atMost(b, "large-wait/others", waits["large"]/min(waits["small"], waits["medium"]), 1, "mean waits of %.1f s, %.1f s and %.1f s, the smallest first",
		waits["small"], waits["medium"], waits["large"])
	return took
}
