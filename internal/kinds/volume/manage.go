package volume

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/usherq/usher/internal/base/volumeref"
	"github.com/usherq/usher/internal/wire"
	"github.com/usherq/usher/queue"
)

// List returns a page of an owner's volumes, or with nil of everyone's, and the cursor of the next.
func (k *Keeper) List(ctx context.Context, owner *string, cursor string, limit int) (items []wire.Volume, next string, err error) {
	found, next, err := k.Store.list(ctx, owner, cursor, limit)
	_, stale := k.Nomad.Cluster()
	items = []wire.Volume{}
	for _, v := range found {
		if v.Folder.Name != "" {
			items = append(items, k.view(v, stale == nil))
		}
		for _, r := range v.Remnants {
			if r.ID != "" { // Any other is only a name, as far as is known.
				items = append(items, v.viewOf(r.Folder, wire.VolumeRemoving, r.Obstacle))
			}
		}
	}
	return items, next, err
}

func (k *Keeper) view(v *Volume, nodesKnown bool) wire.Volume {
	item := v.viewOf(v.Folder, wire.VolumeKept, "")
	item.Requests, item.ExpiresAt = slices.Sorted(maps.Keys(v.Holds)), v.Expires
	switch fault := v.Folder.fault(k.Nomad.Node(v.Folder.Node)); {
	case len(v.Holds) > 0 && !v.Folder.Ready:
		item.State = wire.VolumeMaking
	case nodesKnown && fault != "":
		item.State, item.Reason = wire.VolumeUnavailable, fault
	case len(v.Holds) > 0:
		item.State = wire.VolumeInUse
	}
	return item
}

func (v *Volume) viewOf(f Folder, state, reason string) wire.Volume {
	return wire.Volume{
		Name: f.Name, ID: f.ID, Scope: v.Scope, Owner: v.Owner, Template: v.Template, Stage: v.Stage,
		Node: f.NodeName, State: state, Reason: reason, CreatedAt: f.Since,
	}
}

// Remove gives a volume up, if its owner is one that the caller may act for. One that a request
// holds takes force, and that request gets an empty one when it next needs it. With ifState, it must be in that state.
func (k *Keeper) Remove(ctx context.Context, name, ifState string, force bool, mayActFor func(owner string) bool) (wire.Volume, error) {
	family, _ := volumeref.Family(name)
	v, err := k.Store.reread(ctx, &Volume{Family: family})
	if err != nil {
		return wire.Volume{}, err
	}
	var live []string
	_, stale := k.Nomad.Cluster()
	v, err = k.Store.update(ctx, v, func(v *Volume) (err error) {
		switch {
		case name == "" || !mayActFor(v.Owner) || v.Folder.Name != name && v.remnant(name) == nil:
			return fmt.Errorf("%w: there is no volume %.100q; usher volume list has their names", queue.ErrNotFound, name)
		case v.Folder.Name != name:
			v.remnant(name).Next = retry{At: v.now}
		case ifState != "" && ifState != k.view(v, stale == nil).State:
			return fmt.Errorf("%w: the volume is no longer %s, so nothing was done", queue.ErrConflict, ifState)
		default:
			live, err = k.checkUnused(ctx, v, force)
			v.giveUp()
		}
		return err
	})
	if err != nil {
		return wire.Volume{}, err
	}
	k.wake.Send()
	for _, environment := range live {
		// A stage whose jobs are in trouble looks for itself, only later.
		_ = k.Queue.Tell(ctx, environment, v.Stage, eventRemoved)
	}
	return v.viewOf(v.remnant(name).Folder, wire.VolumeRemoving, ""), nil
}

// checkUnused returns the environments that are to get another volume at once.
func (k *Keeper) checkUnused(ctx context.Context, v *Volume, force bool) (live []string, _ error) {
	_, stale := k.Nomad.Cluster()
	outOfReach := stale == nil && v.Folder.fault(k.Nomad.Node(v.Folder.Node)) != ""
	for _, id := range slices.Sorted(maps.Keys(v.Holds)) {
		request, err := k.request(ctx, id)
		switch {
		case err != nil:
			return nil, err
		case request.Ended():
			v.letGo(request)
		case request.Environment != "" && !outOfReach:
			return nil, fmt.Errorf("%w: request %s is %s, and uses the volume; release it or put it to sleep first", queue.ErrConflict, id, request.State)
		case !force:
			return nil, fmt.Errorf("%w: request %s is %s, and has its files in the volume; release it, or use force to have it go on with an empty one",
				queue.ErrConflict, id, request.State)
		case request.Environment != "":
			live = append(live, request.Environment)
		}
	}
	return live, nil
}
