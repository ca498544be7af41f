package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/usherq/usher/internal/client"
	"github.com/usherq/usher/internal/client/sheet"
	"github.com/usherq/usher/internal/wire"
)

var memberField = regexp.MustCompile(`^each\[(\d+)\]`)

// arrayFlags gives the members of an array.
type arrayFlags struct {
	each     []string
	eachFile string

	product map[string]any
	// lines has the line of the file that each member came from.
	lines []int
}

func (f *arrayFlags) addTo(command *cobra.Command) {
	command.Flags().StringArrayVar(&f.each, "each", nil,
		"a member for each of an input's values, as `name=values`: 1..200, 0..100:5, a,b,c or a JSON list; repeat it for every combination")
	command.Flags().StringVar(&f.eachFile, "each-file", "",
		"a member for each row of this `file`: CSV whose header names inputs, or JSON Lines; - for standard input")
}

// check finds what is wrong with the flags alone.
func (f *arrayFlags) check(s *submission) (err error) {
	isArray := len(f.each) > 0 || f.eachFile != ""
	switch {
	case s.body.MaxRunning < 0:
		return errors.New("--max-running must be at least 1")
	case s.body.MaxRunning > 0 && !isArray:
		return errors.New("--max-running bounds an array, so it needs --each or --each-file")
	case f.eachFile == "-" && s.file == "-":
		return errors.New("--each-file and --input-file cannot both read standard input")
	case len(s.body.Replace) > 0 && (isArray || len(s.after) > 0):
		return errors.New("--replace changes a live request, and --each, --each-file and --after make a new one")
	}
	f.product, err = parseProduct(f.each)
	return err
}

// members is nil for a request that is no array.
func (f *arrayFlags) members(ctx context.Context, a *app, template string, stdin io.Reader) (wire.Each, error) {
	if len(f.product) > 0 {
		return wire.Each(asText(f.product)), nil
	}
	if f.eachFile == "" {
		return nil, nil
	}
	data, err := readFileOrStdin(f.eachFile, stdin)
	if err != nil {
		return nil, &exitError{exitUsage, fmt.Errorf("--each-file: %w", err)}
	}
	var described wire.Template
	if err := a.client.Get(ctx, client.Path("templates", template), nil, &described); err != nil {
		return nil, err
	}
	if f.eachFile == "-" {
		f.eachFile = "standard input"
	}
	read, err := sheet.Read(f.eachFile, data, described.Inputs)
	if err == nil && len(read.Rows) > wire.MaxMembers {
		err = fmt.Errorf("%s has %d rows, and an array has at most %d members", f.eachFile, len(read.Rows), wire.MaxMembers)
	}
	if err != nil {
		return nil, nothingSubmitted(err)
	}
	for _, title := range read.Titles {
		a.note("%s: passing over %.60q, above the header", f.eachFile, title)
	}
	f.lines = read.Lines
	return json.Marshal(read.Rows)
}

// locate rewords the refusal of a member, to name its line in the file.
func (f *arrayFlags) locate(err error) error {
	problem, ok := errors.AsType[*client.Problem](err)
	if !ok || len(problem.Errors) != 1 {
		return err
	}
	cause := problem.Errors[0]
	match := memberField.FindStringSubmatch(cause.Field)
	if match == nil {
		return err
	}
	if index, _ := strconv.Atoi(match[1]); index < len(f.lines) {
		return nothingSubmitted(wire.CauseError{Cause: wire.Cause{File: f.eachFile, Line: f.lines[index], Message: cause.Message}})
	}
	return nothingSubmitted(fmt.Errorf("member %s: %s", match[1], cause.Message))
}

func nothingSubmitted(err error) error { return fmt.Errorf("%w\nNothing was submitted", err) }
