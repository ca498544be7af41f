//go:build upgrade

package e2e

import (
	"maps"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/redis/go-redis/v9"

	"github.com/usherq/usher/internal/stack/devstack"
	"github.com/usherq/usher/internal/stack/teststack"
)

// lookTime is how long a replica is given to do harm to what it has taken over.
const lookTime = 3 * time.Second

// Each case starts (+) and stops (-) two replicas in turn. The first to start
// brings requests into every situation. Whoever runs at the end finishes them,
// with the calls going to the one that started last.
func TestUpgradeLetsEveryRequestCarryOn(t *testing.T) {
	released, err := buildReleased()
	if err != nil {
		t.Fatal(err)
	}
	for name, steps := range map[string]string{
		"with a gap":         "+old -old +new",
		"rolling":            "+old +new -old +old",
		"rolling back":       "+new +old -new +new",
		"there, back and on": "+old +new -old +old -new +new -old",
	} {
		// One at a time: each has some twenty tasks, and a small machine's Nomad falls far behind with eighty.
		t.Run(name, func(t *testing.T) {
			runUpgrade(newUpgrade(t, map[string]string{"old": released, "new": usherBinary}), strings.Fields(steps))
		})
	}
}

func runUpgrade(up *upgrade, steps []string) {
	up.take(steps[0])
	up.module = newCountingModule().serve(up.installation)
	situations := beginSituations(up)
	before := up.describe()

	for _, step := range steps[1:] {
		up.take(step)
		if len(up.Replicas) > 0 {
			up.awaitUnchanged(before, step)
		}
	}

	var finished sync.WaitGroup
	for name, s := range situations {
		finished.Go(func() {
			up.t.(*testing.T).Run(name, func(t *testing.T) { s.finish(t, up.In(t)) })
		})
	}
	finished.Wait()
	for version, r := range up.replicas {
		if log := r.Log(); strings.Contains(log, "level=ERROR") {
			up.t.Errorf("the %s replica logged an error:\n%s", version, log)
		}
	}
}

// upgrade is an installation with one replica of each version.
type upgrade struct {
	*installation
	replicas map[string]*replica // by version
	gateways map[string]gatewayAt
	module   *probe
	store    *redis.Client
	// dir holds the gates that tasks wait for, and the files that record their starts.
	dir string
}

func newUpgrade(t *testing.T, binaries map[string]string) *upgrade {
	u := startUsher(t, usherOptions{Replicas: -1})
	options, err := redis.ParseURL(u.Stack.RedisURL)
	if err != nil {
		t.Fatal(err)
	}
	up := &upgrade{installation: u, replicas: map[string]*replica{}, gateways: map[string]gatewayAt{}, store: redis.NewClient(options), dir: t.TempDir()}
	t.Cleanup(func() { _ = up.store.Close() })
	balancer := teststack.Ports(t) // Replicas are given the same outside addresses, which nothing here calls.
	for version, binary := range binaries {
		ports := teststack.Ports(t)
		r := &replica{Addr: ports.Addr(0), URL: "http://" + ports.Addr(0), t: t, probe: "/readyz", Command: devstack.Command{
			Path: binary,
			Args: []string{
				"serve", "--listen", ports.Addr(0), "--advertise", "http://" + balancer.Addr(0), "--sweep-every", "1s",
				"--gateway-listen", ports.Addr(1), "--gateway-domain", "http://localhost:8080",
				"--takeover", "30s", // Work changes hands only when a step says so, however busy the machine is.
			},
			Env: u.Env(),
			Log: filepath.Join(t.TempDir(), "log"),
		}}
		t.Cleanup(func() { r.finish("the " + version + " replica") })
		up.replicas[version], up.gateways[version] = r, gatewayAt("http://"+ports.Addr(1))
	}
	return up
}

// take starts or stops a replica. If that moves the environments, it waits until
// their new holder has had a good look at them.
func (up *upgrade) take(step string) {
	up.t.Helper()
	r, held := up.replicas[step[1:]], up.readLeases()
	if step[0] == '+' {
		r.Start()
		up.Replicas = slices.Insert(up.Replicas, 0, r)
	} else {
		if code := r.Stop(); code != 0 {
			up.t.Fatalf("at %s, the replica exited with %d", step, code)
		}
		up.Replicas = slices.DeleteFunc(up.Replicas, func(other *replica) bool { return other == r })
	}
	if len(up.Replicas) != 1 || len(held) == 0 {
		return
	}
	teststack.Eventually(up.t, "every environment has a new holder after "+step, func() bool {
		now := up.readLeases()
		return !slices.ContainsFunc(slices.Collect(maps.Keys(now)), func(id string) bool { return now[id] == "" || now[id] == held[id] })
	})
	time.Sleep(lookTime)
}

// readLeases returns the token under which each environment is held, or "".
func (up *upgrade) readLeases() map[string]string {
	up.t.Helper()
	prefix, tokens := "{"+up.Name+"}:", map[string]string{}
	ids, err := up.store.SMembers(up.t.Context(), prefix+"environments").Result()
	if err != nil {
		up.t.Fatal(err)
	}
	for _, id := range ids {
		tokens[id] = up.store.HGet(up.t.Context(), prefix+"environment:"+id, "lease").Val()
	}
	return tokens
}

// awaitUnchanged leaves time for a stage to be applied again, as a route may be.
// A restart or a degradation cannot be waited out, because those are counted.
func (up *upgrade) awaitUnchanged(before description, step string) {
	up.t.Helper()
	var diff string
	defer func() {
		if diff != "" {
			up.t.Logf("the difference (-before +after):\n%s\nthe requests: %s", diff, up.Call(http.MethodGet, "/job", nil).Body)
		}
	}()
	teststack.Eventually(up.t, "things are as they were before "+step, func() bool {
		diff = cmp.Diff(before, up.describe())
		return diff == ""
	})
}

// standing is what a change of hands must leave alone in a request.
type standing struct {
	Name, State     string
	Epoch, Position int
	Degradations    int
	Inputs, Outputs object
	NomadJobs       []string `json:"nomad_jobs"`
	Stages          map[string]struct {
		State   string
		Outputs object
	}
	Change *struct{ ID, State string }
}

// description is what a change of hands must leave alone in the installation.
type description struct {
	Requests    []standing
	Approvals   []openTask
	JobVersions map[string]uint64
	Starts      map[string][]string
	Resources   int
}

func (up *upgrade) describe() description {
	up.t.Helper()
	var listed struct{ Items []request }
	up.Call(http.MethodGet, "/job", nil).OK().Into(&listed)
	d := description{Approvals: listTasks(up.installation, "/approvals"), JobVersions: map[string]uint64{}, Starts: map[string][]string{}}
	for _, r := range listed.Items {
		var s standing
		up.Call(http.MethodGet, "/job/"+r.ID+"?reveal=true", nil).OK().Into(&s)
		s.Degradations = strings.Count(up.Call(http.MethodGet, "/job/"+r.ID+"/timeline", nil).OK().Body, `"type":"degraded"`)
		d.Requests = append(d.Requests, s)
	}
	for _, job := range up.Jobs() {
		d.JobVersions[job.ID] = job.JobModifyIndex
	}
	records, _ := filepath.Glob(up.recordOf("*")) // The pattern is well formed.
	for _, path := range records {
		d.Starts[filepath.Base(path)] = readStarts(path)
	}
	d.Resources = countResources(up.module, "")
	return d
}
