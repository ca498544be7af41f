package devstack

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
)

// Command says what StartProcess runs.
type Command struct {
	Path string
	Args []string
	Env  []string // added to Environ
	Dir  string
	Log  string // the file that output is appended to
}

// Process is a program that cannot outlive this one; nor can its descendants.
type Process struct {
	PID int

	lifeline io.Closer
	exited   chan struct{}
	gone     chan struct{}
	exitCode int
}

// StartProcess runs a command under a keeper, out of reach of the terminal's Ctrl-C.
func StartProcess(command Command) (*Process, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, fmt.Errorf("find own binary: %w", err)
	}
	log, err := os.OpenFile(command.Log, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()

	keeper := &exec.Cmd{
		Path:        self,
		Args:        append([]string{keeperName, command.Path}, command.Args...),
		Env:         append(Environ(), command.Env...),
		Dir:         command.Dir,
		Stderr:      log,
		SysProcAttr: &syscall.SysProcAttr{Setpgid: true},
	}
	p := &Process{exited: make(chan struct{}), gone: make(chan struct{}), exitCode: -1}
	if p.lifeline, err = keeper.StdinPipe(); err != nil {
		return nil, err
	}
	reports, err := keeper.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := keeper.Start(); err != nil {
		return nil, fmt.Errorf("start %s: %w", command.Path, err)
	}
	if _, err := fmt.Fscanln(reports, &p.PID); err != nil {
		_ = keeper.Wait()
		return nil, fmt.Errorf("start %s: %s", command.Path, Tail(command.Log, 5))
	}
	go func() {
		_, _ = fmt.Fscanln(reports, &p.exitCode)
		close(p.exited)
		_ = keeper.Wait()
		close(p.gone)
	}()
	return p, nil
}

// Signal sends a signal to the program alone, if it still runs.
func (p *Process) Signal(signal syscall.Signal) {
	select {
	case <-p.exited:
	default:
		_ = syscall.Kill(p.PID, signal)
	}
}

// Exited is closed once the program itself has ended.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// Gone is closed once the program and all its descendants have ended.
func (p *Process) Gone() <-chan struct{} { return p.gone }

// Wait returns the program's exit code, which is -1 if a signal ended it.
func (p *Process) Wait() int {
	<-p.exited
	return p.exitCode
}

// Close kills the program and its descendants, and waits until they are gone.
func (p *Process) Close() {
	_ = p.lifeline.Close()
	<-p.gone
}

// Environ is this process's environment without the variables that could
// point a child at somebody's real Nomad, Consul, Vault or Usher.
func Environ() []string {
	var kept []string
	for _, variable := range os.Environ() {
		family, _, _ := strings.Cut(variable, "_")
		switch family {
		case "NOMAD", "CONSUL", "VAULT", "USHER":
			if !strings.HasPrefix(variable, "USHER_TOOLS=") {
				continue
			}
		}
		kept = append(kept, variable)
	}
	return kept
}

// Tail returns the last lines of a log file.
func Tail(path string, lines int) string {
	text, err := os.ReadFile(path)
	if err != nil {
		return err.Error()
	}
	all := strings.Split(strings.TrimSpace(string(text)), "\n")
	return strings.Join(all[max(0, len(all)-lines):], "\n")
}
