package kinds

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/internal/base/backstage"
	"github.com/usherq/usher/queue"
	"github.com/usherq/usher/stages"
)

const (
	// SharedWith is the label by which a request's owner lets others use it.
	SharedWith = "shared-with"
	// notShared is the reason while the other request cannot be used.
	notShared = "shared_not_ready"
	// dependencyFailed is the reason once it never can be.
	dependencyFailed = "dependency_failed"
)

// Shared is the kind "shared": the outputs of another request, which is live or has completed.
type Shared struct {
	Queue *queue.Queue
}

type sharedConfig struct {
	Request string `json:"request"`
	Owner   string `json:"owner"`
}

// Describe implements stages.Module.
func (Shared) Describe(context.Context) (stages.Description, error) { return describeBuiltIn("shared") }

// Read says whether the other request is still there to be used.
func (s Shared) Read(ctx context.Context, call stages.Call) (stages.Reading, error) {
	if string(call.State) == completedState {
		return stages.Reading{}, nil // what it took stays good, also once that request is forgotten
	}
	_, err := s.find(ctx, call)
	if _, unusable := errors.AsType[*failure.Failure](err); unusable {
		return stages.Reading{Missing: true}, nil
	}
	return stages.Reading{}, err
}

// Plan looks for the other request only once there is an environment and an
// owner. A plan made earlier stands for every owner who asks for the same.
func (s Shared) Plan(ctx context.Context, call stages.Call) (stages.Plan, error) {
	if call.Action == stages.Destroy || call.Provisional || call.Environment == "" || call.Request.ID == "" || hasTakenCompleted(call) {
		return stages.Plan{}, nil
	}
	_, err := s.find(ctx, call)
	if f, ok := errors.AsType[*failure.Failure](err); ok {
		return stages.Plan{Failure: f}, nil
	}
	return stages.Plan{}, err
}

// Apply records the dependency and gives the other request's outputs.
func (s Shared) Apply(ctx context.Context, call stages.Call) (stages.Result, error) {
	if hasTakenCompleted(call) {
		return stages.Result{Status: stages.Done}, nil
	}
	result, err := s.take(ctx, call)
	if f, ok := errors.AsType[*failure.Failure](err); ok {
		return failed(f), nil
	}
	return result, err
}

func (s Shared) take(ctx context.Context, call stages.Call) (stages.Result, error) {
	other, err := s.hold(ctx, call)
	if other.ID != "" && !MayUse(call.Request.Owner, other) { // Whoever may no longer use it does not keep it alive either.
		if _, err := s.Destroy(ctx, call); err != nil {
			return stages.Result{}, err
		}
	}
	if err != nil {
		return stages.Result{}, err
	}
	if other.State == queue.Completed {
		return s.takeCompleted(ctx, call, &other)
	}
	if other.State != queue.Claimed {
		return s.wake(ctx, call, &other)
	}
	outputs, secrets := map[string]any{}, map[string]any{}
	maps.Copy(outputs, other.Outputs)
	for name, value := range other.Revealed {
		secrets[name] = value
		delete(outputs, name)
	}
	return stages.Result{Status: stages.Done, State: []byte("{}"), Outputs: map[string]any{"id": other.ID, "outputs": outputs, "secrets": secrets}}, nil
}

// wake has a request that sleeps put on the list. If that fails, it is not tried again in the same start.
func (s Shared) wake(ctx context.Context, call stages.Call, other *queue.Request) (stages.Result, error) {
	name, tried := cmp.Or(other.Name, other.ID), fmt.Appendf(nil, `{"woke":%d}`, call.Epoch)
	if other.State == queue.Asleep && other.Failure != nil && bytes.Equal(call.State, tried) {
		return stages.Result{}, failure.New(dependencyFailed, "request %q could not be woken; see its status", name)
	}
	result := failed(waitFor("request %q is being woken", name))
	err := backstage.SleepOf(s.Queue).Wake(ctx, other.ID, "woken for request "+call.Request.ID+", which depends on it")
	switch {
	case errors.Is(err, queue.ErrLimit) || errors.Is(err, queue.ErrEnded):
		return failed(waitFor("request %q cannot be woken now: %v", name, err)), nil
	case other.State == queue.Asleep:
		result.State = tried
	}
	return result, err
}

