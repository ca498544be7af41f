// Package jobwarn finds what Nomad accepts in a job but is likely to go wrong
// under Usher, where the job has another ID and is one copy of many. It reads the
// job as Nomad parsed it, and the file only to say on which line. It does no I/O.
package jobwarn

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/hashicorp/nomad/api"
)

// Subject is a job to be looked over.
type Subject struct {
	Job *api.Job
	// Source is the job's file, in HCL or JSON. Without one, every line is 0.
	Source string
	// Twin returns the job as another request would have it, or nil if that
	// cannot be worked out. It is called only for a job with routing tags.
	Twin func() *api.Job
	// Nodes are the cluster's. Without any, nothing is said about drivers.
	Nodes []*api.Node
}

// Warning says what is wrong, and what to do about it.
type Warning struct {
	Line    int
	Message string
}

// inspection gathers the warnings about one subject.
type inspection struct {
	Subject
	warnings []Warning
}

// Find returns the subject's warnings, by line.
func Find(subject Subject) []Warning {
	in := &inspection{Subject: subject}
	file := jobIn(subject.Source)
	for _, group := range subject.Job.TaskGroups {
		inGroup := file.named("group", "TaskGroups", *group.Name)
		in.checkPorts(group, inGroup)
		for _, task := range group.Tasks {
			inTask := inGroup.named("task", "Tasks", task.Name)
			in.checkVariables(task, inTask)
			in.checkVault(task, inTask, inGroup, file)
			in.checkDriver(task, inTask)
		}
	}
	in.checkRouting(file)
	slices.SortStableFunc(in.warnings, func(a, b Warning) int { return cmp.Compare(a.Line, b.Line) })
	return in.warnings
}

func (in *inspection) warn(line int, format string, args ...any) {
	if warning := (Warning{line, fmt.Sprintf(format, args...)}); !slices.Contains(in.warnings, warning) {
		in.warnings = append(in.warnings, warning)
	}
}
