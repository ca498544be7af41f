package remote

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/stages"
)

// maxKept bounds a stage's state and its outputs, which live in Redis.
const maxKept = 64 << 10

// A reason becomes a label of metrics, and a key part of a Redis field.
var word = regexp.MustCompile(`^[A-Za-z0-9_.-]{1,64}$`)

func checkResult(result *stages.Result) error {
	switch result.Status {
	case stages.Done, stages.Working:
		if result.Failure != nil {
			return fmt.Errorf(`a failure goes with the status "failed", not %q`, result.Status)
		}
	case stages.Failed:
		if result.Failure == nil {
			return errors.New(`the status "failed" needs a failure with a class, a reason and a detail`)
		}
	default:
		return fmt.Errorf(`the status is %q; it must be "done", "working" or "failed"`, result.Status)
	}
	outputs, err := json.Marshal(result.Outputs)
	if err != nil || len(outputs) > maxKept {
		return errors.New("the outputs are over 64 KiB; give the address of large data instead")
	}
	return errors.Join(checkFailure(result.Failure), checkState(&result.State), checkWorkload(result.Workload))
}

func checkPlan(plan *stages.Plan) error {
	var keys []string
	for _, task := range plan.Tasks {
		if !word.MatchString(task.Key) || slices.Contains(keys, task.Key) {
			return fmt.Errorf("each task needs a key of its own, of letters, digits, _, . and -; %q is not one", task.Key)
		}
		if len(task.Groups) == 0 || slices.Contains(task.Groups, "") {
			return fmt.Errorf("task %q must name the groups that approve it", task.Key)
		}
		keys = append(keys, task.Key)
	}
	return errors.Join(checkFailure(plan.Failure), checkWorkload(plan.Workload))
}

func checkReaction(reaction *stages.Reaction) error {
	return checkState(&reaction.State)
}

func checkFailure(f *failure.Failure) error {
	if f == nil {
		return nil
	}
	if f.Class == "" {
		f.Class = failure.Permanent
	}
	if !f.Class.Valid() {
		return fmt.Errorf("the failure's class is %q; it must be permanent, pending, restart or requeue", f.Class)
	}
	if !word.MatchString(f.Reason) {
		return fmt.Errorf("the failure's reason must be one word, such as quota_spent; %q is not", f.Reason)
	}
	return nil
}

func checkState(state *json.RawMessage) error {
	// Most languages write an unset field as null; it must not erase the state.
	if string(*state) == "null" {
		*state = nil
	}
	if len(*state) > maxKept {
		return errors.New("the state is over 64 KiB")
	}
	return nil
}

func checkWorkload(workload *stages.Workload) error {
	if workload == nil {
		return nil
	}
	var job struct{ TaskGroups []json.RawMessage }
	if json.Unmarshal(workload.Job, &job) != nil || len(job.TaskGroups) == 0 {
		return errors.New(`the workload's job must be a Nomad job in JSON with "TaskGroups"`)
	}
	return nil
}
