//go:build containers

package e2e

import (
	"cmp"
	"context"
	_ "embed"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"text/template"

	"github.com/usherq/usher/internal/stack/devstack"
	"github.com/usherq/usher/internal/stack/teststack"
)

// containerCluster is a stack on the engine, shared by every test.
type containerCluster struct {
	name, provider string
	newNomad       bool

	setUp setUpOnce
	stack *devstack.Stack
}

var containerClusters = []*containerCluster{
	{name: "old Nomad with Consul", provider: "consul"},
	{name: "new Nomad alone", provider: "nomad", newNomad: true},
}

func (c *containerCluster) start(t *testing.T) {
	// The two versions record the addresses in use in different places, so they cannot share a bridge.
	bridge := ""
	if c.newNomad {
		bridge = `bridge_network_name = "nomad-new"
  bridge_network_subnet = "172.27.64.0/20"
  bridge_network_subnet_ipv6 = "fd00:a11c::/64"`
	}
	// The exec driver would otherwise copy most of the machine into each task's folder.
	config := fmt.Sprintf(`client {
  network_interface = %q
  %s
  chroot_env {
    %q = "/bin/busybox"
    "/etc/passwd" = "/etc/passwd"
  }
}
`, nodeInterface, bridge, filepath.Join(containerTools, "bin", "busybox"))
	const manyConnections = "limits {\n  http_max_conns_per_client = 2000\n}\n"
	var err error
	c.stack, err = devstack.Start(context.Background(), devstack.Options{
		NewNomad: c.newNomad, NoConsul: c.newNomad, Docker: true, Exec: true, CNIPath: cniPath(), InfraImage: pauseImage,
		NomadConfig: config + manyConnections, ConsulConfig: manyConnections,
	})
	if err != nil {
		t.Fatal(err)
	}
}

func cniPath() string { return filepath.Join(containerTools, "usr", "lib", "cni") }

// containerUsher is an installation with a gateway, on one of the clusters.
type containerUsher struct {
	*installation
	cluster *containerCluster
	gateway gatewayAt
}

// onBothNomads runs a test on each cluster, in parallel with the others.
func onBothNomads(t *testing.T, test func(*testing.T, containerUsher)) {
	t.Parallel()
	needEngine(t)
	for _, cluster := range containerClusters {
		t.Run(cluster.name, func(t *testing.T) {
			t.Parallel()
			cluster.setUp.Do(t, func() { cluster.start(t) })
			u := startUsher(t, usherOptions{Stack: cluster.stack, Replicas: -1})
			t.Cleanup(u.purgeJobs)
			test(t, containerUsher{u, cluster, u.addGateways(1, 1)[0]})
		})
	}
}

// Case runs a parallel subtest on the same installation. It is given a name for its template.
func (u containerUsher) Case(t *testing.T, name string, test func(t *testing.T, u containerUsher, template string)) {
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		u.installation = u.In(t)
		test(t, u, strings.ReplaceAll(strings.ToLower(name), " ", "-"))
	})
}

// containerJob describes a job file with one Docker task. Its fields but the first four are HCL.
// The zero value has a web server on port 8080, whose page is its allocation's ID, and no service.
type containerJob struct {
	Name     string // "main" by default
	Image    string // BusyBox by default
	Script   string // for the shell, in place of the web server
	MemoryMB int    // 32 by default

	File, Job, Group, Network, Task, Config string
	// GroupService and TaskService are the bodies of services named as the job.
	GroupService, TaskService string
}

const serveAllocationID = `echo -n "$NOMAD_ALLOC_ID" >/local/index.html; exec httpd -f -h /local -p `

//go:embed testdata/container.nomad.hcl.tmpl
var containerJobText string

var containerJobTemplate = template.Must(template.New("job").Parse(containerJobText))

// HCL is the job file for a cluster.
func (j containerJob) HCL(c *containerCluster) string {
	j.Name, j.Image, j.MemoryMB = cmp.Or(j.Name, "main"), cmp.Or(j.Image, busyboxImage), cmp.Or(j.MemoryMB, 32)
	j.Script = cmp.Or(j.Script, serveAllocationID+"8080")
	var text strings.Builder
	if err := containerJobTemplate.Execute(&text, object{"Job": j, "Provider": c.provider}); err != nil {
		panic(err)
	}
	return text.String()
}

// checked is the body of a service that is registered at a port in an address mode, with a check.
func checked(port, mode string) string {
	checkMode := mode
	if mode == "auto" || mode == "driver" {
		checkMode = "host" // No check has the first mode, and only Consul's have the second.
	}
	return fmt.Sprintf(`port = %q
address_mode = %q
check {
  type         = "tcp"
  address_mode = %q
  interval     = "1s"
  timeout      = "3s"
}`, port, mode, checkMode)
}

const (
	mappedPort  = `port "http" { to = 8080 }`
	bridgedPort = "mode = \"bridge\"\n" + mappedPort
	publishPort = `ports = ["http"]`
)

// PushContainer stores a template whose one job stage, main, runs the job. Blocks are added to its usher.hcl.
func (u containerUsher) PushContainer(name string, job containerJob, blocks ...string) {
	u.t.Helper()
	stage, _, _ := strings.Cut(oneStage, "output")
	u.Push(name, map[string]string{"usher.hcl": stage + strings.Join(blocks, "\n"), "main.nomad.hcl": job.HCL(u.cluster)})
}

// routeTo is a route to a service, with its host name as the output route and the service's address as the output address.
func routeTo(service string) string {
	return fmt.Sprintf(`
stage "route" "door" {
  to = %[1]s
}

output "route" {
  value = stage.door.host
}

output "address" {
  value = %[1]s.address
}
`, service)
}

// AllocationIDs lists the IDs of a request's live allocations.
func (u containerUsher) AllocationIDs(r request, groups ...string) (ids []string) {
	u.t.Helper()
	for _, allocation := range u.Allocations(r, groups...) {
		ids = append(ids, allocation.ID)
	}
	if len(ids) == 0 {
		u.t.Fatalf("the request has no allocation: %s", r)
	}
	return ids
}

// AwaitPage waits until the request's route gives this page. The gateway learns of a route a moment after the claim.
func (u containerUsher) AwaitPage(r request, want string) {
	u.t.Helper()
	var got string
	defer func() {
		if got != want {
			u.t.Logf("the route gave %q for: %s", got, r)
		}
	}()
	teststack.Eventually(u.t, "the route gives "+want, func() bool {
		got = u.gateway.get(u.t, r.Output("route"), "/")
		return got == want
	})
}
