package capacity

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/internal/base/volumeref"
	"github.com/usherq/usher/jobs"
)

// volumeUse is how an allocation bears on the others that want its volume. Each
// is one letter, so that a resource's name can be taken apart by position.
type volumeUse string

const (
	// useAlone waits until nobody holds the volume, and then holds it.
	useAlone volumeUse = "a"
	// useShared holds the volume, and waits for nobody.
	useShared volumeUse = "s"
	// useUnwritten waits until nobody holds the volume, and does not hold it.
	useUnwritten volumeUse = "u"
)

// A volume's resource is a prefix, the use, and the name: that of a host volume,
// which is unique on its node, or NAMESPACE/ID for a CSI volume.
const (
	volumePrefix     = "volume "
	hostVolumePrefix = volumePrefix + "h"
	csiVolumePrefix  = volumePrefix + "c"
	volumeUseAt      = len(hostVolumePrefix)
)

func (r resource) isVolume() bool    { return strings.HasPrefix(string(r), volumePrefix) }
func (r resource) isCSIVolume() bool { return strings.HasPrefix(string(r), csiVolumePrefix) }

func (r resource) withUse(use volumeUse) resource {
	return r[:volumeUseAt] + resource(use) + r[volumeUseAt+1:]
}

// volumeName is the source as the job file gives it.
func (r resource) volumeName() string {
	name := string(r[volumeUseAt+1:])
	if r.isCSIVolume() {
		_, name, _ = strings.Cut(name, "/")
	}
	return name
}

// Mount is one allocation's use of one volume.
type Mount struct {
	Csi               bool
	Namespace, Source string
	use               volumeUse
}

// mountOf applies Nomad's rules, and reports false for a mount that neither waits
// nor keeps anyone waiting. The rules for the two types differ: single-node-writer
// admits any number of writers to a host volume, but only one to a CSI volume.
func mountOf(v jobs.Volume) (Mount, bool) {
	m := Mount{Csi: v.Type == "csi", Namespace: v.Namespace, Source: v.Source, use: useShared}
	if m.Csi {
		switch api.CSIVolumeAccessMode(v.AccessMode) {
		case api.CSIVolumeAccessModeSingleNodeWriter, api.CSIVolumeAccessModeSingleNodeReader:
			m.use = useAlone
		case api.CSIVolumeAccessModeMultiNodeSingleWriter:
			m.use = useAlone
			return m, !v.ReadOnly
		default:
		}
		return m, true
	}
	m.Source, _ = volumeref.Family(m.Source)
	switch single := api.HostVolumeAccessMode(v.AccessMode) == api.HostVolumeAccessModeSingleNodeSingleWriter; {
	case single && v.ReadOnly:
		m.use = useUnwritten
	case single:
		m.use = useAlone
	case v.ReadOnly:
		return m, false
	}
	return m, true
}

func (m Mount) waits() bool { return m.use != useShared }

func (m Mount) resource() resource {
	if m.Csi {
		return resource(csiVolumePrefix + string(m.use) + m.Namespace + "/" + m.Source)
	}
	return resource(hostVolumePrefix + string(m.use) + m.Source)
}

// countsOn is false for a host volume from the node's own configuration, which
// has no ID, and whose access mode Nomad ignores.
// One of Usher's own counts before it is made.
func (m Mount) countsOn(n *node) bool {
	return m.Csi || m.isOwn() || isDynamic(n.HostVolumes[m.Source])
}

func (m Mount) isOwn() bool {
	_, own := volumeref.Family(m.Source)
	return own
}

// MayBeOn reports whether an allocation on the node could have the mount.
func (m Mount) MayBeOn(n *api.Node) bool {
	if m.Csi {
		return len(n.CSINodePlugins) > 0
	}
	for name, volume := range n.HostVolumes {
		if isDynamic(volume) && (name == m.Source || strings.HasPrefix(name, m.Source) && m.isOwn()) {
			return true
		}
	}
	return false
}

func isDynamic(volume *api.HostVolumeInfo) bool { return volume != nil && volume.ID != "" }

// mountsOf lists the mounts of one allocation, given a demand from ResolveVolumes.
func mountsOf(d *jobs.Demand) []Mount {
	var mounts []Mount
	for _, v := range d.Volumes {
		if m, matters := mountOf(v); matters {
			mounts = append(mounts, m)
		}
	}
	for source, writable := range d.HostVolumes {
		source, _ := volumeref.Family(source)
		if writable && !slices.ContainsFunc(mounts, func(m Mount) bool { return !m.Csi && m.Source == source }) {
			mounts = append(mounts, Mount{Source: source, use: useShared})
		}
	}
	return mounts
}

func (a amounts) addMounts(mounts []Mount, n *node) {
	for _, m := range mounts {
		if m.countsOn(n) {
			a[m.resource()] = 1
		}
	}
}

// csiVolumes returns the part of a that is not tied to a node, or nil.
func (a amounts) csiVolumes() amounts {
	var volumes amounts
	for r, n := range a {
		if r.isCSIVolume() {
			if volumes == nil {
				volumes = amounts{}
			}
			volumes[r] = n
		}
	}
	return volumes
}

