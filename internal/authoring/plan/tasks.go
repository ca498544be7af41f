package plan

import (
	"time"

	"github.com/usherq/usher/internal/access/sensitive"
	"github.com/usherq/usher/queue"
	"github.com/usherq/usher/stages"
	"github.com/usherq/usher/templates"
)

// Tasks returns a plan's tasks as they are put to approvers on a first start:
// with no secret in the title, and with the stage's timeout unless theirs is
// shorter. A task is known by its wording, so the admitter and the engine both
// take it from here.
func Tasks(stage *templates.Stage, planned stages.Plan, secrets sensitive.Secrets) []queue.Task {
	var tasks []queue.Task
	for _, task := range planned.Tasks {
		timeout := time.Duration(task.Timeout)
		if stage.Timeout > 0 && (timeout == 0 || stage.Timeout < timeout) {
			timeout = stage.Timeout
		}
		tasks = append(tasks, queue.Task{
			Stage: stage.Name, Action: string(stages.Create), Key: task.Key, Title: secrets.Mask(task.Title),
			Groups: task.Groups, Distinct: task.Distinct, Fields: task.Fields, TimeoutMS: timeout.Milliseconds(), Optional: stage.HasFallBack,
		})
	}
	return tasks
}
