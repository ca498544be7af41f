package e2e

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/usherq/usher/internal/stack/devstack"
	"github.com/usherq/usher/internal/stack/teststack"
)

// usherOptions shapes an installation. The zero value is one replica on the shared stack.
type usherOptions struct {
	Stack    *devstack.Stack // a private one, for tests that stop servers or fill the cluster
	Replicas int             // 1 by default; -1 for none yet
	Name     string          // of the installation; random by default
	Flags    []string        // added to `usher serve`
	Env      []string        // added to its environment

	// Redis, Nomad and Consul replace the stack's URLs, for instance with a proxy's.
	Redis, Nomad, Consul string
	// Unready waits only for /healthz, for a replica that starts during an outage.
	Unready bool
}

// installation is one Usher, with keys and jobs of its own, and a client of it.
// Its methods fail the test when they cannot do what they say.
type installation struct {
	Name     string
	Stack    *devstack.Stack
	Replicas []*replica

	t       testing.TB
	options usherOptions
	token   string
	via     *replica
}

// startUsher runs an installation until the test ends, then removes its jobs.
func startUsher(t testing.TB, options usherOptions) *installation {
	t.Helper()
	dependOnSources()
	u := &installation{Name: cmp.Or(options.Name, "t"+strings.ToLower(rand.Text()[:8])), Stack: options.Stack, t: t, options: options}
	if u.Stack == nil {
		u.Stack = teststack.Shared(t)
		t.Cleanup(u.purgeJobs)
	}
	if err := u.Stack.Provide("usher", usherBinary); err != nil {
		t.Fatal(err)
	}
	for range cmp.Or(options.Replicas, 1) {
		u.AddReplica()
	}
	return u
}

// As returns a view of the installation whose calls carry a token.
func (u *installation) As(token string) *installation {
	view := *u
	view.token = token
	return &view
}

// Via returns a view whose calls all go to one replica.
func (u *installation) Via(r *replica) *installation {
	view := *u
	view.via = r
	return &view
}

// In returns a view that reports to a subtest.
func (u *installation) In(t testing.TB) *installation {
	view := *u
	view.t = t
	return &view
}

// URL is where calls go: the first replica that is running and not frozen.
func (u *installation) URL() string {
	if u.via != nil {
		return u.via.URL
	}
	if len(u.Replicas) == 0 {
		return ""
	}
	return u.Replicas[max(0, slices.IndexFunc(u.Replicas, (*replica).Serving))].URL
}

// Env is how a replica finds Redis, Nomad and Consul.
func (u *installation) Env() []string {
	return slices.Concat(u.Stack.Env(), []string{
		"USHER_INSTALLATION=" + u.Name,
		"USHER_STORE=" + filepath.Join(u.Stack.Dir, "store"),
		"USHER_REDIS=" + cmp.Or(u.options.Redis, u.Stack.RedisURL),
		"NOMAD_ADDR=" + cmp.Or(u.options.Nomad, u.Stack.NomadAddr),
		"CONSUL_HTTP_ADDR=" + cmp.Or(u.options.Consul, u.Stack.ConsulAddr),
	}, u.options.Env)
}

// replica is one `usher serve`. It keeps its address across restarts.
type replica struct {
	Addr, URL string
	// Command may be changed between a Stop and a Start.
	Command devstack.Command

	t       testing.TB
	probe   string
	process *devstack.Process
	frozen  bool
}

// AddReplica starts one more replica, with further flags of its own.
func (u *installation) AddReplica(flags ...string) *replica {
	u.t.Helper()
	addr, name := teststack.Ports(u.t).Addr(0), fmt.Sprint("replica ", len(u.Replicas))
	r := &replica{Addr: addr, URL: "http://" + addr, t: u.t, probe: "/readyz", Command: devstack.Command{
		Path: usherBinary,
		Args: slices.Concat([]string{"serve", "--listen", addr}, u.options.Flags, flags),
		Env:  u.Env(),
		Log:  filepath.Join(u.t.TempDir(), "log"),
	}}
	if u.options.Unready {
		r.probe = "/healthz"
	}
	u.t.Cleanup(func() { r.finish(name) })
	u.Replicas = append(u.Replicas, r)
	r.Start()
	return r
}

// Start starts a stopped replica and waits until it is ready.
func (r *replica) Start() {
	r.t.Helper()
	r.Launch()
	teststack.Eventually(r.t, "the replica answers "+r.probe, func() bool {
		if !r.Serving() {
			r.t.Fatalf("the replica exited with code %d", r.process.Wait())
		}
		response, err := send(r.t.Context(), http.MethodGet, r.URL+r.probe, nil)
		return err == nil && response.Status == http.StatusOK
	})
}

// Launch is Start without the wait.
func (r *replica) Launch() {
	r.t.Helper()
	process, err := devstack.StartProcess(r.Command)
	if err != nil {
		r.t.Fatal(err)
	}
	r.process, r.frozen = process, false
}

// Stop sends SIGTERM and returns the exit code.
func (r *replica) Stop() int {
	r.t.Helper()
	r.process.Signal(syscall.SIGTERM)
	select {
	case <-r.process.Exited():
	case <-time.After(teststack.Patience):
		r.t.Fatal("the replica did not exit on SIGTERM")
	}
	return r.process.Wait()
}

// Kill is kill -9.
func (r *replica) Kill() { r.process.Close() }

// Freeze is SIGSTOP.
func (r *replica) Freeze() {
	r.frozen = true
	r.process.Signal(syscall.SIGSTOP)
}

// Thaw is SIGCONT.
func (r *replica) Thaw() {
	r.process.Signal(syscall.SIGCONT)
	r.frozen = false
}

// Serving reports whether the process is running and not frozen.
func (r *replica) Serving() bool {
	select {
	case <-r.process.Exited():
		return false
	default:
		return !r.frozen
	}
}

// PID is the replica's process ID.
func (r *replica) PID() int { return r.process.PID }

// Log is all that the replica has written, over all its starts.
func (r *replica) Log() string {
	text, _ := os.ReadFile(r.Command.Log)
	return string(text)
}

func (r *replica) finish(name string) {
	if r.process != nil {
		r.Kill()
	}
	log := r.Log()
	for _, sign := range []string{"WARNING: DATA RACE", "\npanic: ", "\nfatal error: "} {
		if _, report, found := strings.Cut(log, sign); found {
			r.t.Errorf("%s: %s%.6000s", name, sign, report)
		}
	}
	if r.t.Failed() {
		r.t.Logf("the log of %s ends:\n%s", name, devstack.Tail(r.Command.Log, 40))
	}
}
