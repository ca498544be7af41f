package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/usherq/usher/internal/client"
	"github.com/usherq/usher/internal/wire"
	"github.com/usherq/usher/templates"
)

const templateNameHelp = "the template's `name` (default: that in its template block, or the job's)"

// readTemplate reads a path, under another name if one is given.
func readTemplate(path, name string) (templates.Source, error) {
	source, err := templates.ReadPath(path)
	if errors.Is(err, fs.ErrNotExist) {
		return source, fmt.Errorf("there is no %s; give a folder with usher.hcl, or a Nomad job file", path)
	}
	if name != "" {
		source.Name = name
	}
	if err == nil && (source.Name == "" || len(source.Files) == 0) {
		_, err = templates.Load(source) // says what is missing
	}
	return source, err
}

// templateArgument reads an argument that is either a path or a stored
// template, for which there are no files.
func templateArgument(argument, name string) (ref string, files wire.TemplateFiles, err error) {
	if !isPath(argument) {
		return argument, files, nil
	}
	source, err := readTemplate(argument, name)
	return source.Name, wire.FilesOf(source), err
}

func isPath(argument string) bool {
	_, notRef := templates.ParseRef(argument)
	_, absent := os.Stat(argument)
	return absent == nil || notRef != nil || strings.HasSuffix(argument, ".hcl") || strings.HasSuffix(argument, ".nomad")
}

func warnAll(a *app, warnings []string) {
	for _, warning := range warnings {
		a.note("warning: %s", warning)
	}
}

func templatePushCommand(a *app) *cobra.Command {
	var name, message, ifMatch string
	command := &cobra.Command{
		Use:     "push PATH",
		Short:   "Check a template and store it as a new revision",
		Example: "  usher template push ./shop -m \"More memory\"\n  usher template push redis.nomad.hcl --name cache",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			source, err := readTemplate(args[0], name)
			if err != nil {
				return err
			}
			return addRevision(cmd, a, templatePath(source.Name), ifMatch, wire.Push{TemplateFiles: wire.FilesOf(source), Message: message})
		},
	}
	command.Flags().StringVar(&name, "name", "", templateNameHelp)
	revisionFlags(command, &message, &ifMatch)
	return command
}

func revisionFlags(command *cobra.Command, message, ifMatch *string) {
	command.Flags().StringVarP(message, "message", "m", "", "a `text` for the log")
	command.Flags().StringVar(ifMatch, "if-match", "", "refuse unless this `revision` is still the highest; 0 for a new template")
}

func addRevision(cmd *cobra.Command, a *app, path, ifMatch string, body any) error {
	call := client.Call{Method: http.MethodPost, Path: path, Body: body}
	if ifMatch != "" {
		call.Header = http.Header{"If-Match": {ifMatch}}
	}
	var pushed wire.Pushed
	if err := a.client.Do(cmd.Context(), call, &pushed); err != nil {
		return err
	}
	return a.show(pushed, func() {
		warnAll(a, pushed.Warnings)
		a.say("Pushed %s:%d", pushed.Name, pushed.Revision.Revision)
		notePeriodic(a, pushed.Schedule)
	})
}

func templateCheckCommand(a *app) *cobra.Command {
	var name string
	var offline, strict bool
	command := &cobra.Command{
		Use:   "check PATH|TEMPLATE",
		Short: "Check a template as a push would, and store nothing",
		Long: `Check a template as a push would, and store nothing. Offline, which is also what
happens if no --addr is set and no Usher runs here, imports cannot be followed, and
neither Nomad nor the modules are asked.`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			checked, err := checkTemplate(cmd, a, args[0], name, offline)
			if err != nil {
				return err
			}
			err = a.show(checked, func() {
				warnAll(a, checked.Warnings)
				a.say("%s is valid", checked.Name)
			})
			if err == nil && strict && len(checked.Warnings) > 0 {
				return errors.New("there are warnings, and --strict is set")
			}
			return err
		},
	}
	command.Flags().StringVar(&name, "name", "", templateNameHelp)
	command.Flags().BoolVar(&offline, "offline", false, "check only what needs no server")
	command.Flags().BoolVar(&strict, "strict", false, "fail if there are warnings")
	return command
}

func checkTemplate(cmd *cobra.Command, a *app, argument, name string, offline bool) (checked wire.Template, err error) {
	ref, files, err := templateArgument(argument, name)
	if err != nil {
		return checked, err
	}
	if !offline {
		err := a.client.Post(cmd.Context(), templatePath(ref, "check"), files, &checked)
		if nobodyHere := client.Temporary(err) && client.StatusOf(err) == 0 && !cmd.Flags().Changed("addr"); !nobodyHere {
			return checked, err
		}
		a.note("No Usher runs at %s, so this check is offline: Nomad and the modules are not asked.", a.client.Addr())
	}
	template, err := templates.Load(files.Source(ref))
	if err != nil {
		return checked, err
	}
	return wire.ViewTemplate(template, template.Warnings), nil
}

func templateRenderCommand(a *app) *cobra.Command {
	var name, only string
	var inputs inputFlags
	command := &cobra.Command{
		Use:   "render PATH|TEMPLATE",
		Short: "Print the Nomad job as it stands after each stage",
		Long: `Print the Nomad job as it stands after each stage. Nothing is run, so earlier
stages' outputs are placeholders, as are required inputs that are not given.`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			ref, files, err := templateArgument(args[0], name)
			if err != nil {
				return err
			}
			body := wire.RenderTemplate{TemplateFiles: files}
			if body.Inputs, err = inputs.inputs(cmd.InOrStdin()); err != nil {
				return usageError(cmd, err)
			}
			var rendering wire.Rendering
			if err := a.client.Post(cmd.Context(), templatePath(ref, "render"), body, &rendering); err != nil {
				return err
			}
			if only != "" {
				return printStageJob(a, rendering, only)
			}
			return a.show(rendering, func() { printRendering(a, rendering) })
		},
	}
	command.Flags().StringVar(&name, "name", "", templateNameHelp)
	inputs.addTo(command)
	command.Flags().StringVar(&only, "stage", "", "print only the job after this `stage`, in the form that nomad job plan -json takes")
	return command
}

func printRendering(a *app, rendering wire.Rendering) {
	for _, stage := range rendering.Stages {
		switch {
		case stage.Skipped:
			a.say("# Stage %q is skipped.", stage.Stage)
		case stage.Job == nil:
			a.say("# Stage %q (%s) runs nothing in Nomad.", stage.Stage, stage.Kind)
		default:
			a.say("# After stage %q:\n%s", stage.Stage, indented(stage.Job))
		}
	}
}

func printStageJob(a *app, rendering wire.Rendering, name string) error {
	var others []string
	for _, stage := range rendering.Stages {
		if stage.Job != nil && stage.Stage == name {
			a.say("%s", indented(map[string]any{"Job": stage.Job}))
			return nil
		}
		if stage.Job != nil {
			others = append(others, stage.Stage)
		}
	}
	return fmt.Errorf("no stage %q runs anything in Nomad; those that do are: %s", name, strings.Join(others, ", "))
}

func indented(decoded any) string {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	_ = encoder.Encode(decoded) // it came from JSON
	return strings.TrimSpace(text.String())
}
