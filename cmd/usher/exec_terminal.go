package main

import (
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/term"

	"github.com/usherq/usher/internal/client/inside"
)

func isConsole(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// attachTerminal gives a command a terminal like this one, and every key, Ctrl-C included.
func attachTerminal(command *inside.Command) (restore func(), err error) {
	resized := make(chan inside.Size)
	command.Terminal = &inside.Terminal{Name: os.Getenv("TERM"), Resized: resized}
	if !isConsole(command.Stdin) {
		return func() {}, nil
	}
	console := int(command.Stdin.(*os.File).Fd())
	before, err := term.MakeRaw(console)
	if err != nil {
		return nil, fmt.Errorf("take over the terminal: %w", err)
	}
	signals, done := make(chan os.Signal, 1), make(chan struct{})
	signal.Notify(signals, syscall.SIGWINCH)
	command.Terminal.Size = sizeOfConsole(console)
	go func() {
		for range signals {
			select {
			case resized <- sizeOfConsole(console):
			case <-done:
			}
		}
	}()
	return func() {
		signal.Stop(signals)
		close(signals)
		close(done)
		_ = term.Restore(console, before)
	}, nil
}

func sizeOfConsole(console int) inside.Size {
	columns, rows, _ := term.GetSize(console) // With no size, the server picks one.
	return inside.Size{Rows: uint16(rows), Columns: uint16(columns)}
}
