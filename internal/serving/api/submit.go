package api

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/usherq/usher/internal/access/auth"
	"github.com/usherq/usher/internal/base/backstage"
	"github.com/usherq/usher/internal/wire"
	"github.com/usherq/usher/queue"
	"github.com/usherq/usher/templates"
)

// Labels are copied into every event, so they are kept small.
const (
	maxLabels     = 32
	maxLabelName  = 63
	maxLabelValue = 255
	maxOwner      = 255
)

// The length is checked apart: as a repeat it would compile to megabytes, at every start.
var namePattern = regexp.MustCompile(`^[\pL\pN][\pL\pN._:@/-]*$`)

type submitInput struct {
	Patience
	Reveal         bool   `query:"reveal" doc:"Show sensitive values. For the owner only."`
	IdempotencyKey string `header:"Idempotency-Key" maxLength:"255" doc:"A repeat with the same key and body gives the same request."`
	Body           wire.Submission
}

type accepted struct {
	Location string `header:"Location"`
	Body     wire.Request
}

func (s *Server) submit(ctx context.Context, in *submitInput) (*accepted, error) {
	wait, err := in.patience()
	if err != nil {
		return nil, err
	}
	submission, err := checkSubmission(ctx, &in.Body)
	if err == nil && in.Reveal {
		err = checkReveal(ctx, submission.Owner)
	}
	if err != nil {
		return nil, err
	}
	if in.IdempotencyKey != "" {
		submission.IdempotencyKey, submission.Digest = in.IdempotencyKey, digestOf(&in.Body)
	}
	r, err := s.enqueue(ctx, &in.Body, submission)
	if err != nil {
		return nil, err
	}
	r = s.await(ctx, r, wait, settled)
	out := &accepted{Location: "/job/" + r.ID, Body: s.view(ctx, &r)}
	if in.Reveal {
		s.reveal(ctx, &out.Body, &r)
	}
	return out, nil
}

// enqueue calls nothing but Redis: twice, once more under a rate limit, and more for `each` and `after`.
func (s *Server) enqueue(ctx context.Context, body *wire.Submission, submission queue.Submission) (queue.Request, error) {
	_, err := s.prepare(ctx, body, &submission)
	if err == nil {
		err = s.clearSubmission(ctx, &submission)
	}
	if err != nil {
		return s.earlierOr(ctx, submission, err)
	}
	r, made, err := s.Queue.Submit(withGroups(withInvitationEnd(ctx), submission.Owner), submission)
	if made {
		s.changed(ctx, "/job/"+r.ID, "template="+r.Pins+" owner="+r.Owner)
	}
	return r, err
}

// prepare checks all that depends on the template, and completes the submission.
func (s *Server) prepare(ctx context.Context, body *wire.Submission, submission *queue.Submission) (*templates.Template, error) {
	ref, err := allowedTemplate(ctx, body.Template)
	if err != nil {
		return nil, err
	}
	_, version, _ := strings.Cut(ref, ":")
	backstage.SetAskedFor(submission, version)
	template, err := s.resolve(ctx, ref)
	if err == nil {
		err = specify(ctx, template, body, submission)
	}
	if err == nil {
		submission.After, err = s.findPredecessors(ctx, body.After, submission.Owner)
	}
	if err == nil {
		err = checkTTL(template, submission.TTL)
	}
	if err == nil {
		err = applyTimeLimit(template, submission)
	}
	return template, err
}

// earlierOr finds the request that a repeat is a repeat of. It was accepted,
// even if its template has since changed so that it would not be now.
func (s *Server) earlierOr(ctx context.Context, submission queue.Submission, refusal error) (queue.Request, error) {
	if submission.IdempotencyKey == "" || problemFor(refusal).Status >= http.StatusInternalServerError {
		return queue.Request{}, refusal
	}
	r, err := s.Queue.Earlier(ctx, submission)
	if errors.Is(err, queue.ErrNotFound) {
		err = refusal
	}
	return r, err
}

