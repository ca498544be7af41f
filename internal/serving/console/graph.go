package console

import (
	"fmt"
	"slices"
)

const (
	nodeWidth, nodeHeight = 168, 54
	columnGap, rowGap     = 48, 18
	margin                = 12
	// nodeLetters is how much of a label fits in a node.
	nodeLetters = 20
)

// graph is boxes and arrows, laid out for pages/parts/graph.html.
type graph struct {
	Nodes         []node
	Edges         []string // SVG paths
	Width, Height int
}

type node struct {
	ID, Label, Note string
	// State colours the node.
	State   string
	Link    string
	Parents []string
	// In the builder, a node can be selected, and connected to its Targets.
	Editable, Selected bool
	Targets            string

	X, Y int
}

// ShortLabel and ShortNote fit inside the node.
func (n node) ShortLabel() string { return shorten(n.Label, nodeLetters-3) }
func (n node) ShortNote() string  { return shorten(n.Note, nodeLetters+2) }

func shorten(label string, most int) string {
	if letters := []rune(label); len(letters) > most {
		return string(letters[:most-1]) + "…"
	}
	return label
}

// layOut puts each node in the column after its furthest parent's.
func layOut(nodes []node) graph {
	index := map[string]int{}
	for i, n := range nodes {
		index[n.ID] = i
	}
	g, rows := graph{Nodes: nodes}, map[int]int{}
	for i, column := range columns(nodes, index) {
		n := &nodes[i]
		n.X, n.Y = margin+column*(nodeWidth+columnGap), margin+rows[column]*(nodeHeight+rowGap)
		rows[column]++
		g.Width, g.Height = max(g.Width, n.X+nodeWidth+margin), max(g.Height, n.Y+nodeHeight+margin)
	}
	for _, child := range nodes {
		for _, parent := range child.Parents {
			if i, known := index[parent]; known {
				g.addEdge(nodes[i], child)
			}
		}
	}
	return g
}

// columns ends even if there is a cycle, as there may be in the builder.
func columns(nodes []node, index map[string]int) []int {
	column := make([]int, len(nodes))
	for range nodes {
		before := slices.Clone(column)
		for i, n := range nodes {
			for _, parent := range n.Parents {
				if p, known := index[parent]; known {
					column[i] = min(max(column[i], column[p]+1), len(nodes)-1)
				}
			}
		}
		if slices.Equal(before, column) {
			break
		}
	}
	return column
}

// addEdge takes an edge that skips columns through the gap below its parent's
// row, where no node hides it.
func (g *graph) addEdge(parent, child node) {
	x1, y1, x2, y2 := parent.X+nodeWidth, parent.Y+nodeHeight/2, child.X, child.Y+nodeHeight/2
	bend := func(x, from, to int) string {
		return fmt.Sprintf("C%d %d %[1]d %[3]d %[4]d %[3]d", x+columnGap/2, from, to, x+columnGap)
	}
	path := fmt.Sprintf("M%d %d", x1, y1)
	if x2-x1 > columnGap {
		lane := parent.Y + nodeHeight + rowGap/2
		path += bend(x1, y1, lane) + fmt.Sprintf("H%d", x2-columnGap)
		y1 = lane
	}
	g.Edges = append(g.Edges, path+bend(x2-columnGap, y1, y2))
}
