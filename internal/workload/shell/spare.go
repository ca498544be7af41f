package shell

import (
	"context"
	"strings"
	"sync"
	"time"

	"github.com/usherq/usher/internal/base/backstage"
	"github.com/usherq/usher/internal/workload"
)

const (
	// spareTime is how long a spare shell waits for a command.
	spareTime = 5 * time.Second
	// mostSpares keeps them well within the 100 connections that Nomad allows a client.
	mostSpares = 16
	// longestOrder bounds what a spare is sent, since a shell reads it byte by byte.
	longestOrder = 4 << 10
)

// Spares keeps a shell waiting in a task that has just run a command. Most of a short command's time goes on
// opening a session and starting the shell, and a program that has run one usually has the next at hand.
// A shell runs only one command. The zero value is ready for use.
type Spares struct {
	mu     sync.Mutex
	offers map[workload.Task]chan *link
}

// Keep starts a spare shell in a task, unless it has one, and returns once that is taken or has been ended.
func (s *Spares) Keep(ctx context.Context, nomad backstage.Nomad, task workload.Task) {
	offer := s.reserve(task)
	if offer == nil {
		return
	}
	spare, err := dial(ctx, nomad, task, script(readArguments+onPipes), false)
	if err != nil {
		s.withdraw(task) // The next command meets the same error, and has someone to tell.
		return
	}
	spoke := spare.readAhead()
	select {
	case offer <- spare:
		s.withdraw(task)
		return
	case <-spoke: // A shell that waits says nothing, so the task has stopped, or has no shell.
	case <-time.After(spareTime):
	case <-ctx.Done():
	}
	s.withdraw(task)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), tidyTimeout)
	defer cancel()
	defer spare.close()
	spare.sendInput(ctx, nil)
	spare.awaitExit(ctx)
}

func (s *Spares) reserve(task workload.Task) chan *link {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.offers[task] != nil || len(s.offers) == mostSpares {
		return nil
	}
	if s.offers == nil {
		s.offers = map[workload.Task]chan *link{}
	}
	s.offers[task] = make(chan *link)
	return s.offers[task]
}

func (s *Spares) withdraw(task workload.Task) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.offers, task)
}

// take gives a task's spare shell the arguments of onPipes. It returns nil if there is none, or if they do not suit one.
func (s *Spares) take(ctx context.Context, task workload.Task, args []string) *link {
	order, suits := asLines(args)
	if !suits {
		return nil
	}
	s.mu.Lock()
	offer := s.offers[task]
	s.mu.Unlock()
	select {
	case spare := <-offer:
		spare.sendInput(ctx, order)
		return spare
	default:
		return nil
	}
}

// asLines writes arguments for readArguments. Only printable ASCII suits it, which every shell reads unchanged.
func asLines(args []string) (lines []byte, suits bool) {
	for _, arg := range args {
		if strings.ContainsFunc(arg, func(r rune) bool { return r < ' ' || r > '~' }) {
			return nil, false
		}
		lines = append(lines, "+"+arg+"\n"...)
	}
	return append(lines, '\n'), len(lines) < longestOrder
}