// resolve loads the template that a body names. A wrong name is a mistake in a
// field, and not the 404 that it is in a path.
func (s *Server) resolve(ctx context.Context, ref string) (*templates.Template, error) {
	template, err := s.Templates.Resolve(ctx, ref)
	if err == nil {
		return template, nil
	}
	if p := problemFor(err); p.Status < http.StatusInternalServerError {
		return nil, invalid("template", "%s", p.Detail)
	}
	return nil, err
}

// specOf checks inputs against a template.
func specOf(template *templates.Template, inputs map[string]json.RawMessage, owner string) (queue.Spec, error) {
	bound, err := template.Bind(inputs)
	if err != nil {
		return queue.Spec{}, err
	}
	return queue.Spec{
		Template: template.Name, Revision: template.Revision, Pins: template.Pins,
		Inputs: string(bound), Shape: template.Shape(bound, owner),
	}, nil
}

func checkTTL(template *templates.Template, ttl time.Duration) error {
	if longest := template.Lease.Max; longest > 0 && ttl > longest {
		return invalid("ttl", "%s is longer than the %s that template %q allows", ttl, longest, template.Name)
	}
	return nil
}

// checkSubmission checks all that does not depend on the template.
func checkSubmission(ctx context.Context, body *wire.Submission) (s queue.Submission, err error) {
	s = queue.Submission{Name: body.Name, Labels: body.Labels, NotBefore: body.NotBefore}
	if s.Owner, err = ownerFor(ctx, body.Owner); err != nil {
		return s, err
	}
	if len(s.Owner) > maxOwner || strings.ContainsFunc(s.Owner, unicode.IsControl) {
		return s, invalid("owner", "expected at most %d bytes, with no control characters", maxOwner)
	}
	if err := templates.CheckText("owner", s.Owner); err != nil {
		return s, invalid("owner", "%s", strings.TrimPrefix(err.Error(), "owner "))
	}
	if s.Name != "" && (!namePattern.MatchString(s.Name) || utf8.RuneCountInString(s.Name) > 128) {
		return s, invalid("name", "expected at most 128 letters, digits and . _ - : @ /, starting with a letter or digit")
	}
	if s.Priority, err = priorityFor(auth.From(ctx), body.Priority); err != nil {
		return s, err
	}
	if s.TTL, err = parseDuration("ttl", body.TTL); err != nil {
		return s, err
	}
	if s.MaxWait, err = parseDuration("max_wait", body.MaxWait); err != nil {
		return s, err
	}
	if s.TimeLimit, err = parseDuration("time_limit", body.TimeLimit); err != nil {
		return s, err
	}
	return s, checkLabels(body.Labels)
}

func priorityFor(caller auth.Principal, given wire.Scalar) (int, error) {
	ceiling := caller.PriorityCeiling()
	if given == "" {
		return max(1, min(queue.DefaultPriority, ceiling)), nil
	}
	priority, err := parsePriority(given)
	if err == nil && priority > ceiling {
		err = caused(http.StatusForbidden, wire.Cause{Field: "priority", Message: fmt.Sprintf("your token allows at most %d", ceiling)})
	}
	return priority, err
}

func checkLabels(labels map[string]string) error {
	if len(labels) > maxLabels {
		return invalid("labels", "a request may have at most %d", maxLabels)
	}
	for name, value := range labels {
		if name == "" || len(name) > maxLabelName || strings.Contains(name, "=") {
			return invalid("labels", "a label's name has 1 to %d bytes and no =, which %.70q breaks", maxLabelName, name)
		}
		if len(value) > maxLabelValue {
			return invalid("labels."+name, "expected at most %d bytes", maxLabelValue)
		}
	}
	return nil
}

// digestOf is the same for bodies that differ only in spacing and field order.
func digestOf(body *wire.Submission) string {
	encoded, _ := json.Marshal(body) // all of it came from JSON
	sum := sha256.Sum256(encoded)
	return base64.RawStdEncoding.EncodeToString(sum[:12])
}
