package jobs

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/hashicorp/nomad/api"
)

// ErrConflict means that a job's index is not the one that Register was given.
var ErrConflict = errors.New("the job has changed in Nomad")

// Register writes the job if its index in Nomad is still the given one, zero
// meaning that it must not exist, and returns its new index.
func (c *Client) Register(ctx context.Context, job *api.Job, index uint64) (uint64, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if err := c.checkRegion(ctx, job); err != nil {
		return 0, err
	}
	reply, _, err := c.nomad.Jobs().EnforceRegister(job, index, c.write(ctx, c.namespaceOf(job)))
	if _, text := answer(err); strings.Contains(text, api.RegisterEnforceIndexErrPrefix) {
		return 0, fmt.Errorf("register job %s: %w", deref(job.ID), ErrConflict)
	}
	if err != nil {
		return 0, c.refusalOr(ctx, err, "register job "+deref(job.ID), job)
	}
	return reply.JobModifyIndex, nil
}

// Standing is how a job stands in Nomad.
type Standing struct {
	// Live is false for a job that was stopped, purged or never registered.
	Live bool
	// Index is what Register must be given. It is zero if there is no such job.
	Index uint64
}

// Lookup asks Nomad how a job stands.
func (c *Client) Lookup(ctx context.Context, namespace, id string) (Standing, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	job, _, err := c.nomad.Jobs().Info(id, c.query(ctx, namespace))
	if notFound(err) {
		return Standing{}, nil
	}
	if err != nil {
		return Standing{}, fmt.Errorf("read job %s: %w", id, err)
	}
	return Standing{Live: !deref(job.Stop), Index: deref(job.JobModifyIndex)}, nil
}

// Stop stops a job, which need not exist. Nomad keeps its record and reports
// how its allocations end.
func (c *Client) Stop(ctx context.Context, namespace, id string) error {
	return c.deregister(ctx, namespace, id, false)
}

// Purge stops a job, which need not exist, and removes its record.
func (c *Client) Purge(ctx context.Context, namespace, id string) error {
	return c.deregister(ctx, namespace, id, true)
}

func (c *Client) deregister(ctx context.Context, namespace, id string, purge bool) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	_, _, err := c.nomad.Jobs().Deregister(id, purge, c.write(ctx, namespace))
	if err != nil && !noSuchJob(err) {
		return fmt.Errorf("stop job %s: %w", id, err)
	}
	return nil
}

// noSuchJob goes by the text too, since some versions answer with a 500.
func noSuchJob(err error) bool {
	_, text := answer(err)
	return notFound(err) || strings.Contains(text, "job not found")
}
