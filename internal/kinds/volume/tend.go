package volume

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/usherq/usher/internal/base/wait"
	"github.com/usherq/usher/queue"
	"github.com/usherq/usher/stages"
)

const (
	// lookEvery is how often a replica asks what is due, for the sake of what other replicas have written.
	lookEvery = 15 * time.Second
	// hideFor is how long a record that a replica has taken waits, should that replica die.
	hideFor = 10 * time.Second
	// mostChecks is how many requests are looked up for one saving of a record.
	mostChecks = 32
)

// Run tends the records as they fall due, until ctx ends. Every replica may.
func (k *Keeper) Run(ctx context.Context) {
	for ctx.Err() == nil {
		pause, err := k.Tend(ctx)
		if err != nil {
			k.Logger.Debug("cannot tend the volumes", "error", err)
			pause = time.Second
		}
		wait.Or(ctx, pause, k.wake)
	}
}

// Tend deals with the record that is due first, if any, and returns how long the next can wait.
func (k *Keeper) Tend(ctx context.Context) (time.Duration, error) {
	v, pause, err := k.Store.take(ctx, hideFor, lookEvery)
	if v == nil || err != nil {
		return pause, err
	}
	var doomed []remnant
	v, err = k.Store.update(ctx, v, func(v *Volume) error {
		err := k.checkHolds(ctx, v)
		if len(v.Holds) == 0 && !v.Expires.After(v.now) {
			v.giveUp()
		}
		doomed = nil
		for i := range v.Remnants {
			if r := &v.Remnants[i]; !r.Next.At.After(v.now) {
				r.Next = r.Next.putOff(v.now)
				doomed = append(doomed, *r)
			}
		}
		return err
	})
	for i := 0; i < len(doomed) && err == nil; i++ {
		v, err = k.delete(ctx, v, doomed[i])
	}
	return 0, err
}

// checkHolds looks up the requests that may end without a call to Destroy, as one does that is
// released while it waits to start over.
func (k *Keeper) checkHolds(ctx context.Context, v *Volume) error {
	due := slices.DeleteFunc(slices.Sorted(maps.Keys(v.Holds)), func(id string) bool {
		at := v.Holds[id].Check.At
		return at.IsZero() || at.After(v.now)
	})
	for _, id := range due[:min(len(due), mostChecks)] {
		request, err := k.request(ctx, id)
		switch h := v.Holds[id]; {
		case err != nil:
			return err
		case request.Ended():
			v.letGo(request)
		case v.isGivenTo(request):
			v.Holds[id] = hold{Epoch: h.Epoch}
		default:
			v.Holds[id] = hold{Epoch: h.Epoch, Check: h.Check.putOff(v.now)}
		}
	}
	return nil
}

// isGivenTo reports whether a request has a stage that gives the volume, and is therefore yet to be destroyed.
func (v *Volume) isGivenTo(request queue.Request) bool {
	stage := request.Stages[v.Stage]
	return request.State != queue.Stopping && request.State != queue.Waiting &&
		(stage.State == string(stages.StageDone) || stage.State == string(stages.StageAsleep)) && stage.Outputs["name"] == v.Folder.Name
}

// delete tries to be rid of a remnant, and records how that went.
func (k *Keeper) delete(ctx context.Context, v *Volume, doomed remnant) (*Volume, error) {
	listed, obstacle := k.Nomad.ListVolumes(ctx, doomed.Namespace, doomed.Name)
	for _, stub := range listed {
		obstacle = errors.Join(obstacle, k.Nomad.DeleteVolume(ctx, doomed.Namespace, stub.ID, k.isForgotten(stub.NodeID)))
	}
	if len(listed) > 0 && obstacle == nil {
		k.Logger.Info("removed a volume", "volume", doomed.Name, "owner", v.Owner, "template", v.Template, "node", doomed.NodeName)
	}
	return k.Store.update(ctx, v, func(v *Volume) error {
		switch r := v.remnant(doomed.Name); {
		case r == nil || r.ID != doomed.ID: // It has been made since it was looked for.
		case obstacle != nil:
			r.Obstacle = obstacle.Error()
		case len(listed) == 0 && r.Until.After(v.now):
			r.Obstacle = ""
		default:
			v.Remnants = slices.DeleteFunc(v.Remnants, func(other remnant) bool { return other.Name == doomed.Name })
		}
		return nil
	})
}

// isForgotten is false for a node that is only down: its folders are deleted when it is back.
func (k *Keeper) isForgotten(node string) bool {
	if k.Nomad.Node(node) != nil {
		return false
	}
	_, stale := k.Nomad.Cluster()
	return stale == nil && k.Nomad.Node(node) == nil
}
