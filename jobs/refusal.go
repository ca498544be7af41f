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
