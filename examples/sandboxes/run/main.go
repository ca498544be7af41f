// Run gives the shell script on its standard input to a new sandbox, and prints what the script prints.
// It is the program of docs/guides/sandboxes.md.
package main

import (
	"context"
	"errors"
	"log"
	"os"
	"os/signal"

	"github.com/usherq/usher/client"
)

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()

	usher := client.New(client.Options{Addr: os.Getenv("USHER_ADDR"), Token: os.Getenv("USHER_TOKEN")})
	box, err := usher.Claim(ctx, client.Submission{Template: "box"})
	if err != nil {
		return err
	}
	ran := usher.Task(box.ID, "shell", "").Exec(ctx, client.Command{Args: []string{"sh"}, Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr})

	// The sandbox is released even if the script failed or was interrupted.
	_, released := usher.Release(context.WithoutCancel(ctx), box.ID)
	return errors.Join(ran, released)
}
