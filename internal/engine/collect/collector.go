// Package collect reads what allocations have left on their nodes, and puts it in the store.
package collect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"
	"golang.org/x/sync/semaphore"

	"github.com/usherq/usher/internal/engine/decide"
	"github.com/usherq/usher/internal/store/kept"
	"github.com/usherq/usher/jobs"
)

const (
	// sharedFolder is what a task knows as $NOMAD_ALLOC_DIR.
	sharedFolder = "alloc"
	// logPatience is the longest that logs alone hold a request up.
	logPatience = 10 * time.Second
	// A few transfers of more than smallSize run at once, and smaller ones pass them.
	smallSize    = 256 << 10
	largeAtOnce  = 4
	mostExamples = 3
)

// Limits bounds what is kept. A size is in bytes.
type Limits struct {
	// Result and Files are for one run of a stage, and Log for one stream of one task.
	Result, Files, Log int64
	// Wait is how long a result or files are tried again.
	Wait time.Duration
}

// Defaults are the limits that the manual states.
var Defaults = Limits{Result: 64 << 10, Files: 1 << 30, Log: 32 << 20, Wait: time.Minute}

// Disks is the folders of allocations. An error is fs.ErrNotExist if a node no longer has
// what was asked for, and fs.ErrPermission if Nomad will not show it.
type Disks interface {
	List(ctx context.Context, alloc *jobs.Allocation, path string) ([]*api.AllocFileInfo, error)
	Read(ctx context.Context, alloc *jobs.Allocation, path string, offset, size int64) ([]byte, error)
}

// Collector carries out errands. Doing one again does no harm.
type Collector struct {
	disks  Disks
	store  *kept.Store
	limits Limits
	// uploads counts those of files, and logBytes the logs that are in memory to be masked.
	uploads, logBytes *semaphore.Weighted
}

// New returns a collector.
func New(disks Disks, store *kept.Store, limits Limits) *Collector {
	return &Collector{disks: disks, store: store, limits: limits, uploads: semaphore.NewWeighted(largeAtOnce), logBytes: semaphore.NewWeighted(limits.Log)}
}

// Finder returns those of an errand's allocations whose folders may be within reach.
type Finder func(ctx context.Context, namespace, job string, ids []string) ([]*jobs.Allocation, error)

// try is one go at an errand.
type try struct {
	*Collector
	decide.Errand
	haul decide.Haul
	// lost has, by cause, what was not kept.
	lost map[string][]string
}

// source is an allocation with the entries of its shared folder.
type source struct {
	*jobs.Allocation
	entries []*api.AllocFileInfo
}

// Collect brings as much as can be had now.
func (c *Collector) Collect(ctx context.Context, errand decide.Errand, find Finder) decide.Haul {
	t := &try{Collector: c, Errand: errand, lost: map[string][]string{}}
	allocs, err := find(ctx, errand.Namespace, errand.Job, errand.Allocations)
	slices.SortFunc(allocs, func(a, b *jobs.Allocation) int {
		return cmp.Or(cmp.Compare(a.TaskGroup, b.TaskGroup), cmp.Compare(len(a.Name), len(b.Name)), cmp.Compare(a.Name, b.Name))
	})
	if errand.Result || errand.Files {
		if err == nil && len(allocs) < len(errand.Allocations) {
			t.collectWritten(ctx, nil, fs.ErrNotExist)
		} else {
			t.collectWritten(ctx, allocs, err)
		}
	}
	if err == nil {
		err = t.keepLogs(ctx, allocs)
	}
	// That an allocation was lost, or was collected long ago, is no news.
	if err != nil && (errand.Awaited || !errors.Is(err, fs.ErrNotExist)) {
		t.noteLoss("logs", err, min(c.limits.Wait, logPatience))
	}
	for _, why := range slices.Sorted(maps.Keys(t.lost)) {
		t.haul.Notes = append(t.haul.Notes, "Usher has not kept its "+strings.Join(t.lost[why], " or ")+": "+why)
	}
	return t.haul
}

// collectWritten reads the result and keeps the files, unless it is known why that cannot be done.
func (t *try) collectWritten(ctx context.Context, allocs []*jobs.Allocation, obstacle error) {
	sources := make([]source, len(allocs))
	for i, alloc := range allocs {
		if sources[i].Allocation = alloc; obstacle == nil {
			sources[i].entries, obstacle = t.disks.List(ctx, alloc, sharedFolder)
		}
	}
	if !t.Awaited && errors.Is(obstacle, fs.ErrNotExist) {
		return // It may never have started.
	}
	if err := obstacle; t.Result {
		if err == nil {
			err = t.readResult(ctx, sources)
		}
		if err != nil {
			t.noteLoss("result", err, t.limits.Wait)
		}
	}
	err := obstacle
	if err == nil {
		err = t.keepFiles(ctx, sources)
	}
	if err != nil {
		t.haul.Files = kept.Lost(t.noteLoss("files", err, t.limits.Wait))
	}
}

// refusal is a cause that no further try would change, in words for the request's owner.
type refusal string

func (r refusal) Error() string { return string(r) }

// noteLoss says why something was not kept, and returns that. It names no address.
func (t *try) noteLoss(what string, err error, patience time.Duration) (why string) {
	r, refused := errors.AsType[refusal](err)
	switch {
	case refused:
		why, patience = string(r), 0
	case errors.Is(err, kept.ErrStore):
		why = "the store is away or full; an operator can see why with usher doctor"
		if patience < t.limits.Wait && t.store.Failing() > t.limits.Wait {
			patience = 0 // A store that stays away must not slow every batch.
		}
	case errors.Is(err, fs.ErrNotExist):
		why, patience = "Nomad had removed the allocation's folder; an operator can raise gc_max_allocs on its node, or free its disk", 0
	case errors.Is(err, fs.ErrPermission):
		why, patience = "Usher's token for Nomad lacks the capability read-fs", 0
	default:
		why = "Nomad could not read from its node"
	}
	t.lost[why], t.haul.Patience = append(t.lost[why], what), max(t.haul.Patience, patience)
	return why
}

// noteNames tells of some files, and names the first few.
func (t *try) noteNames(what string, names []string) {
	if len(names) == 0 {
		return
	}
	var quoted []string
	for _, name := range names[:min(len(names), mostExamples)] {
		quoted = append(quoted, fmt.Sprintf("%.100q", t.Secrets.Mask(name)))
	}
	if more := len(names) - len(quoted); more > 0 {
		quoted = append(quoted, fmt.Sprintf("and %d more", more))
	}
	t.haul.Notes = append(t.haul.Notes, what+": "+strings.Join(quoted, ", "))
}

// takeTurn waits until a transfer of that size may begin, and has it weigh so much in its lane.
func takeTurn(ctx context.Context, lane *semaphore.Weighted, size, weight int64) (done func(), _ error) {
	if size <= smallSize {
		return func() {}, nil
	}
	return func() { lane.Release(weight) }, lane.Acquire(ctx, weight)
}

func (s source) entry(name string) *api.AllocFileInfo {
	if i := slices.IndexFunc(s.entries, func(entry *api.AllocFileInfo) bool { return entry.Name == name }); i >= 0 {
		return s.entries[i]
	}
	return nil
}

// regular tells a file from a link, a pipe and the like. Nomad would follow a link, and wait on a pipe for ever.
func regular(entry *api.AllocFileInfo) bool {
	return !strings.ContainsAny(entry.FileMode, "dLDpSc?")
}
