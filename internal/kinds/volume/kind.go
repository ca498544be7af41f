package volume

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/hashicorp/go-version"
	"github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/internal/base/volumeref"
	"github.com/usherq/usher/internal/base/wait"
	"github.com/usherq/usher/queue"
	"github.com/usherq/usher/stages"
)

//go:embed volume.json
var description []byte

const (
	// unavailable is the reason while a volume is out of reach.
	unavailable = "volume_unavailable"
	// eventRemoved tells a stage that its volume was removed by force.
	eventRemoved = "volume_removed"
	// watchEvery is how often a stage looks at a volume that is out of reach.
	watchEvery = 10 * time.Second
)

// Planner says where a new volume is to be. It is an *admit.Admitter.
type Planner interface {
	ChooseNode(ctx context.Context, call stages.Call) (*api.Node, error)
}

// Options configures a Keeper. All are required, but the Planner, which needs the kinds, may be set later.
type Options struct {
	Store   *Store
	Queue   *queue.Queue
	Nomad   Nomad
	Planner Planner
	Logger  *slog.Logger
}

// Keeper is the kind's module. It also removes the volumes that nobody needs any more.
type Keeper struct {
	stages.Base
	Options
	wake wait.Signal
}

// New calls nothing.
func New(options Options) *Keeper { return &Keeper{Options: options, wake: wait.NewSignal()} }

// state is what a stage last gave, and whether it has said that this is out of reach.
type state struct {
	ID   string `json:"id"`
	Away bool   `json:"away,omitempty"`
}

// Describe implements stages.Module.
func (*Keeper) Describe(context.Context) (d stages.Description, err error) {
	err = json.Unmarshal(description, &d)
	return d, err
}

// Plan refuses a cluster that is too old. It does not look for the volume, since a plan
// made before admission stands for every owner.
func (k *Keeper) Plan(_ context.Context, call stages.Call) (stages.Plan, error) {
	if call.Action == stages.Destroy {
		return stages.Plan{}, nil
	}
	config := ReadConfig(call.Config)
	plan := stages.Plan{Replace: call.Action == stages.Update && ReadConfig(call.Previous).Scope != config.Scope}
	if _, plan.Failure = config.keep(); plan.Failure != nil || call.Environment != "" && call.Previous != nil {
		return plan, nil
	}
	cluster, err := k.Nomad.Cluster()
	switch {
	case err != nil || len(cluster.Nodes) == 0:
	case !slices.ContainsFunc(cluster.Nodes, isNewEnough):
		plan.Failure = failure.New("nomad_too_old", "a volume needs Nomad 1.10 or later, and this cluster's clients run %s; "+
			"upgrade it, or try the template with: usher dev --new-nomad", cluster.Nodes[0].Attributes["nomad.version"])
	case !slices.ContainsFunc(cluster.Nodes, func(n *api.Node) bool { return n.Attributes[volumeref.PluginAttribute(config.Plugin)] != "" }):
		plan.Warnings = []string{fmt.Sprintf("no node has the host volume plugin %q", config.Plugin)}
	}
	return plan, err
}

var firstWithVolumes = version.Must(version.NewVersion("1.10.0"))

func isNewEnough(node *api.Node) bool {
	runs, err := version.NewVersion(node.Attributes["nomad.version"])
	return err != nil || runs.Core().GreaterThanOrEqual(firstWithVolumes)
}

// Apply claims the volume, and makes it if there is none.
func (k *Keeper) Apply(ctx context.Context, call stages.Call) (stages.Result, error) {
	result, err := k.apply(ctx, call)
	if f, ok := errors.AsType[*failure.Failure](err); ok {
		return stages.Result{Status: stages.Failed, Failure: f}, nil
	}
	if errors.Is(err, errChanged) {
		return working("another request is making it too"), nil
	}
	return result, err
}

func working(reason string) stages.Result {
	return stages.Result{Status: stages.Working, Reason: reason, Again: stages.Duration(250 * time.Millisecond)}
}

func (k *Keeper) apply(ctx context.Context, call stages.Call) (stages.Result, error) {
	config := ReadConfig(call.Config)
	keep, f := config.keep()
	if f != nil {
		return stages.Result{}, f
	}
	if call.Request.ID == "" {
		return stages.Result{}, failure.New(failure.InvalidConfig, "a volume cannot be made before it is known whose it is")
	}
	found, err := k.Store.Find(ctx, config.useBy(call))
	if err != nil {
		return stages.Result{}, err
	}
	v, err := k.Store.update(ctx, found[0], func(v *Volume) error {
		v.hold(call.Request.ID, call.Epoch)
		v.Keep = keep
		return nil
	})
	if err == nil && v.Folder.ID == "" {
		v, err = k.provide(ctx, call, config, v)
	}
	if err != nil || v.Folder.ID == "" {
		return working("making the volume"), err
	}
	return k.offer(ctx, call, v)
}

