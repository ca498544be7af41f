package plan

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/internal/authoring/jobwarn"
	"github.com/usherq/usher/jobs"
	"github.com/usherq/usher/stages"
	"github.com/usherq/usher/templates"
)

var (
	// Nomad's parser calls every job file input.hcl; a JSON job gives only a line.
	parserPosition = regexp.MustCompile(`(?:input\.hcl:|^line )(\d+)(?:,[\d,-]+)?: `)
	// Nomad's validator gives no position, but names groups and tasks.
	validatedPart = regexp.MustCompile(`Task (group )?(\S+) validation failed`)
	// valueError matches what the parser says of a value rather than of the file.
	valueError = regexp.MustCompile(`Invalid (value for|function argument|index|operand|count|dynamic for_each)` +
		`|Error in function call|Unsuitable (value|duration)|Unsupported attribute|Incorrect condition type|Iteration over`)
)

// tryPlan has the module plan a first start, and Nomad validate its workload.
func (c *check) tryPlan(ctx context.Context, stage *templates.Stage, module stages.Module, trial templates.Trial) error {
	request := stages.Request{Template: c.template.Name, Revision: c.template.Revision}
	if c.template.Pool == nil || stage.Personal || c.described[stage.Name].Personal {
		request.ID, request.Owner = "placeholder", "placeholder"
	}
	call := stages.Call{
		Request: request, Stage: stage.Name, Action: stages.Create, Config: trial.Config, Provisional: len(trial.Guessed) > 0,
	}
	planned, err := module.Plan(ctx, call)
	for _, warning := range planned.Warnings {
		c.warn(stage, warning)
	}
	if err == nil && planned.Failure != nil {
		err = planned.Failure
	}
	if err == nil && planned.Workload != nil {
		err = c.validate(ctx, stage, planned.Workload, func() *api.Job {
			twin, _ := twinJob(ctx, module, c.template, templates.Scope{}, call) // at worst, a warning is lost
			return twin
		})
	}
	f, refused := errors.AsType[*failure.Failure](err)
	switch {
	case !refused:
		return err
	case f.Reason == failure.ModuleAway:
		c.warn(stage, "its plan was not tried: "+f.Detail)
	case f.Class != failure.Pending:
		c.report(c.locate(stage, f), c.blamesGuess(stage, trial, f))
	}
	return nil
}

func (c *check) validate(ctx context.Context, stage *templates.Stage, workload *stages.Workload, twin func() *api.Job) error {
	job, err := jobs.Decode(workload.Job)
	if err != nil {
		return err
	}
	c.ports[stage.Name] = portLabels(job)
	c.warnOfJob(stage, jobwarn.Subject{Job: job, Twin: twin})
	// The ID is Usher's to choose, so a module need not give one.
	job.ID, job.Name = new("usher-check"), new("usher-check")
	return c.jobs.Validate(ctx, job)
}

// warnOfJob points into the job file, or at the stage whose module made the job.
func (c *check) warnOfJob(stage *templates.Stage, subject jobwarn.Subject) {
	if stage.JobFile != "" {
		subject.Source, _ = c.configs[stage.Name]["source"].(string)
	}
	// While the nodes are not known, there are none to hold a driver against.
	cluster, _ := c.jobs.Cluster()
	subject.Nodes = cluster.Nodes
	for _, warning := range jobwarn.Find(subject) {
		text := templates.Problem{File: stage.JobFile, Line: warning.Line, Message: warning.Message}.String()
		if stage.JobFile == "" {
			c.warn(stage, warning.Message)
		} else if !slices.Contains(c.warnings, text) { // stages may share a file
			c.warnings = append(c.warnings, text)
		}
	}
}

func (c *check) warn(stage *templates.Stage, text string) {
	problem := templates.Problem{File: stage.File, Line: stage.Line, Message: fmt.Sprintf("stage %q: %s", stage.Name, text)}
	c.warnings = append(c.warnings, problem.String())
}

// blamesGuess reports whether it may be a made-up value that was refused.
func (c *check) blamesGuess(stage *templates.Stage, trial templates.Trial, f *failure.Failure) bool {
	// The parser's later complaints may only be echoes of its first.
	first := f.Detail
	if complaints := parserPosition.Split(first, 3); len(complaints) > 1 {
		first = complaints[1]
	}
	return aboutValues(f) && slices.ContainsFunc(trial.Guessed, func(field string) bool {
		return valueError.MatchString(first) || quotes(first, c.configs[stage.Name][field])
	})
}

// aboutValues is false for a reason of a module's own. The module was told that
// its config is provisional, so such a refusal stands.
func aboutValues(f *failure.Failure) bool {
	return f.Reason == failure.InvalidJob || f.Reason == failure.InvalidConfig
}

// quotes reports whether a message has any of a value's texts in quotes.
func quotes(message string, value any) bool {
	switch value := value.(type) {
	case string:
		return strings.Contains(message, strconv.Quote(value))
	case []any:
		return slices.ContainsFunc(value, func(element any) bool { return quotes(message, element) })
	case map[string]any:
		for _, field := range value {
			if quotes(message, field) {
				return true
			}
		}
	}
	return false
}

// locate points into the job file if it is at fault, and else at the stage.
func (c *check) locate(stage *templates.Stage, f *failure.Failure) templates.Problem {
	if f.Reason != failure.InvalidJob || stage.JobFile == "" {
		return templates.Problem{File: stage.File, Line: stage.Line, Message: fmt.Sprintf("stage %q: %s", stage.Name, f.Detail)}
	}
	if at := parserPosition.FindStringSubmatch(f.Detail); at != nil {
		line, _ := strconv.Atoi(at[1])
		_, cause, _ := strings.Cut(f.Detail, at[0])
		return templates.Problem{File: stage.JobFile, Line: line, Message: strings.ReplaceAll(cause, "input.hcl", stage.JobFile)}
	}
	source, _ := c.configs[stage.Name]["source"].(string)
	return templates.Problem{File: stage.JobFile, Line: lineOfPart(source, f.Detail), Message: f.Detail}
}

// lineOfPart finds the first task or group that a message names, and in it the
// vault block if it speaks of Vault, or else the job.
func lineOfPart(source, message string) int {
	blocks := []string{`job\s+"`}
	for _, part := range validatedPart.FindAllStringSubmatch(message, 2) {
		keyword := "task"
		if part[1] != "" {
			keyword = "group"
		}
		blocks = append(blocks, keyword+`\s+"`+regexp.QuoteMeta(part[2])+`"`)
	}
	if strings.Contains(message, "Vault") {
		blocks = append(blocks, `vault\s*\{`)
	}
	offset := 0
	for _, block := range blocks {
		if at := regexp.MustCompile(`(?m)^[ \t]*` + block).FindStringIndex(source[offset:]); at != nil {
			offset += at[0]
		}
	}
	return 1 + strings.Count(source[:offset], "\n")
}

func portLabels(job *api.Job) []string {
	var labels []string
	for _, group := range job.TaskGroups {
		labels = append(labels, jobwarn.PortLabels(group)...)
	}
	slices.Sort(labels)
	return slices.Compact(labels)
}
