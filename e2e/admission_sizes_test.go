package e2e

import (
	"fmt"
	"net/http"
	"os"
	"runtime"
	"sort"
	"strings"
	"testing"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/internal/stack/devstack"
	"github.com/usherq/usher/internal/stack/teststack"
	"github.com/usherq/usher/jobs"
)

// sizesRig holds Usher's counts against those of a Nomad whose one node has 1000 MB.
type sizesRig struct {
	*installation
	pushed int
}

func TestSizesAreCountedAsNomadCountsThem(t *testing.T) {
	t.Parallel()
	for name, newer := range map[string]bool{"older Nomad": false, "newer Nomad": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			options := devstack.Options{MemoryMB: 1000, NoConsul: true, NewNomad: newer}
			// As root, Nomad would take the core out of a cpuset that every stack on the machine shares.
			if runtime.NumCPU() > 1 && os.Geteuid() != 0 {
				options.NomadConfig = "client {\nreserved {\ncores = \"0\"\n}\n}"
			}
			rig := &sizesRig{installation: startUsher(t, usherOptions{Stack: teststack.Start(t, options)})}
			rig.checkProxies()
			rig.checkCores()
			if newer {
				rig.checkSecrets()
			}
		})
	}
}

// sizedJob has one group for each text, which is that of its tasks.
func sizedJob(groups ...string) string {
	text := `job "sized" {` + "\n"
	for i, group := range groups {
		text += fmt.Sprintf("group \"g%d\" {\n%s\n}\n", i, group)
	}
	return text + "}\n"
}

func sizedTask(name, resources string, more ...string) string {
	return fmt.Sprintf("task %q {\ndriver = \"raw_exec\"\nconfig { command = \"@TASK@\" }\nresources {\n%s\n}\n%s\n}\n", name, resources, strings.Join(more, "\n"))
}

func (r *sizesRig) parse(text string) *nomad.Job {
	r.t.Helper()
	job, err := r.Stack.Nomad().Jobs().ParseHCL(strings.ReplaceAll(text, "@TASK@", teststack.Task(r.t)), false)
	if err != nil {
		r.t.Fatal(err)
	}
	return job
}

// stored registers a job, and returns it with all that Nomad has added.
func (r *sizesRig) stored(job *nomad.Job) *nomad.Job {
	r.t.Helper()
	_, _, err := r.Stack.Nomad().Jobs().Register(job, nil)
	if err == nil {
		job, _, err = r.Stack.Nomad().Jobs().Info(*job.ID, nil)
	}
	if err != nil {
		r.t.Fatal(err)
	}
	return job
}

func (r *sizesRig) nomadPlaces(text string) bool {
	r.t.Helper()
	job := r.parse(text)
	job.ID = new("planned")
	plan, _, err := r.Stack.Nomad().Jobs().Plan(job, false, nil)
	if err != nil {
		r.t.Fatal(err)
	}
	return len(plan.FailedTGAllocs) == 0
}

// fits returns whether Nomad could place the job, and checks that Usher says the same.
func (r *sizesRig) fits(text string) bool {
	r.t.Helper()
	r.pushed++
	name := fmt.Sprint("sized-", r.pushed)
	r.Call(http.MethodPost, "/templates/"+name, object{"files": object{"job.hcl": text}}).OK()
	fits := r.nomadPlaces(text)
	if usher := r.room(name).Fit.Now > 0; usher != fits {
		r.t.Errorf("Nomad says that this fits: %t, and Usher: %t\n%s", fits, usher, text)
	}
	return fits
}

func (r *sizesRig) wantEdge(job func(amount int) string, most int) {
	r.t.Helper()
	if !r.fits(job(most)) || r.fits(job(most+1)) {
		r.t.Errorf("this is not the largest that Nomad places:\n%s", job(most))
	}
}

// checkProxies goes by the task that Nomad adds to the job, as no node here can run it.
func (r *sizesRig) checkProxies() {
	for _, block := range []string{"", "sidecar_task {}", "sidecar_task {\nresources { cpu = 30 }\n}", "sidecar_task {\nresources { memory = 40 }\n}"} {
		job := r.parse(sizedJob(sizedTask("app", "cpu = 10\nmemory = 10") +
			"network { mode = \"bridge\" }\nservice {\nname = \"app\"\nport = 80\nconnect {\nsidecar_service {}\n" + block + "\n}\n}"))
		got := jobs.Demands(job)[0]
		var cpu, memoryMB int
		for _, task := range r.stored(job).TaskGroups[0].Tasks {
			cpu, memoryMB = cpu+*task.Resources.CPU, memoryMB+*task.Resources.MemoryMB
		}
		if got.CPU != cpu || got.MemoryMB != memoryMB {
			r.t.Errorf("with %q, Usher counts %d MHz and %d MB, and Nomad %d and %d", block, got.CPU, got.MemoryMB, cpu, memoryMB)
		}
	}
}

// checkCores only has Nomad plan. To run a task with cores would change the
// machine's cpusets under the other tests.
func (r *sizesRig) checkCores() {
	var room struct{ Total struct{ CPU int } }
	teststack.Eventually(r.t, "Usher knows the node", func() bool {
		if answer := r.Call(http.MethodGet, "/queue/capacity", nil); answer.Status == http.StatusOK {
			answer.Into(&room)
		}
		return room.Total.CPU > 0
	})
	besideCore := func(cpu int) string {
		return sizedJob(sizedTask("core", "cores = 1\nmemory = 10") + sizedTask("rest", fmt.Sprintf("cpu = %d\nmemory = 10", cpu)))
	}
	if !r.fits(besideCore(1)) {
		r.t.Log("the node has no core to reserve, and Usher agrees")
		return
	}
	most := sort.Search(room.Total.CPU, func(i int) bool { return !r.nomadPlaces(besideCore(i + 1)) })
	r.t.Logf("a core costs %d of %d MHz", room.Total.CPU-most, room.Total.CPU)
	r.wantEdge(besideCore, most)
}

func (r *sizesRig) checkSecrets() {
	withSecrets := func(memoryMB int) string {
		return sizedJob(sizedTask("app", fmt.Sprintf("memory = %d\nsecrets = 100", memoryMB)))
	}
	r.wantEdge(withSecrets, 900)
	holder := r.parse(withSecrets(200))
	holder.ID = new("holder")
	r.stored(holder)
	teststack.Eventually(r.t, "Usher counts the holder and its secrets", func() bool { return r.room("").Other.MemoryMB == 300 })
	r.wantEdge(withSecrets, 600)

	for provider, want := range map[string]bool{"nomad": true, "absent": false} {
		secret := fmt.Sprintf("secret \"s\" {\nprovider = %q\npath = \"a\"\n}", provider)
		text := sizedJob(sizedTask("plain", "memory = 10"), sizedTask("reader", "memory = 10", secret))
		if r.fits(text) != want {
			r.t.Errorf("that Nomad places a job with the secrets provider %q is not %t", provider, want)
		}
		job := r.parse(text)
		job.Datacenters = []string{"nowhere"}
		got, added := jobs.Demands(job)[0].Constraints, r.stored(job).TaskGroups[0].Constraints
		if len(got) != 1 || len(added) != 1 || got[0].Attribute != added[0].LTarget || got[0].Operator != added[0].Operand {
			r.t.Errorf("the group without a secret has the constraints %v, and in Nomad %v", got, added)
		}
	}
}
