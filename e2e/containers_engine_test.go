//go:build containers

package e2e

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/usherq/usher/internal/stack/devstack"
	"github.com/usherq/usher/internal/stack/teststack"
)

// These tests run inside scripts/isolate.sh, whose network holds nothing but what they
// start. So they can use fixed addresses, and what they share needs no clean-up.
const (
	nodeInterface = "node0"
	nodeAddress   = "10.99.0.1"
	spareAddress  = "10.99.1.1" // The machine has it too, but Nomad does not know.
	registryHost  = "127.0.0.1:5000"

	busyboxImage = "busybox:1"
	redisImage   = "redis:7"
	pauseImage   = "pause:1"
	// publishedImage is BusyBox again, under its name in the registry.
	publishedImage = "shop/web:1"
)

// containerTools is the folder where the packages of Docker, CNI and BusyBox are unpacked.
var containerTools = os.Getenv("USHER_CONTAINER_TOOLS")

// setUpOnce runs a set-up for the first test that needs it, and fails the later ones if it failed.
type setUpOnce struct {
	once sync.Once
	done bool
}

func (s *setUpOnce) Do(t *testing.T, setUp func()) {
	t.Helper()
	s.once.Do(func() {
		setUp()
		s.done = true
	})
	if !s.done {
		t.Fatal("a shared set-up failed in another test")
	}
}

var dockerEngine setUpOnce

// needEngine returns once Docker and the registry are running and have their images.
func needEngine(t *testing.T) {
	t.Helper()
	if containerTools == "" {
		t.Fatal("these tests need namespaces of their own; run them with make test-containers")
	}
	dockerEngine.Do(t, func() {
		mustRun(t, "ip", "link", "add", nodeInterface, "up", "type", "bridge")
		mustRun(t, "ip", "address", "add", nodeAddress+"/24", "dev", nodeInterface)
		mustRun(t, "ip", "address", "add", spareAddress+"/32", "dev", "lo")
		startEngine(t)
		startRegistry(t)
		importImages(t)
	})
}

func startEngine(t *testing.T) {
	startDaemon(t, "dockerd", "{}", func() bool { return exec.Command("docker", "info").Run() == nil },
		"--host", os.Getenv("DOCKER_HOST"), "--data-root", filepath.Join(os.TempDir(), "docker"),
		"--cgroup-parent", "/"+filepath.Base(os.TempDir()), "--ipv6", "--fixed-cidr-v6", "fd00:d0c::/64", "--config-file")
}

func startRegistry(t *testing.T) {
	config := fmt.Sprintf("version: 0.1\nhttp: {addr: %q}\nstorage: {inmemory: {}}\n", registryHost)
	startDaemon(t, "docker-registry", config, func() bool {
		answer, err := send(t.Context(), http.MethodGet, "http://"+registryHost+"/v2/", nil)
		return err == nil && answer.Status == http.StatusOK
	}, "serve")
}

// startDaemon gives a program the path of its configuration as its last argument, and waits until it is ready.
func startDaemon(t *testing.T, program, config string, ready func() bool, args ...string) {
	base := filepath.Join(os.TempDir(), program)
	if err := os.WriteFile(base+".conf", []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	daemon, err := devstack.StartProcess(devstack.Command{Path: program, Args: append(args, base+".conf"), Log: base + ".log"})
	if err != nil {
		t.Fatal(err)
	}
	teststack.Eventually(t, program+" answers", func() bool {
		select {
		case <-daemon.Exited():
			t.Fatalf("%s exited; its log ends:\n%s", program, devstack.Tail(base+".log", 20))
		default:
		}
		return ready()
	})
}

// importImages makes the images from real programs, under the names that a job file would use.
func importImages(t *testing.T) {
	root := t.TempDir()
	copyInto := func(from, to string) { mustRun(t, "install", "-D", from, filepath.Join(root, to)) }
	importAs := func(image, command string) {
		archive := filepath.Join(t.TempDir(), "image.tar")
		mustRun(t, "tar", "-C", root, "--mode=a+rX", "-cf", archive, ".")
		mustRun(t, "docker", "import", "--change", "CMD "+command, archive, image)
	}

	busybox := filepath.Join(containerTools, "bin", "busybox")
	copyInto(busybox, "bin/busybox")
	mustRun(t, "chroot", root, "/bin/busybox", "--install", "/bin")
	importAs(busyboxImage, `["sh"]`)
	importAs(pauseImage, `["sh", "-c", "trap exit TERM; sleep 86400 & wait"]`)
	mustRun(t, "docker", "tag", busyboxImage, registryHost+"/"+publishedImage)
	mustRun(t, "docker", "push", registryHost+"/"+publishedImage)

	redis, err := devstack.Find("redis-server")
	if err != nil {
		t.Fatal(err)
	}
	copyInto(redis, "bin/redis-server")
	for _, library := range regexp.MustCompile(`(/\S+) \(0x`).FindAllStringSubmatch(mustRun(t, "ldd", redis), -1) {
		if name := filepath.Base(library[1]); strings.HasPrefix(name, "ld-") {
			copyInto(library[1], library[1])
		} else {
			copyInto(library[1], "lib/"+name)
		}
	}
	importAs(redisImage, `["redis-server"]`)
}

func mustRun(t testing.TB, program string, args ...string) string {
	t.Helper()
	output, err := exec.Command(program, args...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s %s: %v\n%s", program, strings.Join(args, " "), err, output)
	}
	return string(output)
}

// containersOf names the containers, running or not, of these allocations. Nomad ends each name with the allocation's ID.
func containersOf(t testing.TB, allocations ...string) []string {
	t.Helper()
	args := []string{"ps", "--all", "--format", "{{.Names}}"}
	for _, id := range allocations {
		args = append(args, "--filter", "name="+id)
	}
	return strings.Fields(mustRun(t, "docker", args...))
}
