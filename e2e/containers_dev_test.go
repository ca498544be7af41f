//go:build containers

package e2e

import (
	"io/fs"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/internal/stack/devstack"
	"github.com/usherq/usher/internal/stack/teststack"
)

// runningDev is one `usher dev`, and a client of it.
type runningDev struct {
	*installation
	process *devstack.Process
	welcome string
}

func startDevAsRoot(t *testing.T, flags ...string) runningDev {
	t.Helper()
	addr, log := teststack.Ports(t).Addr(0), filepath.Join(t.TempDir(), "log")
	process, err := devstack.StartProcess(devstack.Command{Path: usherBinary, Args: append([]string{"dev", "--listen", addr}, flags...), Log: log})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if process.Close(); t.Failed() {
			t.Log(devstack.Tail(log, 50))
		}
	})
	teststack.Eventually(t, "usher dev is ready", func() bool { return strings.Contains(devstack.Tail(log, 50), "Ctrl-C stops") })
	return runningDev{&installation{t: t, Stack: new(devstack.Stack), via: &replica{URL: "http://" + addr}}, process, devstack.Tail(log, 50)}
}

// Printed is the value that the welcome gives for a name such as Nomad.
func (d runningDev) Printed(name string) string {
	return regexp.MustCompile(`(?m)^  ` + name + ` +(\S+)`).FindStringSubmatch(d.welcome)[1]
}

func TestDevRunsContainersAndCtrlCRemovesThem(t *testing.T) {
	t.Parallel()
	needEngine(t)
	dev := startDevAsRoot(t, "--docker", "--cni-path", cniPath(), "--infra-image", pauseImage)
	wantMention(t, dev.welcome, "usher submit visits")
	route, err := url.Parse(regexp.MustCompile(`http://\S+\.localhost:\d+`).FindString(dev.MustCLI("submit", "visits")))
	if err != nil {
		t.Fatal(err)
	}
	u := containerUsher{dev.installation, containerClusters[0], gatewayAt("http://127.0.0.1:" + route.Port())}
	awaitFirstVisit(t, u.gateway, route.String())

	// This one ignores the signal to stop, for longer than a stack without Docker waits.
	u.PushContainer("bridged", containerJob{
		Network: bridgedPort, GroupService: checked("http", "alloc"), Task: `kill_timeout = "12s"`,
		Script: `trap "" TERM; echo -n bridged >/local/index.html; httpd -h /local -p 8080; sleep 600`,
	}, routeTo("stage.main.services.http"))
	u.AwaitPage(u.Await(u.Submit("bridged", nil).ID, "claimed"), "bridged")

	client, err := nomad.NewClient(&nomad.Config{Address: dev.Printed("Nomad")})
	if err != nil {
		t.Fatal(err)
	}
	allocations, _, err := client.Allocations().List(nil)
	if err != nil || len(allocations) != 3 {
		t.Fatalf("want three allocations, got %d (error %v)", len(allocations), err)
	}
	dev.process.Signal(syscall.SIGINT)
	select {
	case <-dev.process.Gone():
	case <-time.After(teststack.Patience):
		t.Fatal("some process is still running after Ctrl-C")
	}
	if left := containersOf(t, allocations[0].ID, allocations[1].ID, allocations[2].ID); len(left) > 0 || dev.process.Wait() != 0 {
		t.Errorf("it exited with %d and left the containers %v", dev.process.Wait(), left)
	}
	if _, err := os.Stat(strings.TrimSuffix(dev.Printed("Logs"), "/*/log")); !os.IsNotExist(err) {
		t.Errorf("the stack's folder is still there (error %v)", err)
	}
}

func TestDevSaysWhenNoContainerEngineAnswers(t *testing.T) {
	t.Parallel()
	needEngine(t)
	temp := shortTempDir(t)
	socket := "unix://" + filepath.Join(temp, "absent.sock")
	u := &installation{t: t, Stack: new(devstack.Stack), options: usherOptions{Env: []string{"DOCKER_HOST=" + socket, "TMPDIR=" + temp}}}
	result := u.CLI("dev", "--docker", "--listen", teststack.Ports(t).Addr(0))
	t.Log(result.Stderr)
	wantMention(t, result.Stderr, "cannot use a Docker engine at "+socket, "DOCKER_HOST")
	if files, _ := os.ReadDir(temp); result.Code != 1 || len(files) > 0 {
		t.Errorf("it exited with %d and left the files %v", result.Code, files)
	}
}

const jobAsNobody = `job "main" {
  type = "batch"
  group "main" {
    task "main" {
      driver = "raw_exec"
      user   = "nobody"
      config {
        command = "/bin/bash"
        args    = ["-ec", "mktemp; echo kept >$NOMAD_ALLOC_DIR/data/file; echo I am $(id -un)"]
      }
    }
  }
}`

// This needs no container, only root, which no other target has.
func TestDevAsRootRunsATaskAsNobodyWithoutAContainerAndKeepsItsOwnFilesClosed(t *testing.T) {
	t.Parallel()
	needEngine(t)
	dev := startDevAsRoot(t)
	stage, _, _ := strings.Cut(oneStage, "output")
	dev.Push("nobody", map[string]string{"usher.hcl": stage, "main.nomad.hcl": jobAsNobody})
	r := dev.Await(dev.Submit("nobody", nil).ID, "completed")
	wantMention(t, dev.MustCLI("logs", r.ID), "I am nobody")

	// Root lists every file of the servers, and nobody says which of them it could read.
	dir, files := strings.TrimSuffix(dev.Printed("Logs"), "/*/log"), []string{}
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if path == filepath.Join(dir, "alloc") || path == filepath.Join(dir, "tmp") {
			return fs.SkipDir
		}
		if err == nil && entry.Type().IsRegular() {
			files = append(files, path)
		}
		return nil
	})
	wantMention(t, strings.Join(files, " "), "raft.db", "agent.hcl", ".aof")
	readable := exec.Command("sh", append([]string{"-c", `for file; do [ ! -r "$file" ] || echo "$file"; done`, "sh"}, files...)...)
	readable.Dir, readable.SysProcAttr = "/", &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
	if output, err := readable.CombinedOutput(); err != nil || len(output) > 0 {
		t.Errorf("nobody can read these (error %v):\n%s", err, output)
	}
}
