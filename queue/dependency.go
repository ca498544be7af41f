package queue

import (
	"context"
	"slices"
	"strings"
)

// Dependency says that a stage of one request uses the outputs of another.
type Dependency struct {
	Request string `json:"request"`
	Stage   string `json:"stage"`
	On      string `json:"on"`
}

var (
	dependScript       = newScript("depend")
	dependenciesScript = newScript("dependencies")
)

// Depend records a dependency in place of the stage's earlier one; an empty On
// only removes that. The other request is then not released without force, nor
// for being idle, and the stage is told "changed" when its outputs change or it
// stops. A dependency ends with its environment.
func (q *Queue) Depend(ctx context.Context, d Dependency) error {
	return q.run(ctx, dependScript, with(args{"id": d.Request, "stage": d.Stage}, "on", d.On)).Err()
}

// Dependencies lists who depends on a request, or on any if the ID is empty.
func (q *Queue) Dependencies(ctx context.Context, on string) ([]Dependency, error) {
	edges, err := q.run(ctx, dependenciesScript, with(args{}, "on", on)).StringSlice()
	slices.Sort(edges)
	dependencies := make([]Dependency, len(edges))
	for i, edge := range edges {
		parts := strings.SplitN(edge, ":", 3)
		dependencies[i] = Dependency{On: parts[0], Request: parts[1], Stage: parts[2]}
	}
	return dependencies, err
}
