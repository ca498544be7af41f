// Package templates reads the template format, evaluates its expressions, and
// keeps revisions and tags in Redis.
//
// A template is a folder with usher.hcl and ordinary Nomad job files, or one
// job file alone. A Source is what was pushed; a Template is a Source merged
// with its imports and checked. A Template never changes, and is safe for
// concurrent use.
package templates

import (
	"encoding/json"
	"slices"
	"time"

	"github.com/usherq/usher/failure"
	"github.com/usherq/usher/internal/base/backstage"
)

// Mask stands in for a sensitive value.
const Mask = "(sensitive)"

// Template is one revision, merged with its imports.
type Template struct {
	Name        string
	Revision    int
	Description string
	// Pins lists this revision and those that its imports resolved to, as in
	// "shop:3 base:2". Store.Pinned loads the same template from it.
	Pins   string
	Inputs []*Input
	// Stages lists parents before their children.
	Stages       []*Stage
	OutputBlocks []*Output
	Lease        Lease
	// Pool is nil if the template keeps no environments warm.
	Pool *Pool
	// OnFailure is keyed by reason.
	OnFailure map[string]failure.Rule
	// Repair says whether a claimed environment that breaks is repaired, and
	// RepairAttempts how often.
	Repair         bool
	RepairAttempts int
	// ManticoreOptions is served as it stands to Manticore's clients.
	ManticoreOptions json.RawMessage
	// Warnings names what is allowed but does not suit many copies.
	Warnings []string

	merged *document
	shape  shapeValues
	// preemptible lets its environments be displaced, after a warning of grace.
	preemptible bool
	grace       time.Duration
	lease       backstage.Lease
	exec        backstage.ExecRule
}

// Lease limits how long a claimed environment lives. Zero is no limit.
type Lease struct {
	Idle, Warn, Max time.Duration
	// TimeLimit is how long batch stages may run, unless a request asks for less.
	TimeLimit time.Duration
}

// Pool asks for environments to be kept ready.
type Pool struct {
	// Size is how many are kept for each set of inputs, and Max how far demand
	// may raise that.
	Size, Max int
	// Inputs holds at least one set of bound inputs.
	Inputs []json.RawMessage
}

// Stage is a stage block.
type Stage struct {
	Name, Kind string
	// File and Line say where the block is.
	File string
	Line int
	// Parents lists every stage that must have ended before this one starts.
	Parents []string
	// OnFailureOf makes the stage run only if one of these failed.
	OnFailureOf []string
	// HasFallBack says that another stage runs if this one fails.
	HasFallBack bool
	// Personal says that the stage or an ancestor uses request.*, so that a
	// pool cannot run it beforehand.
	Personal bool
	Timeout  time.Duration
	Retries  int
	// References lists the stage's uses of other stages' outputs.
	References []Reference
	// JobFile names a job stage's file.
	JobFile string

	config *value
	when   *value
	job    *jobFile
	// onRelease makes it a batch that runs as its environment is removed.
	onRelease bool
}

// Reference is one use of a stage's outputs, such as stage.core.services.http.
type Reference struct {
	// Field is the top-level attribute that holds the reference.
	Field string
	Stage string
	// Path is what follows the stage's name.
	Path []string
	File string
	Line int
}

// Output is an output block.
type Output struct {
	Name, Description string
	// Sensitive says that the block asks to be masked. An output is also masked
	// if it is derived from a sensitive value.
	Sensitive  bool
	References []Reference

	value    *value
	personal bool
}

// Stage returns the stage with that name, or nil.
func (t *Template) Stage(name string) *Stage {
	for _, stage := range t.Stages {
		if stage.Name == name {
			return stage
		}
	}
	return nil
}

// PersonalOutputs reports whether any output depends on who asked.
func (t *Template) PersonalOutputs() bool {
	return slices.ContainsFunc(t.OutputBlocks, func(o *Output) bool { return o.personal })
}

// Position says where one of the stage's attributes is written, or else where
// the block is.
func (s *Stage) Position(field string) (file string, line int) {
	if v := s.config.field(field); v != nil {
		return v.at.Filename, v.at.Start.Line
	}
	return s.File, s.Line
}
