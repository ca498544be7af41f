package devstack

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"
)

// keeperName is the argv[0] under which the running binary acts as a keeper.
//
// A keeper stands between us and one server. When its standard input closes,
// which the kernel sees to even if we are killed, it kills the server and all
// that the server started. A process group would not do: Nomad puts each task
// in a session of its own, precisely so that it outlives the agent.
const keeperName = "usher-keeper"

// Doing this in init lets any binary that imports the package, test binaries
// included, be its own keeper.
func init() {
	if len(os.Args) > 1 && os.Args[0] == keeperName {
		// Not os.Exit, which lingers for a second under the race detector.
		syscall.Exit(keep(os.Args[1:]))
	}
}

// keep reports two lines on standard output: the server's process ID, and
// later its exit code. The server's own output goes to standard error.
func keep(command []string) int {
	signal.Notify(make(chan os.Signal, 1), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	adoptOrphans()
	server := exec.Command(command[0], command[1:]...)
	server.Stdout, server.Stderr, server.SysProcAttr = os.Stderr, os.Stderr, &syscall.SysProcAttr{Setpgid: true}
	if err := server.Start(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	fmt.Println(server.Process.Pid)

	childless := make(chan struct{})
	go func() {
		reap(server.Process.Pid)
		close(childless)
	}()
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		for {
			for _, pid := range descendants(os.Getpid()) {
				_ = syscall.Kill(pid, syscall.SIGKILL)
			}
			time.Sleep(20 * time.Millisecond)
		}
	}()
	<-childless
	return 0
}

// reap collects children, adopted ones too, until none is left.
func reap(server int) {
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, 0, nil)
		if err == syscall.ECHILD {
			return
		}
		if pid == server {
			fmt.Println(status.ExitStatus())
		}
	}
}

func descendants(root int) []int {
	children := childrenByParent()
	found := children[root]
	delete(children, root)
	for i := 0; i < len(found); i++ {
		found = append(found, children[found[i]]...)
		delete(children, found[i])
	}
	return found
}
