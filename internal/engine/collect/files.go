package collect

import (
	"context"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/usherq/usher/internal/store/kept"
	"github.com/usherq/usher/internal/workload"
	"github.com/usherq/usher/jobs"
)

const (
	// mostEntries, of files and folders, is as many as Nomad unpacks for a later stage by default.
	mostEntries = 4000
	longestPath = 1024
)

// found is a file on a node.
type found struct {
	kept.File
	alloc  *jobs.Allocation
	source string
}

// survey is the files of one run.
type survey struct {
	files   []found
	skipped []string
	entries int
	size    int64
}

// keepFiles gives each allocation a folder of its own if the stage has several.
func (t *try) keepFiles(ctx context.Context, sources []source) error {
	var all survey
	for _, s := range sources {
		var under string
		if len(sources) > 1 {
			index := strings.TrimSuffix(s.Name[strings.LastIndex(s.Name, "[")+1:], "]")
			under = strings.NewReplacer("/", "_", `\`, "_").Replace(s.TaskGroup) + "-" + index
		}
		if entry := s.entry(workload.FilesFolder); entry != nil && !entry.IsDir {
			return refusal("$USHER_FILES is no longer a folder; write into it, and do not replace it")
		} else if entry != nil {
			if err := t.walk(ctx, &all, s.Allocation, sharedFolder+"/"+workload.FilesFolder, under); err != nil {
				return err
			}
		}
	}
	t.noteNames("left out, since only plain files with printable names are kept", all.skipped)
	if len(all.files) == 0 {
		return nil
	}
	done, err := takeTurn(ctx, t.uploads, all.size, 1)
	if err != nil {
		return err
	}
	defer done()
	return t.upload(ctx, all.files)
}

func (t *try) walk(ctx context.Context, all *survey, alloc *jobs.Allocation, folder, under string) error {
	entries, err := t.disks.List(ctx, alloc, folder)
	if err != nil {
		return err
	}
	if all.entries += len(entries); all.entries > mostEntries {
		return refusal(fmt.Sprintf("$USHER_FILES has more than %d files and folders; pack them into an archive", mostEntries))
	}
	for _, entry := range entries {
		source, name := folder+"/"+entry.Name, strings.TrimPrefix(under+"/"+entry.Name, "/")
		switch {
		case strings.HasPrefix(entry.FileMode, "S"): // Nomad puts Consul's sockets here.
		case !kept.PlainName(entry.Name) || len(name) > longestPath || !entry.IsDir && !regular(entry):
			all.skipped = append(all.skipped, name)
		case entry.IsDir:
			if err := t.walk(ctx, all, alloc, source, name); err != nil {
				return err
			}
		default:
			all.size += entry.Size
			all.files = append(all.files, found{kept.File{Path: name, Size: entry.Size, Executable: strings.Contains(entry.FileMode, "x")}, alloc, source})
		}
		if all.size > t.limits.Files {
			return refusal(fmt.Sprintf("$USHER_FILES has more than the %d bytes that --files-bytes allows", t.limits.Files))
		}
	}
	return nil
}

// upload streams the files from their nodes to the store.
func (t *try) upload(ctx context.Context, files []found) error {
	blots := newBlotter(t.Secrets)
	index := make([]kept.File, len(files))
	for i, file := range files {
		index[i] = file.File
		index[i].Path = path.Clean(blots.text(file.Path))
	}
	var masked []string
	contents, sink := io.Pipe()
	copied := make(chan struct{})
	go func() {
		defer close(copied)
		for _, file := range files {
			blotted, err := t.copyFile(ctx, sink, file, blots)
			if err != nil {
				sink.CloseWithError(err)
				return
			}
			if blotted {
				masked = append(masked, file.Path)
			}
		}
		_ = sink.Close() // A pipe's never fails.
	}()
	handle, err := t.store.PutFiles(ctx, t.Holder, t.Seed, index, contents)
	_ = contents.Close()
	if <-copied; err == nil {
		t.haul.Files = handle
		t.noteNames("sensitive values were overwritten with * in", masked)
	}
	return err
}

// copyFile holds back the end of each chunk, where a secret may begin that the next completes.
func (t *try) copyFile(ctx context.Context, to io.Writer, file found, blots blotter) (blotted bool, _ error) {
	var held []byte
	var marks []bool
	for offset := int64(0); offset < file.Size; offset += chunkSize {
		chunk, err := t.read(ctx, file.alloc, file.source, offset, min(chunkSize, file.Size-offset))
		if err != nil {
			return false, err
		}
		held = slices.Concat(held, chunk)
		marks = blots.mark(held, marks)
		ready := len(held)
		if offset+chunkSize < file.Size {
			ready = max(ready-blots.longest, 0)
		}
		blotted = blot(held[:ready], marks) || blotted
		if _, err := to.Write(held[:ready]); err != nil {
			return false, err
		}
		held, marks = held[ready:], marks[min(ready, len(marks)):]
	}
	return blotted, nil
}
