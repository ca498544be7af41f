package main

import (
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/usherq/usher/internal/client"
	"github.com/usherq/usher/internal/wire"
)

func templateSyncCommand(a *app) *cobra.Command {
	var body wire.Sync
	var dryRun bool
	command := &cobra.Command{
		Use:   "sync FOLDER",
		Short: "For CI: push the templates in a folder that have changed, and tag them",
		Long: `Push the templates in a folder that have changed, and tag them. Each folder with
usher.hcl is one, and so is each job file (*.nomad, *.nomad.hcl) outside such folders.

All are checked first, as they will be once all are pushed. If one is broken, nothing is
pushed or tagged. Templates that are archived, or not in the folder, are left alone.`,
		Example: "  usher template sync ./templates --dry-run\n  usher template sync ./templates --tag stable -m \"$COMMIT\"",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if body.Templates, err = readTemplates(args[0]); err != nil {
				return err
			}
			var synced wire.Synced
			call := client.Call{Method: http.MethodPost, Path: "/templates", Query: url.Values{"dry_run": {ifSet(dryRun)}}, Body: body}
			if err := a.client.Do(cmd.Context(), call, &synced); err != nil {
				return err
			}
			return a.show(synced, func() { printSynced(a, synced, dryRun) })
		},
	}
	flags := command.Flags()
	flags.StringSliceVar(&body.Tags, "tag", nil, "point this `tag` at each template's revision, changed or not; may be repeated")
	flags.StringVarP(&body.Message, "message", "m", "", "a `text` for the log")
	flags.BoolVar(&dryRun, "dry-run", false, "only check, and print what would be done")
	return command
}

// readTemplates reads every template in a folder, and names all that it cannot.
func readTemplates(folder string) (map[string]wire.TemplateFiles, error) {
	if info, err := os.Stat(folder); err != nil || !info.IsDir() {
		return nil, fmt.Errorf("there is no folder %s", folder)
	}
	paths, err := findTemplates(folder)
	if err != nil {
		return nil, err
	}
	if len(paths) == 0 {
		return nil, fmt.Errorf("%s has no template: no folder with usher.hcl, and no *.nomad or *.nomad.hcl", folder)
	}
	all, pathOf := map[string]wire.TemplateFiles{}, map[string]string{}
	var errs []error
	for _, path := range paths {
		source, err := readTemplate(path, "")
		switch other, taken := pathOf[source.Name]; {
		case err != nil:
			errs = append(errs, fmt.Errorf("%s: %w", path, err))
		case taken:
			errs = append(errs, fmt.Errorf("%s and %s are both named %q; rename one", other, path, source.Name))
		default:
			all[source.Name], pathOf[source.Name] = wire.FilesOf(source), path
		}
	}
	return all, errors.Join(errs...)
}

func findTemplates(folder string) (paths []string, _ error) {
	err := fs.WalkDir(os.DirFS(folder), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return fmt.Errorf("read %s: %w", folder, err)
		}
		path := filepath.Join(folder, filepath.FromSlash(name))
		_, noMainFile := os.Stat(filepath.Join(path, "usher.hcl")) // This follows a link to a template's folder.
		isJob := !entry.IsDir() && (strings.HasSuffix(name, ".nomad") || strings.HasSuffix(name, ".nomad.hcl"))
		isHidden := name != "." && strings.HasPrefix(entry.Name(), ".")
		if !isHidden && (noMainFile == nil || isJob) {
			paths = append(paths, path)
		}
		if entry.IsDir() && (isHidden || noMainFile == nil) {
			return fs.SkipDir
		}
		return nil
	})
	return paths, err
}

func printSynced(a *app, synced wire.Synced, dryRun bool) {
	warnAll(a, synced.Warnings)
	t := a.table("TEMPLATE", "ACTION", "REVISION", "TAGS MOVED")
	for _, item := range synced.Items {
		t.row(item.Name, item.Action, item.Revision, strings.Join(item.Tags, ","))
	}
	t.flush()
	for _, item := range synced.Items {
		if item.Diff != "" {
			a.say("\n%s", strings.TrimSuffix(item.Diff, "\n"))
		}
	}
	if dryRun {
		a.note("This was a dry run: nothing was pushed or tagged.")
	}
}
