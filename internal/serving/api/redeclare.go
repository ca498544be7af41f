package api

import (
	"context"
	"errors"
	"fmt"

	"github.com/usherq/usher/internal/wire"
	"github.com/usherq/usher/queue"
)

// labelsGiven keeps the labels that a submission leaves out, so that CI does not undo a grant.
func labelsGiven(submission queue.Submission) labelEdits {
	edits := labelEdits{}
	for name, value := range submission.Labels {
		edits[name] = &value
	}
	return edits
}

// applyTerms gives a live request what a submission of its name asks for beside a template and
// inputs, and warns of whatever it cannot.
func (s *Server) applyTerms(ctx context.Context, r queue.Request, body *wire.Submission, asked queue.Submission) (queue.Request, []string, error) {
	r, warnings, err := s.relabel(ctx, r, labelsGiven(asked))
	if err != nil {
		return r, nil, err
	}
	const onlyNew = "only a new request takes it"
	for _, term := range []struct {
		field   string
		differs bool
		apply   func() (queue.Request, error)
	}{
		{"ttl", asked.TTL > 0, func() (queue.Request, error) {
			template, err := s.Templates.Pinned(ctx, r.Newest().Pins)
			if err != nil {
				return r, err
			}
			return s.Queue.Extend(ctx, r.ID, asked.TTL, template.Lease.Max)
		}},
		{"priority", body.Priority != "" && asked.Priority != r.Priority, func() (queue.Request, error) {
			return s.Queue.SetPriority(ctx, r.ID, asked.Priority)
		}},
		{"max_wait", asked.MaxWait > 0 && asked.MaxWait != r.MaxWait, nil},
		{"time_limit", asked.TimeLimit > 0 && asked.TimeLimit != r.TimeLimit, nil},
		{"not_before", !asked.NotBefore.IsZero() && asked.NotBefore.UnixMilli() != r.NotBefore.UnixMilli(), nil},
		{"after", len(body.After) > 0, nil},
	} {
		if !term.differs {
			continue
		}
		why := onlyNew
		if term.apply != nil {
			applied, err := term.apply()
			if err == nil {
				r = applied
				continue
			}
			if !errors.Is(err, queue.ErrInvalid) && !errors.Is(err, queue.ErrConflict) {
				return r, nil, err
			}
			why = err.Error()
		}
		warnings = append(warnings, fmt.Sprintf("%s was not applied to the live request %s: %s", term.field, r.ID, why))
	}
	return r, warnings, nil
}
