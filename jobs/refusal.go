package jobs

import (
	"context"
	"fmt"
	"net/http"
	"regexp"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/failure"
)

// Nomad answers an invalid job with a 500, as it does when it has no leader.
// Only the text tells them apart.
var refusalText = regexp.MustCompile(`(?i)\d+ errors? occurred|nonexistent (namespace|node pool)|validation failed` +
	`|error in job mutator|does not allow|not allowed|cannot update|no path to region|job priority must` +
	`|vault (not enabled|used in the job|policies)|missing vault token|consul token denied|enterprise|scaling policy`)

var listMarks = regexp.MustCompile(`rpc error: |\d+ errors? occurred:\s*\* `)

// oneLine flattens Nomad's nested lists of errors.
func oneLine(text string) string {
	text = listMarks.ReplaceAllString(text, "")
	text = strings.ReplaceAll(text, "\n\t* ", "; ")
	return strings.Join(strings.Fields(text), " ")
}

// refusalOr returns a failure if err is Nomad's verdict on the job, and
// otherwise err, saying what was being done.
func (c *Client) refusalOr(ctx context.Context, err error, doing string, job *api.Job) error {
	status, text := answer(err)
	switch {
	case status == http.StatusBadRequest, status == http.StatusRequestEntityTooLarge,
		status == http.StatusInternalServerError && refusalText.MatchString(text):
		return failure.New(failure.InvalidJob, "Nomad refused the job: %s", oneLine(text))
	case c.Forbidden(ctx, err):
		return failure.New(failure.InvalidJob,
			"Usher's Nomad token may not submit this job to namespace %q (%s); check its policy, also for the job's volumes",
			c.namespaceOf(job), oneLine(text))
	default:
		return fmt.Errorf("%s: %w", doing, err)
	}
}

// Forbidden reports whether err means that the token works but may not do
// what was asked. A token that does not work at all is an outage.
func (c *Client) Forbidden(ctx context.Context, err error) bool {
	return permissionDenied(err) && c.Ping(ctx) == nil
}

// Validate asks whether Nomad would accept the job, and Usher could run it.
func (c *Client) Validate(ctx context.Context, job *api.Job) error {
	if err := Supported(job); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if err := c.checkRegion(ctx, job); err != nil {
		return err
	}
	// This endpoint checks the token against the job's namespace, not the call's.
	placed := *job
	placed.Namespace = new(c.namespaceOf(job))
	verdict, _, err := c.nomad.Jobs().Validate(&placed, c.write(ctx, *placed.Namespace))
	if err != nil {
		return c.refusalOr(ctx, err, "have Nomad validate a job", job)
	}
	if verdict.Error != "" {
		return failure.New(failure.InvalidJob, "Nomad refused the job: %s", oneLine(verdict.Error))
	}
	return nil
}

// checkRegion refuses a job that Nomad would forward to a region whose events
// this client does not see. Comparing leaders needs no permission.
func (c *Client) checkRegion(ctx context.Context, job *api.Job) error {
	region := deref(job.Region)
	if region == "" || region == api.GlobalRegion {
		return nil
	}
	var leaders [2]string
	for i, name := range []string{"", region} {
		q := c.query(ctx, "")
		q.Region = name
		if _, err := c.nomad.Raw().Query("/v1/status/leader", &leaders[i], q); err != nil {
			return c.refusalOr(ctx, err, "find the leader of region "+region, job)
		}
	}
	if leaders[0] != leaders[1] {
		return failure.New(failure.InvalidJob, "the job is for region %q, and this Usher serves another; run an installation in each region", region)
	}
	return nil
}

func (c *Client) namespaceOf(job *api.Job) string {
	if namespace := deref(job.Namespace); namespace != "" {
		return namespace
	}
	return c.namespace
}

func deref[T any](p *T) (value T) {
	if p != nil {
		value = *p
	}
	return value
}
