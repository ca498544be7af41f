package main

import (
	"flag"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

var update = flag.Bool("update", false, "rewrite docs/reference/cli.md")

const manualHead = `# Command line

<!-- Generated from the commands' own help: go test ./cmd/usher -run Manual -update -->

Every flag can also be set by a variable: ` + "`--jwt-secret` is `USHER_JWT_SECRET`" + `. The flag wins.
Results go to standard output; progress and errors go to standard error. The exit status is 0 for success,
1 for a failure, 2 for wrong arguments and 130 after Ctrl-C.

These flags go with any command:

`

func TestManualIsCurrent(t *testing.T) {
	const file = "../../docs/reference/cli.md"
	root := rootCommand(&app{stdout: io.Discard, stderr: io.Discard})
	var page strings.Builder
	page.WriteString(manualHead)
	writeFlags(&page, root.PersistentFlags())
	page.WriteString("| Command | |\n|---|---|\n")
	for _, command := range root.Commands() {
		if !command.Hidden {
			fmt.Fprintf(&page, "| [`%s`](#usher-%[1]s) | %s |\n", command.Name(), command.Short)
		}
	}
	page.WriteString("\n")
	for _, command := range root.Commands() {
		writeCommand(&page, command, "##")
	}
	want := strings.TrimSpace(page.String()) + "\n"

	if *update {
		if err := os.WriteFile(file, []byte(want), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if got, err := os.ReadFile(file); err != nil || string(got) != want {
		t.Errorf("docs/reference/cli.md is out of date (%v); run: go test ./cmd/usher -run Manual -update", err)
	}
}

func writeCommand(page *strings.Builder, command *cobra.Command, heading string) {
	if command.Hidden {
		return
	}
	about := command.Long
	if about == "" {
		about = command.Short + "."
	}
	fmt.Fprintf(page, "%s %s\n\n%s\n\n", heading, command.CommandPath(), about)
	if !command.HasSubCommands() || command.Example != "" {
		fmt.Fprintf(page, "```\n%s\n```\n\n", strings.TrimSpace(strings.TrimSuffix(command.UseLine(), " [flags]")+"\n\n"+command.Example))
	}
	writeFlags(page, command.LocalFlags())
	for _, child := range command.Commands() {
		writeCommand(page, child, "###")
	}
}

func writeFlags(page *strings.Builder, flags *pflag.FlagSet) {
	if !flags.HasAvailableFlags() {
		return
	}
	page.WriteString("| Flag | Default | |\n|---|---|---|\n")
	flags.VisitAll(func(flag *pflag.Flag) {
		if flag.Hidden {
			return
		}
		value, usage := pflag.UnquoteUsage(flag)
		name := strings.TrimSpace("--" + flag.Name + " " + strings.ToUpper(value))
		if flag.Shorthand != "" {
			name = "-" + flag.Shorthand + ", " + name
		}
		var preset string
		switch flag.DefValue {
		case "", "0", "0s", "false", "[]":
		default:
			preset = "`" + flag.DefValue + "`"
		}
		fmt.Fprintf(page, "| `%s` | %s | %s |\n", strings.ReplaceAll(name, "|", `\|`), preset, strings.ReplaceAll(usage, "|", `\|`))
	})
	page.WriteString("\n")
}