// Destroy lets go of the other request, and leaves it running.
func (s Shared) Destroy(ctx context.Context, call stages.Call) (stages.Result, error) {
	err := s.Queue.Depend(ctx, queue.Dependency{Request: call.Request.ID, Stage: call.Stage})
	if err != nil && !errors.Is(err, queue.ErrNotFound) {
		return stages.Result{}, fmt.Errorf("drop the dependency: %w", err)
	}
	return stages.Result{Status: stages.Done}, nil
}

// Notify asks to be applied again when the other request has changed.
func (Shared) Notify(_ context.Context, _ stages.Call, event stages.Event) (stages.Reaction, error) {
	return stages.Reaction{Apply: event.Type == stages.EventChanged}, nil
}

// hold reads the other request again after recording the dependency, since a
// change made before that is announced to nobody.
func (s Shared) hold(ctx context.Context, call stages.Call) (queue.Request, error) {
	other, err := s.find(ctx, call)
	if err != nil || other.State == queue.Completed {
		return other, err
	}
	if err := s.refuseCycle(ctx, call.Request.ID, other); err != nil {
		return other, err
	}
	err = s.Queue.Depend(ctx, queue.Dependency{Request: call.Request.ID, Stage: call.Stage, On: other.ID})
	if err != nil && !errors.Is(err, queue.ErrEnded) {
		return other, fmt.Errorf("record the dependency: %w", err)
	}
	held, err := s.find(ctx, call)
	if err == nil && held.ID != other.ID {
		return held, waitFor("request %q has just been replaced", other.Name)
	}
	return held, err
}

// find returns the other request if it is claimed, completed or can be woken, and the caller may use it.
func (s Shared) find(ctx context.Context, call stages.Call) (queue.Request, error) {
	config := sharedConfig{Owner: call.Request.Owner}
	if f := decodeConfig(call, &config); f != nil {
		return queue.Request{}, f
	}
	other, err := s.Queue.Find(ctx, queue.Ref{Text: config.Request, Owner: config.Owner})
	switch {
	case err != nil && !errors.Is(err, queue.ErrNotFound):
		return other, fmt.Errorf("find request %q: %w", config.Request, err)
	// One answer for all three, so that nobody learns what others run.
	case err != nil || other.Owner != config.Owner || !MayUse(call.Request.Owner, other):
		if config.Owner == call.Request.Owner {
			return other, waitFor("%s has no request named %q yet", config.Owner, config.Request)
		}
		return other, waitFor("%s has no request named %q whose label %s lists %s", config.Owner, config.Request, SharedWith, call.Request.Owner)
	case other.ID == call.Request.ID:
		return other, failure.New(failure.InvalidConfig, "a request cannot use its own outputs")
	case other.State == queue.Claimed || other.State == queue.Completed || backstage.DormancyOf(&other).Environment != "":
		return other, nil
	// A stage that has had its outputs waits for another request to take the name.
	case other.State == queue.Failed && call.Action == stages.Create:
		return other, failure.New(dependencyFailed, "request %q has failed; retry it, and then this one", config.Request)
	case other.State == queue.Released && call.Action == stages.Create && config.Request == other.ID:
		return other, failure.New(dependencyFailed, "request %q was released, and will give nothing", config.Request)
	}
	return other, waitFor("request %q is %s, not claimed or completed", config.Request, other.State)
}

// refuseCycle keeps two requests from each holding the other for ever.
func (s Shared) refuseCycle(ctx context.Context, id string, other queue.Request) error {
	above := []string{id}
	for i := 0; i < len(above); i++ {
		dependants, err := s.Queue.Dependencies(ctx, above[i])
		if err != nil {
			return fmt.Errorf("list dependants: %w", err)
		}
		for _, dependant := range dependants {
			if !slices.Contains(above, dependant.Request) {
				above = append(above, dependant.Request)
			}
		}
	}
	if slices.Contains(above, other.ID) {
		return failure.New(failure.InvalidConfig, "request %q already depends on this one; see usher graph", other.Name)
	}
	return nil
}

// MayUse reports whether a request is an owner's, or shared with them. It reads the
// label as owners with commas between; one that ends in * is a prefix.
func MayUse(owner string, other queue.Request) bool {
	return owner == other.Owner || slices.ContainsFunc(strings.Split(other.Labels[SharedWith], ","), func(entry string) bool {
		prefix, open := strings.CutSuffix(strings.TrimSpace(entry), "*")
		if open {
			return strings.HasPrefix(owner, prefix)
		}
		return prefix != "" && owner == prefix
	})
}

func waitFor(format string, args ...any) *failure.Failure {
	return &failure.Failure{Class: failure.Pending, Reason: notShared, Detail: fmt.Sprintf(format, args...)}
}
