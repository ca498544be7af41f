// Package shell runs a command in a task, through Nomad's exec.
//
// That alone is not enough. Under raw_exec it reports no exit while the input is open, under Docker
// it drops the output that is on its way at the exit, and under neither does it stop a command whose
// caller has left. So the command runs under the task's /bin/sh, which marks its start and its end.
package shell

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/internal/base/backstage"
	"github.com/usherq/usher/internal/base/wait"
	"github.com/usherq/usher/internal/workload"
)

const (
	heartbeat = 10 * time.Second
	// tidyTimeout bounds what is done in the task once the caller has its answer.
	tidyTimeout = 10 * time.Second
	// A task can pass its check, and its request be claimed, before its node has noted that it started.
	startTries, startPause = 50, 100 * time.Millisecond
)

const (
	errNoShell  = Refusal("the task has no /bin/sh, which copying needs, as it does tar")
	errCutShort = Refusal("the task stopped, or Nomad let go of the command, before all its output had arrived")
)

// Command is what to run, and its streams.
type Command struct {
	Args []string
	// Stdin says that Input will have data, or its end.
	Stdin bool
	// Terminal is the value of TERM, for a command that is to have one.
	Terminal string
	Size     Size
	// NeedsShell says that it is no use to run it in a task without /bin/sh.
	NeedsShell bool

	Input          <-chan Input
	Stdout, Stderr io.Writer
}

// Size is that of a terminal.
type Size = api.TerminalSize

// Input is a terminal's new size, or else data. No data is the end of it.
type Input struct {
	Size *Size
	Data []byte
}

// Run runs a command and returns its exit code. If the context ends first, the command and what it has started are
// signalled. Call tidy, which does that and may take some seconds, after passing the answer on.
func Run(ctx context.Context, nomad backstage.Nomad, spares *Spares, task workload.Task, command Command) (code int, tidy func(), err error) {
	var s *session
	for try := 1; ; try++ {
		s = &session{Command: command, nomad: nomad, spares: spares, task: task, mark: rand.Text()}
		if code, err = s.run(ctx); !isTooSoon(err) || try == startTries || !wait.For(ctx, startPause) {
			break
		}
		s.tidy()
	}
	if errors.Is(err, errNoShell) && !command.NeedsShell {
		s.tidy()
		s = &session{Command: command, nomad: nomad, task: task}
		code, err = s.run(ctx)
	}
	return code, s.tidy, err
}

// isTooSoon reports whether Nomad has run nothing because it does not know the task to have started.
func isTooSoon(err error) bool {
	refusal, ok := errors.AsType[Refusal](err)
	return ok && strings.HasSuffix(string(refusal), " not started yet.")
}

type session struct {
	Command
	nomad  backstage.Nomad
	spares *Spares
	task   workload.Task
	// mark is empty for a command that runs without the shell.
	mark string

	link *link
	// lasting outlives the caller, since a websocket is closed along with the context of a read or a write.
	lasting context.Context
	close   context.CancelFunc
	// started is closed once process is known, and finished once code, err and ended are.
	started, finished chan struct{}
	process           int
	code              int
	err               error
	ended             bool

	forwarding sync.WaitGroup
}

func (s *session) open() (*link, error) {
	if s.mark == "" {
		return dial(s.lasting, s.nomad, s.task, s.Args, s.Terminal != "")
	}
	text, args := s.underShell(s.mark)
	if s.Terminal == "" {
		if spare := s.spares.take(s.lasting, s.task, args); spare != nil {
			return spare, nil
		}
	}
	return dial(s.lasting, s.nomad, s.task, script(text, args...), s.Terminal != "")
}

func (s *session) run(ctx context.Context) (_ int, err error) {
	// Once Nomad has the call the command runs, so that is seen through even if the caller leaves.
	s.lasting, s.close = context.WithCancel(context.WithoutCancel(ctx))
	if s.link, err = s.open(); err != nil {
		return 0, err
	}
	s.started, s.finished = make(chan struct{}), make(chan struct{})
	if s.mark == "" {
		close(s.started)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	s.forwarding.Go(func() { s.forward(ctx) })
	go func() {
		defer close(s.finished)
		s.code, s.err = s.receive()
	}()
	select {
	case <-s.finished:
		return s.code, s.err
	case <-ctx.Done():
		return 0, context.Cause(ctx)
	}
}

// forward takes no input before the shell has started, since the command may yet have to run without it.
func (s *session) forward(ctx context.Context) {
	select {
	case <-ctx.Done():
		return
	case <-s.started:
	}
	if s.Terminal != "" {
		s.link.send(s.lasting, api.ExecStreamingInput{TTYSize: &s.Size})
	} else if s.mark == "" && !s.Stdin {
		s.link.sendInput(s.lasting, nil)
	}
	for ticks := time.Tick(heartbeat); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
			s.link.send(s.lasting, api.ExecStreamingInput{})
		case input := <-s.Input:
			s.pass(input)
		}
	}
}

