package main

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/spf13/cobra"

	"github.com/usherq/usher/internal/stack/guestbook"
	"github.com/usherq/usher/internal/store/redisconn"
)

// guestbookCommand is the example's web app. It lives in this binary so that
// the example needs nothing else installed.
func guestbookCommand(a *app) *cobra.Command {
	var listen, redisURL, title string
	command := &cobra.Command{
		Use:    "guestbook",
		Short:  "Serve the web app of the guestbook example",
		Hidden: true,
		Args:   cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			store, err := redisconn.Open(redisURL)
			if err != nil {
				return err
			}
			defer store.Close()
			server := &http.Server{Addr: listen, Handler: guestbook.Handler(store, title), ReadHeaderTimeout: 10 * time.Second}
			context.AfterFunc(cmd.Context(), func() { _ = server.Close() })
			a.say("guestbook on http://%s, with its entries in %s", listen, redisconn.Redact(redisURL))
			if err := server.ListenAndServe(); !errors.Is(err, http.ErrServerClosed) {
				return err
			}
			return nil
		},
	}
	command.Flags().StringVar(&listen, "listen", "127.0.0.1:8080", "the `address` to serve on")
	command.Flags().StringVar(&redisURL, "redis", "", "the `URL` of the Redis that keeps the entries")
	command.Flags().StringVar(&title, "title", "Guestbook", "the page's heading")
	return command
}
