package main

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/spf13/cobra"

	"github.com/usherq/usher/internal/client"
	"github.com/usherq/usher/internal/wire"
)

// download is the metadata of a flag that says where data is.
type download struct {
	URL    string `json:"url"`
	SHA256 string `json:"sha256"`
}

func stagePullCommand(a *app) *cobra.Command {
	var from string
	var patience time.Duration
	command := &cobra.Command{
		Use:   "pull FILE",
		Short: "Wait for a flag, and download the data that it names",
		Long: `Wait for the round's first flag whose metadata has a "url", and download that
straight from where it is, with retries. If the metadata has a "sha256", it must
match. FILE appears only when it is whole.`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			var data download
			err := followFlags(cmd, a, func(_ string, flag wire.Flag) error {
				data = download{}
				if json.Unmarshal(flag.Metadata, &data) == nil && data.URL != "" && (from == "" || from == flag.Stage) {
					return client.ErrStop
				}
				return nil
			})
			if err != nil {
				return err
			}
			return data.pull(cmd.Context(), args[0], patience)
		},
	}
	command.Flags().StringVar(&from, "from", "", "take only a flag from this `stage`")
	durationFlag(command.Flags(), &patience, "patience", 10*time.Minute, "how long the download may take, with its retries")
	return command
}

func (d download) pull(ctx context.Context, path string, patience time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	partial := path + ".partial"
	defer os.Remove(partial)
	pace := backoff.NewExponentialBackOff()
	pace.InitialInterval, pace.MaxInterval = 200*time.Millisecond, 10*time.Second
	var cause error // says more than that the time ran out
	_, err := backoff.Retry(ctx, func() (struct{}, error) {
		err := d.attempt(ctx, partial)
		if cause == nil || ctx.Err() == nil {
			cause = err
		}
		return struct{}{}, err
	}, backoff.WithBackOff(pace), backoff.WithMaxElapsedTime(0))
	if err != nil {
		return fmt.Errorf("pull %s: %w", path, errors.Join(cause, ctx.Err()))
	}
	return os.Rename(partial, path)
}

func (d download) attempt(ctx context.Context, path string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, d.URL, nil)
	if err != nil {
		return backoff.Permanent(err)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answered %s", request.URL.Host, response.Status)
	}
	file, err := os.Create(path)
	if err != nil {
		return backoff.Permanent(err)
	}
	sum := sha256.New()
	_, err = io.Copy(io.MultiWriter(file, sum), response.Body)
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	if got := hex.EncodeToString(sum.Sum(nil)); d.SHA256 != "" && !strings.EqualFold(got, d.SHA256) {
		return fmt.Errorf("the data's SHA-256 is %s, not %s", got, d.SHA256)
	}
	return nil
}