func (s *session) pass(input Input) {
	const endOfFile = 4 // Ctrl-D. To close a terminal's input would close its output too.
	switch {
	case input.Size != nil && s.Terminal != "":
		s.link.send(s.lasting, api.ExecStreamingInput{TTYSize: input.Size})
	case input.Size != nil || !s.Stdin:
	case len(input.Data) == 0 && s.Terminal != "":
		s.link.sendInput(s.lasting, []byte{endOfFile})
	default:
		s.link.sendInput(s.lasting, input.Data)
	}
}

// output is one of a command's two.
type output struct {
	*marked
	to    io.Writer
	ended bool
	code  int
}

func (s *session) receive() (int, error) {
	stdout, stderr := &output{marked: newMarked(s.mark), to: s.Stdout}, &output{marked: newMarked(s.mark), to: s.Stderr}
	for !stdout.ended || !stderr.ended {
		frame, err := s.link.receive(s.lasting)
		switch {
		case err != nil && s.awaitsShell() && strings.Contains(err.Error(), "/bin/sh"):
			return 0, errNoShell
		case err != nil:
			return 0, err
		case frame.Stdout != nil:
			s.take(stdout, frame.Stdout.Data, true)
		case frame.Stderr != nil:
			s.take(stderr, frame.Stderr.Data, false)
		case frame.Exited:
			s.ended = true
			return s.judgeExit(cmp.Or(frame.Result, &api.ExecStreamingExitResult{ExitCode: -1}).ExitCode, stdout)
		}
	}
	s.ended = true
	return stdout.code, nil
}

func (s *session) awaitsShell() bool { return s.mark != "" && s.process == 0 }

// take drops a writer's error, which the caller knows of and answers by ending the context.
func (s *session) take(out *output, data []byte, isStdout bool) {
	if s.mark == "" {
		_, _ = out.to.Write(data)
		return
	}
	out.add(data)
	for found := true; found && !out.ended; {
		var text []byte
		var number int
		text, number, found = out.next()
		if !isStdout || !s.awaitsShell() { // Docker says there that it found no shell.
			_, _ = out.to.Write(text)
		}
		if found && isStdout && s.awaitsShell() && number > 0 {
			s.process = number
			close(s.started)
		} else if found {
			out.ended, out.code = true, number
		}
	}
}

// judgeExit is for an exit that Nomad reports before the shell has marked the end.
func (s *session) judgeExit(code int, stdout *output) (int, error) {
	switch {
	case s.awaitsShell() && slices.Contains([]int{126, 127}, code):
		return 0, errNoShell
	case s.mark != "" && s.Terminal == "":
		return 0, errCutShort
	}
	_, _ = stdout.to.Write(stdout.held)
	return code, nil
}

// tidy leaves nothing of the session in the task.
func (s *session) tidy() {
	defer s.close()
	if s.finished == nil {
		return
	}
	defer s.link.close()
	defer time.AfterFunc(tidyTimeout, s.close).Stop()
	select {
	case <-s.started:
	case <-s.finished:
	}
	select {
	case <-s.finished:
		if !s.ended {
			s.stop()
		}
	default:
		s.stop()
	}
	s.forwarding.Wait()
	if s.mark != "" && s.Terminal == "" {
		s.link.sendInput(s.lasting, []byte("\n"+s.mark+"\n"))
	}
	s.link.sendInput(s.lasting, nil)
	if <-s.finished; s.err == nil {
		s.link.awaitExit(s.lasting)
	}
}

func (s *session) stop() {
	if s.process <= 1 {
		return
	}
	if stopper, err := dial(s.lasting, s.nomad, s.task, script(stopTree, strconv.Itoa(s.process)), false); err == nil {
		defer stopper.close()
		stopper.sendInput(s.lasting, nil)
		stopper.awaitExit(s.lasting)
	}
}
