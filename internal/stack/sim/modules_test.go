package sim

import (
	"cmp"
	"context"
	"encoding/json"
	"strconv"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/stages"
)

// app describes a job that runs internal/stack/teststack/task, in the model or for real.
type app struct {
	Count, Memory int
	Batch, Early  bool
	// Uses is whatever it is told of other stages.
	Uses string
	// Fault is "exit", "sick" or "refused".
	Fault string
	// Boot is how long it takes to serve or, as a batch, to end.
	Boot string
	// Restarts and Disconnect give the job those blocks.
	Restarts   *int
	Disconnect bool
	// Mounts gives it a volume, which the model takes no notice of.
	Mounts bool
	// Volume is the source of a host volume.
	Volume string
}

func (a app) workload(name, command string) *stages.Workload {
	args := []string{"-boot", cmp.Or(a.Boot, "0s")}
	switch {
	case a.Fault == "exit":
		args = append(args, "-exit", "3")
	case a.Fault == "sick":
		args = append(args, "-sick")
	case a.Batch:
		args = append(args, "-exit", "0")
	}
	task := api.NewTask(name, "raw_exec").SetConfig("command", command).SetConfig("args", args).Require(&api.Resources{MemoryMB: new(cmp.Or(a.Memory, 50))})
	task.Env = map[string]string{"USES": a.Uses}
	group := api.NewTaskGroup(name, cmp.Or(a.Count, 1)).AddTask(task)
	if a.Fault == "refused" {
		group.SetMeta("refused", "yes")
	}
	if a.Restarts != nil {
		group.RestartPolicy = &api.RestartPolicy{Attempts: a.Restarts, Delay: new(time.Second), Mode: new("fail")}
	}
	if a.Disconnect {
		group.Disconnect = &api.DisconnectStrategy{LostAfter: new(time.Hour), Replace: new(false)}
	}
	if a.Volume != "" {
		group.Volumes = map[string]*api.VolumeRequest{"home": {Name: "home", Type: "host", Source: a.Volume}}
	}
	if a.Mounts {
		group.Volumes = map[string]*api.VolumeRequest{"data": {Name: "data", Type: "csi", Source: "data"}}
	}
	job := &api.Job{Type: new(api.JobTypeBatch), TaskGroups: []*api.TaskGroup{group}}
	if !a.Batch {
		job.Type, group.Networks = new(api.JobTypeService), []*api.NetworkResource{{DynamicPorts: []api.Port{{Label: "http"}}}}
		group.Services = []*api.Service{{Name: name, PortLabel: "http", Checks: []api.ServiceCheck{
			{Name: "http", Type: "http", Path: "/health", Interval: time.Second, Timeout: time.Second},
		}}}
	}
	text, _ := json.Marshal(job)
	deadline := stages.Duration(20 * time.Second)
	return &stages.Workload{Job: text, PlaceTimeout: deadline, HealthTimeout: deadline, ReadyWhenPlaced: a.Early}
}

func configOf[T any](call stages.Call) (config T) {
	_ = json.Unmarshal(call.Config, &config) // A placeholder need not have the right type.
	return config
}

// appModule is the kind "app", which stands in for "job" and so for Nomad's parser.
type appModule struct {
	stages.Base
	w *world
}

func (appModule) Describe(context.Context) (stages.Description, error) {
	return stages.Description{Kind: "app", Gives: []stages.Output{{Name: "services", Type: "service", Keyed: true}}}, nil
}

func (appModule) Plan(_ context.Context, call stages.Call) (stages.Plan, error) {
	return stages.Plan{Workload: configOf[app](call).workload(call.Stage, "task")}, nil
}

func (m appModule) Apply(_ context.Context, call stages.Call) (stages.Result, error) {
	if m.w.noteOwner(call); !m.w.appOnlyReads {
		m.w.checkApply(call)
	}
	return stages.Result{Status: stages.Done, Workload: configOf[app](call).workload(call.Stage, "task")}, nil
}

// thing is the config of the kind "thing", a resource outside Nomad.
type thing struct {
	Note string
	// Fault is "fail", "plan", "stuck", "once", or "risky", which demands an approval.
	Fault string
	// Guarded demands an approval to destroy it, and Fixed that it is replaced to change.
	Guarded, Fixed bool
	Renew          bool
}

// made is a thing or a route that exists.
type made struct {
	note    string
	calls   int
	targets []string
}

type thingModule struct{ w *world }

func keyOf(call stages.Call) string { return call.Environment + "/" + call.Stage }

func (thingModule) Describe(context.Context) (stages.Description, error) {
	return stages.Description{Kind: "thing", Gives: []stages.Output{{Name: "id", Type: "text"}, {Name: "key", Type: "text", Sensitive: true}}}, nil
}

