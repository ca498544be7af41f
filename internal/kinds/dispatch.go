package kinds

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"path"
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/internal/base/spelling"
	"github.com/usherq/usher/jobs"
)

// dispatch is the arguments of "nomad job dispatch".
type dispatch struct {
	Meta    map[string]any `json:"meta"`
	Payload string         `json:"payload"`
}

// makeChild turns a periodic or parameterized job into the job that Nomad would
// launch from it. Any other job stays as it is.
func (d dispatch) makeChild(job *api.Job) error {
	periodic := job.Periodic != nil && (job.Periodic.Enabled == nil || *job.Periodic.Enabled)
	wanted := job.ParameterizedJob
	job.Periodic, job.ParameterizedJob = nil, nil
	switch {
	case (periodic || wanted != nil) && !jobs.IsBatch(job):
		return failure.New(failure.InvalidJob, `a periodic or parameterized job must have type = "batch", as in Nomad`)
	case wanted == nil && (len(d.Meta) > 0 || d.Payload != ""):
		return failure.New(failure.InvalidConfig, "meta and payload are for a job with a parameterized block; pass values to this one with vars")
	case wanted == nil:
		return nil
	}
	if err := d.setMeta(job, wanted); err != nil {
		return err
	}
	return d.setPayload(job, wanted.Payload)
}

func (d dispatch) setMeta(job *api.Job, wanted *api.ParameterizedJobConfig) error {
	meta, allowed := map[string]string{}, slices.Concat(wanted.MetaRequired, wanted.MetaOptional)
	// Nomad's client gives a task an empty variable for each optional key that has no value.
	for _, key := range wanted.MetaOptional {
		meta[key] = ""
	}
	maps.Copy(meta, job.Meta)
	for _, key := range slices.Sorted(maps.Keys(d.Meta)) {
		if !slices.Contains(allowed, key) {
			return failure.New(failure.InvalidConfig, "the job's parameterized block does not list the meta key %q%s", key, spelling.DidYouMean(key, allowed))
		}
		if value := d.Meta[key]; value != nil {
			meta[key] = fmt.Sprint(value)
		}
	}
	for _, key := range wanted.MetaRequired {
		if d.Meta[key] == nil {
			return failure.New(failure.InvalidConfig, "the job requires the meta key %q; set it in the stage's meta", key)
		}
	}
	job.Meta = meta
	return nil
}

// setPayload writes the payload with template blocks, since Nomad registers no job that has one.
func (d dispatch) setPayload(job *api.Job, rule string) error {
	switch {
	case !slices.Contains([]string{"", "optional", "required", "forbidden"}, rule):
		return failure.New(failure.InvalidJob, `the parameterized block's payload must be "optional", "required" or "forbidden", not %q`, rule)
	case rule == "required" && d.Payload == "":
		return failure.New(failure.InvalidConfig, "the job requires a payload; set the stage's payload")
	case rule == "forbidden" && d.Payload != "":
		return failure.New(failure.InvalidConfig, "the job's parameterized block forbids a payload")
	}
	// No text holds its own hash, so nothing in the payload opens an action.
	sum := sha256.Sum256([]byte(d.Payload))
	opener := fmt.Sprintf("<%x<", sum[:16])
	// Without a payload Nomad writes an empty file, but it takes no empty template.
	text := cmp.Or(d.Payload, opener+`"">>`)
	for _, group := range job.TaskGroups {
		for _, task := range group.Tasks {
			if task.DispatchPayload == nil || task.DispatchPayload.File == "" {
				continue
			}
			task.Templates = append(task.Templates, &api.Template{
				EmbeddedTmpl: new(text), LeftDelim: new(opener), RightDelim: new(">>"),
				DestPath: new(path.Join("local", task.DispatchPayload.File)), Perms: new("0755"), ChangeMode: new("noop"),
			})
		}
	}
	return nil
}
