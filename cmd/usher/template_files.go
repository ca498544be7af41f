package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/usherq/usher/internal/wire"
	"github.com/usherq/usher/templates"
)

func templateInitCommand(a *app) *cobra.Command {
	var name string
	command := &cobra.Command{
		Use:   "init [FOLDER]",
		Short: "Write a template to start from",
		Args:  cobra.MaximumNArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			folder := cmp.Or(append(args, ".")...)
			absolute, err := filepath.Abs(folder)
			if err != nil {
				return err
			}
			source := templates.Starter(cmp.Or(name, filepath.Base(absolute)))
			written, err := writeTemplate(folder, source, false, "choose another folder")
			if err != nil {
				return err
			}
			return a.show(map[string]any{"name": source.Name, "files": written}, func() {
				for _, file := range written {
					a.say("Wrote %s", file)
				}
				a.note("Next:\n  usher template push %q\n  usher submit %s", folder, source.Name)
			})
		},
	}
	command.Flags().StringVar(&name, "name", "", "the template's `name` (default: the folder's)")
	return command
}

func templatePullCommand(a *app) *cobra.Command {
	var force bool
	command := &cobra.Command{
		Use:   "pull TEMPLATE [FOLDER]",
		Short: "Write a revision's files into a folder, by default one with its name",
		Args:  cobra.RangeArgs(1, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			var pulled wire.Pulled
			if err := a.client.Get(cmd.Context(), templatePath(args[0], "files"), nil, &pulled); err != nil {
				return err
			}
			folder := cmp.Or(append(args[1:], filepath.Base(pulled.Name))...)
			if _, err := writeTemplate(folder, pulled.Source(pulled.Name), force, "choose another folder, or overwrite it with --force"); err != nil {
				return err
			}
			return a.show(pulled, func() {
				a.say("Pulled %s:%d into %s", pulled.Name, pulled.Revision, folder)
				a.note("To push an edit without overwriting anyone else's:\n  usher template push %q --name %s --if-match %d", folder, pulled.Name, pulled.Head)
			})
		},
	}
	command.Flags().BoolVar(&force, "force", false, "overwrite files that differ")
	return command
}

// writeTemplate writes nothing outside the folder, and nothing at all if it
// would overwrite a file that differs.
func writeTemplate(folder string, source templates.Source, overwrite bool, advice string) (written []string, err error) {
	if err := os.MkdirAll(folder, 0o755); err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(folder)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	names := slices.Sorted(maps.Keys(source.Files))
	for _, name := range names {
		if there, err := root.ReadFile(name); err == nil && !overwrite && !bytes.Equal(there, source.Files[name]) {
			return nil, fmt.Errorf("%s exists and differs; %s", filepath.Join(folder, name), advice)
		}
	}
	for _, name := range names {
		if err := errors.Join(root.MkdirAll(filepath.Dir(name), 0o755), root.WriteFile(name, source.Files[name], 0o644)); err != nil {
			return nil, err
		}
		written = append(written, filepath.Join(folder, name))
	}
	return written, nil
}