// offer gives the stage a folder that Nomad has made, once its node has it.
func (k *Keeper) offer(ctx context.Context, call stages.Call, v *Volume) (stages.Result, error) {
	folder, node := &v.Folder, k.Nomad.Node(v.Folder.Node)
	seen, err := k.Nomad.GetVolume(ctx, folder.Namespace, folder.ID)
	if err != nil {
		return stages.Result{}, err
	}
	fault := Folder{}.fault(node) // Of the volume itself, Nomad's answer is newer than what is known of the node.
	unused := !folder.Ready && (seen == nil || seen.State == api.HostVolumeStatePending)
	switch {
	case unused && (seen == nil || fault != ""):
		v.giveUp()
		return working("making the volume on another node"), k.Store.save(ctx, v)
	case unused:
		return working("waiting for node " + folder.NodeName + " to offer the volume"), nil
	case seen == nil:
		fault = "it was deleted in Nomad"
	case fault == "" && seen.State != api.HostVolumeStateReady:
		fault = notOffered
	}
	if seen != nil && (!folder.Ready || folder.Path == "") {
		folder.Ready, folder.Path, v.Tries = true, seen.HostPath, 0
		if err := k.Store.save(ctx, v); err != nil {
			return stages.Result{}, err
		}
	}
	return folder.result(call, fault)
}

// result leaves a stage that has had the folder done while that is out of reach. Its jobs then wait
// for the node, as they would alone in Nomad, where a deadline would end the request.
func (f Folder) result(call stages.Call, fault string) (stages.Result, error) {
	var before state
	_ = json.Unmarshal(call.State, &before) // With none, it has had no folder.
	result := stages.Result{Status: stages.Done, Outputs: map[string]any{"name": f.Name, "path": f.Path, "id": f.ID, "node": f.NodeName}}
	switch {
	case fault != "" && before.ID != f.ID:
		return result, &failure.Failure{Class: failure.Pending, Reason: unavailable, Detail: f.advise(fault)}
	case fault != "":
		if result.Again = stages.Duration(watchEvery); !before.Away {
			result.Notice = f.advise(fault)
		}
	case before.ID != "" && before.ID != f.ID:
		result.Notice = fmt.Sprintf("its volume is gone; in its place it has the new volume %s on node %s", f.Name, f.NodeName)
	case before.ID == "" && f.MadeFor == admissionOf(call):
		result.Notice = fmt.Sprintf("it has a new, empty volume: %s on node %s", f.Name, f.NodeName)
	}
	var err error
	result.State, err = json.Marshal(state{ID: f.ID, Away: fault != ""})
	return result, err
}

func admissionOf(call stages.Call) string { return fmt.Sprint(call.Request.ID, "/", call.Epoch) }

// Destroy lets go of the volume if the request is ending. One that starts over or is changed keeps its claim.
func (k *Keeper) Destroy(ctx context.Context, call stages.Call) (stages.Result, error) {
	found, err := k.Store.Find(ctx, ReadConfig(call.Config).useBy(call))
	if err != nil {
		return stages.Result{}, err
	}
	defer k.wake.Send()
	_, err = k.Store.update(ctx, found[0], func(v *Volume) error {
		h, held := v.Holds[call.Request.ID]
		if !held {
			return nil
		}
		request, err := k.request(ctx, call.Request.ID)
		if request.Ended() || request.Ending() && request.Epoch == call.Epoch {
			v.letGo(request)
		} else {
			h.Check = retry{}.putOff(v.now)
			v.Holds[request.ID] = h
		}
		return err
	})
	return stages.Result{Status: stages.Done}, err
}

// request takes one that has been forgotten for released.
func (k *Keeper) request(ctx context.Context, id string) (queue.Request, error) {
	request, err := k.Queue.Get(ctx, id)
	if errors.Is(err, queue.ErrNotFound) {
		return queue.Request{ID: id, State: queue.Released}, nil
	}
	return request, err
}

// Notify has the volume looked at when a job that mounts it is in trouble.
func (*Keeper) Notify(_ context.Context, _ stages.Call, event stages.Event) (stages.Reaction, error) {
	return stages.Reaction{Apply: event.Type == stages.EventFailed || event.Type == eventRemoved}, nil
}