// freeOfVolume is how many more allocations may use a volume in the way that r
// names. It is below zero if one has that should have waited.
func (n *node) freeOfVolume(r resource) int {
	counts := &n.usage
	if r.isCSIVolume() {
		counts = n.everywhere
	}
	users := func(use volumeUse) int { return counts.Used.rest[r.withUse(use)] + counts.kept.rest[r.withUse(use)] }
	switch holders := users(useAlone) + users(useShared); {
	case r == r.withUse(useAlone):
		return 1 - holders
	case r == r.withUse(useUnwritten) && holders > 0:
		return -users(useUnwritten)
	}
	return math.MaxInt32
}

// hasVolumes reports whether the node has every host volume that the allocation mounts.
func (n *node) hasVolumes(u unit) bool {
	for source := range u.HostVolumes {
		if ref, ok := volumeref.Parse(source); ok && ref.Node != "" && ref.Node != n.ID || !ok && n.HostVolumes[source] == nil {
			return false
		}
	}
	return true
}

// mostPerAlloc bounds the allocations of one group whose per_alloc volumes are
// counted. Those of the rest are left to Nomad.
const mostPerAlloc = 256

// ResolveVolumes returns the demands with every volume named in full: with the
// namespace of jobs that name none, and with a demand of its own for each
// allocation of a group that has per_alloc volumes. Doing so again changes nothing.
func ResolveVolumes(demands map[string][]jobs.Demand, namespace string) map[string][]jobs.Demand {
	perAlloc := func(v jobs.Volume) bool { return v.PerAlloc }
	resolved := make(map[string][]jobs.Demand, len(demands))
	for stage, groups := range demands {
		for _, d := range groups {
			d.Volumes = slices.Clone(d.Volumes)
			for i := range d.Volumes {
				d.Volumes[i].Namespace = cmp.Or(d.Volumes[i].Namespace, namespace)
			}
			if slices.ContainsFunc(d.Volumes, perAlloc) {
				counted := min(d.Count, mostPerAlloc)
				for index := range counted {
					resolved[stage] = append(resolved[stage], allocationOf(d, index))
				}
				d.Count -= counted
				if d.Count == 0 {
					continue
				}
				d.Volumes = slices.DeleteFunc(d.Volumes, perAlloc)
			}
			resolved[stage] = append(resolved[stage], d)
		}
	}
	return resolved
}

// allocationOf is the demand of one of a group's allocations.
func allocationOf(d jobs.Demand, index int) jobs.Demand {
	hostVolumes := map[string]bool{}
	maps.Copy(hostVolumes, d.HostVolumes)
	d.Count, d.Volumes, d.HostVolumes = 1, slices.Clone(d.Volumes), hostVolumes
	for i, v := range d.Volumes {
		if v.PerAlloc {
			v.Source, v.PerAlloc = fmt.Sprintf("%s[%d]", v.Source, index), false
			d.Volumes[i] = v
			if v.Type == "host" {
				hostVolumes[v.Source] = !v.ReadOnly
			}
		}
	}
	return d
}

// Awaited lists the mounts for which some group may have to wait.
func (f Footprint) Awaited() []Mount {
	var mounts []Mount
	for _, stage := range f.Stages {
		for i := range stage.Groups {
			mounts = append(mounts, awaitedBy(&stage.Groups[i])...)
		}
	}
	return mounts
}

func awaitedBy(d *jobs.Demand) []Mount {
	if len(d.Volumes) == 0 {
		return nil
	}
	return slices.DeleteFunc(mountsOf(d), func(m Mount) bool { return !m.waits() })
}

func (f Footprint) AwaitsVolume() bool { return len(f.Awaited()) > 0 }

// HasVolumesOf reports whether f has every volume that other would wait for, and other is tied to no node by one.
func (f Footprint) HasVolumesOf(other Footprint) bool {
	return !slices.ContainsFunc(other.Refs(), func(ref volumeref.Ref) bool { return ref.Node != "" }) &&
		!slices.ContainsFunc(other.Awaited(), func(m Mount) bool { return !slices.Contains(f.Awaited(), m) })
}

// VolumeHolders returns only the stages that have a volume to wait for.
func (f Footprint) VolumeHolders() Footprint {
	f.Stages = slices.DeleteFunc(slices.Clone(f.Stages), func(s StageNeeds) bool {
		return !Footprint{Stages: []StageNeeds{s}}.AwaitsVolume()
	})
	return f
}

// MountsByAllocation has an entry, perhaps empty, for each allocation that has been read.
type MountsByAllocation map[string][]Mount

// MountsOfAllocation takes nil for an allocation that is gone or may not be read.
func MountsOfAllocation(alloc *api.Allocation) []Mount {
	if alloc == nil || alloc.Job == nil {
		return nil
	}
	demands := jobs.Demands(alloc.Job)
	at := slices.IndexFunc(demands, func(d jobs.Demand) bool { return d.Group == alloc.TaskGroup })
	if at < 0 {
		return nil
	}
	var index int // an allocation's name is JOB.GROUP[INDEX]
	_, _ = fmt.Sscanf(alloc.Name[strings.LastIndexByte(alloc.Name, '[')+1:], "%d", &index)
	return mountsOf(new(allocationOf(demands[at], index)))
}
