package sim

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/internal/base/volumeref"
	"github.com/usherq/usher/internal/kinds/volume"
	"github.com/usherq/usher/queue"
	"github.com/usherq/usher/stages"
)

const (
	// reportTime is how long a node takes to report a new volume.
	reportTime = 2 * time.Second
	// keepTime is the keep of every volume in the simulation that has one.
	keepTime = 30 * time.Second
)

// folder is a dynamic host volume of the model.
type folder struct {
	api.HostVolume
	// whose is set by the first task that mounts it, and users has the requests of all.
	whose string
	users map[*request]bool
	// givenUp says that someone has asked for it to be removed.
	givenUp bool
}

// offers reports whether a node has the host volumes that a group mounts.
func (c *cluster) offers(node *api.Node, group *api.TaskGroup) bool {
	for _, v := range group.Volumes {
		if v.Type == "host" && (node.HostVolumes[v.Source] == nil || c.folders[v.Source] == nil) {
			return false
		}
	}
	return true
}

// report has a node say which volumes it has.
func (c *cluster) report(id string) {
	offered := map[string]*api.HostVolumeInfo{}
	for name, f := range c.folders {
		if f.NodeID == id {
			f.State, offered[name] = api.HostVolumeStateReady, &api.HostVolumeInfo{ID: f.ID}
		}
	}
	c.changeNode(c.indexOf(id), func(node *api.Node) { node.HostVolumes = offered }, func(*alloc) {})
}

func (c *cluster) indexOf(node string) int {
	return slices.IndexFunc(c.nodes, func(n *api.Node) bool { return n.ID == node })
}

// volumeAPI is a replica's way to the model's volumes.
type volumeAPI struct {
	*view
	w *world
}

var errNodeAway = errors.New("no path to node")

func (v volumeAPI) Node(id string) *api.Node {
	if v.indexOf(id) < 0 {
		return nil
	}
	return v.view.Node(id)
}

func (v volumeAPI) CreateVolume(_ context.Context, wanted *api.HostVolume) (*api.HostVolume, error) {
	if v.cut || v.Node(wanted.NodeID).Status != api.NodeStatusReady {
		return nil, errNodeAway
	}
	v.made++
	f := &folder{HostVolume: *wanted, users: map[*request]bool{}}
	f.ID, f.State = fmt.Sprint("volume", v.made), api.HostVolumeStatePending
	create := func() {
		v.w.say("%s is made on %s as %s", f.Name, f.NodeID, f.ID)
		v.w.want(v.folders[f.Name] == nil, "the name %s is used twice", f.Name)
		f.HostPath, v.folders[f.Name] = "/volumes/"+f.ID, f
		v.w.after(v.w.aWhile(reportTime), func() { v.report(f.NodeID) })
	}
	if v.w.losesReply("Nomad, which has yet to get the call") { // So it is, too, if the replica dies or freezes here.
		v.w.after(v.w.aWhile(3*longestFault), create)
		return nil, errReplyLost
	}
	if create(); v.w.losesReply("Nomad") {
		return nil, errReplyLost
	}
	return new(f.HostVolume), nil
}

func (v volumeAPI) byID(id string) *folder {
	for _, f := range v.folders {
		if f.ID == id {
			return f
		}
	}
	return nil
}

func (v volumeAPI) GetVolume(_ context.Context, _, id string) (*api.HostVolume, error) {
	if f := v.byID(id); f != nil && !v.cut {
		return new(f.HostVolume), nil
	}
	return nil, v.reach()
}

func (v volumeAPI) ListVolumes(_ context.Context, _, namePrefix string) (stubs []*api.HostVolumeStub, _ error) {
	for _, name := range slices.Sorted(maps.Keys(v.folders)) {
		if f := v.folders[name]; strings.HasPrefix(name, namePrefix) && !v.cut {
			stubs = append(stubs, &api.HostVolumeStub{ID: f.ID, Name: name, Namespace: f.Namespace, NodeID: f.NodeID})
		}
	}
	return stubs, v.reach()
}

func (v volumeAPI) DeleteVolume(_ context.Context, _, id string, force bool) error {
	f := v.byID(id)
	if v.cut || f == nil {
		return errNoNomad
	}
	v.w.checkMayGo(f)
	v.w.want(!force, "%s is left on %s, which is still in the cluster", f.Name, f.NodeID)
	inUse := slices.ContainsFunc(v.allocs, func(a *alloc) bool { return !a.Exited() && a.mounted() == f.Name })
	if inUse || v.Node(f.NodeID).Status != api.NodeStatusReady {
		return errNodeAway
	}
	v.w.say("%s is deleted", f.Name)
	delete(v.folders, f.Name)
	if v.report(f.NodeID); v.w.losesReply("Nomad") {
		return errReplyLost
	}
	return nil
}

func (a *alloc) mounted() string {
	if v := a.spec.Volumes["home"]; v != nil {
		return v.Source
	}
	return ""
}

