package collect

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/usherq/usher/internal/base/wait"
	"github.com/usherq/usher/internal/store/kept"
	"github.com/usherq/usher/internal/workload"
	"github.com/usherq/usher/jobs"
)

const (
	logFolder = sharedFolder + "/logs"
	// mostRuns is how many of a stage's allocations have their logs kept, so that a crash loop cannot fill the store.
	mostRuns = 100
)

var logName = regexp.MustCompile(`^([^.].*)\.(stdout|stderr)\.(\d+)$`)

// stream is what one task wrote to stdout or stderr, in the files that Nomad rotates.
type stream struct {
	task, name string
	files      []logFile
	size       int64
}

type logFile struct {
	name   string
	number int
	size   int64
}

// keepLogs gives the last lines of the first allocation even if the store takes nothing.
func (t *try) keepLogs(ctx context.Context, allocs []*jobs.Allocation) (failed error) {
	masker, stored := t.Secrets.Masker(), false
	for n, alloc := range allocs {
		streams, err := t.listFlushed(ctx, alloc)
		failed = cmp.Or(failed, err)
		var tails [][]string
		for part, s := range streams {
			if s.size == 0 {
				continue
			}
			log := kept.Log{
				Holder: t.Holder, Order: t.Order, Stage: t.Stage, Allocation: alloc.ID, Part: part, Change: t.Change, Task: s.task, Stream: s.name,
			}
			tail, err := t.keepStream(ctx, alloc, s, masker, log, !errors.Is(failed, kept.ErrStore))
			if failed, stored = cmp.Or(failed, err), stored || err == nil; len(tail) > 0 {
				tails = append(tails, tail)
			}
		}
		if n == 0 {
			t.haul.Logs = workload.LastLines(tails)
		}
	}
	if stored && failed == nil && t.Number > 1 {
		return t.store.TrimLogs(ctx, t.Holder, t.Stage, max(mostRuns, len(allocs)))
	}
	return failed
}

func (t *try) keepStream(ctx context.Context, alloc *jobs.Allocation, s stream, masker *strings.Replacer, log kept.Log, store bool) (tail []string, _ error) {
	done, err := takeTurn(ctx, t.logBytes, s.size, min(s.size, t.limits.Log))
	if err != nil {
		return nil, err
	}
	defer done()
	raw, err := t.readEnd(ctx, alloc, s)
	if err != nil {
		return nil, err
	}
	text := masker.Replace(string(raw))
	for rest := strings.TrimSuffix(text, "\n"); len(tail) < workload.EvidenceLines; {
		i := strings.LastIndexByte(rest, '\n')
		if tail = slices.Insert(tail, 0, kept.Text(rest[i+1:])); i < 0 {
			break
		}
		rest = rest[:i]
	}
	if store {
		err = t.store.PutLog(ctx, log, text)
	}
	return tail, err
}

// readEnd reads as much of a stream's end as is kept. If that is not all, its first line says so.
func (t *try) readEnd(ctx context.Context, alloc *jobs.Allocation, s stream) (text []byte, _ error) {
	skip := max(s.size-t.limits.Log, 0)
	cut := skip > 0
	text = make([]byte, 0, s.size-skip)
	for _, file := range s.files {
		from := min(skip, file.size)
		part, err := t.read(ctx, alloc, logFolder+"/"+file.name, from, file.size-from)
		if err != nil {
			return nil, err
		}
		text, skip = append(text, part...), skip-from
	}
	if !cut && s.files[0].number == 0 {
		return text, nil
	}
	// What is left of the first line may be half of a secret, which would not be recognised.
	if _, rest, found := bytes.Cut(text, []byte("\n")); found {
		text = rest
	} else {
		text = text[min(newBlotter(t.Secrets).longest, len(text)):]
	}
	why := "the job's logs block had Nomad drop them"
	if cut {
		why = fmt.Sprintf("--log-bytes keeps the last %d bytes", t.limits.Log)
	}
	return append([]byte("[usher: earlier lines are missing: "+why+"]\n"), text...), nil
}

// listFlushed lists the streams once Nomad has written out their last words.
func (t *try) listFlushed(ctx context.Context, alloc *jobs.Allocation) ([]stream, error) {
	var last int64
	for _, state := range alloc.TaskStates {
		if events := state.Events; len(events) > 0 {
			last = max(last, events[len(events)-1].Time)
		}
	}
	flushed := time.Now().Add(min(time.Until(time.Unix(0, last).Add(workload.LogFlush)), workload.LogFlush))
	early := time.Now().Before(flushed)
	streams, err := t.listStreams(ctx, alloc)
	if err != nil || len(streams) == 0 || !early {
		return streams, err
	}
	if !wait.For(ctx, time.Until(flushed)) {
		return nil, ctx.Err()
	}
	return t.listStreams(ctx, alloc)
}

// listStreams puts stderr after stdout, because that is where a crash leaves its message.
func (t *try) listStreams(ctx context.Context, alloc *jobs.Allocation) (streams []stream, _ error) {
	entries, err := t.disks.List(ctx, alloc, logFolder)
	for _, entry := range entries {
		m := logName.FindStringSubmatch(entry.Name)
		if m == nil || !regular(entry) || alloc.TaskStates[m[1]] == nil {
			continue
		}
		i := slices.IndexFunc(streams, func(s stream) bool { return s.task == m[1] && s.name == m[2] })
		if i < 0 {
			i, streams = len(streams), append(streams, stream{task: m[1], name: m[2]})
		}
		number, _ := strconv.Atoi(m[3])
		streams[i].files, streams[i].size = append(streams[i].files, logFile{entry.Name, number, entry.Size}), streams[i].size+entry.Size
	}
	for _, s := range streams {
		slices.SortFunc(s.files, func(a, b logFile) int { return cmp.Compare(a.number, b.number) })
	}
	slices.SortFunc(streams, func(a, b stream) int { return cmp.Or(cmp.Compare(a.task, b.task), cmp.Compare(b.name, a.name)) })
	return streams, err
}
