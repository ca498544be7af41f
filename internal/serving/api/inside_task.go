package api

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/usherq/usher/internal/access/auth"
	"github.com/usherq/usher/internal/base/backstage"
	"github.com/usherq/usher/internal/base/wait"
	"github.com/usherq/usher/internal/workload"
	"github.com/usherq/usher/queue"
)

// A replica may hear of an allocation a little later than the one that made the claim.
const allocationLooks, allocationPause = 10, 100 * time.Millisecond

// located is the task that a session goes to.
type located struct {
	workload.Task
	mask func(string) string
	// idle is how long the request may go without activity, or zero.
	idle time.Duration
}

// locate finds the task that the caller means, and may enter.
func (s *Server) locate(ctx context.Context, r *queue.Request, stage, name string) (located, error) {
	template, err := s.Templates.Pinned(ctx, r.Pins)
	if err == nil {
		err = cmp.Or(checkStage(r, stage), s.checkMayEnter(ctx, r, stage), checkEnterable(r))
	}
	if err != nil {
		return located{}, err
	}
	stages := backstage.ExecRuleOf(template).Stages
	if stage != "" {
		stages = []string{stage}
	}
	for look := 1; ; look++ {
		interior, err := s.Engine.Interior(ctx, r)
		if err != nil {
			return located{}, s.engineError(err)
		}
		task, err := chooseTask(interior.Tasks, stages, name)
		if err != nil {
			return located{}, err
		}
		if task.Allocation != "" {
			return located{task, interior.Mask, template.Lease.Idle}, s.checkMayEnter(ctx, interior.Request, task.Stage)
		}
		if look == allocationLooks || !wait.For(ctx, allocationPause) {
			return located{}, problem(http.StatusConflict, "task %q of stage %q is not running just now; usher status says why", task.Name, task.Stage)
		}
	}
}

// checkMayEnter asks both templates during a change, since a task may then be of either.
// An owner could otherwise change an open template into a closed one, and enter that on its way up.
func (s *Server) checkMayEnter(ctx context.Context, r *queue.Request, stage string) error {
	if auth.From(ctx).Is(auth.Operator) {
		return nil
	}
	pins := []string{r.Pins}
	if r.Changing != nil {
		pins = append(pins, r.Changing.Pins)
	}
	for _, pinned := range pins {
		template, err := s.Templates.Pinned(ctx, pinned)
		if err == nil {
			err = checkExecRule(backstage.ExecRuleOf(template), template.Name, stage)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func checkExecRule(rule backstage.ExecRule, template, stage string) error {
	switch {
	case rule.All, len(rule.Stages) > 0 && stage == "", slices.Contains(rule.Stages, stage):
		return nil
	case len(rule.Stages) > 0:
		return problem(http.StatusForbidden, "template %q lets an owner reach inside only these stages: %s", template, strings.Join(rule.Stages, ", "))
	}
	return problem(http.StatusForbidden, "template %q does not let an owner reach inside; its author can add exec = true to the template block", template)
}

func checkEnterable(r *queue.Request) error {
	switch {
	case r.Members != nil:
		return problem(http.StatusConflict, "an array has no tasks of its own; name a member, such as %s-0", r.ID)
	case r.State == queue.Claimed, r.State == queue.Starting:
		return nil
	case r.State == queue.Waiting:
		return problem(http.StatusConflict, "the request is still waiting, so nothing of it runs; wait for it with usher wait %s", r.ID)
	case r.State == queue.Asleep:
		return problem(http.StatusConflict, "the request is asleep, so nothing of it runs; wake it with usher wake %s", r.ID)
	}
	return problem(http.StatusConflict, "the request is %s, so its tasks cannot be reached", r.State)
}

// chooseTask picks the one task in these stages, or in any if there are none. A name may be GROUP/TASK.
// Without a name, sidecars and the like are passed over.
func chooseTask(tasks []workload.Task, stages []string, name string) (workload.Task, error) {
	tasks = slices.DeleteFunc(slices.Clone(tasks), func(t workload.Task) bool { return len(stages) > 0 && !slices.Contains(stages, t.Stage) })
	if len(tasks) == 0 {
		return workload.Task{}, problem(http.StatusConflict, "no task is running in %s; usher status says where each stage stands",
			cmp.Or(strings.Join(stages, " or "), "the request"))
	}
	matches := slices.DeleteFunc(slices.Clone(tasks), func(t workload.Task) bool {
		return name != t.Name && name != t.Group+"/"+t.Name && (name != "" || t.Auxiliary)
	})
	switch {
	case len(matches) == 1:
		return matches[0], nil
	case len(matches) == 0 && name != "":
		return workload.Task{}, invalid("task", "no task %.70q is running; there are: %s", name, taskNames(tasks))
	case len(matches) == 0 || matches[0].Stage == matches[len(matches)-1].Stage && name == "":
		return workload.Task{}, invalid("task", "choose one of these tasks with --task: %s", taskNames(tasks))
	case matches[0].Stage == matches[len(matches)-1].Stage:
		return workload.Task{}, invalid("task", "choose one of these tasks with --task: %s", taskNames(matches))
	}
	var names []string
	for _, task := range matches {
		names = append(names, task.Stage)
	}
	return workload.Task{}, invalid("stage", "choose one of these stages with --stage: %s", strings.Join(slices.Compact(names), ", "))
}

// taskNames gives the group too where a name alone would not do.
func taskNames(tasks []workload.Task) string {
	names := make([]string, len(tasks))
	for i, task := range tasks {
		names[i] = task.Name
		if slices.ContainsFunc(tasks, func(other workload.Task) bool { return other.Name == task.Name && other.Group != task.Group }) {
			names[i] = task.Group + "/" + task.Name
		}
	}
	return strings.Join(names, ", ")
}