// ungatedKey marks a context whose plans are made within a step, and so cannot wait for another.
type ungatedKey struct{}

type ungated struct{ volume.Planner }

func (p ungated) ChooseNode(ctx context.Context, call stages.Call) (*api.Node, error) {
	return p.Planner.ChooseNode(context.WithValue(ctx, ungatedKey{}, true), call)
}

func (r *replica) newKeeper() *volume.Keeper {
	return volume.New(volume.Options{
		Store: volume.NewStore(r.w.redis, prefix), Queue: r.queue, Nomad: volumeAPI{r.view, r.w},
		Planner: ungated{r.admitter}, Logger: slog.New(slog.DiscardHandler),
	})
}

// volumeModule is the kind "volume" of whichever replica calls it.
type volumeModule struct {
	*volume.Keeper
	w *world
}

func (m volumeModule) of(ctx context.Context) *volume.Keeper {
	if from, ok := ctx.Value(callerKey{}).(caller); ok {
		return from.volumes
	}
	return m.w.reachable().volumes
}

func (volumeModule) Read(context.Context, stages.Call) (stages.Reading, error) {
	return stages.Reading{}, nil
}

func (m volumeModule) Plan(ctx context.Context, call stages.Call) (stages.Plan, error) {
	return m.of(ctx).Plan(ctx, call)
}

func (m volumeModule) Apply(ctx context.Context, call stages.Call) (stages.Result, error) {
	m.w.noteOwner(call)
	return m.of(ctx).Apply(ctx, call)
}

func (m volumeModule) Destroy(ctx context.Context, call stages.Call) (stages.Result, error) {
	return m.of(ctx).Destroy(ctx, call)
}

// whose goes by the simulation's own account: a template whose name begins with "home" has an owner's volume.
func (r *request) whose() string {
	if strings.HasPrefix(r.template, "home") {
		return fmt.Sprintf("owner %q in %s", r.owner, r.template)
	}
	return r.id
}

// checkMount wants a task to find its own files, and none of another's.
func (w *world) checkMount(a *alloc) {
	f, r := w.cluster.folders[a.mounted()], w.owners[environmentOf(a.JobID)]
	if f == nil || w.strays[a.JobID] {
		return
	}
	w.want(f.whose == "" || f.whose == r.whose(), "%s has the volume of %s", r.id, f.whose)
	f.whose, f.users[r] = r.whose(), true
	for _, other := range w.cluster.folders {
		w.want(other == f || other.whose != f.whose || w.findClaim(other) == "", "%s has %s in place of %s", r.id, f.Name, other.Name)
	}
}

// checkMayGo is told of every attempt to delete a volume.
func (w *world) checkMayGo(f *folder) {
	claim := w.findClaim(f)
	w.want(claim == "", "%s is lost, though %s", f.Name, claim)
}

// findClaim says why a volume that has been written to must still be there, or returns "".
func (w *world) findClaim(f *folder) string {
	for _, r := range w.requests {
		if !f.users[r] || f.givenUp {
			continue
		}
		now := w.get(r)
		kept := strings.HasPrefix(f.whose, "owner") || now.State == queue.Failed
		// A request lets go as it stops, which a fault may keep well apart from its end.
		if since := time.Since(w.stoppedAt(r, now)); !now.Ending() || kept && since < keepTime {
			return fmt.Sprintf("%s is %s", r.id, now.State)
		}
	}
	return ""
}

func (w *world) stoppedAt(r *request, now queue.Request) time.Time {
	if r.stopped.IsZero() {
		return now.EndedAt
	}
	return r.stopped
}

// tendVolumes is what each replica does on a timer.
func (r *replica) tendVolumes() {
	for pause, err := time.Duration(0), error(nil); len(r.w.cluster.folders) > 0 && pause == 0 && err == nil; {
		pause, err = r.volumes.Tend(r.ctx)
	}
}

// wantNoVolumeLeft is for when every request has ended.
func (w *world) wantNoVolumeLeft() {
	if !w.runUntil(patience, func() bool { return len(w.timers)+len(w.cluster.folders) == 0 }) {
		w.violate("everything was released, but these are left: %v", slices.Sorted(maps.Keys(w.cluster.folders)))
	}
	keeper := w.replicas[0].volumes
	for len(w.replicas) > 0 {
		w.replicas[0].stop(false)
	}
	for range 3 {
		time.Sleep(time.Hour)
		for pause := time.Duration(0); pause == 0; {
			pause = must(keeper.Tend(w.ctx))
		}
	}
	left := must(w.redis.Keys(w.ctx, prefix+"volumes*").Result())
	w.want(len(left) == 0, "Redis still has %v: %v", left, w.redis.HGetAll(w.ctx, prefix+"volumes").Val())
}

var volumePlugin = volumeref.PluginAttribute("mkdir")
