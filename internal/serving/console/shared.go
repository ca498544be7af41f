package console

import (
	"cmp"

	"github.com/usherq/usher/internal/wire"
)

func sharedPage(v *visit) (*page, error) {
	var shared wire.Graph
	if err := v.get("/graph", &shared); err != nil {
		return nil, err
	}
	uses := map[string][]string{}
	for _, edge := range shared.Edges {
		uses[edge.Request] = append(uses[edge.Request], edge.On)
	}
	nodes := make([]node, len(shared.Nodes))
	for i, r := range shared.Nodes {
		nodes[i] = node{ID: r.ID, Label: cmp.Or(r.Name, r.Template), Note: r.State + " · " + r.Owner, State: r.State, Parents: uses[r.ID]}
		if v.me.CanActFor(r.Owner) {
			nodes[i].Link = "/ui/requests/" + r.ID
		}
	}
	return &page{file: "shared.html", Title: "Shared environments", Section: "shared", Live: polled, Data: layOut(nodes)}, nil
}
