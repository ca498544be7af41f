package queue

import (
	"cmp"
	"context"
	"slices"
)

// Dependency says that a stage of one request uses the outputs of another.
type Dependency struct {
	Request string `json:"request"`
	Stage   string `json:"stage"`
	On      string `json:"on"`
}

type dependArgs struct {
	ID    string `json:"id"`
	Stage string `json:"stage"`
	On    string `json:"on,omitempty"`
}

type dependenciesArgs struct {
	On string `json:"on,omitempty"`
}

type dependencyReply struct {
	Request string `reply:"request"`
	Stage   string `reply:"stage"`
	On      string `reply:"on"`
}

var (
	dependScript       = newScript[dependArgs, done]("depend")
	dependenciesScript = newScript[dependenciesArgs, []dependencyReply]("dependencies")
)

// Depend records a dependency in place of the stage's earlier one; an empty On
// only removes that. The other request is then not released without force, nor
// for being idle, and the stage is told "changed" when its outputs change or it
// stops. A dependency ends with its environment.
func (q *Queue) Depend(ctx context.Context, d Dependency) error {
	return dependScript.do(ctx, q, dependArgs{ID: d.Request, Stage: d.Stage, On: d.On})
}

// Dependencies lists who depends on a request, or on any if the ID is empty.
func (q *Queue) Dependencies(ctx context.Context, on string) ([]Dependency, error) {
	edges, err := dependenciesScript.run(ctx, q, dependenciesArgs{On: on})
	dependencies := make([]Dependency, len(edges))
	for i, edge := range edges {
		dependencies[i] = Dependency(edge)
	}
	slices.SortFunc(dependencies, func(a, b Dependency) int {
		return cmp.Or(cmp.Compare(a.On, b.On), cmp.Compare(a.Request, b.Request), cmp.Compare(a.Stage, b.Stage))
	})
	return dependencies, err
}
