package kinds

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"maps"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/internal/store/kept"
	"github.com/usherq/usher/queue"
	"github.com/usherq/usher/stages"
	"github.com/usherq/usher/templates"
)

const (
	// completedState is a stage's state once it has what a completed request left.
	completedState = `{"completed":true}`
	// What an array's members left becomes one stage's outputs, which Redis holds.
	mostSharedMembers, mostSharedBytes = 10_000, 1 << 20
	tooMuchToShare                     = "; split the array, or read it with usher results and usher files"
)

// hasTakenCompleted reports whether a stage has what a completed request left. That stays good, also once the request is forgotten.
func hasTakenCompleted(call stages.Call) bool {
	return string(call.State) == completedState && bytes.Equal(call.Config, call.Previous)
}

// takeCompleted gives what a request has left. That can no longer change, so nothing is held.
func (s Shared) takeCompleted(ctx context.Context, call stages.Call, other *queue.Request) (stages.Result, error) {
	var results, files any = withoutMasked(kept.ResultsOf(other.Stages)), kept.FilesOf(other.Stages)
	if other.Members != nil {
		var err error
		if results, files, err = s.readMembers(ctx, other); err != nil {
			return stages.Result{}, err
		}
	}
	if _, err := s.Destroy(ctx, call); err != nil { // it may have held a live request before
		return stages.Result{}, err
	}
	return stages.Result{Status: stages.Done, State: []byte(completedState), Outputs: map[string]any{
		"id": other.ID, "outputs": withoutMasked(other.Outputs), "secrets": map[string]any{}, "results": results, "files": files,
	}}, nil
}

// withoutMasked leaves out what was sensitive. An ended request has only the mask, which must not pass for the value.
func withoutMasked(values map[string]any) map[string]any {
	open := map[string]any{}
	maps.Copy(open, values)
	maps.DeleteFunc(open, func(_ string, value any) bool { return value == templates.Mask })
	return open
}

// readMembers returns each member's results and files, by index.
func (s Shared) readMembers(ctx context.Context, array *queue.Request) (results, files []any, _ error) {
	total := array.Members.Total
	if total > mostSharedMembers {
		return nil, nil, failure.New(failure.InvalidConfig, "array %s has %d members, and a stage can take %d"+tooMuchToShare, array.ID, total, mostSharedMembers)
	}
	for cursor, size := "", 0; len(results) < total; {
		page, err := s.Queue.List(ctx, queue.Filter{Parent: array.ID}, cursor, total)
		if err != nil {
			return nil, nil, fmt.Errorf("list the members of %s: %w", array.ID, err)
		}
		for i := range page.Items {
			member := &page.Items[i]
			if len(member.Stages) == 0 { // its record has gone, as the array's is about to
				return nil, nil, failure.New(dependencyFailed, "the members of array %s are no longer kept", array.ID)
			}
			result, written := withoutMasked(kept.ResultsOf(member.Stages)), kept.FilesOf(member.Stages)
			results, files = append(results, result), append(files, written)
			encoded, _ := json.Marshal([]any{result, written}) // They came from JSON.
			if size += len(encoded); size > mostSharedBytes {
				return nil, nil, failure.New(failure.InvalidConfig, "what the first %d of the %d members of array %s have left is over the %d MiB that a stage can take"+tooMuchToShare,
					len(results), total, array.ID, mostSharedBytes>>20)
			}
		}
		cursor = page.Next
	}
	return results, files, nil
}