func (m thingModule) away() error {
	if m.w.moduleAway {
		return failure.New(failure.ModuleAway, "the module does not answer")
	}
	return nil
}

func (m thingModule) Read(_ context.Context, call stages.Call) (stages.Reading, error) {
	if it := m.w.made[keyOf(call)]; it != nil {
		return stages.Reading{Config: map[string]any{"note": it.note}}, m.away()
	}
	return stages.Reading{Missing: true}, m.away()
}

func (m thingModule) Plan(_ context.Context, call stages.Call) (plan stages.Plan, _ error) {
	switch config := configOf[thing](call); {
	case call.Action == stages.Destroy && config.Guarded:
		plan.Tasks = []stages.Task{{Key: "destroy", Title: "Destroy it", Groups: []string{"owners"}}}
	case call.Action != stages.Destroy && config.Fault == "plan":
		plan.Failure = failure.New("no_plan", "it cannot be made")
	case call.Action != stages.Destroy && config.Fault == "risky":
		plan.Tasks = []stages.Task{{Key: "risk", Title: "Risk it", Groups: []string{"owners"}}}
	case call.Action == stages.Update:
		plan.Replace = config.Fixed
	}
	return plan, m.away()
}

// Apply takes two calls, as a module that has to wait for something does.
func (m thingModule) Apply(_ context.Context, call stages.Call) (stages.Result, error) {
	if err := m.away(); err != nil {
		return stages.Result{}, err
	}
	m.w.checkApply(call)
	config, it := configOf[thing](call), cmp.Or(m.w.made[keyOf(call)], &made{})
	m.w.made[keyOf(call)], it.note = it, config.Note
	it.calls++
	m.w.applied = append(m.w.applied, call.Stage+" "+config.Fault)
	switch {
	case config.Fault == "fail", config.Fault == "once" && it.calls == 1:
		return stages.Result{Status: stages.Failed, Failure: failure.New("broken", "it broke")}, nil
	case config.Fault == "stuck", it.calls == 1:
		return stages.Result{Status: stages.Working, Reason: "making it", Notice: "begun", State: json.RawMessage(strconv.Itoa(it.calls))}, nil
	}
	result := stages.Result{Status: stages.Done, Outputs: map[string]any{"id": keyOf(call), "key": "key-of-" + call.Environment}}
	if config.Renew {
		result.Again = stages.Duration(10 * time.Second)
	}
	return result, nil
}

func (m thingModule) Destroy(_ context.Context, call stages.Call) (stages.Result, error) {
	if err := m.away(); err != nil {
		return stages.Result{}, err
	}
	m.w.checkDestroy(call)
	m.w.destroyedWith = string(call.State)
	switch m.w.random.IntN(8) {
	case 0:
		return stages.Result{Status: stages.Working, Reason: "removing it"}, nil
	case 1:
		return stages.Result{Status: stages.Failed}, nil
	}
	delete(m.w.made, keyOf(call))
	return stages.Result{Status: stages.Done}, nil
}

func (m thingModule) Notify(_ context.Context, _ stages.Call, event stages.Event) (stages.Reaction, error) {
	return stages.Reaction{Apply: event.Type == stages.EventRotate, State: json.RawMessage("0")}, m.away()
}

// routeModule is the kind "route", which only notes where it would send calls.
type routeModule struct {
	stages.Base
	w *world
}

func (routeModule) Describe(context.Context) (stages.Description, error) {
	return stages.Description{Kind: "route", Follows: true, Gives: []stages.Output{{Name: "url", Type: "url"}}}, nil
}

func (m routeModule) Apply(_ context.Context, call stages.Call) (stages.Result, error) {
	m.w.checkApply(call)
	to := configOf[struct {
		To struct {
			Address   string
			Instances []struct{ Address string }
		}
	}](call).To
	route := &made{}
	for _, instance := range to.Instances {
		route.targets = append(route.targets, instance.Address)
	}
	if to.Instances == nil {
		route.targets = []string{to.Address}
	}
	m.w.checkTargets(call, route.targets)
	m.w.made[keyOf(call)] = route
	return stages.Result{Status: stages.Done, Outputs: map[string]any{"url": "http://" + call.Environment}}, nil
}

func (m routeModule) Notify(_ context.Context, call stages.Call, event stages.Event) (stages.Reaction, error) {
	if route := m.w.made[keyOf(call)]; route != nil && event.Type == stages.EventAsleep {
		route.targets = nil
	}
	return stages.Reaction{}, nil
}

func (m routeModule) Destroy(_ context.Context, call stages.Call) (stages.Result, error) {
	delete(m.w.made, keyOf(call))
	return stages.Result{Status: stages.Done}, nil
}
