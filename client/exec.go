package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	transport "github.com/usherq/usher/internal/client"
	"github.com/usherq/usher/internal/client/inside"
)

// Task is a running task of a request. An operator may reach into any, and an owner
// where the template says exec = true. Paths in it are relative to the task's folder.
type Task struct {
	client          *Client
	id, stage, name string
}

// Task names a request's task, and calls nothing. The stage, or the task's name, may be empty if there is only one.
func (c *Client) Task(id, stage, name string) *Task { return &Task{c, id, stage, name} }

// Command is a program to run, and its streams. Any of those may be nil.
type Command struct {
	// Args is the program and its arguments. No shell reads them.
	Args []string
	// Stdin may have one read under way when the command has ended.
	Stdin          io.Reader
	Stdout, Stderr io.Writer
}

// ExitError is the exit code of a command that has failed.
type ExitError int

func (e ExitError) Error() string { return fmt.Sprint("the command exited with ", int(e)) }

// Exec runs a command to its end, and returns an [ExitError] unless it exits with 0. If ctx
// ends first, it is told to stop. It is never run twice: if the connection breaks once the
// call may have arrived, or Usher is silent for a minute, the error is [ErrUnavailable].
func (t *Task) Exec(ctx context.Context, command Command) error {
	return t.reach(ctx, func() bool { return false }, func(target inside.Target) error {
		code, err := target.Exec(ctx, inside.Command{Args: command.Args, Stdin: command.Stdin, Stdout: command.Stdout, Stderr: command.Stderr})
		if err == nil && code != 0 {
			return ExitError(code)
		}
		return err
	})
}

// CopyIn copies a local file or folder to the task, which needs /bin/sh and tar. If remote is
// a folder, or ends in a slash, the copy goes into it.
func (t *Task) CopyIn(ctx context.Context, local, remote string) error {
	// Half a copy of a folder may have made remote a folder, and a second would go into that.
	return t.reach(ctx, func() bool { return !isFolder(local) }, func(target inside.Target) error { return target.CopyIn(ctx, local, remote) })
}

// CopyOut is [Task.CopyIn] the other way round. Whatever the task sends, nothing is written outside the copy.
// If remote does not exist, the error is [ErrNotFound].
func (t *Task) CopyOut(ctx context.Context, remote, local string) error {
	wasFolder := isFolder(local)
	return t.reach(ctx, func() bool { return isFolder(local) == wasFolder }, func(target inside.Target) error { return target.CopyOut(ctx, remote, local) })
}

// reach repeats use while nothing has run, and after a broken connection if mayRepeat says so.
func (t *Task) reach(ctx context.Context, mayRepeat func() bool, use func(inside.Target) error) error {
	repeatable := func(err error) bool {
		return transport.Temporary(err) || errors.Is(err, inside.ErrCutOff) && mayRepeat()
	}
	_, err := transport.Persist(ctx, t.client.transport, repeatable, func() (any, error) {
		return nil, t.client.transport.Inside(t.id, func(target inside.Target) error {
			target.Stage, target.Task = t.stage, t.name
			return use(target)
		})
	})
	if errors.Is(err, inside.ErrCutOff) {
		return fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	return public(err)
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}
