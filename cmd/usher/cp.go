package main

import (
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/usherq/usher/internal/client/inside"
)

func cpCommand(a *app) *cobra.Command {
	var where taskFlags
	command := &cobra.Command{
		Use:   "cp FROM TO",
		Short: "Copy a file or folder to or from a request's task",
		Long: `Copy a file or folder to or from a request's task. One side is REQUEST:PATH, where
the path is relative to the task's folder. If TO is a folder, or ends in a slash, the
copy goes into it. Write a local name that has a colon as ./a:b. The task needs
/bin/sh and tar. Whoever may use usher exec may copy.`,
		Example: "usher cp report.py box:local/\nusher cp box:local/results .",
		Args:    cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			source, from := splitPlace(args[0])
			destination, to := splitPlace(args[1])
			if (source == "") == (destination == "") || args[0] == "" || args[1] == "" {
				return usageError(cmd, errors.New("one side must be REQUEST:PATH, and the other a local path"))
			}
			return where.reach(a, source+destination, func(target inside.Target) error {
				if source != "" {
					return target.CopyOut(cmd.Context(), from, to)
				}
				return target.CopyIn(cmd.Context(), from, to)
			})
		},
	}
	where.addTo(command)
	return command
}

// splitPlace gives no request for a local path.
func splitPlace(place string) (request, path string) {
	request, path, found := strings.Cut(place, ":")
	if !found || request == "" || strings.Contains(request, "/") {
		return "", place
	}
	return request, path
}
