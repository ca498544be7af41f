package volume

import (
	"bytes"
	"cmp"
	"context"
	"errors"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/internal/base/volumeref"
	"github.com/usherq/usher/jobs"
	"github.com/usherq/usher/stages"
)

// Kinds finds modules. It is a *kinds.Catalog.
type Kinds interface {
	Module(ctx context.Context, kind string) (stages.Module, stages.Description, error)
	List(ctx context.Context) ([]stages.Description, error)
}

// Guard returns the same kinds, none of whose workloads may mount a volume of Usher's that its request does not hold.
func (k *Keeper) Guard(kinds Kinds) Kinds { return guardedKinds{kinds, k} }

type guardedKinds struct {
	Kinds
	keeper *Keeper
}

func (g guardedKinds) Module(ctx context.Context, kind string) (stages.Module, stages.Description, error) {
	module, description, err := g.Kinds.Module(ctx, kind)
	if err != nil {
		return nil, description, err
	}
	return guarded{module, g.keeper}, description, nil
}

type guarded struct {
	stages.Module
	keeper *Keeper
}

func (g guarded) Apply(ctx context.Context, call stages.Call) (stages.Result, error) {
	result, err := g.Module.Apply(ctx, call)
	if err != nil || result.Workload == nil || !bytes.Contains(result.Workload.Job, []byte(volumeref.Prefix)) {
		return result, err
	}
	err = g.keeper.checkMounts(ctx, call, result.Workload)
	if f, ok := errors.AsType[*failure.Failure](err); ok {
		return stages.Result{Status: stages.Failed, Failure: f, State: result.State}, nil
	}
	return result, err
}

func (k *Keeper) checkMounts(ctx context.Context, call stages.Call, workload *stages.Workload) error {
	job, err := jobs.Decode(workload.Job)
	if err != nil {
		return err
	}
	namespace := k.Nomad.Namespace()
	if job.Namespace != nil {
		namespace = cmp.Or(*job.Namespace, namespace)
	}
	for _, demand := range jobs.Demands(job) {
		for source := range demand.HostVolumes {
			if err := k.checkMount(ctx, call, namespace, source); err != nil {
				return err
			}
		}
	}
	return nil
}

func (k *Keeper) checkMount(ctx context.Context, call stages.Call, namespace, source string) error {
	family, ours := volumeref.Family(source)
	if !ours {
		return nil
	}
	v, err := k.Store.reread(ctx, &Volume{Family: family})
	if err != nil {
		return err
	}
	// One answer whether or not it exists, so that nobody learns what others have.
	if _, held := v.Holds[call.Request.ID]; !held {
		return failure.New(failure.InvalidJob, "the volume %q is not this request's; a job may mount only what a volume stage of its own template gives", source)
	}
	if v.Folder.Name == source && v.Folder.Namespace != namespace {
		return failure.New(failure.InvalidJob, "the job is in namespace %q, and its volume %s in %q; "+
			"give the volume's stage the job's namespace, and remove that volume", namespace, source, v.Folder.Namespace)
	}
	return nil
}
