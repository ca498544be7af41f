package api

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"slices"

	"github.com/usherq/usher/internal/access/auth"
	"github.com/usherq/usher/internal/authoring/plan"
	"github.com/usherq/usher/internal/wire"
	"github.com/usherq/usher/queue"
)

func (s *Server) graphRoutes() {
	handle(s, Route{Method: http.MethodGet, Path: "/graph", Access: AnyCaller,
		ID: "get-graph", Summary: "Which requests depend on which"}, s.graph)
	handle(s, Route{Method: http.MethodPost, Path: "/templates/{name}/graph", Access: Author,
		MaxBody: maxTemplateBody, ID: "draw-template", Summary: "The stages of some files, or of the stored revision, in Mermaid"}, s.drawTemplate)
}

func (s *Server) drawTemplate(ctx context.Context, in *checkTemplateInput) (*reply[wire.Chart], error) {
	template, err := s.draftOrStored(ctx, in.Name, in.Body)
	if err != nil {
		return nil, err
	}
	return &reply[wire.Chart]{wire.Chart{Mermaid: plan.Mermaid(template)}}, nil
}

// graph shows an edge to the owners of both its ends.
func (s *Server) graph(ctx context.Context, _ *struct{}) (*reply[wire.Graph], error) {
	edges, err := s.Queue.Dependencies(ctx, "")
	if err != nil {
		return nil, err
	}
	nodes, err := s.graphNodes(ctx, edges)
	if err != nil {
		return nil, err
	}
	caller, shown := auth.From(ctx), map[string]bool{}
	graph := wire.Graph{Nodes: []wire.GraphNode{}, Edges: []queue.Dependency{}}
	for _, edge := range edges {
		from, hasFrom := nodes[edge.Request]
		on, hasOn := nodes[edge.On]
		if hasFrom && hasOn && (caller.CanActFor(from.Owner) || caller.CanActFor(on.Owner)) {
			graph.Edges, shown[from.ID], shown[on.ID] = append(graph.Edges, edge), true, true
		}
	}
	for _, id := range slices.Sorted(maps.Keys(shown)) {
		graph.Nodes = append(graph.Nodes, nodes[id])
	}
	return &reply[wire.Graph]{graph}, nil
}

func (s *Server) graphNodes(ctx context.Context, edges []queue.Dependency) (map[string]wire.GraphNode, error) {
	nodes := map[string]wire.GraphNode{}
	for _, edge := range edges {
		for _, id := range []string{edge.Request, edge.On} {
			if _, known := nodes[id]; known {
				continue
			}
			r, err := s.Queue.Get(ctx, id)
			if err == nil {
				nodes[id] = graphNodeOf(&r)
			} else if !errors.Is(err, queue.ErrNotFound) {
				return nil, err
			}
		}
	}
	return nodes, nil
}

func graphNodeOf(r *queue.Request) wire.GraphNode {
	return wire.GraphNode{ID: r.ID, Name: r.Name, Owner: r.Owner, Template: r.Template, State: r.State}
}
