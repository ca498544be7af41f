package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/usherq/usher/internal/client"
	"github.com/usherq/usher/internal/store/kept"
	"github.com/usherq/usher/internal/wire"
)

// listedFile is a file with the name under which it is shown and saved.
type listedFile struct {
	wire.File
	Name    string `json:"name"`
	Request string `json:"request"`
}

// fileList is the files at or below a path, and why any of those that were written are missing.
type fileList struct {
	Items   []listedFile      `json:"items"`
	Missing map[string]string `json:"missing,omitempty"`

	under string
}

func filesCommand(a *app) *cobra.Command {
	var owner, to string
	command := &cobra.Command{
		Use:   "files REQUEST [PATH]",
		Short: "List or download the files that a request's batches have written",
		Long: `List the files that a request's batches have written to $USHER_FILES, each as
STAGE/NAME, or for an array as INDEX/STAGE/NAME. PATH chooses a folder or one file.
With --to, they are saved under those names in a folder, in place of any that are
there. The exit status is 1 if some were not kept.`,
		Example: "usher files train\nusher files train --to out\nusher files train fit/model.json --to -",
		Args:    cobra.RangeArgs(1, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			r, err := readRequest(ctx, a, args[0], owner)
			if err != nil {
				return err
			}
			list := &fileList{Items: []listedFile{}, Missing: map[string]string{}, under: path.Clean("/" + strings.Join(args[1:], ""))[1:]}
			if err := list.addAll(ctx, a, &r); err != nil {
				return err
			}
			if len(list.Items)+len(list.Missing) == 0 && (list.under != "" || to != "") {
				return fmt.Errorf("request %s is %s, and has no files%s; usher files %[1]s lists them", args[0], r.State, strings.TrimSuffix(" at "+list.under, " at "))
			}
			return cmp.Or(list.deliver(ctx, a, to), list.complain())
		},
	}
	addOwnerFlag(command, &owner)
	command.Flags().StringVar(&to, "to", "", "download them into this `folder`; - prints one file")
	return command
}

// addAll lists a request's files, or those of each member of an array.
func (l *fileList) addAll(ctx context.Context, a *app, r *wire.Request) error {
	if r.Members == nil {
		return l.add(ctx, a, r.ID, "")
	}
	for page, err := range requestPages(ctx, a, url.Values{"parent": {r.ID}, "owner": {r.Owner}}) {
		if err != nil {
			return err
		}
		for _, member := range page.Items {
			if folder := strconv.Itoa(*member.Index); len(kept.FilesOf(member.Stages)) > 0 && (l.under == "" || within(l.under, folder)) {
				if err := l.add(ctx, a, member.ID, folder); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// add lists one request's files, with their names below a folder.
func (l *fileList) add(ctx context.Context, a *app, request, folder string) error {
	var files wire.Files
	if err := a.client.Get(ctx, client.Path("job", request, "files"), nil, &files); err != nil {
		return err
	}
	for _, file := range files.Items {
		if name := path.Join(folder, file.Stage, file.Path); within(name, l.under) {
			l.Items = append(l.Items, listedFile{file, name, request})
		}
	}
	for stage, why := range files.Missing {
		if name := path.Join(folder, stage); within(name, l.under) || within(l.under, name) {
			l.Missing[name] = why
		}
	}
	return nil
}

func within(name, folder string) bool {
	return folder == "" || name == folder || strings.HasPrefix(name, folder+"/")
}

func (l *fileList) deliver(ctx context.Context, a *app, to string) error {
	switch {
	case len(l.Items) == 0 && to != "":
		return nil
	case to == "-" && len(l.Items) > 1:
		return &exitError{exitUsage, fmt.Errorf("--to - prints one file, and there are %d; name one, such as %s", len(l.Items), l.Items[0].Name)}
	case to == "-":
		return l.Items[0].copyTo(ctx, a, a.stdout)
	case to != "":
		if err := l.save(ctx, a, to); err != nil {
			return err
		}
	}
	return a.show(l, func() {
		if len(l.Items) == 0 {
			a.note("No files.")
			return
		}
		t := a.table("BYTES", "FILE")
		for _, file := range l.Items {
			t.row(file.Size, filepath.Join(to, file.Name))
		}
		t.flush()
	})
}

// save cannot be led out of the folder, by a name or by a link that is there.
func (l *fileList) save(ctx context.Context, a *app, folder string) error {
	if err := os.MkdirAll(folder, 0o777); err != nil {
		return err
	}
	root, err := os.OpenRoot(folder)
	if err != nil {
		return err
	}
	defer root.Close()
	for _, file := range l.Items {
		if err := file.save(ctx, a, root); err != nil {
			return fmt.Errorf("save %s: %w", file.Name, err)
		}
	}
	return nil
}

// save leaves no file that is cut short.
func (f listedFile) save(ctx context.Context, a *app, root *os.Root) error {
	if err := root.MkdirAll(path.Dir(f.Name), 0o777); err != nil {
		return err
	}
	mode := os.FileMode(0o666)
	if f.Executable {
		mode = 0o777
	}
	draft := path.Join(path.Dir(f.Name), fmt.Sprint(".usher-", os.Getpid()))
	out, err := root.OpenFile(draft, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	if err = cmp.Or(f.copyTo(ctx, a, out), out.Close()); err == nil {
		err = root.Rename(draft, f.Name)
	}
	if err != nil {
		return errors.Join(err, root.Remove(draft))
	}
	return nil
}

func (f listedFile) copyTo(ctx context.Context, a *app, w io.Writer) error {
	return a.public.Download(ctx, f.Request, f.Stage, f.Path, w)
}

func (l *fileList) complain() (err error) {
	for _, name := range slices.Sorted(maps.Keys(l.Missing)) {
		err = errors.Join(err, fmt.Errorf("the files of %s are missing: %s", name, l.Missing[name]))
	}
	return err
}
