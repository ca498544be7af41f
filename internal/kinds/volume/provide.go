package volume

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/stages"
)

// provide takes a volume that is not known to have a folder one step towards having one.
func (k *Keeper) provide(ctx context.Context, call stages.Call, config Config, v *Volume) (*Volume, error) {
	namespace := cmp.Or(config.Namespace, k.Nomad.Namespace())
	listed, err := k.Nomad.ListVolumes(ctx, cmp.Or(v.Folder.Namespace, namespace), v.Family)
	if err != nil {
		return nil, err
	}
	for _, stub := range listed {
		if v.remnant(stub.Name) == nil {
			k.adopt(v, stub)
			return v, k.Store.save(ctx, v)
		}
	}
	// Whoever is making one gets longer each time, in case the plugin is slow.
	if patience := 2 * time.Second << min(v.Tries, 6); v.Folder.Name != "" && v.now.Before(v.Folder.Since.Add(patience)) {
		return v, nil
	}
	node, err := k.Planner.ChooseNode(ctx, call)
	if err != nil {
		return nil, err
	}
	v.giveUp()
	v.Folder = Folder{Name: v.newName(), Namespace: namespace, Node: node.ID, NodeName: node.Name, Since: v.now, MadeFor: admissionOf(call)}
	v.Tries++
	if err := k.Store.save(ctx, v); err != nil {
		return nil, err
	}
	return k.create(ctx, config, v)
}

// adopt takes a folder whose making had no reply. One that is not on record at all has
// outlived Redis's data, and may well have files in it.
func (k *Keeper) adopt(v *Volume, stub *api.HostVolumeStub) {
	if v.Folder.Name != stub.Name {
		v.giveUp()
		v.Folder = Folder{Name: stub.Name, Namespace: stub.Namespace, Node: stub.NodeID, NodeName: stub.NodeID, Since: v.now, Ready: true}
		if node := k.Nomad.Node(stub.NodeID); node != nil {
			v.Folder.NodeName = node.Name
		}
	}
	v.Folder.ID = stub.ID
}

// create sends Nomad a name that has just been put on record.
func (k *Keeper) create(ctx context.Context, config Config, v *Volume) (*Volume, error) {
	folder := v.Folder
	wanted := &api.HostVolume{
		Name: folder.Name, Namespace: folder.Namespace, NodeID: folder.Node, PluginID: config.Plugin, Parameters: config.parameters(),
	}
	for _, mode := range []api.HostVolumeAccessMode{
		api.HostVolumeAccessModeSingleNodeWriter, api.HostVolumeAccessModeSingleNodeReader,
		api.HostVolumeAccessModeSingleNodeSingleWriter, api.HostVolumeAccessModeSingleNodeMultiWriter,
	} {
		wanted.RequestedCapabilities = append(wanted.RequestedCapabilities,
			&api.HostVolumeCapability{AccessMode: mode, AttachmentMode: api.HostVolumeAttachmentModeFilesystem})
	}
	made, refusal := k.Nomad.CreateVolume(ctx, wanted)
	if refusal != nil && !errors.As(refusal, new(*failure.Failure)) {
		return nil, refusal
	}
	v, err := k.Store.update(ctx, v, func(v *Volume) error {
		switch current := v.Folder.Name == folder.Name; {
		case refusal != nil && current:
			v.Folder = Folder{}
		case refusal != nil:
		case current:
			v.Folder.ID = made.ID
		default: // It was given up on meanwhile, and may have been looked for in vain.
			folder.ID = made.ID
			v.discard(folder)
		}
		return nil
	})
	return v, cmp.Or(refusal, err)
}
