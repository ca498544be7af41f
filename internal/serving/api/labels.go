package api

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/usherq/usher/internal/base/backstage"
	"github.com/usherq/usher/internal/kinds"
	"github.com/usherq/usher/queue"
)

// labelEdits gives labels their new values. Nil removes one.
type labelEdits map[string]*string

// over returns what some labels become.
func (edits labelEdits) over(labels map[string]string) (map[string]string, error) {
	edited := map[string]string{}
	maps.Copy(edited, labels)
	for name, value := range edits {
		if value == nil {
			delete(edited, name)
		} else {
			edited[name] = *value
		}
	}
	return edited, checkLabels(edited)
}

// relabel builds on the request's newest labels, so of two edits made at once neither is lost.
func (s *Server) relabel(ctx context.Context, r queue.Request, edits labelEdits) (_ queue.Request, warnings []string, err error) {
	if len(edits) == 0 {
		return r, nil, nil
	}
	// These are read first, since a dependant that is awake lets go as soon as it is told.
	var dependencies []queue.Dependency
	if _, shares := edits[kinds.SharedWith]; shares {
		if dependencies, err = s.Queue.Dependencies(ctx, r.ID); err != nil {
			return r, nil, err
		}
	}
	for attempt := 1; ; attempt++ {
		labels, err := edits.over(r.Labels)
		if err != nil {
			return r, nil, err
		}
		edited, err := backstage.Relabel(ctx, s.Queue, backstage.LabelEdit{
			ID: r.ID, Was: r.Labels, To: labels, Detail: doneBy(ctx, "labels edited"),
			Unshares: labels[kinds.SharedWith] != r.Labels[kinds.SharedWith],
		})
		if errors.Is(err, queue.ErrStale) && attempt < raceAttempts {
			if r, err = s.Queue.Get(ctx, r.ID); err == nil {
				continue
			}
		}
		if err != nil {
			return r, nil, err
		}
		warnings, err = s.dropRevoked(ctx, edited.(queue.Request), dependencies)
		return edited.(queue.Request), warnings, err
	}
}

// dropRevoked ends the hold of the dependants that may no longer use a request. One that is
// awake would let go by itself; one that is asleep would hold on, and wake the request with it.
func (s *Server) dropRevoked(ctx context.Context, r queue.Request, dependencies []queue.Dependency) (warnings []string, _ error) {
	var revoked []string
	for _, d := range dependencies {
		dependant, err := s.Queue.Get(ctx, d.Request)
		if err == nil && !kinds.MayUse(dependant.Owner, r) {
			revoked = append(revoked, fmt.Sprintf("%s of %s", dependant.ID, dependant.Owner))
			err = s.Queue.Depend(ctx, queue.Dependency{Request: d.Request, Stage: d.Stage})
		}
		if err != nil && !errors.Is(err, queue.ErrNotFound) {
			return nil, err
		}
	}
	if len(revoked) == 0 {
		return nil, nil
	}
	return []string{fmt.Sprintf("these requests used it and no longer may: %s. They still know the secrets that they were given; replace those with usher rotate",
		strings.Join(slices.Compact(revoked), ", "))}, nil
}
