package devstack_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strconv"
	"syscall"
	"testing"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/internal/stack/devstack"
	"github.com/usherq/usher/internal/stack/teststack"
)

const webJob = `job "web" {
  group "web" {
    network {
      port "http" {}
    }
    service {
      name     = "web"
      port     = "http"
      provider = %q
    }
    task "web" {
      driver = "raw_exec"
      config { command = %q }
    }
  }
}`

// runWeb runs the test task and returns its process ID.
func runWeb(t *testing.T, stack *devstack.Stack, provider string) (pid int) {
	t.Helper()
	job, err := stack.Nomad().Jobs().ParseHCL(fmt.Sprintf(webJob, provider, teststack.Task(t)), true)
	if err != nil {
		t.Fatal(err)
	}
	if _, _, err := stack.Nomad().Jobs().Register(job, nil); err != nil {
		t.Fatal(err)
	}
	teststack.Eventually(t, "the task answers at its registered address", func() bool {
		response, err := http.Get("http://" + webAddress(stack, provider) + "/pid")
		if err != nil {
			return false
		}
		defer response.Body.Close()
		text, _ := io.ReadAll(response.Body)
		pid, _ = strconv.Atoi(string(text))
		return pid != 0
	})
	return pid
}

func webAddress(stack *devstack.Stack, provider string) string {
	if provider == "consul" {
		if found, _, _ := stack.Consul().Catalog().Service("web", "", nil); len(found) > 0 {
			return net.JoinHostPort(found[0].ServiceAddress, strconv.Itoa(found[0].ServicePort))
		}
	} else if found, _, _ := stack.Nomad().Services().Get("web", nil); len(found) > 0 {
		return net.JoinHostPort(found[0].Address, strconv.Itoa(found[0].Port))
	}
	return ""
}

func alive(pid int) bool { return syscall.Kill(pid, 0) == nil }

func TestTasksOutliveARestartOfNomadButNotTheStack(t *testing.T) {
	t.Parallel()
	stack := teststack.Start(t, devstack.Options{ACL: true, TLS: true})
	pid := runWeb(t, stack, "consul")

	stack.NomadServer.Kill()
	if err := stack.NomadServer.Start(t.Context()); err != nil {
		t.Fatal(err)
	}
	if _, _, err := stack.Nomad().Jobs().Info("web", nil); err != nil || !alive(pid) {
		t.Fatalf("after the restart: job lookup error %v, task alive %t", err, alive(pid))
	}

	stack.Close()
	if alive(pid) {
		t.Error("the task outlived the stack")
	}
	if _, err := os.Stat(stack.Dir); !os.IsNotExist(err) {
		t.Errorf("the stack's folder is still there (error %v)", err)
	}
}

func TestAClientThatIsPoweredOffTakesItsTasksAlong(t *testing.T) {
	t.Parallel()
	stack := teststack.Start(t, devstack.Options{NewNomad: true, NoConsul: true, NoClient: true})
	client, err := stack.AddClient(t.Context(), devstack.ClientOptions{MemoryMB: 512, Meta: map[string]string{"rack": "b"}})
	if err != nil {
		t.Fatal(err)
	}
	node, _, err := stack.Nomad().Nodes().Info(client.NodeID, &nomad.QueryOptions{})
	if err != nil {
		t.Fatal(err)
	}
	if memory := node.NodeResources.Memory.MemoryMB; memory != 512 || node.Meta["rack"] != "b" {
		t.Errorf("the node has %d MB and meta %v", memory, node.Meta)
	}
	pid := runWeb(t, stack, "nomad")
	client.PowerOff()
	if alive(pid) {
		t.Error("the task outlived its client")
	}
}
