//go:build bench

package bench

import (
	"cmp"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/internal/client"
	"github.com/usherq/usher/internal/stack/devstack"
	"github.com/usherq/usher/internal/stack/teststack"
	"github.com/usherq/usher/internal/wire"
)

var leasedTemplate = fmt.Sprintf(`
template "leased" {}
input "memory" { type = number }
lease { max = %q }
stage "job" "main" {
  file = "main.nomad.hcl"
  vars = { memory = input.memory }
}`, leaseLength)

// throughUsher posts each job to the binary.
type throughUsher struct {
	b      *testing.B
	client *client.Client
	// firstEnd is when a request was first seen released. Estimates take a moment to follow.
	firstEnd time.Time
}

func newThroughUsher(b *testing.B, stack *devstack.Stack, job, passFor string) *throughUsher {
	binary, folder, addr := filepath.Join("..", "bin", "bench", "usher"), b.TempDir(), teststack.Ports(b).Addr(0)
	run := func(program string, args ...string) {
		command := exec.Command(program, args...)
		command.Env = append(devstack.Environ(), "USHER_ADDR=http://"+addr)
		if output, err := command.CombinedOutput(); err != nil {
			b.Fatalf("%s %v: %v\n%s", program, args, err, output)
		}
	}
	run("go", "build", "-buildvcs=false", "-o", binary, "../cmd/usher")
	process, err := devstack.StartProcess(devstack.Command{
		Path: binary, Args: []string{"serve", "--listen", addr, "--redis", stack.RedisURL},
		Env: stack.Env(), Log: filepath.Join(b.TempDir(), "log"),
	})
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(process.Close)
	u := &throughUsher{b: b, client: client.New(client.Options{Addr: "http://" + addr})}
	teststack.Eventually(b, "Usher is ready", func() bool { return u.client.Get(b.Context(), "/readyz", nil, nil) == nil })

	for name, text := range map[string]string{"usher.hcl": leasedTemplate, "main.nomad.hcl": job} {
		if err := os.WriteFile(filepath.Join(folder, name), []byte(text), 0o600); err != nil {
			b.Fatal(err)
		}
	}
	run(binary, "template", "push", folder, "--name", "leased")
	if passFor != "" {
		run(binary, "queue", "set", "pass_for", passFor)
	}
	return u
}

func (u *throughUsher) submit(memoryMB int) string {
	var r wire.Request
	body := map[string]any{"template": "leased", "inputs": map[string]int{"memory": memoryMB}}
	if err := u.client.Post(u.b.Context(), "/job", body, &r); err != nil {
		u.b.Fatal(err)
	}
	return r.ID
}

func (u *throughUsher) poll(entries []*entry, _ []*nomad.AllocationListStub) {
	var list wire.WaitingList
	if err := u.client.Get(u.b.Context(), "/queue", url.Values{}, &list); err != nil {
		u.b.Fatal(err)
	}
	now := time.Now()
	if list.Counts["released"] > 0 {
		u.firstEnd = cmp.Or(u.firstEnd, now)
	}
	for _, e := range notStarted(entries) {
		at := slices.IndexFunc(list.Items, func(r wire.Request) bool { return r.ID == e.id })
		if at < 0 {
			e.started = u.admitted(e.id)
		} else if eta := list.Items[at].ETASeconds; eta != nil {
			given := estimate{asked: now, promised: now.Add(time.Duration(*eta) * time.Second)}
			if e.first = cmp.Or(e.first, given); !u.firstEnd.IsZero() && now.Sub(u.firstEnd) > time.Second {
				e.informed = cmp.Or(e.informed, given)
			}
		}
	}
}

func (u *throughUsher) admitted(id string) time.Time {
	var r wire.Request
	if err := u.client.Get(u.b.Context(), "/job/"+id, nil, &r); err != nil || r.AdmittedAt.IsZero() {
		u.b.Fatalf("request %s left the list without being admitted: %+v (%v)", id, r, err)
	}
	return r.AdmittedAt
}
