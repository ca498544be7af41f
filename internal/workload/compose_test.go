package workload

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/jobs"
)

// Jobs are filled by reflection, so a field that Nomad's API gains is covered
// the day that it arrives.
func TestComposingStagesLosesNoFieldOfAJob(t *testing.T) {
	shared := 0
	for seed := range uint64(100) {
		random := rand.New(rand.NewPCG(seed, 0))
		ledger := NewLedger("e", "t")
		files := map[string]*api.Job{}
		for _, stage := range []string{"a", "b", "c"} {
			files[stage] = randomJob(random, stage)
			must(t, ledger.Put(stage, workloadOf(t, files[stage]), nil))
		}
		ledger = throughJSON(t, ledger)
		composed := ledger.Compose("i")
		shared += len(files) - len(composed)
		for stage, file := range files {
			job := composed[slices.Index(ledger.LiveIDs(), ledger.Stages[stage].Job)]
			for _, group := range file.TaskGroups {
				if *file.Type == "batch" {
					spellOutOneRun(file, group)
				}
				want, got := asNomadSees(t, file, *group.Name), asNomadSees(t, job, *group.Name)
				if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
					t.Fatalf("seed %d, group %s (-file +composed):\n%s", seed, *group.Name, diff)
				}
			}
		}
	}
	if shared < 20 {
		t.Errorf("only %d stages shared a job", shared)
	}
}

// spellOutOneRun writes into a batch's file what it means by saying nothing of a second run.
func spellOutOneRun(file *api.Job, group *api.TaskGroup) {
	if file.Reschedule == nil && group.ReschedulePolicy == nil {
		group.ReschedulePolicy = &api.ReschedulePolicy{Attempts: new(0), Unlimited: new(false)}
	}
	for _, task := range group.Tasks {
		if sidecar := task.Lifecycle != nil && task.Lifecycle.Sidecar; !sidecar && group.RestartPolicy == nil && task.RestartPolicy == nil {
			task.RestartPolicy = &api.RestartPolicy{Attempts: new(0)}
		}
	}
}

func randomJob(random *rand.Rand, stage string) *api.Job {
	job := &api.Job{}
	fill(random, reflect.ValueOf(job).Elem(), 0)
	job.Type = new([]string{"service", "service", "service", "batch"}[random.IntN(4)])
	job.Periodic, job.ParameterizedJob, job.Multiregion = nil, nil, nil
	if random.IntN(4) > 0 { // Let it share a job.
		job.Region, job.Namespace, job.Priority, job.AllAtOnce, job.Datacenters, job.NodePool = nil, nil, nil, nil, nil, nil
		job.UI, job.ConsulNamespace, job.VaultNamespace = nil, nil, nil
	} else if random.IntN(2) == 0 {
		job.Constraints = append(job.Constraints, &api.Constraint{Operand: api.ConstraintDistinctHosts})
	}
	job.TaskGroups = append(job.TaskGroups, &api.TaskGroup{})
	for i, group := range job.TaskGroups {
		group.Name = new(fmt.Sprint(stage, i))
		for _, task := range group.Tasks {
			if random.IntN(8) > 0 { // A secret block also keeps it from sharing a job.
				task.Secrets = nil
			}
		}
	}
	return job
}

func fill(random *rand.Rand, v reflect.Value, depth int) {
	word := func() string { return string(rune('a' + random.IntN(4))) }
	switch v.Kind() {
	case reflect.Struct:
		for field, value := range v.Fields() {
			if field.IsExported() && random.IntN(10) > depth+1 {
				fill(random, value, depth+1)
			}
		}
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(random, v.Elem(), depth)
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fill(random, v.Index(0), depth)
	case reflect.Map:
		element := reflect.New(v.Type().Elem()).Elem()
		fill(random, element, depth)
		v.Set(reflect.MakeMap(v.Type()))
		v.SetMapIndex(reflect.ValueOf(word()), element)
	case reflect.String, reflect.Interface:
		v.Set(reflect.ValueOf(word()).Convert(v.Type()))
	case reflect.Bool:
		v.SetBool(true)
	default:
		v.Set(reflect.ValueOf(1 + random.IntN(100)).Convert(v.Type()))
	}
}

// asNomadSees cuts a job down to one group with all that it inherits, using
// the API's own rules where it has them, and clears what Usher sets on purpose.
func asNomadSees(t *testing.T, source *api.Job, name string) *api.Job {
	job := throughJSON(t, source)
	group := job.LookupTaskGroup(name)
	if group == nil {
		t.Fatalf("group %s is lost", name)
	}
	job.ID, job.Name, job.TaskGroups = new("id"), new("name"), []*api.TaskGroup{group}
	job.Canonicalize()

	distinct := func(c *api.Constraint) bool { return c.Operand == api.ConstraintDistinctHosts }
	group.Constraints = append(slices.DeleteFunc(slices.Clone(job.Constraints), distinct), group.Constraints...)
	job.Constraints = slices.DeleteFunc(job.Constraints, func(c *api.Constraint) bool { return !distinct(c) })
	group.Affinities, group.Spreads = append(job.Affinities, group.Affinities...), append(job.Spreads, group.Spreads...)
	meta := map[string]string{}
	maps.Copy(meta, job.Meta)
	maps.Copy(meta, group.Meta)
	maps.DeleteFunc(meta, func(key, _ string) bool {
		return key == jobs.MetaInstallation || key == jobs.MetaEnvironment || key == jobs.MetaTemplate
	})
	group.Meta = meta
	job.Affinities, job.Spreads, job.Meta, job.Update, job.Reschedule, job.Migrate = nil, nil, nil, nil, nil, nil
	if group.Update != nil {
		group.Update.AutoRevert, group.Update.AutoPromote = nil, nil
	}

	// Nomad sets these itself.
	job.Stop, job.ParentID, job.Dispatched, job.DispatchIdempotencyToken, job.Payload = nil, nil, false, nil, nil
	job.NomadTokenID, job.Status, job.StatusDescription, job.Stable, job.Version = nil, nil, nil, nil, nil
	job.SubmitTime, job.CreateIndex, job.ModifyIndex, job.JobModifyIndex, job.VersionTag = nil, nil, nil, nil, nil
	return job
}

func throughJSON[T any](t *testing.T, value T) (loaded T) {
	data, err := json.Marshal(value)
	must(t, err)
	must(t, json.Unmarshal(data, &loaded))
	return loaded
}
