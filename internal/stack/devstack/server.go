package devstack

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"
)

const (
	startTimeout = 90 * time.Second
	stopTimeout  = 10 * time.Second
)

// Server is one Redis, Consul or Nomad process. It keeps its address and its
// data when it is stopped and started again.
type Server struct {
	Name string
	Addr string // HOST:PORT of its API
	Dir  string // its configuration, data and log

	command Command
	ready   func(context.Context) error
	ports   []*Ports

	mu   sync.Mutex
	runs []*Process // earlier ones may still hold a Nomad client's tasks
}

func newServer(name, dir, program string) (*Server, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	ports, err := ReservePorts()
	if err != nil {
		return nil, err
	}
	return &Server{
		Name: name, Addr: ports.Addr(0), Dir: dir,
		command: Command{Path: program, Dir: dir, Log: filepath.Join(dir, "log")},
		ports:   []*Ports{ports},
	}, nil
}

// Start starts a stopped server and waits until it serves.
func (s *Server) Start(ctx context.Context) error {
	if err := s.launch(); err != nil {
		return err
	}
	return s.await(ctx, s.ready)
}

func (s *Server) launch() error {
	process, err := StartProcess(s.command)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.runs = append(s.runs, process)
	return nil
}

// PID is the ID of the process that was started last.
func (s *Server) PID() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.runs[len(s.runs)-1].PID
}

// await polls until check passes, and gives up early if the server exits.
func (s *Server) await(ctx context.Context, check func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for pause := 5 * time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		attempt, done := context.WithTimeout(ctx, 3*time.Second)
		err := check(attempt)
		done()
		if err == nil {
			return nil
		}
		select {
		case <-time.After(pause):
		case <-s.Exited():
			return fmt.Errorf("%s exited while starting; its log ends:\n%s", s.Name, s.Log(15))
		case <-ctx.Done():
			return fmt.Errorf("%s is not ready (%w): %w; its log ends:\n%s", s.Name, err, ctx.Err(), s.Log(15))
		}
	}
}

// Stop asks the server to exit and waits until it has. A Nomad client's tasks keep running.
func (s *Server) Stop() {
	s.Signal(syscall.SIGTERM)
	select {
	case <-s.Exited():
	case <-time.After(stopTimeout):
		s.Kill()
	}
}

// Kill is Stop by SIGKILL: a crash of the process.
func (s *Server) Kill() {
	s.Signal(syscall.SIGKILL)
	<-s.Exited()
}

// PowerOff kills the server and every task that it ever started: the loss of a machine.
func (s *Server) PowerOff() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, run := range s.runs {
		run.Close()
	}
}

// Restart is Stop, then Start.
func (s *Server) Restart(ctx context.Context) error {
	s.Stop()
	return s.Start(ctx)
}

// Signal sends the server a signal, such as SIGSTOP.
func (s *Server) Signal(signal syscall.Signal) { s.current().Signal(signal) }

// Exited is closed when the server's latest process has ended.
func (s *Server) Exited() <-chan struct{} { return s.current().Exited() }

// Log returns the last lines that the server wrote.
func (s *Server) Log(lines int) string { return Tail(s.command.Log, lines) }

// Close powers the server off for good and releases its ports.
func (s *Server) Close() {
	s.PowerOff()
	for _, ports := range s.ports {
		ports.Release()
	}
}

func (s *Server) current() *Process {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.runs[len(s.runs)-1]
}
