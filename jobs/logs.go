package jobs

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/nomad/api"
)

const (
	// Readers of logs take turns on a few connections, and none holds one
	// while it waits for more, so they cannot starve the calls that matter.
	maxLogReads = 4
	logChunk    = 256 << 10
	logFolder   = "alloc/logs"
)

var logName = regexp.MustCompile(`^([^.].*)\.(stdout|stderr)\.(\d+)$`)

// LogLine is one line that a task wrote.
type LogLine struct {
	Task string
	// Stream is "stdout" or "stderr".
	Stream string
	Text   string
}

// LogOptions chooses what a LogReader reads.
type LogOptions struct {
	// Task and Stream, when set, leave out the others.
	Task, Stream string
	// Tail, when set, starts each stream that many lines before its end.
	Tail int
}

// LogReader reads one allocation's logs, each time from where it left off.
type LogReader struct {
	client  *Client
	alloc   *Allocation
	opts    LogOptions
	begun   bool
	streams map[LogLine]*logPosition
}

type logPosition struct {
	file    int
	offset  int64
	partial []byte
}

type logFile struct {
	name   string
	stream LogLine
	number int
	size   int64
}

// Logs returns a reader of the allocation's logs.
func (c *Client) Logs(alloc *Allocation, opts LogOptions) *LogReader {
	return &LogReader{client: c, alloc: alloc, opts: opts, streams: map[LogLine]*logPosition{}}
}

// Read emits the lines written since the last call. A line without its end
// is held back unless this call is the last.
func (r *LogReader) Read(ctx context.Context, last bool, emit func(LogLine) error) error {
	streams, err := r.list(ctx)
	if err != nil {
		return err
	}
	for _, files := range streams {
		if !r.begun && r.opts.Tail > 0 {
			err = r.readTail(ctx, files, last, emit)
		} else {
			err = r.readOn(ctx, files, last, emit)
		}
		if err != nil {
			return err
		}
	}
	r.begun = true
	return nil
}

// readTail looks no further back than a chunk.
func (r *LogReader) readTail(ctx context.Context, files []logFile, last bool, emit func(LogLine) error) error {
	start, left := &logPosition{}, int64(logChunk)
	for _, file := range slices.Backward(files) {
		start.file, start.offset = file.number, max(file.size-left, 0)
		if left -= file.size; left <= 0 {
			break
		}
	}
	r.streams[files[0].stream] = start
	var lines []LogLine
	if err := r.readOn(ctx, files, last, func(line LogLine) error {
		lines = append(lines, line)
		return nil
	}); err != nil {
		return err
	}
	for _, line := range lines[max(len(lines)-r.opts.Tail, 0):] {
		if err := emit(line); err != nil {
			return err
		}
	}
	return nil
}

func (r *LogReader) readOn(ctx context.Context, files []logFile, last bool, emit func(LogLine) error) error {
	stream := files[0].stream
	at := cmp.Or(r.streams[stream], &logPosition{})
	r.streams[stream] = at
	for _, file := range files {
		if file.number > at.file {
			at.file, at.offset = file.number, 0
		}
		for file.number == at.file && at.offset < file.size {
			data, err := r.readAt(ctx, file.name, at.offset, min(file.size-at.offset, logChunk))
			if err != nil {
				return err
			}
			if len(data) == 0 {
				break
			}
			at.offset += int64(len(data))
			at.partial = append(at.partial, data...)
			if err := at.emitLines(stream, false, emit); err != nil {
				return err
			}
		}
	}
	return at.emitLines(stream, last, emit)
}

func (at *logPosition) emitLines(line LogLine, flush bool, emit func(LogLine) error) error {
	for len(at.partial) > 0 {
		text, rest, whole := bytes.Cut(at.partial, []byte("\n"))
		if !whole && !flush && len(text) < logChunk {
			break
		}
		at.partial = rest
		line.Text = strings.ToValidUTF8(strings.TrimSuffix(string(text), "\r"), "\uFFFD")
		if err := emit(line); err != nil {
			return err
		}
	}
	return nil
}

// list returns the files of each wanted stream, in the order they were written.
func (r *LogReader) list(ctx context.Context) ([][]logFile, error) {
	var entries []*api.AllocFileInfo
	err := r.inTurn(ctx, func(q *api.QueryOptions) (err error) {
		entries, _, err = r.client.nomad.AllocFS().List(&api.Allocation{ID: r.alloc.ID}, logFolder, q)
		return err
	})
	var files []logFile
	for _, entry := range entries {
		m := logName.FindStringSubmatch(entry.Name)
		if m == nil || cmp.Or(r.opts.Task, m[1]) != m[1] || cmp.Or(r.opts.Stream, m[2]) != m[2] {
			continue
		}
		number, _ := strconv.Atoi(m[3])
		files = append(files, logFile{entry.Name, LogLine{Task: m[1], Stream: m[2]}, number, entry.Size})
	}
	// Stderr comes last, because that is where a crash leaves its message.
	slices.SortFunc(files, func(a, b logFile) int {
		return cmp.Or(cmp.Compare(a.stream.Task, b.stream.Task), cmp.Compare(b.stream.Stream, a.stream.Stream), a.number-b.number)
	})
	var streams [][]logFile
	for i, file := range files {
		if i == 0 || file.stream != files[i-1].stream {
			streams = append(streams, nil)
		}
		streams[len(streams)-1] = append(streams[len(streams)-1], file)
	}
	return streams, err
}

// readAt goes through the agent. The API's own call dials the node first,
// which may be out of reach and would escape the bound on connections.
func (r *LogReader) readAt(ctx context.Context, name string, offset, limit int64) (data []byte, err error) {
	err = r.inTurn(ctx, func(q *api.QueryOptions) error {
		q.Params = map[string]string{
			"path":   logFolder + "/" + name,
			"offset": strconv.FormatInt(offset, 10),
			"limit":  strconv.FormatInt(limit, 10),
		}
		body, err := r.client.nomad.Raw().Response("/v1/client/fs/readat/"+r.alloc.ID, q)
		if err != nil {
			return err
		}
		defer func() { _ = body.Close() }()
		data, err = io.ReadAll(body)
		return err
	})
	return data, err
}

// inTurn makes one call. Files that are not there yet, or any more, are empty.
func (r *LogReader) inTurn(ctx context.Context, call func(*api.QueryOptions) error) error {
	select {
	case r.client.logReads <- struct{}{}:
		defer func() { <-r.client.logReads }()
	case <-ctx.Done():
		return ctx.Err()
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	err := call(r.client.query(ctx, r.alloc.Namespace))
	_, text := answer(err)
	if err != nil && !notFound(err) && !strings.Contains(text, "no such file") && !strings.Contains(text, "Unknown allocation") {
		return fmt.Errorf("read the logs of allocation %s: %w", r.alloc.ID, err)
	}
	return nil
}
