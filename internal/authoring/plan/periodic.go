package plan

import (
	"context"
	"encoding/json"
	"errors"
	"reflect"
	"regexp"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/internal/base/exact"
	"github.com/usherq/usher/internal/schedule"
	"github.com/usherq/usher/internal/schedule/timetable"
	"github.com/usherq/usher/templates"
)

// Periodic is what a job's periodic block asks for.
type Periodic struct {
	schedule.Timing
	Enabled bool
}

// periodicBlock finds what may be the block, in HCL or JSON. Nomad says whether it is.
var periodicBlock = regexp.MustCompile(`(?i)\bperiodic"?\s*[=:]?\s*[{\[]`)

// Periodic returns the first periodic block among the jobs that run with these inputs, or nil.
func (p *Planner) Periodic(ctx context.Context, template *templates.Template, inputs json.RawMessage) (*Periodic, error) {
	for _, stage := range template.Stages {
		if stage.JobFile == "" {
			continue
		}
		// What cannot be worked out is for a request to report.
		instance, err := template.Evaluate(stage.Name, templates.Scope{Inputs: inputs})
		if err != nil {
			continue
		}
		if periodic, _, err := p.readPeriodic(ctx, instance.Config); periodic != nil || err != nil {
			return periodic, err
		}
	}
	return nil, nil
}

// readPeriodic has Nomad read the block of a job stage's file, which may use variables.
func (p *Planner) readPeriodic(ctx context.Context, config json.RawMessage) (_ *Periodic, line int, err error) {
	var file struct {
		Source string         `json:"source"`
		Vars   map[string]any `json:"vars"`
	}
	err = exact.Unmarshal(config, &file)
	at := periodicBlock.FindStringIndex(file.Source)
	if err != nil || at == nil {
		return nil, 0, nil
	}
	job, err := p.files.Render(ctx, file.Source, file.Vars)
	if err != nil || job.Periodic == nil {
		return nil, 0, err
	}
	return periodicOf(job.Periodic), 1 + strings.Count(file.Source[:at[0]], "\n"), nil
}

func periodicOf(block *api.PeriodicConfig) *Periodic {
	block.Canonicalize()
	timing := schedule.Timing{Crons: block.Specs, Zone: *block.TimeZone, Overlap: timetable.Allow, Missed: timetable.Last}
	if *block.Spec != "" {
		timing.Crons = append(timing.Crons, *block.Spec)
	}
	if *block.ProhibitOverlap {
		timing.Overlap = timetable.Skip
	}
	return &Periodic{timing, *block.Enabled}
}

// checkPeriodic returns an error only for an outage.
func (c *check) checkPeriodic(ctx context.Context, stage *templates.Stage, trial templates.Trial) error {
	if stage.JobFile == "" {
		return nil
	}
	periodic, line, err := c.readPeriodic(ctx, trial.Config)
	if _, reported := errors.AsType[*failure.Failure](err); reported {
		return nil
	}
	if periodic == nil {
		return err
	}
	if c.periodic != nil && !reflect.DeepEqual(c.periodic, periodic) {
		c.refuse(stage.JobFile, line, "a template has one schedule, and another of its jobs has another periodic block; make them the same, or remove one")
	}
	c.periodic = periodic
	if _, err := periodic.Rules(); err != nil && periodic.Enabled {
		problem := templates.Problem{File: stage.JobFile, Line: line, Message: "periodic: " + err.Error()}
		if errors.Is(err, schedule.ErrLocalZone) { // Nomad takes it, and the job can still be submitted.
			c.warnings = append(c.warnings, problem.String())
		} else {
			c.report(problem, c.blamesGuess(stage, trial, failure.New(failure.InvalidJob, "%v", err)))
		}
	}
	return nil
}
