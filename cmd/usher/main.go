// Usher is a waiting list in front of a Nomad cluster. This one program is the
// server, its client, and a local stack to try them on.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	public "github.com/usherq/usher/client"
)

// commands lists every command, under its heading in the help.
func commands(a *app) []section {
	return []section{
		{"Requests", []*cobra.Command{
			submitCommand(a),
			statusCommand(a),
			waitCommand(a),
			logsCommand(a),
			execCommand(a),
			cpCommand(a),
			resultsCommand(a),
			filesCommand(a),
			changeCommand(a),
			labelCommand(a),
			extendCommand(a),
			sleepCommand(a),
			wakeCommand(a),
			retryCommand(a),
			releaseCommand(a),
			scheduleCommand(a),
			volumeCommand(a),
		}},
		{"Approvals and stages", []*cobra.Command{
			approvalsCommand(a),
			approveCommand(a),
			rejectCommand(a),
			rotateCommand(a),
			graphCommand(a),
			stageCommand(a),
		}},
		{"Templates and modules", []*cobra.Command{
			templateCommand(a),
			moduleCommand(a),
		}},
		{"Operating", []*cobra.Command{
			queueCommand(a),
			rolloutCommand(a),
			poolCommand(a),
			teamCommand(a),
			usageCommand(a),
			eventsCommand(a),
			webhookCommand(a),
			orphansCommand(a),
			registryCommand(a),
		}},
		{"Access", []*cobra.Command{
			tokenCommand(a),
			whoamiCommand(a),
			inviteCommand(a),
			auditCommand(a),
		}},
		{"Running Usher", []*cobra.Command{
			devCommand(a),
			serveCommand(a),
			backupCommand(a),
			restoreCommand(a),
			doctorCommand(a),
			versionCommand(a),
			guestbookCommand(a),
		}},
	}
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// A second signal ends the process at once.
	context.AfterFunc(ctx, stop)
	os.Exit(run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}

// exitError ends the program with a status other than 1.
type exitError struct {
	status int
	err    error
}

func (e *exitError) Error() string { return e.err.Error() }
func (e *exitError) Unwrap() error { return e.err }

const (
	exitUsage       = 2
	exitInterrupted = 130
)

func run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	root := rootCommand(&app{stdout: stdout, stderr: stderr})
	root.SetArgs(args)
	root.SetIn(stdin)
	err := root.ExecuteContext(ctx)
	if err == nil {
		return 0
	}
	if code, ok := errors.AsType[public.ExitError](err); ok { // The command has said what it had to.
		return int(code)
	}
	if exit, ok := errors.AsType[*exitError](err); ok {
		fmt.Fprintln(stderr, "usher:", plainLines(err.Error()))
		return exit.status
	}
	if ctx.Err() != nil && (errors.Is(err, context.Canceled) || errors.Is(err, context.Cause(ctx))) {
		return exitInterrupted
	}
	fmt.Fprintln(stderr, "usher:", plainLines(err.Error()))
	return 1
}
