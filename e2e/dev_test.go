package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/usherq/usher/internal/stack/devstack"
	"github.com/usherq/usher/internal/stack/teststack"
)

// startDev returns once usher dev is ready, with a client of it.
func startDev(t *testing.T, addr, temp string, flags ...string) (*devstack.Process, *installation) {
	log := filepath.Join(t.TempDir(), "log")
	dev, err := devstack.StartProcess(devstack.Command{
		Path: usherBinary, Args: append([]string{"dev", "--listen", addr}, flags...), Log: log,
		Env: []string{"TMPDIR=" + temp, "NOMAD_NAMESPACE=of-another-cluster"},
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if dev.Close(); t.Failed() {
			t.Log(devstack.Tail(log, 50))
		}
	})
	teststack.Eventually(t, "usher dev says what to try", func() bool { return strings.Contains(devstack.Tail(log, 50), "usher submit guestbook") })
	return dev, &installation{t: t, Stack: new(devstack.Stack), via: &replica{URL: "http://" + addr}}
}

func TestDevWithTheNewerNomadTakesVolumesAndStillRunsTheExamples(t *testing.T) {
	t.Parallel()
	dev, u := startDev(t, teststack.Ports(t).Addr(0), shortTempDir(t), "--new-nomad")
	u.Push("kept", map[string]string{"usher.hcl": "template \"kept\" {}\nstage \"volume\" \"home\" {}"})
	u.Await(u.Submit("guestbook", nil).ID, "claimed")
	if dev.Signal(syscall.SIGINT); dev.Wait() != 0 {
		t.Errorf("after Ctrl-C it exited with %d", dev.Wait())
	}
}

func TestDevRunsAGuestbookAndCtrlCLeavesNothing(t *testing.T) {
	t.Parallel()
	addr, temp := teststack.Ports(t).Addr(0), shortTempDir(t)
	dev, u := startDev(t, addr, temp)
	page := pick(t, u.MustCLI("submit", "guestbook"), `(http://\S+)`)
	signGuestbook(t, page, "a first visit")
	if text := fetchRoute(t, page); !strings.Contains(text, "a first visit") {
		t.Errorf("the entry is not on the page:\n%s", text)
	}
	routed := strings.TrimPrefix(u.Await(u.Submit("manticore", nil).ID, "claimed").Output("hmi-user"), "http://")
	if _, port, under := strings.Cut(routed, ".localhost:"); !under || !strings.Contains(gatewayAt("http://127.0.0.1:"+port).get(t, routed, "/"), "HMI") {
		t.Errorf("the gateway does not serve %q under localhost", routed)
	}
	if report := call(t, http.MethodGet, u.URL()+"/doctor", nil).OK().Body; strings.Contains(report, `"advice"`) {
		t.Errorf("the doctor finds fault with usher dev: %s", report)
	}
	if second := u.CLI("dev", "--listen", addr); second.Code != 1 || !strings.Contains(second.Stderr, "another Usher") {
		t.Errorf("a second usher dev on the same port gave %+v", second)
	}

	dev.Signal(syscall.SIGINT)
	select {
	case <-dev.Gone(): // it, and every process that it ever started
	case <-time.After(teststack.Patience):
		t.Fatal("some process is still running after Ctrl-C")
	}
	if files, _ := os.ReadDir(temp); len(files) > 0 || dev.Wait() != 0 {
		t.Errorf("it exited with %d and left the files %v", dev.Wait(), files)
	}
}

// shortTempDir is for Nomad, whose socket paths must fit in about 100 bytes.
func shortTempDir(t *testing.T) string {
	dir, err := os.MkdirTemp("", "dev")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

func TestDoctorWorksWithoutAServerAndFailsWhenRedisIsAway(t *testing.T) {
	t.Parallel()
	u := startUsher(t, usherOptions{Replicas: -1, Redis: "redis://" + teststack.Ports(t).Addr(0)})
	result := u.CLI("doctor")
	for _, line := range []string{`(?m)^fail +redis +does not answer`, `(?m)^ok +nomad drivers +raw_exec`, `(?m)^ok +consul rights`} {
		if result.Code != 1 || !regexp.MustCompile(line).MatchString(result.Stdout) {
			t.Errorf("want exit code 1 and a line like %s, got %+v", line, result)
		}
	}
}
